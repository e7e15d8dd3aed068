"""A rule of the user's own: one metric above or below a value for so many steps."""

import math
from dataclasses import dataclass

from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Finding, NoFinding, Rule
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.store.text import PREFIX
from rlwatch_tui.text.formatting import guess, number, plain


@dataclass
class Custom(Rule[float]):
    """The evidence is the metric's value."""

    name: str
    # A role's name, or a logged key.
    metric: str
    above: float = math.inf
    below: float = -math.inf
    steps: int = 1
    severity: Severity = Severity.WARNING
    advice: str = ""

    follows = ()
    evaluations_to_resolve = 3

    def __post_init__(self) -> None:
        self.traits = Traits("A rule from your config.", f"{self.name} fired")
        self.may_be_critical = self.severity is Severity.CRITICAL
        self.reads_text = self.metric.startswith(PREFIX)
        self._onset: int | None = None
        # -1 until a row has been within the limits.
        self._last_fine_step = -1

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        for role, values in history.roles.items():
            if role.value == self.metric:
                return history.key_of(role), values
        if series := history.store.series.get(self.metric) or history.text.series.get(self.metric):
            return self.metric, series
        return None

    def lacks(self, history: History) -> str:
        keys = [*history.store.series, *history.text.series]
        return plain(f"the key {self.metric}{guess(self.metric, keys)}")

    def judge(self, past: Past) -> Finding[float] | NoFinding:
        if self.below <= past.value <= self.above:
            self._last_fine_step = past.step
            return FINE
        if self._onset is None or (self._onset < self._last_fine_step and not self.active_finding):
            self._onset = past.step
        if self._last_fine_step >= 0:
            # A row stands for all the steps since the one before it.
            steps_outside = past.step - self._last_fine_step
        else:
            steps_outside = past.step - self._onset + 1
        if self.active_finding or steps_outside >= self.steps:
            return Finding(self.severity, self._onset, past.value)
        return UNSURE

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        value = finding.evidence
        name = plain(self.metric)
        if value > self.above:
            side = f"above {number(self.above)}"
        else:
            side = f"below {number(self.below)}"
        return Wording(
            f"{name} has been {side} since step {finding.onset:,}, and is {number(value)}.",
            f"{name} is {number(value)}, {side}",
            (plain(self.advice),) if self.advice else (),
            wasted=0,
        )
