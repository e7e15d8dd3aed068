"""Gradient spikes grow or recur."""

import math
from itertools import pairwise

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.alerts.spikes import Spike
from rlwatch_tui.text import number, times
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_USUAL_ROWS = 60
_LEAST_USUAL_ROWS = 10
_REFRESH_ROWS = 30

Spikes = tuple[Spike, ...]


class GradSpike(Rule[Spikes]):
    name = "grad-spike"
    traits = Traits(
        "The gradient norm is logged before clipping, so a lone spike does no harm. Spikes that "
        "recur or grow often come before a collapse.",
        "the gradient spiked",
        leads_to=("reward-collapse",),
    )
    settings = ("ratio", "recurring")
    follows = (Role.GRAD_NORM,)
    needs = (Role.REWARD,)
    clear_looks = 50

    ratio: float = 10.0
    # A norm under the usual clipping threshold moves the weights no more than any step may.
    least_norm: float = 1.0
    # This many spikes within `rows`, or one fewer if each is `growth` times the last.
    recurring: int = 4
    growth: float = 2.0
    rows: int = 100

    def prepare(self, trainer: Trainer) -> None:
        self._usual = math.inf
        self._refresh_at = _LEAST_USUAL_ROWS + 1
        self._spikes: Spikes = ()

    def judge(self, past: Past) -> Finding[Spikes] | Clear:
        if past.value < self.least_norm:
            return FINE
        if past.rows >= self._refresh_at:
            self._refresh_at = past.rows + min(_REFRESH_ROWS, past.rows)
            self._usual = self._usual_norm(past)
        if past.value < self.ratio * self._usual:
            return FINE
        near = (spike for spike in self._spikes if self.firing or spike.row > past.rows - self.rows)
        spikes = self._spikes = (*near, Spike(past.step, past.rows, past.value, self._usual))
        last = spikes[-max(self.recurring - 1, 2) :]
        growing = len(last) >= max(self.recurring - 1, 2) and all(
            later.peak >= self.growth * sooner.peak for sooner, later in pairwise(last)
        )
        if self.firing or growing or len(spikes) >= self.recurring:
            return Finding(Severity.WARNING, spikes[0].step, spikes, ended=past.step)
        return FINE

    @staticmethod
    def _usual_norm(past: Past) -> float:
        """Steps whose groups tie have a tiny gradient, which is no measure for the others."""
        earlier, ties = (
            past.recent(Role.GRAD_NORM, _USUAL_ROWS, skip=1),
            past.recent(Role.TIED, _USUAL_ROWS),
        )
        if len(earlier) < _LEAST_USUAL_ROWS or (ties and ties.mean > 0.6):
            return math.inf
        return earlier.quantile(0.75) or math.inf

    def explain(self, finding: Finding[Spikes], past: Past) -> Wording:
        spikes = finding.evidence
        top = max(spikes, key=lambda spike: spike.peak)
        return Wording(
            f"The gradient norm has spiked {len(spikes)} times since step {finding.onset:,}, up to "
            f"{number(top.peak)} at step {top.step:,} ({times(top.ratio)} its usual).",
            f"{len(spikes)} spikes, up to {number(top.peak)}",
            advise(past, "Keep {gradient_clip} set.", LOWER_LEARNING_RATE, "Set {reuse} to 1."),
            wasted=0,
        )
