"""What every screen shares: a header, a footer, a selection, and the mouse."""

import time
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.debug_log import failure
from rlwatch_tui.ui.faults import Fault, surviving
from rlwatch_tui.ui.keys import KEEP, PLACES, REPORT, STOP, Key, bindings
from rlwatch_tui.ui.places import ALERTS, AREAS, RUNS, area_of, next_screen, trouble_in
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.key_hints import KeyHints
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.ui.widgets.place_bar import Choice, Choices, PlaceBar
from rlwatch_tui.ui.widgets.run_header import Heading, RunHeader
from rlwatch_tui.views.charts.spending import logs_unit
from rlwatch_tui.views.charts.x_axis import Unit

_MIN_HEIGHT_FOR_FOOTER = 10
_MIN_HEIGHT_FOR_BAR = 7
_MIN_HEIGHT_FOR_TABS = 18
# What can be done about an alert.
_ACTIONS = tuple(
    Choice(key.shown, word, key.actions[key.shown])
    for key, word in ((KEEP, "keep"), (STOP, "stop"), (REPORT, "report"))
)
_MAX_FAULT_LINES = 2
_PROGRESS_SECONDS = 0.2

Result = TypeVar("Result")


def moved(index: int, by: int, length: int) -> int:
    """An index after a move that stops at the ends of its list."""
    return max(min(index + by, length - 1), 0)


class BaseScreen(Screen[None]):
    KEYS: ClassVar[tuple[Key, ...]] = ()
    AUTO_FOCUS = ""

    def __init_subclass__(cls, **options: Any) -> None:
        cls.BINDINGS = bindings(cls.KEYS)
        super().__init_subclass__(**options)

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__()
        self.session = session
        self.place = place
        self._header = RunHeader()
        self._bar = PlaceBar()
        self._footer = KeyHints()
        self._fault_notice: Notes | None = None

    @property
    def run(self) -> Snapshot:
        return self.session.run(self.place.path)

    @property
    def runs_here(self) -> list[Snapshot]:
        """This run, and those laid over it."""
        return [self.session.run(path) for path in (self.place.path, *self.place.others)]

    @property
    def unit(self) -> Unit:
        """What the charts count in: the user's choice, if every run here logs it."""
        if logs_unit(self.runs_here, self.session.unit):
            return self.session.unit
        return Unit.STEPS

    @property
    def keys(self) -> tuple[Key, ...]:
        """Those that do something now."""
        return self.KEYS

    @property
    def screen_name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    @property
    def body_height(self) -> int:
        """The lines between the bar and the footer."""
        return self.app.size.height - 1 - len(self._choices()) - self._footer.display

    def widgets(self) -> Iterable[Widget]:
        raise NotImplementedError

    def fill(self) -> None:
        """Give each widget its value."""
        raise NotImplementedError

    def heading(self) -> Heading:
        return Heading.of(self.run, time.time())._replace(health=self.run.health)

    def here(self) -> Place:
        """What a screen that is opened from this one should show."""
        return self.place

    def checkpoint_to_keep(self) -> int | None:
        """The step of the one that the keep key acts on: the verdict's, or else the latest."""
        run = self.session.run(self.here().path)
        if run.verdict.way_back and run.last_good_checkpoint:
            return run.last_good_checkpoint.step
        return max(run.saved.checkpoints, default=None)

    def clicked(self, panel: Widget, index: int) -> None:
        """The mouse chose an entry of a widget."""

    def submitted(self, text: str) -> None:
        """Enter was pressed in a prompt."""

    def action_move(self, by: int) -> None:
        """Move the selection."""

    def scrolled(self, by: int) -> None:
        self.action_move(by)

    def in_background(self, work: Callable[[], Result], then: Callable[[Result], None]) -> None:
        """Do something slow on a thread, and hand its result to `then`.

        An unexpected error becomes a notice and closes this screen. Watching goes on.
        """

        def guarded() -> None:
            try:
                result = work()
            except Exception as error:
                self.session.report_failure(failure("work for a screen", error))
                self.call_later(self._close_after_failure)
            else:
                self.call_later(then, result)

        self.run_worker(guarded, thread=True)

    def _close_after_failure(self) -> None:
        if self.is_current:
            self.session.back()

    def compose(self) -> ComposeResult:
        self.update()
        yield self._header
        yield self._bar
        yield from self.widgets()
        yield self._footer

    def update(self) -> None:
        with surviving("updating this screen", self):
            self._footer.display = self.app.size.height >= _MIN_HEIGHT_FOR_FOOTER
            self._footer.show(self.keys)
            self._header.show(self.heading())
            self._bar.show(self._choices())
            self.fill()

    def _choices(self) -> tuple[Choices, ...]:
        """The places, and the screens of this one if there is room for a second line."""
        height = self.app.size.height
        if height < _MIN_HEIGHT_FOR_BAR or PLACES not in self.keys:
            return ()
        name = self.screen_name
        here = area_of(name)
        run = self.session.run(self.here().path)
        tabs = here.tabs if here and len(here.tabs) > 1 and name in here.screens else ()
        has_tab_line = bool(tabs) and height >= _MIN_HEIGHT_FOR_TABS
        places = []
        for area in AREAS if self.session.has_table else AREAS[:-1]:
            word = area.word
            if area is here and tabs and not has_tab_line:
                word = f"{tabs[area.screens.index(name)].word.title()} ▸"
            trouble = trouble_in(area, run, self.session.runs)
            places.append(Choice(area.digit, word, f"go('{area.digit}')", area is here, trouble))
        if not has_tab_line:
            return (tuple(places),)
        screens = [Choice(t.key, t.word, f"open('{t.screen}')", t.screen == name) for t in tabs]
        if here is ALERTS:
            screens += _ACTIONS
        return tuple(places), tuple(screens)

    async def on_event(self, event: events.Event) -> None:
        """The mouse, typed digits and the results of background work all pass through here."""
        with surviving("handling an event", self):
            await super().on_event(event)

    @on(Input.Submitted)
    def _take_submitted(self, event: Input.Submitted) -> None:
        with surviving("handling a key", self):
            self.submitted(event.value)

    @on(Fault)
    def _show_fault(self, fault: Fault) -> None:
        if self._fault_notice is None:
            self._fault_notice = Notes()
            self.mount(self._fault_notice, after=self._bar)
        self._fault_notice.show(Sentences(((f"! {fault.notice}", "warning"),), _MAX_FAULT_LINES))

    def on_resize(self) -> None:
        self.update()

    def on_screen_resume(self) -> None:
        self.update()

    def action_open(self, name: str) -> None:
        self.session.open(name, self.here())

    def action_go(self, digit: str) -> None:
        area = AREAS[int(digit) - 1]
        if area is not RUNS or self.session.has_table:
            run = self.session.run(self.here().path)
            self.action_open(next_screen(area, self.screen_name, run))

    def action_x_axis(self) -> None:
        units = [unit for unit in Unit if logs_unit(self.runs_here, unit)]
        self.session.unit = units[(units.index(self.unit) + 1) % len(units)]
        self.update()

    def action_back(self) -> None:
        self.session.back()

    async def on_click(self, event: events.Click) -> None:
        widget, _ = self.get_widget_at(*event.screen_offset)
        if not isinstance(widget, Panel):
            return
        offset = event.screen_offset - widget.region.offset
        if widget is self._bar and (chosen := self._bar.action_at(*offset)):
            await self.run_action(chosen)
        index = widget.index_at(*offset)
        if index is None:
            return
        if widget is self._footer:
            # Of a pair of keys, the second goes forward.
            *_, action = self._footer.listed[index].actions.values()
            await self.run_action(action)
        else:
            self.clicked(widget, index)

    def on_mouse_scroll_down(self) -> None:
        self.scrolled(1)

    def on_mouse_scroll_up(self) -> None:
        self.scrolled(-1)


class Throttle:
    """Keeps background work from reporting its progress faster than anyone can read it."""

    def __init__(self) -> None:
        self._passed_at = time.monotonic()

    def is_due(self) -> bool:
        now = time.monotonic()
        if now - self._passed_at <= _PROGRESS_SECONDS:
            return False
        self._passed_at = now
        return True


class ListScreen(BaseScreen):
    """The selection is kept by name, so that it stays put while the list changes."""

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self.chosen: object = place.metric

    def names(self) -> list[object]:
        raise NotImplementedError

    def action_enter(self) -> None:
        raise NotImplementedError

    @property
    def selected(self) -> int:
        names = self.names()
        return names.index(self.chosen) if self.chosen in names else 0

    def action_move(self, by: int) -> None:
        if names := self.names():
            self.chosen = names[moved(self.selected, by, len(names))]
            self.update()

    def clicked(self, panel: Widget, index: int) -> None:
        if index == self.selected:
            self.action_enter()
        else:
            self.action_move(index - self.selected)
