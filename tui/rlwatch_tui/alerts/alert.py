"""What rules produce and everything else shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from rlwatch_tui.store.roles import Role


class Severity(IntEnum):
    INFO = 1
    WARNING = 2
    CRITICAL = 3

    @property
    def word(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Wording:
    # Whole sentences: what happened, since when, and the evidence.
    message: str
    # The evidence in a few words, for a table that shows the rule and the steps beside it.
    brief: str
    # At most three suggestions, the best first.
    advice: tuple[str, ...] = ()


@dataclass(frozen=True)
class Alert:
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
    # The metric whose chart shows the trouble.
    role: Role | None = None
    # The trouble is over, like a spike, even if the alert stays on for a while.
    momentary: bool = False

    @property
    def id(self) -> str:
        return f"{self.rule}@{min(self.raised.values())}"

    @property
    def severity(self) -> Severity:
        return max(self.raised)

    @property
    def urgency(self) -> tuple[int, int, int]:
        """Sorts alerts that need attention first, then the worst and the latest of the rest."""
        loud = self.current if self.current and self.current > Severity.INFO else 0
        return -loud, -self.severity, self.onset_step if loud else -self.onset_step
