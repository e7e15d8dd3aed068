"""The application: takes snapshots from the monitor and hands them to the screen in front."""

import asyncio
import time
from collections.abc import Sequence
from typing import ClassVar

from textual import on
from textual.app import App
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.message import Message

from rlwatch_tui.monitor import Monitor
from rlwatch_tui.snapshot import Snapshot
from rlwatch_tui.ui.keys import EVERYWHERE, bindings
from rlwatch_tui.ui.look import TERMINAL_THEME, AsciiFilter
from rlwatch_tui.ui.screens.help import HelpScreen
from rlwatch_tui.ui.screens.overview import OverviewScreen

# Ages are shown to the minute.
_CLOCK_SECONDS = 10
# Drawing may take this share of a core. A short burst is drawn at once; a run that keeps
# logging faster is drawn less often.
_DRAWING_SHARE = 0.06
_BURST_SECONDS = 4.0
_LONGEST_REST_SECONDS = 1.0


class _News(Message):
    """The monitor has new snapshots."""


class WatchApp(App[None]):
    CSS_PATH = "rlwatch.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *bindings(EVERYWHERE),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, monitor: Monitor, ascii_only: bool = False) -> None:
        super().__init__(ansi_color=True)
        self.register_theme(TERMINAL_THEME)
        self.theme = TERMINAL_THEME.name
        self.animation_level = "none"
        self._monitor = monitor
        self._extra_filters = [AsciiFilter()] if ascii_only else []
        self._news_pending = False
        self._paid_off_at = 0.0
        self._event_loop: asyncio.AbstractEventLoop | None = None

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def get_default_screen(self) -> OverviewScreen:
        self._overview = OverviewScreen(self._monitor.snapshots[0])
        return self._overview

    def on_mount(self) -> None:
        self._event_loop = asyncio.get_running_loop()
        self._monitor.subscribe(self._announce)
        self.set_interval(_CLOCK_SECONDS, self._show_latest)
        self._show_latest()

    def request_exit(self) -> None:
        """Safe in a signal handler, where the event loop may be asleep."""
        if self._event_loop:
            self._event_loop.call_soon_threadsafe(self.exit)
        else:
            raise KeyboardInterrupt

    def action_help(self) -> None:
        self.push_screen(HelpScreen((*self._overview.keys, *EVERYWHERE)))

    def _announce(self, _: tuple[Snapshot, ...]) -> None:
        """Runs on the monitor's thread. However far behind the screen is, one message waits."""
        if not self._news_pending:
            self._news_pending = True
            self.post_message(_News())

    @on(_News)
    def _take_news(self) -> None:
        rest = self._paid_off_at - _BURST_SECONDS - time.monotonic()
        if rest > 0:
            self.set_timer(rest, self._show_latest)
        else:
            self._show_latest()

    def _show_latest(self) -> None:
        self._news_pending = False
        started = time.thread_time()
        self._overview.show(self._monitor.snapshots[0])
        debt = min((time.thread_time() - started) / _DRAWING_SHARE, _LONGEST_REST_SECONDS)
        self._paid_off_at = max(self._paid_off_at, time.monotonic()) + debt
