"""What rules produce and everything else shows."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple


class Severity(IntEnum):
    INFO = 1
    WARNING = 2
    CRITICAL = 3

    @property
    def word(self) -> str:
        return self.name.lower()


class Wording(NamedTuple):
    # Whole sentences: what happened, since when, and the evidence.
    message: str
    # The evidence in a few words, for a table that shows the rule and the steps beside it.
    brief: str
    # At most three suggestions, the best first.
    advice: tuple[str, ...] = ()
    # The share of the steps since the onset that was wasted; 0 if that says nothing useful.
    wasted: float = 1.0
    # If only a share was, what it went to.
    wasted_on: str = "tied groups"
    # The message gives the reason itself, so the verdict blames no other alert for this one.
    states_cause: bool = False
    # Learning has only stopped: nothing has happened to the weights.
    weights_unharmed: bool = False
    # The policy is already ruined, which can explain any trouble that follows.
    policy_is_broken: bool = False
    # Says more than the rule's own clause: "completions shrank" for "length shifted".
    clause: str | None = None
    # The reward function whose chart shows the trouble.
    reward_function: str | None = None
    # Or the key of the evaluation set whose chart does.
    evaluation_key: str | None = None
    # Or the key of the share of completions whose chart does.
    text_key: str | None = None
    # Or the key of the gauge whose chart does.
    gauge_key: str | None = None


class Traits(NamedTuple):
    """What holds for every alert of a rule."""

    # What the rule means, for someone who has not met it.
    meaning: str
    # A few words for when the verdict lists it beside another alert: "reward collapsed".
    clause: str
    # The rules whose alerts this trouble can bring about.
    leads_to: tuple[str, ...] = ()
    # Whether the steps since the onset should be thrown away, once the trouble is critical.
    go_back: bool = False
    # Whether it can come before a collapse, so that a checkpoint is worth keeping.
    is_warning_sign: bool = False


def plain_wording(traits: Traits, onset: int) -> Wording:
    """Used when a rule's `explain` raises an error, so that the alert is not lost."""
    opening = traits.clause[:1].upper() + traits.clause[1:]
    return Wording(f"{opening} at step {onset:,}.", traits.clause, wasted=0)


class Alert(NamedTuple):
    """One episode of one rule."""

    rule: str
    # The step at which each severity was first reached.
    raised: Mapping[Severity, int]
    # None once resolved.
    current: Severity | None
    onset_step: int
    # The last step at which the trouble was seen.
    last_step: int
    resolved_step: int | None
    wording: Wording
    traits: Traits
    # The key of the metric whose chart shows the trouble.
    metric: str | None = None
    # The trouble is over, like a spike, even if the alert stays on for a while.
    momentary: bool = False
    # The id that it first had, if revised rows have since moved the step at which it fired.
    kept_id: str = ""
    # The latest rows show no trouble, but too few of them to end the alert.
    is_easing: bool = False

    @property
    def clause(self) -> str:
        return self.wording.clause or self.traits.clause

    @property
    def id(self) -> str:
        return self.kept_id or f"{self.rule}@{self.fired_step}"

    @property
    def fired_step(self) -> int:
        return min(self.raised.values())

    @property
    def severity(self) -> Severity:
        return max(self.raised)

    @property
    def needs_attention(self) -> bool:
        return self.current is not None and self.current > Severity.INFO

    @property
    def calls_for_going_back(self) -> bool:
        if self.wording.policy_is_broken:
            return True
        return self.traits.go_back and not self.wording.states_cause

    @property
    def urgency(self) -> tuple[int, int, int]:
        """A sort key: alerts that need attention come first, and worse before milder.

        Among equals, the oldest is first if they need attention, and otherwise the newest.
        """
        if self.current and self.needs_attention:
            return -self.current, -self.severity, self.onset_step
        return 0, -self.severity, -self.onset_step

    def resolved_at(self, step: int | None) -> "Alert":
        return self._replace(current=None, resolved_step=step)
