"""The end of the console's text: follow it, search it, or go to a traceback."""

from collections.abc import Iterable
from functools import partial

from textual.widget import Widget

from rlwatch_tui.alerts.liveness.checks import CRASH
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.run_data import Console
from rlwatch_tui.text.formatting import plain, reason
from rlwatch_tui.ui.keys import BACK, BY_TENS, EVERYWHERE, FAR, KEEP, STOP, Key, up_and_down
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.log_view import LogPage, LogView
from rlwatch_tui.ui.widgets.prompt import closed_prompt
from rlwatch_tui.views import labels
from rlwatch_tui.views.console import TAIL_BYTES, console_lines, shown, traceback_in

_READ_SECONDS = 0.7
_NO_CONSOLE = "No console log is known. Give one with --log FILE, or watch the running job."


class LogScreen(BaseScreen):
    KEYS = (
        up_and_down("line"),
        BY_TENS._replace(help="Ten lines at a time"),
        Key("g", {"g,home": f"move(-{FAR})"}, "The first line kept"),
        Key("G f", {"G,end,f": f"move({FAR})"}, "Follow the end", ("f", "follow")),
        Key("/", {"slash": "search"}, "Search", ("/", "search")),
        Key(
            "n N",
            {"n": "match(-1)", "N": "match(1)"},
            "The match before, or after",
            ("n", "next"),
            ("Earlier match", "Later match"),
        ),
        Key(
            "!",
            {"exclamation_mark": "traceback"},
            "Go to the crash's traceback, or the last",
            ("!", "traceback"),
        ),
        Key("Tab", {"tab": "other"}, "The job's other output file"),
        KEEP._replace(hint=None),
        STOP._replace(hint=None),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._view = LogView()
        self._prompt = closed_prompt("search")
        self._console_index = 0
        # What was last read, and its lines.
        self._data: bytes | None = None
        self._lines: list[str] = []
        self._is_reading = False
        # The first line in view; None while following the end.
        self._top: int | None = None
        self._sought = ""
        self._remark = ""
        # After a crash, the screen opens at its traceback.
        self._seeks_traceback = bool(self._crash())

    def widgets(self) -> Iterable[Widget]:
        return self._view, self._prompt

    def on_mount(self) -> None:
        self._read_if_following()
        # As an event, so that `on_event` guards it. An error in a timer would end the app.
        self.set_interval(_READ_SECONDS, lambda: self.call_later(self._read_if_following))

    def _crash(self) -> str:
        """The error of a crash that is firing, or nothing."""
        crashes = (alert for alert in self.run.alerts if alert.rule == CRASH and alert.current)
        return next((alert.wording.brief for alert in crashes), "")

    def _chosen_console(self) -> Console | None:
        consoles = self.run.logs.consoles
        return consoles[self._console_index % len(consoles)] if consoles else None

    def _read_if_following(self) -> None:
        """While the user reads further up, the lines stay put."""
        console = self._chosen_console()
        if console and self._top is None and self.is_current and not self._is_reading:
            self._is_reading = True
            self.in_background(partial(self._read, console), self._show_lines)

    def _read(self, console: Console) -> list[str] | None:
        """None if the log is as it was."""
        try:
            data = self.session.control.console_tail(console, TAIL_BYTES)
        except (OSError, BadInputError) as error:
            return [f"It cannot be read: {reason(error)}"]
        if data == self._data:
            return None
        self._data = data
        return console_lines(data)

    def _show_lines(self, lines: list[str] | None) -> None:
        self._is_reading = False
        if lines is not None and self._top is None:
            self._lines = lines
            if self._seeks_traceback:
                self._seeks_traceback = False
                self.action_traceback()
            self.update()

    def _go_to(self, line: int | None) -> None:
        self._top = line
        self._remark = ""
        self.update()

    def _go_to_found(self, line: int | None, if_not_found: str) -> None:
        if line is None:
            self._remark = if_not_found
            self.update()
        else:
            self._go_to(line)

    def action_move(self, by: int) -> None:
        line = max(self._view.first_shown + by, 0)
        is_past_the_end = line >= len(self._lines) or (by > 0 and self._top is None)
        self._go_to(None if is_past_the_end else line)

    def action_traceback(self) -> None:
        self._go_to_found(traceback_in(self._lines, self._crash()), "no traceback")

    def action_other(self) -> None:
        self._console_index += 1
        self._top = None
        self._read_if_following()

    def action_search(self) -> None:
        self._prompt.open()

    def submitted(self, text: str) -> None:
        self._sought = text
        self._prompt.close()
        self.action_match(-1)

    def action_match(self, direction: int) -> None:
        start = len(self._lines) if self._top is None else self._top
        end = -1 if direction < 0 else len(self._lines)
        matches = filter(self._is_match, range(start + direction, end, direction))
        self._go_to_found(next(matches, None), "no more matches")

    def _is_match(self, line: int) -> bool:
        sought = self._sought.lower()
        if not sought or sought not in self._lines[line].lower():
            return False
        # What is masked must not be found either.
        return sought in shown(self._lines, line).lower()

    def action_back(self) -> None:
        if self._prompt.display:
            self._prompt.close()
        else:
            super().action_back()

    def fill(self) -> None:
        console = self._chosen_console()
        if console is None:
            self._view.show(LogPage([_NO_CONSOLE], self._top, "log", "", self._sought))
            return
        position = "following"
        if self._top is not None:
            position = f"line {self._top + 1:,} of {len(self._lines):,}"
        note = labels.dotted((self._remark, position))
        name = plain(console.path.name)
        self._view.show(LogPage(self._lines, self._top, name, note, self._sought))
