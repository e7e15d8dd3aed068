"""Entropy falls near 0."""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Clear, Finding, Rule, slow_stride
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.stats.windows import median
from rlwatch_tui.text import number
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_RECENT_ROWS = 9


class EntropyCollapse(Rule[float]):
    name = "entropy-collapse"
    traits = Traits(
        "Entropy is how varied the samples are. Near 0 the policy always writes the same thing, "
        "so it stops finding anything better.",
        "entropy collapsed",
        leads_to=("zero-std", "plateau"),
    )
    settings = ("low_entropy",)
    follows = (Role.ENTROPY,)
    needs = (Role.REWARD,)
    clear_looks = 5

    # In nats a token. Some models start low, so it must also be a small part of the run's peak.
    low_entropy: float = 0.05
    part_of_peak: float = 0.1

    def prepare(self, trainer: Trainer) -> None:
        self._peak = 0.0
        self._onset, self._before = 0, 0.0

    def judge(self, past: Past) -> Finding[float] | Clear:
        self.stride = slow_stride(past, most=20)
        # A batch that is wholly masked logs exactly 0.
        values = [value for value in past.recent(Role.ENTROPY, _RECENT_ROWS).values if value]
        if len(values) < 3:
            return UNSURE
        level = median(values)
        self._peak = max(self._peak, level)
        bar = min(self.low_entropy, self._peak * self.part_of_peak)
        if level > bar * (2 if self.firing else 1):
            return FINE
        if not self.firing:
            self._onset = onset_of(past.sample(Role.ENTROPY), lambda v: 1 if v < 2 * bar else -1)
            self._before = self._peak
        # The usual slow decline ends here too, and is no fault while reward still rises.
        rewards = past.sample(Role.REWARD)
        late = rewards[len(rewards) // 2 :]
        learning = len(late) > 2 and late.trend.z > 2 and late[-_RECENT_ROWS:].mean > rewards.mean
        return Finding(Severity.INFO if learning else Severity.WARNING, self._onset, self._before)

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        now = past.recent(Role.ENTROPY, _RECENT_ROWS).median
        change = f"{number(now, 2)}, down from {number(finding.evidence, 2)}"
        return Wording(
            f"Entropy has been near 0 since step {finding.onset:,} ({change}): the samples are "
            "almost all alike.",
            f"entropy {change}",
            advise(
                past,
                "Add a small {entropy_bonus}.",
                "Raise {temperature}.",
                "If rollouts are reused, raise {upper_clip}.",
            ),
            wasted=0,
        )
