"""What has been found in a run's completions. It is frozen plain data."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.trainers.work import Gauge

# The keys of the series that are worked out from completions start with this.
PREFIX = "text/"
# A difference in reward of this many standard errors is no chance.
_PAID_Z = 3
# A phrase that spread is named before one that vanished, unless that one moved far more.
_WEIGHT_OF_A_FALL = 0.6
_WEIGHT_IF_NOT_PAID = 0.4
_LARGE_CHANGE = 0.5


def gauge_key(gauge: Gauge, environment: str = "") -> str:
    return f"{PREFIX}env/{environment}/{gauge.value}" if environment else PREFIX + gauge.value


class Fault(Enum):
    """A way in which a completion is plainly broken."""

    EMPTY = "empty"
    LOOP = "loop"
    GIBBERISH = "gibberish"
    FOREIGN_SCRIPT = "foreign_script"
    SAME_ANSWER = "same_answer"

    @property
    def key(self) -> str:
        return PREFIX + self.value


class Example(NamedTuple):
    """A completion, with tokens masked and long texts cut. Control characters are still in it."""

    step: int
    prompt: str
    text: str
    reward: float | None


class Change(NamedTuple):
    """A phrase that spread or vanished."""

    # On one line, and safe to show. `N` stands for a number that varies.
    text: str
    # Finds the phrase in a completion, in linear time.
    regex: str
    early_share: float
    late_share: float
    # None if it was gradual.
    onset_step: int | None
    # The mean reward with it less that without, within groups that hold both; None if too few do.
    paid: float | None
    paid_error: float | None
    # The share of the sampled completions that hold it.
    shares: SeriesView
    first_examples: tuple[Example, ...] = ()
    latest_examples: tuple[Example, ...] = ()
    # It is only tags, or all its words are in most prompts.
    is_format: bool = False

    @property
    def has_spread(self) -> bool:
        return self.late_share > self.early_share

    @property
    def size(self) -> float:
        return abs(self.late_share - self.early_share)

    @property
    def has_clear_pay(self) -> bool:
        """Whether `paid` stands out from its noise, in either direction."""
        if not self.paid or self.paid_error is None:
            return False
        return abs(self.paid) >= _PAID_Z * self.paid_error

    @property
    def is_paid(self) -> bool:
        """Whether the reward clearly favours the way that it moved."""
        return self.has_clear_pay and ((self.paid or 0) > 0) == self.has_spread

    @property
    def is_large(self) -> bool:
        """Whether most completions have taken it up, and the reward is not clearly against it."""
        return self.has_spread and self.size >= _LARGE_CHANGE and not self.has_clear_pay

    @property
    def weight(self) -> float:
        return self.size if self.has_spread else self.size * _WEIGHT_OF_A_FALL


class TextFindings(NamedTuple):
    # The largest first.
    changes: tuple[Change, ...] = ()
    # The share of completions with each fault and each of the user's patterns, by `text/…` key.
    series: Mapping[str, SeriesView] = {}
    # How many completions each of those shares is of.
    sizes: SeriesView = EMPTY
    # For each fault, the start or the end of a completion that has it, by step. Safe to show.
    quotes: Mapping[Fault, Mapping[int, str]] = {}
    # The rollouts' rewards, turns and tool calls, by `gauge_key`. Most runs have none.
    gauges: Mapping[str, SeriesView] = {}
    # For each environment, and under "" for all, the commonest tool error by step. Safe to show.
    tool_errors: Mapping[str, Mapping[int, str]] = {}
    # How many steps have completions.
    steps: int = 0
    # How many steps and completions the phrases were counted in; 0 if too few to compare.
    steps_compared: int = 0
    completions_compared: int = 0
    # Only completions of evaluations are logged.
    is_held_out: bool = False
    # Why completions that are there cannot be read.
    problem: str | None = None
    # What was left out, such as a damaged file or a pattern that is too slow.
    notices: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        """Whether any completion was read."""
        return bool(self.sizes)

    @property
    def every_series(self) -> Mapping[str, SeriesView]:
        return {**self.gauges, **self.series}

    @property
    def named(self) -> Change | None:
        """The one that the verdict names: the largest paid change, or a far larger one.

        Once nearly all completions hold a phrase, few groups can show what it earns.
        """

        def rank(change: Change) -> float:
            return change.weight * (1 if change.is_paid else _WEIGHT_IF_NOT_PAID)

        worth_naming = (each for each in self.changes if each.is_paid or each.is_large)
        return max(worth_naming, key=rank, default=None)

    @property
    def suspect(self) -> Change | None:
        """The largest paid phrase that spread and is no part of the format."""
        paid = (each for each in self.changes if each.is_paid and each.has_spread)
        return next((each for each in paid if not each.is_format), None)

    def first_difference(self, other: "TextFindings") -> float:
        """The earliest step from which the rules could judge the two differently."""
        if self.suspect != other.suspect:
            return -math.inf
        own = self.every_series
        others = other.every_series
        pairs = [
            (own.get(key, EMPTY), others.get(key, EMPTY)) for key in own.keys() | others.keys()
        ]
        pairs.append((self.sizes, other.sizes))
        return min((ours.first_difference(theirs) for ours, theirs in pairs), default=math.inf)
