"""A rule of the user's own: one metric above or below a value for so many steps."""

import math
from dataclasses import dataclass

from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Clear, Finding, Rule
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import guess, number, plain


@dataclass
class Custom(Rule[float]):
    name: str
    # A role's name, or a logged key.
    metric: str
    above: float = math.inf
    below: float = -math.inf
    steps: int = 1
    severity: Severity = Severity.WARNING
    advice: str = ""

    follows = ()
    clear_looks = 3

    def __post_init__(self) -> None:
        self.traits = Traits("A rule from your config.", f"{self.name} fired")
        self.may_be_critical = self.severity is Severity.CRITICAL
        self._onset: int | None = None
        self._last_fine = -1

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        role = next((role for role in history.roles if role.value == self.metric), None)
        if role:
            return history.key_of(role), history.roles[role]
        series = history.store.series.get(self.metric)
        return (self.metric, series) if series else None

    def lacks(self, history: History) -> str:
        return plain(f"the key {self.metric}{guess(self.metric, history.store.series)}")

    def judge(self, past: Past) -> Finding[float] | Clear:
        if self.below <= past.value <= self.above:
            self._last_fine = past.step
            return FINE
        if self._onset is None or (self._onset < self._last_fine and not self.held):
            self._onset = past.step
        onset = self._onset
        # A row stands for all the steps since the one before it.
        lasted = past.step - (self._last_fine if self._last_fine >= 0 else onset - 1)
        return (
            Finding(self.severity, onset, past.value)
            if self.held or lasted >= self.steps
            else UNSURE
        )

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        value, name = finding.evidence, plain(self.metric)
        side = (
            f"above {number(self.above)}" if value > self.above else f"below {number(self.below)}"
        )
        return Wording(
            f"{name} has been {side} since step {finding.onset:,}, and is {number(value)}.",
            f"{name} is {number(value)}, {side}",
            (plain(self.advice),) if self.advice else (),
            wasted=0,
        )
