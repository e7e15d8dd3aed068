"""The base class of the rules, and what a rule returns for a row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, Generic, TypeVar

from rlwatch_tui.alerts.advice import how_to_log
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role

Evidence = TypeVar("Evidence")


@dataclass(frozen=True, slots=True)
class Finding(Generic[Evidence]):
    severity: Severity
    # The step at which the trouble began, which is earlier than when it was found.
    onset: int
    # Whatever the rule's `explain` will need.
    evidence: Evidence
    # For trouble that is already over, like a spike: the step at which it last showed.
    ended_step: int | None = None


class NoFinding(Enum):
    """The result of an evaluation that found no trouble."""

    FINE = "fine"
    # Neither trouble nor recovery, as when a row holds no evidence either way.
    UNSURE = "unsure"


FINE = NoFinding.FINE
UNSURE = NoFinding.UNSURE


class Rule(ABC, Generic[Evidence]):
    """Evaluates the rows of one metric in turn. Thresholds are fields of the class."""

    name: str
    traits: Traits
    # The fields that the config may set.
    settings: ClassVar[tuple[str, ...]] = ()
    # The rule follows the first of these that the run logs, and also needs all of `needs`.
    follows: ClassVar[tuple[Role, ...]]
    needs: ClassVar[tuple[Role, ...]] = ()
    # Whether rows that are NaN or infinite are evaluated too, and not skipped.
    accepts_non_finite: ClassVar[bool] = False
    # Whether it also runs on supervised and preference training.
    applies_to_supervised: ClassVar[bool] = False
    may_be_critical = False
    # Such rules are run apart, so that the others neither wait for text nor are replayed for it.
    reads_text = False
    # It is about something that most runs do not have, so a log without that lacks nothing.
    is_optional: ClassVar[bool] = False
    # How many evaluations in a row must find trouble to fire the alert, and none to resolve it.
    evaluations_to_fire: ClassVar[int] = 1
    evaluations_to_resolve: ClassVar[int] = 10

    # A rule about slow changes skips more rows as a run grows. It is evaluated about
    # `evaluations_per_run` times over the run so far, and at least every `max_stride` rows.
    evaluations_per_run: ClassVar[int] = 50
    max_stride: ClassVar[int] = 1

    # Set by the tracker: the latest finding while the alert is on.
    active_finding: Finding[Evidence] | None = None
    # Set by the tracker: 1 while the alert is off, and less while it is on. A rule multiplies a
    # threshold by it, or raises a ratio to its power, so that the alert does not flap.
    hysteresis_factor = 1.0
    # Set by the tracker: the step at which the rule's last alert ended.
    resolved_step = 0

    def __init__(self, **thresholds: float) -> None:
        vars(self).update(thresholds)

    @abstractmethod
    def judge(self, past: Past) -> Finding[Evidence] | NoFinding:
        """Evaluate the row at which `past` ends."""

    @abstractmethod
    def explain(self, finding: Finding[Evidence], past: Past) -> Wording:
        """Put a finding into words, with the figures of the row at which `past` ends."""

    def describe_level(self, past: Past) -> str | None:
        """Where the metric stands, like "reward at 0.48", for an alert that is easing or over."""
        return None

    def prepare(self, past: Past) -> None:
        """Called once before the first evaluation, to set up what the rule remembers."""

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        """The key and the series to follow in this run; None if the check is unavailable."""
        role = next((role for role in self.follows if role in history.roles), None)
        if role is None or not all(needed in history.roles for needed in self.needs):
            return None
        if history.is_supervised and not self.applies_to_supervised:
            return None
        return history.key_of(role), history.roles[role]

    def lacks(self, history: History) -> str:
        """What the run would have to log for this check to run."""
        missing = [role for role in self.needs if role not in history.roles]
        role = missing[0] if missing else self.follows[0]
        return how_to_log(role, history.trainer)


def median_level(role: Role, past: Past) -> str | None:
    """For `describe_level`, of a metric that has spikes."""
    rows = past.present(role)
    return f"{role.label} at {number(rows.median, 2)}" if rows else None
