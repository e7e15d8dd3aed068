"""Asks whether to stop the job, naming it, and says what came of that."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.notify.message import as_sentence
from rlwatch_tui.runs.control import StopNews, StopStage, plan_stop
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.ui.keys import BACK, HELP, PLACES, QUIT, Key
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.placeholder import Placeholder, Situation
from rlwatch_tui.views.machine import job_line

_YES = Key("y", {"y": "stop"}, "Stop this job", ("y", "stop it"))


_TITLES = {
    StopStage.UNDER_WAY: ("Stopping", "strong"),
    StopStage.DONE: ("Stopped", "strong"),
    StopStage.FAILED: ("Not stopped", "warning"),
}


class StopScreen(BaseScreen):
    KEYS = (_YES, BACK, PLACES, HELP, QUIT)

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._placeholder = Placeholder()
        # The answer is for the job that the question named, whatever has started since.
        self._asked = self.run
        self._plan = plan_stop(self.run)
        self._outcome: Situation | None = None

    @property
    def _is_open(self) -> bool:
        return self._outcome is None and self._plan.means is not None

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.KEYS if self._is_open else self.KEYS[1:]

    def widgets(self) -> Iterable[Widget]:
        return [self._placeholder]

    def action_stop(self) -> None:
        if self._is_open:
            self._outcome = Situation("Stopping")
            self.session.stop(self._asked, self._take_news)
            self.update()

    def _take_news(self, news: StopNews) -> None:
        """Runs on another thread."""
        title, style = _TITLES[news.stage]
        told = self._outcome.details if self._outcome else ()
        self._outcome = Situation(title, (*told, as_sentence(news.text)), style)
        self.call_later(self.update)

    def fill(self) -> None:
        if self._outcome is None and plan_stop(self.run).means and not self._plan.means:
            # The proof can come a moment after the screen was opened.
            self._asked = self.run
            self._plan = plan_stop(self.run)
        run = self._asked
        details = [plain(str(run.path))]
        if run.job:
            details.append(job_line(run.job))
        details.append(as_sentence(self._plan.text))
        if self._is_open:
            details.append("y stops it; Esc leaves it.")
            situation = Situation(f"Stop {run.name}?", tuple(details), "warning")
        else:
            situation = self._outcome or Situation(f"{run.name} cannot be stopped", tuple(details))
        self._placeholder.show(situation)
