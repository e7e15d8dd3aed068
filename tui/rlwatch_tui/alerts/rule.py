"""What a rule is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, Generic, TypeVar

from rlwatch_tui.alerts.advice import how_to_log
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.trainers.roles import Role

Evidence = TypeVar("Evidence")


@dataclass(frozen=True, slots=True)
class Finding(Generic[Evidence]):
    severity: Severity
    onset: int
    evidence: Evidence
    # For trouble that is already over, like a spike: the step at which it last showed.
    ended: int | None = None


class Clear(Enum):
    """What a look can show, short of trouble."""

    FINE = "fine"
    # Neither trouble nor recovery, as when a row holds no evidence either way.
    UNSURE = "unsure"


FINE, UNSURE = Clear.FINE, Clear.UNSURE


class Rule(ABC, Generic[Evidence]):
    """Looks at each row of one metric in turn. Thresholds are fields of the class."""

    name: str
    traits: Traits
    # The fields that the config may set.
    settings: ClassVar[tuple[str, ...]] = ()
    # The rule follows the first of these that the run logs, and also needs all of `needs`.
    follows: ClassVar[tuple[Role, ...]]
    needs: ClassVar[tuple[Role, ...]] = ()
    sees_non_finite: ClassVar[bool] = False
    fits_any_training: ClassVar[bool] = False
    may_be_critical = False
    # Looks in a row that must find trouble before the alert fires, and none before it resolves.
    confirm_looks: ClassVar[int] = 1
    clear_looks: ClassVar[int] = 10

    # Rules about slow changes look less often as a run grows: this many times in its length so
    # far, and with at most this many rows between two looks.
    looks_a_run: ClassVar[int] = 50
    longest_stride: ClassVar[int] = 1

    # Set by the lifecycle: the latest finding while the alert is on, and the part of a threshold
    # that it takes to fire (1) or to hold on (less), so that no alert flaps at its threshold.
    held: Finding[Evidence] | None = None
    ease = 1.0

    def __init__(self, **thresholds: float) -> None:
        vars(self).update(thresholds)

    @abstractmethod
    def judge(self, past: Past) -> Finding[Evidence] | Clear: ...

    @abstractmethod
    def explain(self, finding: Finding[Evidence], past: Past) -> Wording:
        """Put a finding into words. `past` ends at the row that gave it."""

    def prepare(self, past: Past) -> None:
        """Called once before the first look: set up what is remembered from look to look."""

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        """The key and the series to follow in this run; None if the check is unavailable."""
        role = next((role for role in self.follows if role in history.roles), None)
        if role is None or not all(needed in history.roles for needed in self.needs):
            return None
        if history.is_supervised and not self.fits_any_training:
            return None
        return history.key_of(role), history.roles[role]

    def lacks(self, history: History) -> str:
        """What the run would have to log for this check to run."""
        missing = [role for role in self.needs if role not in history.roles]
        return how_to_log(missing[0] if missing else self.follows[0], history.trainer)
