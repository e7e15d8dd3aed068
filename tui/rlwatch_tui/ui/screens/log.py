"""The end of the console's text: follow it, search it, or go to a traceback."""

from collections.abc import Iterable
from functools import partial

from textual.widget import Widget
from textual.widgets import Input

from rlwatch_tui.alerts.liveness.checks import CRASH
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.run_data import Console
from rlwatch_tui.text.formatting import plain, reason
from rlwatch_tui.ui.keys import BACK, BY_TENS, EVERYWHERE, FAR, Key, up_and_down
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.log_view import LogPage, LogView
from rlwatch_tui.ui.widgets.prompt import Prompt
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
            "t", {"t": "traceback"}, "Go to the crash's traceback, or the last", ("t", "traceback")
        ),
        Key("Tab", {"tab": "other"}, "The job's other output file"),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._view, self._prompt = LogView(), Prompt("search")
        self._prompt.display = False
        self._lines: list[str] = []
        self._data: bytes | None = None
        self._top: int | None = None
        self._which, self._sought, self._remark = 0, "", ""
        self._is_reading, self._seeks_traceback = False, bool(self._crash())

    def widgets(self) -> Iterable[Widget]:
        return self._view, self._prompt

    def on_mount(self) -> None:
        self._read_if_following()
        self.set_interval(_READ_SECONDS, self._read_if_following)

    def _crash(self) -> str:
        return next((a.wording.brief for a in self.run.alerts if a.rule == CRASH and a.current), "")

    def _read_if_following(self) -> None:
        """While the user reads further up, the lines stay put."""
        consoles = self.run.logs.consoles
        if consoles and self._top is None and self.is_current and not self._is_reading:
            self._is_reading = True
            console = consoles[self._which % len(consoles)]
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

    def _go_to(self, line: int | None, otherwise: str = "") -> None:
        self._top, self._remark = (self._top, otherwise) if line is None else (line, "")
        self.update()

    def action_move(self, by: int) -> None:
        line = max(self._view.first_shown + by, 0)
        is_past_the_end = line >= len(self._lines) or (by > 0 and self._top is None)
        self._top, self._remark = None if is_past_the_end else line, ""
        self.update()

    def action_traceback(self) -> None:
        self._go_to(traceback_in(self._lines, self._crash()), "no traceback")

    def action_other(self) -> None:
        self._which, self._top = self._which + 1, None
        self._read_if_following()

    def action_search(self) -> None:
        self._prompt.display, self._prompt.input.value = True, ""
        self._prompt.input.focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._sought = event.value
        self._close_prompt()
        self.action_match(-1)

    def action_match(self, direction: int) -> None:
        sought, start = self._sought.lower(), len(self._lines) if self._top is None else self._top
        order = range(start - 1, -1, -1) if direction < 0 else range(start + 1, len(self._lines))
        # What is masked must not be found either.
        hits = (n for n in order if sought in self._lines[n].lower())
        found = (n for n in hits if sought and sought in shown(self._lines, n).lower())
        self._go_to(next(found, None), "no more matches")

    def action_back(self) -> None:
        if self._prompt.display:
            self._close_prompt()
        else:
            super().action_back()

    def _close_prompt(self) -> None:
        self._prompt.display = False
        self.set_focus(None)

    def fill(self) -> None:
        consoles = self.run.logs.consoles
        name = plain(consoles[self._which % len(consoles)][0].name) if consoles else "log"
        place = (
            "following" if self._top is None else f"line {self._top + 1:,} of {len(self._lines):,}"
        )
        note = " · ".join(filter(None, (self._remark, place))) if consoles else ""
        lines = self._lines if consoles else [_NO_CONSOLE]
        self._view.show(LogPage(lines, self._top, name, note, self._sought))
