"""KL leaps far above its recent level and returns."""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.alerts.spikes import WIDEST_ROWS, Spike, spike_just_ended
from rlwatch_tui.text import number, times
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

Spikes = tuple[Spike, ...]


class KlSpike(Rule[Spikes]):
    name = "kl-spike"
    traits = Traits(
        "The KL estimate is exponential in a token's log-probability, so one unlikely token can "
        "throw it. A lone spike is harmless; huge or recurring ones can kick the weights.",
        "KL spiked",
        leads_to=("grad-spike",),
    )
    settings = ("ratio", "least_kl", "huge_kl")
    follows = (Role.KL,)
    clear_looks = 20

    ratio: float = 8.0
    # Below this KL a leap is harmless, however large its ratio.
    least_kl: float = 0.1
    # A spike this high, and this many times the usual level, is a warning by itself.
    huge_kl: float = 10.0
    huge_ratio: float = 100.0
    # So are this many spikes to at least `notable_kl` within `recurring_rows`.
    recurring: int = 3
    recurring_rows: int = 100
    notable_kl: float = 1.0

    def prepare(self, trainer: Trainer) -> None:
        self._last_values = (0.0,) * WIDEST_ROWS
        self._episode: Spikes = ()
        self._notable: Spikes = ()
        self.least_kl *= trainer.kl_tokens
        self.notable_kl *= trainer.kl_tokens
        self.huge_kl *= trainer.kl_tokens

    def judge(self, past: Past) -> Finding[Spikes] | Clear:
        value, peak = past.value, max(self._last_values)
        self._last_values = (*self._last_values[1:], value)
        if peak >= self.least_kl and peak >= self.ratio * value:
            spike = spike_just_ended(past, Role.KL, self.ratio)
        elif value >= self.huge_kl and value >= self.huge_ratio * peak:
            spike = self._huge_leap(past, peak)
        else:
            return FINE
        if spike is None or any(s.step == spike.step and s.returned for s in self._episode):
            return FINE
        kept = self._episode if self.firing else ()
        self._episode = (*(other for other in kept if other.step != spike.step), spike)
        return Finding(self._severity(spike), self._episode[0].step, self._episode, spike.step)

    def _huge_leap(self, past: Past, recent_peak: float) -> Spike | None:
        """Reported at once: with checkpoints alone, the next row may be hours away."""
        if past.rows <= WIDEST_ROWS or recent_peak <= 0:
            return None
        return Spike(past.step, past.rows, past.value, recent_peak, returned=False)

    def _severity(self, spike: Spike) -> Severity:
        if spike.returned and spike.peak >= self.notable_kl:
            self._notable = (*self._notable, spike)[-self.recurring :]
        recurs = (
            len(self._notable) >= self.recurring
            and spike.row - self._notable[0].row <= self.recurring_rows
        )
        huge = spike.peak >= self.huge_kl and spike.ratio >= self.huge_ratio
        return Severity.WARNING if huge or recurs else Severity.INFO

    def explain(self, finding: Finding[Spikes], past: Past) -> Wording:
        spikes = finding.evidence
        top = max(spikes, key=lambda spike: spike.peak)
        size = f"{times(top.ratio)} its usual {number(top.usual, 2)}"
        ending = ", and came back" if top.returned else ""
        message = f"KL spiked to {number(top.peak)} at step {top.step:,}, {size}{ending}."
        brief = f"KL {number(top.peak)}, {size}"
        if len(spikes) > 1:
            message += f" It is the highest of {len(spikes)} spikes since step {finding.onset:,}."
            brief = f"KL {number(top.peak)} at {top.step:,}, highest of {len(spikes)} spikes"
        if finding.severity is Severity.INFO:
            return Wording(message, brief, ("Nothing to do unless spikes recur.",))
        return Wording(
            message,
            brief,
            advise(
                past,
                "If spikes recur, lower {learning_rate}.",
                "Keep {gradient_clip} set, so that such a step cannot move the weights far.",
                "A few unlikely tokens can dominate the KL estimate; {no_kl} drops the term.",
            ),
            wasted=0,
        )
