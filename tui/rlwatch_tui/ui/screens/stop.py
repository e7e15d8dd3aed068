"""Asks whether to stop the job, naming it, and says what came of that."""

from collections.abc import Iterable
from functools import partial

from textual.widget import Widget

from rlwatch_tui.runs.control import plan_stop
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.ui.keys import BACK, HELP, QUIT, Key
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.placeholder import Placeholder, Situation
from rlwatch_tui.views.machine import job_line

_YES = Key("y", {"y": "stop"}, "Stop this job", ("y", "stop it"))


class StopScreen(BaseScreen):
    KEYS = (_YES, BACK, HELP, QUIT)

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._placeholder = Placeholder()
        # The answer is for the job that the question named, whatever has started since.
        self._asked, self._plan = self.run, plan_stop(self.run)
        self._outcome: Situation | None = None

    @property
    def _is_open(self) -> bool:
        return self._outcome is None and (self._plan.asks_callback or self._plan.signals)

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.KEYS if self._is_open else self.KEYS[1:]

    def widgets(self) -> Iterable[Widget]:
        return [self._placeholder]

    def action_stop(self) -> None:
        if self._is_open:
            self._outcome = Situation("Stopping")
            self.in_background(partial(self.session.control.stop, self._asked), self._show_outcome)
            self.update()

    def _show_outcome(self, outcome: tuple[bool, str]) -> None:
        is_under_way, text = outcome
        self._outcome = Situation("Stopping" if is_under_way else "Not stopped", (f"{text}.",))
        self.update()

    def fill(self) -> None:
        run, text = self._asked, self._plan.text
        names = (plain(str(run.path)), *([job_line(run.job)] if run.job else []))
        details = (*names, f"{text[0].upper()}{text[1:]}.")
        question = Situation(
            f"Stop {run.name}?", (*details, "y stops it; Esc leaves it."), "warning"
        )
        refusal = Situation(f"{run.name} cannot be stopped", details)
        self._placeholder.show(self._outcome or (question if self._is_open else refusal))
