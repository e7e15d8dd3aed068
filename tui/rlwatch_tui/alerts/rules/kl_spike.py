"""KL leaps far above its recent level, and returns within a few rows.

Info; a warning if the spike is huge, or if large ones recur.
"""

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.spike import Spike, Spikes, spike
from rlwatch_tui.text.formatting import number, times
from rlwatch_tui.trainers.roles import Role

# A leap that lasts longer is a change of level.
_MAX_SPIKE_ROWS = 3
_USUAL_ROWS = 30
# A multiple of a level below this would say nothing.
_NEAR_ZERO = 1e-3


class KlSpike(Rule[Spikes]):
    name = "kl-spike"
    traits = Traits(
        "The KL estimate is exponential in a token's log-probability, so one unlikely token can "
        "throw it. A lone spike is harmless; huge or recurring ones can kick the weights.",
        "KL spiked",
        leads_to=("grad-spike",),
        is_warning_sign=True,
    )
    settings = ("ratio", "least_kl", "huge_kl")
    follows = (Role.KL,)
    evaluations_to_resolve = 20

    # A spike is `ratio` times the usual level, and at least `least_kl`.
    ratio: float = 8.0
    least_kl: float = 0.1
    # One spike is a warning if it reaches `huge_kl`, and `huge_ratio` times the usual level.
    huge_kl: float = 10.0
    huge_ratio: float = 100
    # So are this many spikes within so many rows, if each reaches a tenth of `huge_kl`.
    recurring: int = 3
    recurring_rows: int = 100

    def prepare(self, past: Past) -> None:
        tokens = past.tokens_summed(Role.KL)
        self._least_kl = self.least_kl * tokens
        self._huge_kl = self.huge_kl * tokens
        self._last_values: tuple[float, ...] = (0.0,)
        self._large_spike_rows: tuple[int, ...] = ()

    def judge(self, past: Past) -> Finding[Spikes] | NoFinding:
        value = past.value
        recent_peak = max(self._last_values)
        self._last_values = (*self._last_values, value)[-_MAX_SPIKE_ROWS:]
        if recent_peak >= self._least_kl and recent_peak >= self.ratio * value:
            found = self._spike_just_ended(past)
        elif value >= self._huge_kl and self._is_huge_leap(recent_peak, past):
            # Reported before it ends: with checkpoints alone, the next row may be hours away.
            found = Spike(past.step, value, usual=recent_peak)
        else:
            return FINE
        earlier = self.active_finding.evidence if self.active_finding else ()
        if found is None or any(each.step == found.step for each in earlier):
            return FINE
        if found.peak >= self._huge_kl / 10:
            self._large_spike_rows = (*self._large_spike_rows, past.row_count)[-self.recurring :]
        spikes = (*earlier, found)
        return Finding(self._severity(found, past), spikes[0].step, spikes, ended_step=found.step)

    def _is_huge_leap(self, recent_peak: float, past: Past) -> bool:
        has_baseline = recent_peak > 0 and past.row_count > _MAX_SPIKE_ROWS
        return has_baseline and past.value >= self.huge_ratio * recent_peak

    def _spike_just_ended(self, past: Past) -> Spike | None:
        # The first of these rows only shows the level from which KL leapt.
        before = past.last_rows(Role.KL, _MAX_SPIKE_ROWS + 1, skip=1)
        if len(before) < 2:
            return None
        top = max(range(1, len(before)), key=lambda row: before.values[row])
        step = before.steps[top]
        peak = before.values[top]
        # If KL was already high before the peak, this row is a drop and not the end of a spike.
        if min(before.values[:top]) > 2 * peak / self.ratio:
            return None
        found = spike(step, peak, past.rows_before(Role.KL, step, _USUAL_ROWS), self.ratio)
        if found and past.value > self.ratio * found.usual:
            # KL is still climbing from near 0, so the row after the spike is the better baseline.
            return found._replace(usual=past.value)
        return found

    def _severity(self, latest: Spike, past: Past) -> Severity:
        rows = self._large_spike_rows
        if len(rows) == self.recurring and past.row_count - rows[0] <= self.recurring_rows:
            return Severity.WARNING
        if latest.peak >= self._huge_kl and latest.ratio >= self.huge_ratio:
            return Severity.WARNING
        return Severity.INFO

    def explain(self, finding: Finding[Spikes], past: Past) -> Wording:
        spikes = finding.evidence
        top = max(spikes, key=lambda each: each.peak)
        earlier = past.rows_before(Role.KL, top.step, _USUAL_ROWS)
        usual = earlier.median if earlier else top.usual
        if usual < _NEAR_ZERO:
            size = "from near 0"
        else:
            size = f"{times(top.peak / usual)} its usual {number(usual, 2)}"
        message = f"KL spiked to {number(top.peak)} at step {top.step:,}, {size}."
        brief = f"KL {number(top.peak)}, {size}"
        if len(spikes) > 1:
            message += f" It is the highest of {len(spikes)} spikes since step {finding.onset:,}."
            brief = f"KL {number(top.peak)} at {top.step:,}, highest of {len(spikes)} spikes"
        if finding.severity is Severity.INFO:
            return Wording(message, brief, ("Nothing to do unless spikes recur.",))
        advice = advise(
            past,
            LOWER_LEARNING_RATE if len(spikes) > 1 else "If spikes recur, lower {learning_rate}.",
            "Keep {gradient_clip:set} set, so that such a step cannot move the weights far.",
            "A few unlikely tokens can dominate the KL estimate; {no_kl} drops the term.",
        )
        return Wording(message, brief, advice, wasted=0)
