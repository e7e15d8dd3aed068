"""Writes the page to send, and says where it is."""

import time
from collections.abc import Iterable, Sequence
from functools import partial

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import count, plain, reason
from rlwatch_tui.ui.keys import BACK, HELP, PALETTE, PLACES, QUIT
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.placeholder import Placeholder, Situation
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.views.report.page import write_page
from rlwatch_tui.views.report.saving import save_new

_CONTENT = "It is one file that needs no network. It may quote prompts and completions."


class ReportScreen(BaseScreen):
    KEYS = (BACK, PLACES, PALETTE, HELP, QUIT)

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._situation = Situation("Writing the report…")
        self._placeholder = Placeholder()

    def widgets(self) -> Iterable[Widget]:
        return [self._placeholder]

    def heading(self) -> Heading:
        if self.place.others:
            return Heading(count(len(self.runs_here), "run"))
        return super().heading()

    def on_mount(self) -> None:
        self.in_background(partial(self._write, self.runs_here), self._show)

    def _write(self, runs: Sequence[Snapshot]) -> Situation:
        try:
            path = save_new(write_page(runs, time.time()), runs, self.session.runs)
        except OSError as error:
            details = (plain(f"{error.filename or 'report'}: {reason(error)}"),)
            return Situation("The report could not be written", details, "warning")
        return Situation("Wrote the report", (plain(str(path)), _CONTENT))

    def _show(self, situation: Situation) -> None:
        self._situation = situation
        self.update()

    def fill(self) -> None:
        self._placeholder.show(self._situation)
