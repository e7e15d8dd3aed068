"""The application: takes snapshots from the monitor, and moves between screens."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import ClassVar

from rich.console import RenderableType
from textual import on
from textual.actions import ActionParseResult
from textual.app import App
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.filter import LineFilter
from textual.message import Message

from rlwatch_tui.config.config import DEFAULTS, Config, Delivery
from rlwatch_tui.notify.dispatcher import Dispatcher
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.ui.driver import Driver
from rlwatch_tui.ui.faults import surviving
from rlwatch_tui.ui.look import INK_CLASSES, THEMES, AsciiFilter
from rlwatch_tui.ui.pacing import RedrawPacer
from rlwatch_tui.ui.plot.plot import paint_plot
from rlwatch_tui.ui.saved_marks import SavedMarks, marks_path
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.signals import Signals

# Ages are shown to the minute.
_CLOCK_SECONDS = 10
# Textual keeps a blank screen of its own at the bottom of the stack.
_ROOT = 1
# These need no more of a run than its host sends.
_SCREENS_FOR_REMOTE_RUNS = ("runs", "compare", "settings", "report")


class _News(Message):
    """The monitor has new snapshots."""


def _screen_class(name: str) -> type[BaseScreen]:
    """`find` is `FindScreen` in `screens/find.py`, imported when it is first opened."""
    module = import_module(f"rlwatch_tui.ui.screens.{name}")
    screen: type[BaseScreen] = getattr(module, f"{name.title()}Screen")
    return screen


class WatchApp(App[None]):
    CSS_PATH = "rlwatch.tcss"
    COMPONENT_CLASSES: ClassVar[set[str]] = INK_CLASSES
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def __init__(
        self,
        monitor: Monitor,
        config: Config = DEFAULTS,
        ascii_only: bool = False,
        dispatcher: Dispatcher | None = None,
    ) -> None:
        theme = THEMES["terminal" if "NO_COLOR" in os.environ else config.theme]
        super().__init__(Driver, ansi_color=theme.ansi)
        # Writes escape codes in turn with the frames. Without a terminal, they go nowhere.
        self.write_codes: Callable[[str], None] = lambda _: None
        self.register_theme(theme)
        self.theme = theme.name
        self.animation_level = "none"
        self._monitor = monitor
        self._dispatcher = dispatcher or Dispatcher(monitor, Delivery())
        self._session = Session(
            runs=monitor.snapshots,
            open=self._open,
            back=self._back,
            report_failure=monitor.note_failure,
            control=monitor.control,
            stop=self._dispatcher.stop,
            keep=self._dispatcher.keeper.keep,
            saved=SavedMarks(marks_path()),
            pinned=list(config.pinned),
        )
        self._signals = Signals()
        self._extra_filters = [AsciiFilter()] if ascii_only else []
        self._pacer = RedrawPacer()
        self._event_loop: asyncio.AbstractEventLoop | None = None
        self.has_failed = False
        # A run of a sweep to open as soon as it is there.
        self.opened_first: Path | None = None
        self.before_leaving: Callable[[], None] = lambda: None

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def on_mount(self) -> None:
        self._event_loop = asyncio.get_running_loop()
        self._monitor.subscribe(self._announce)
        self._monitor.on_failure = self._announce
        self._session.saved.on_notice = self._announce
        self._dispatcher.on_outcome = self._announce
        self._dispatcher.on_command = self._announce
        self._dispatcher.on_keep = self._announce
        self._take_runs()
        self.push_screen(self._root_screen())
        self._open_first()
        self.set_interval(_CLOCK_SECONDS, self._show_latest)
        self.call_after_refresh(self._announce)

    def panic(self, *renderables: RenderableType) -> None:
        # Textual would exit with 0.
        self.has_failed = True
        super().panic(*renderables)

    def on_unmount(self) -> None:
        self._session.saved.finish()
        self.before_leaving()

    def request_exit(self) -> None:
        """Safe in a signal handler, where the event loop may be asleep."""
        if self._event_loop is None:
            raise KeyboardInterrupt
        self._event_loop.call_soon_threadsafe(self.exit)

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        """Every key's action passes through here, whichever screen it belongs to."""
        with surviving("handling a key", self._top_screen or self):
            return await super().run_action(action, default_namespace, namespaces)
        return True

    @property
    def _top_screen(self) -> BaseScreen | None:
        stack = self.screen_stack
        if stack and isinstance(stack[-1], BaseScreen):
            return stack[-1]
        return None

    def action_help(self) -> None:
        from rlwatch_tui.ui.screens.help import HelpScreen

        if isinstance(self.screen, BaseScreen):
            self.push_screen(HelpScreen(self.screen))

    def action_palette(self) -> None:
        from rlwatch_tui.ui.screens.palette import PaletteScreen

        if isinstance(self.screen, BaseScreen):
            self.push_screen(PaletteScreen(self.screen))

    def action_keep(self) -> None:
        """Keep the checkpoint that the screen has chosen."""
        if screen := self._top_screen:
            self._open("keep", Place(screen.here().path, step=screen.checkpoint_to_keep()))

    def _root_screen(self) -> BaseScreen:
        runs = self._session.runs
        kind = _screen_class("runs" if self._session.has_table else "overview")
        return kind(self._session, Place(runs[0].path))

    def _open_first(self) -> None:
        path = self.opened_first
        if path and any(run.path == path for run in self._session.runs):
            self.opened_first = None
            self._open("overview", Place(path))

    def _open(self, name: str, place: Place) -> None:
        run = self._session.run(place.path)
        if run.remote and name not in _SCREENS_FOR_REMOTE_RUNS:
            self._open_on_its_host(run)
            return
        kind = _screen_class(name)
        root = self.screen_stack[_ROOT]
        if isinstance(root, kind) and (name == "runs" or root.place.path == place.path):
            while len(self.screen_stack) > _ROOT + 1:
                self._back()
            return
        # One screen of each kind, so that going round in circles does not pile them up.
        while any(isinstance(screen, kind) for screen in self.screen_stack[_ROOT + 1 :]):
            self.pop_screen()
        self.push_screen(kind(self._session, place))

    def _open_on_its_host(self, run: Snapshot) -> None:
        """Watching and pushes go on meanwhile, on their own threads."""
        from rlwatch_tui.remote.ssh import open_screens

        with self.suspend():
            problem = open_screens(run)
        if problem:
            self._monitor.note_failure(problem)

    def _back(self) -> None:
        if len(self.screen_stack) > _ROOT + 1:
            self.pop_screen()
            self.call_next(self._show_latest)

    def _announce(self, *_: object) -> None:
        """Runs on another thread."""
        if self._pacer.request(self._monitor.ready):
            self.post_message(_News())

    @on(_News)
    def _take_news(self) -> None:
        if seconds := self._pacer.seconds_to_wait(self._monitor.ready):
            self.set_timer(seconds, self._show_latest)
        else:
            self._show_latest()

    def _show_latest(self) -> None:
        is_read = self._monitor.ready
        self._pacer.begin(is_read)
        with surviving("showing new data", self._top_screen or self):
            earlier_runs = self._session.runs
            self._take_runs()
            self._session.notices = self._notices()
            if screen := self._top_screen:
                self._update(screen, earlier_runs)
            if codes := self._signals.codes(self._session.runs):
                self.write_codes(codes)
        runs_read = sum(run.logs.loading is None for run in self._session.runs)
        self._pacer.end(is_reading_a_sweep=not is_read and runs_read > 1)

    def _take_runs(self) -> None:
        self._session.expects_more_runs = self._monitor.expects_more_runs
        self._session.runs = self._monitor.snapshots

    def _notices(self) -> tuple[str, ...]:
        notices = [*self._dispatcher.notices, *self._monitor.failures]
        if self._session.saved.notice:
            notices.append(self._session.saved.notice)
        return tuple(notices)

    def _update(self, screen: BaseScreen, earlier_runs: Sequence[Snapshot]) -> None:
        shown = screen.run
        if not any(run is shown for run in earlier_runs):
            # New rows outdate every plot, and each keeps alive the series that it was drawn from.
            paint_plot.cache_clear()
        if len(self.screen_stack) == _ROOT + 1 and not self._is_root(screen):
            self.switch_screen(self._root_screen())
        else:
            screen.update()
        self._open_first()

    def _is_root(self, screen: BaseScreen) -> bool:
        """A folder can turn out to hold one run, or several, as they appear."""
        runs = self._session.runs
        if self._session.has_table:
            return isinstance(screen, _screen_class("runs"))
        return isinstance(screen, _screen_class("overview")) and screen.place.path == runs[0].path
