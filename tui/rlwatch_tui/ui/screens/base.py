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
from rlwatch_tui.ui.keys import Key, bindings
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.key_hints import KeyHints
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.ui.widgets.run_header import Heading, RunHeader
from rlwatch_tui.views.charts.spending import logs_unit
from rlwatch_tui.views.charts.x_axis import Unit

_MIN_HEIGHT_FOR_FOOTER = 10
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
        yield from (self._header, *self.widgets(), self._footer)

    def update(self) -> None:
        with surviving("updating this screen", self):
            self._footer.display = self.app.size.height >= _MIN_HEIGHT_FOR_FOOTER
            self._footer.show(self.keys)
            self._header.show(self.heading())
            self.fill()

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
            self.mount(self._fault_notice, after=self._header)
        self._fault_notice.show(Sentences(((f"! {fault.notice}", "warning"),), _MAX_FAULT_LINES))

    def on_resize(self) -> None:
        self.update()

    def on_screen_resume(self) -> None:
        self.update()

    def action_open(self, name: str) -> None:
        self.session.open(name, self.here())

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
        index = widget.index_at(*(event.screen_offset - widget.region.offset))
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
