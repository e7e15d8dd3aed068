"""KL leaps far above its recent level and returns."""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.spike import Spike, Spikes, spike
from rlwatch_tui.text.formatting import number, times
from rlwatch_tui.trainers.roles import Role

# A leap that lasts longer is a change of level.
_WIDEST_ROWS = 3


class KlSpike(Rule[Spikes]):
    name = "kl-spike"
    traits = Traits(
        "The KL estimate is exponential in a token's log-probability, so one unlikely token can "
        "throw it. A lone spike is harmless; huge or recurring ones can kick the weights.",
        "KL spiked",
        leads_to=("grad-spike",),
        is_sign=True,
    )
    settings = ("ratio", "least_kl", "huge_kl")
    follows = (Role.KL,)
    clear_looks = 20

    ratio: float = 8.0
    least_kl: float = 0.1
    # A spike this high, and a hundred times the usual, is a warning. So are three of a tenth of it.
    huge_kl: float = 10.0

    def prepare(self, past: Past) -> None:
        self._tokens = past.tokens(Role.KL)
        self._last_values: tuple[float, ...] = (0.0,)
        self._notable_rows: tuple[int, ...] = ()

    def judge(self, past: Past) -> Finding[Spikes] | Clear:
        value, peak, huge = past.value, max(self._last_values), self.huge_kl * self._tokens
        self._last_values = (*self._last_values, value)[-_WIDEST_ROWS:]
        if peak >= max(self.least_kl * self._tokens, self.ratio * value):
            found = self._just_ended(past)
        elif value >= max(huge, 100 * peak) and peak > 0 and past.rows > _WIDEST_ROWS:
            # Told at once: with checkpoints alone, the next row may be hours away.
            found = Spike(past.step, value, peak)
        else:
            return FINE
        earlier = self.held.evidence if self.held else ()
        if found is None or any(each.step == found.step for each in earlier):
            return FINE
        if found.peak >= huge / 10:
            self._notable_rows = (*self._notable_rows, past.rows)[-3:]
        recurs = len(self._notable_rows) == 3 and past.rows - self._notable_rows[0] <= 100
        is_grave = recurs or (found.peak >= huge and found.ratio >= 100)
        spikes = (*earlier, found)
        severity = Severity.WARNING if is_grave else Severity.INFO
        return Finding(severity, spikes[0].step, spikes, found.step)

    def _just_ended(self, past: Past) -> Spike | None:
        before = past.recent(Role.KL, _WIDEST_ROWS + 1, skip=1)
        top = max(range(1, len(before)), key=before.values.__getitem__, default=0)
        if not top or min(before.values[:top]) > 2 * before.values[top] / self.ratio:
            return None
        step = before.steps[top]
        found = spike(step, before.values[top], past.before(Role.KL, step, 30), self.ratio)
        # While KL climbs from near 0, its past is no guide; the row after the spike is.
        is_climbing = found and past.value > self.ratio * found.usual
        return found._replace(usual=past.value) if found and is_climbing else found

    def explain(self, finding: Finding[Spikes], past: Past) -> Wording:
        spikes = finding.evidence
        top = max(spikes, key=lambda each: each.peak)
        size = f"{times(top.ratio)} its usual {number(top.usual, 2)}"
        message = f"KL spiked to {number(top.peak)} at step {top.step:,}, {size}."
        brief = f"KL {number(top.peak)}, {size}"
        if len(spikes) > 1:
            message += f" It is the highest of {len(spikes)} spikes since step {finding.onset:,}."
            brief = f"KL {number(top.peak)} at {top.step:,}, highest of {len(spikes)} spikes"
        if finding.severity is Severity.INFO:
            return Wording(message, brief, ("Nothing to do unless spikes recur.",))
        advice = advise(
            past,
            "If spikes recur, lower {learning_rate}.",
            "Keep {gradient_clip:set} set, so that such a step cannot move the weights far.",
            "A few unlikely tokens can dominate the KL estimate; {no_kl} drops the term.",
        )
        return Wording(message, brief, advice, wasted=0)
