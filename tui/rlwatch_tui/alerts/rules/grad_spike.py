"""Gradient spikes grow or recur."""

from itertools import pairwise

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.spike import Spikes, spike
from rlwatch_tui.text.formatting import number, times
from rlwatch_tui.trainers.roles import Role


class GradSpike(Rule[Spikes]):
    name = "grad-spike"
    traits = Traits(
        "The gradient norm is logged before clipping, so a lone spike does no harm. Spikes that "
        "recur or grow often come before a collapse.",
        "the gradient spiked",
        leads_to=("instability",),
        is_sign=True,
    )
    settings = ("ratio", "recurring")
    follows = (Role.GRAD_NORM,)
    clear_looks = 50

    ratio: float = 10.0
    # This many spikes in a hundred rows, or one fewer if each is double the last.
    recurring: int = 4

    def prepare(self, past: Past) -> None:
        self._spikes: Spikes = ()
        self._level, self._refresh_at = 0.0, 10

    def judge(self, past: Past) -> Finding[Spikes] | Clear:
        # A norm under the usual clipping threshold moves the weights no more than any step may.
        if past.value < max(1, self.ratio * self._level / 2) and past.rows < self._refresh_at:
            return FINE
        earlier, ties = past.recent(Role.GRAD_NORM, 60, skip=1), past.recent(Role.TIED, 60)
        if len(earlier) < 9:
            return FINE
        self._level, self._refresh_at = earlier.median, past.rows + min(past.rows, 30)
        # Steps whose groups tie have a tiny gradient, which is no measure for the others.
        is_measurable = past.value >= 1 and not (ties and ties.mean > 0.6)
        found = spike(past.step, past.value, earlier, self.ratio) if is_measurable else None
        if found is None:
            return FINE
        start = self.held.onset if self.held else past.recent(Role.GRAD_NORM, 100).steps[0]
        spikes = self._spikes = (*(each for each in self._spikes if each.step >= start), found)
        fewer = max(self.recurring - 1, 2)
        grows = len(spikes) >= fewer and all(
            b.peak >= 2 * a.peak for a, b in pairwise(spikes[-fewer:])
        )
        if self.held or grows or len(spikes) >= self.recurring:
            return Finding(Severity.WARNING, spikes[0].step, spikes, ended=past.step)
        return FINE

    def explain(self, finding: Finding[Spikes], past: Past) -> Wording:
        spikes = finding.evidence
        top = max(spikes, key=lambda each: each.peak)
        return Wording(
            f"The gradient norm has spiked {len(spikes)} times since step {finding.onset:,}, up to "
            f"{number(top.peak)} at step {top.step:,} ({times(top.ratio)} its usual).",
            f"{len(spikes)} spikes, up to {number(top.peak)}",
            advise(
                past, "Keep {gradient_clip:set} set.", LOWER_LEARNING_RATE, "Set {reuse:1} to 1."
            ),
            wasted=0,
        )
