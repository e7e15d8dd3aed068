"""The application: takes snapshots from the monitor, and moves between screens."""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import ClassVar

from rich.console import RenderableType
from textual import on
from textual.app import App
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.message import Message

from rlwatch_tui.config.config import DEFAULTS, Config, Delivery
from rlwatch_tui.notify.dispatcher import Dispatcher
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.ui.driver import Driver
from rlwatch_tui.ui.look import INK_CLASSES, THEMES, AsciiFilter
from rlwatch_tui.ui.plot.plot import paint_plot
from rlwatch_tui.ui.saved_marks import SavedMarks, marks_path
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.signals import Signals

# Ages are shown to the minute.
_CLOCK_SECONDS = 10
# Drawing may take this share of a core. A short burst is drawn at once; a run that keeps
# logging faster is drawn less often.
_DRAWING_SHARE = 0.03
_BURST_SECONDS = 10.0
_LONGEST_REST_SECONDS = 2.0
# While a sweep is first read, drawing its table would take the time from reading it.
_SWEEP_REST_SECONDS = 1.0
# Textual keeps a blank screen of its own at the bottom of the stack.
_ROOT = 1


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
        self.theme, self.animation_level = theme.name, "none"
        self._monitor = monitor
        self._dispatcher = dispatcher or Dispatcher(monitor, Delivery())
        self._session = Session(
            runs=monitor.snapshots,
            open=self._open,
            back=self._back,
            report_failure=monitor.note_failure,
            control=monitor.control,
            stop=self._dispatcher.stop,
            saved=SavedMarks(marks_path()),
            pinned=list(config.pinned),
        )
        self._signals = Signals()
        self._extra_filters = [AsciiFilter()] if ascii_only else []
        self._news_pending = self._told_ready = self._was_ready = self.has_failed = False
        self._paid_off_at = 0.0
        self._event_loop: asyncio.AbstractEventLoop | None = None
        self.opened_first: Path | None = None
        self.before_leaving: Callable[[], None] = lambda: None

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def on_mount(self) -> None:
        self._event_loop = asyncio.get_running_loop()
        self._monitor.subscribe(self._announce)
        self._monitor.on_failure = self._session.saved.on_notice = self._announce
        self._dispatcher.on_outcome = self._dispatcher.on_command = self._announce
        self._session.runs = self._monitor.snapshots
        self.push_screen(self._root_screen())
        self._open_first()
        self.set_interval(_CLOCK_SECONDS, self._show_latest)
        self.call_after_refresh(self._announce, None)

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

    def action_help(self) -> None:
        from rlwatch_tui.ui.screens.help import HelpScreen

        if isinstance(self.screen, BaseScreen):
            self.push_screen(HelpScreen(self.screen))

    def action_palette(self) -> None:
        from rlwatch_tui.ui.screens.palette import PaletteScreen

        if isinstance(self.screen, BaseScreen):
            self.push_screen(PaletteScreen(self.screen))

    def _root_screen(self) -> BaseScreen:
        runs = self._session.runs
        kind = _screen_class("runs" if len(runs) > 1 else "overview")
        return kind(self._session, Place(runs[0].path))

    def _open_first(self) -> None:
        path = self.opened_first
        if path and any(run.path == path for run in self._session.runs):
            self.opened_first = None
            self._open("overview", Place(path))

    def _open(self, name: str, place: Place) -> None:
        kind = _screen_class(name)
        # One screen of each kind, so that going round in circles does not pile them up.
        while any(isinstance(screen, kind) for screen in self.screen_stack[_ROOT + 1 :]):
            self.pop_screen()
        self.push_screen(kind(self._session, place))

    def _back(self) -> None:
        if len(self.screen_stack) > _ROOT + 1:
            self.pop_screen()
            self.call_next(self._show_latest)

    def _announce(self, *_: object) -> None:
        """Runs on another thread. However far behind the screen is, one message waits."""
        if not self._news_pending or (self._has_just_loaded and not self._told_ready):
            self._news_pending, self._told_ready = True, self._monitor.ready
            self.post_message(_News())

    @property
    def _has_just_loaded(self) -> bool:
        """The end of the first read is shown at once, however much was drawn during it."""
        return self._monitor.ready and not self._was_ready

    @on(_News)
    def _take_news(self) -> None:
        rest = self._paid_off_at - _BURST_SECONDS - time.monotonic()
        if rest > 0 and not self._has_just_loaded:
            self.set_timer(rest, self._show_latest)
        else:
            self._show_latest()

    def _show_latest(self) -> None:
        self._news_pending = False
        started, ready = time.thread_time(), self._monitor.ready
        if ready and not self._was_ready:
            self._was_ready, self._paid_off_at = True, 0.0
        session, before = self._session, self._session.runs
        session.runs = self._monitor.snapshots
        deliveries = self._dispatcher.notices
        session.notices = (
            *deliveries,
            *self._monitor.failures,
            *filter(None, [session.saved.notice]),
        )
        if codes := self._signals.codes(session.runs):
            self.write_codes(codes)
        screen = self.screen_stack[-1] if self.screen_stack else None
        if not isinstance(screen, BaseScreen):
            return
        shown = screen.run
        if not any(run is shown for run in before):
            # New rows outdate every plot, and each keeps alive the series that it was drawn from.
            paint_plot.cache_clear()
        if len(self.screen_stack) == _ROOT + 1 and not self._is_root(screen):
            self.switch_screen(self._root_screen())
        else:
            screen.update()
        self._open_first()
        debt = min((time.thread_time() - started) / _DRAWING_SHARE, _LONGEST_REST_SECONDS)
        self._paid_off_at = max(self._paid_off_at, time.monotonic()) + debt
        if not ready and sum(run.logs.loading is None for run in session.runs) > 1:
            self._paid_off_at = time.monotonic() + _BURST_SECONDS + _SWEEP_REST_SECONDS

    def _is_root(self, screen: BaseScreen) -> bool:
        """A folder can turn out to hold one run, or several, as they appear."""
        runs = self._session.runs
        if len(runs) > 1:
            return isinstance(screen, _screen_class("runs"))
        return isinstance(screen, _screen_class("overview")) and screen.place.path == runs[0].path
