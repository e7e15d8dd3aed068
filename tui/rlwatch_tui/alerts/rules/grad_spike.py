"""Spikes in the gradient norm recur or grow.

A warning. A lone spike gives no alert, and small ones only if there are many.
"""

import math
from itertools import pairwise

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.spike import Spike, Spikes, spike
from rlwatch_tui.text.formatting import number, times
from rlwatch_tui.trainers.roles import Role

_USUAL_ROWS = 60
_MIN_USUAL_ROWS = 9
# The usual norm is cached, and worked out again at least this often.
_REFRESH_ROWS = 30


class GradSpike(Rule[Spikes]):
    name = "grad-spike"
    traits = Traits(
        "The gradient norm is logged before clipping, so a lone spike does no harm. Spikes that "
        "recur or grow often come before a collapse.",
        "the gradient spiked",
        leads_to=("instability",),
        is_warning_sign=True,
    )
    settings = ("ratio", "recurring")
    follows = (Role.GRAD_NORM,)
    evaluations_to_resolve = 50

    # A spike is this many times the usual norm.
    ratio: float = 10.0
    # A norm under the usual clipping threshold moves the weights no more than any step may.
    min_norm: float = 1
    # It takes `recurring` spikes within `recurring_rows`, or one spike fewer if each is `growth`
    # times the last.
    recurring: int = 4
    recurring_rows: int = 100
    growth: float = 2
    # Gradient norms have a long tail, so a spike counts in full only at this many times `ratio`.
    full_factor: float = 5
    # Steps whose groups tie have a tiny gradient. With more ties than this, the usual norm is too
    # low to compare the other steps with.
    max_tied_share: float = 0.6

    def prepare(self, past: Past) -> None:
        self._spikes: Spikes = ()
        self._usual = 0.0
        self._refresh_at_row = _MIN_USUAL_ROWS + 1

    def judge(self, past: Past) -> Finding[Spikes] | NoFinding:
        # Most rows are far from a spike, which the cached norm shows at little cost.
        is_low = past.value < self.min_norm or past.value < self.ratio * self._usual / 2
        if is_low and past.row_count < self._refresh_at_row:
            return FINE
        found = self._find_spike(past)
        if found is None:
            return FINE
        if self.active_finding:
            first_step = self.active_finding.onset
        else:
            window = past.last_rows(Role.GRAD_NORM, self.recurring_rows)
            first_step = max(window.steps[0], self.resolved_step)
        earlier = [each for each in self._spikes if each.step >= first_step]
        spikes = (*earlier, found)
        self._spikes = spikes
        if self.active_finding or self._are_recurring(spikes) or self._are_growing(spikes):
            return Finding(Severity.WARNING, spikes[0].step, spikes, ended_step=past.step)
        return FINE

    def _find_spike(self, past: Past) -> Spike | None:
        earlier = past.last_rows(Role.GRAD_NORM, _USUAL_ROWS, skip=1)
        if len(earlier) < _MIN_USUAL_ROWS:
            return None
        self._usual = earlier.median
        self._refresh_at_row = past.row_count + min(past.row_count, _REFRESH_ROWS)
        if past.value < self.min_norm:
            return None
        ties = past.last_rows(Role.TIED, _USUAL_ROWS)
        if ties and ties.mean > self.max_tied_share:
            return None
        return spike(past.step, past.value, earlier, self.ratio)

    def _are_recurring(self, spikes: Spikes) -> bool:
        # A spike of `ratio` weighs 0.3 of a full one, and each tenfold step adds a whole one.
        full_ratio = self.full_factor * self.ratio
        weight = sum(1 + math.log10(each.ratio / full_ratio) for each in spikes)
        return min(len(spikes), weight) >= self.recurring

    def _are_growing(self, spikes: Spikes) -> bool:
        needed = max(self.recurring - 1, 2)
        if len(spikes) < needed or spikes[-1].ratio < 2 * self.full_factor * self.ratio:
            return False
        pairs = pairwise(spikes[-needed:])
        return all(later.peak >= self.growth * earlier.peak for earlier, later in pairs)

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
