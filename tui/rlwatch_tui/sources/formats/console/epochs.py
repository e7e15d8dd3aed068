"""The epochs that a stream's rows carry. They grow in line with the steps, so they place a row."""

import math
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

# The growth is measured anew for each of the first rows, and then as their number rises by a share.
_ROWS_ALWAYS_MEASURED = 16
_MEASURING_SHARE = 1.25


class Span(NamedTuple):
    """What a number is known to lie within."""

    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


class Epochs:
    def __init__(self, has_significant_digits: bool) -> None:
        """transformers 5 prints the epoch to four significant digits, and 4 to two decimals."""
        self._has_significant_digits = has_significant_digits
        # Stays true until an epoch with more decimals is seen.
        self._has_two_decimals = not has_significant_digits
        # One for each training row that has one.
        self.values: list[float] = []
        # The usual growth from one row to the next. None until it has been seen twice.
        self._usual: float | None = None
        # The mean growth, if it is known to be above 0.
        self.per_row: Span | None = None
        self._measure_at = 2

    @property
    def last(self) -> float | None:
        return self.values[-1] if self.values else None

    def add(self, epoch: float) -> bool:
        """Returns whether the growth was measured anew."""
        self.values.append(epoch)
        if self._has_two_decimals and round(epoch, 2) != epoch:
            self._has_two_decimals = False
        if len(self.values) < self._measure_at:
            return False
        if len(self.values) >= _ROWS_ALWAYS_MEASURED:
            self._measure_at = int(len(self.values) * _MEASURING_SHARE)
        self._measure()
        return True

    def rounding(self, epoch: float) -> float:
        """The most by which a printed epoch can differ from the true one."""
        if self._has_two_decimals and round(epoch, 2) == epoch:
            return 0.0051
        fourth_digit = 10.0 ** (math.floor(math.log10(epoch)) - 3) if epoch > 0 else 0
        if self._has_significant_digits:
            return 0.51 * fourth_digit
        return 0.51 * max(fourth_digit, 1e-4)

    def rows_between(self, earlier: float, later: float) -> float:
        """How many rows apart two epochs are. It is 1 unless they surely say otherwise."""
        growth = later - earlier
        if growth < 0:
            return -1
        slack = 2 * self.rounding(later)
        usual = self._usual
        if usual is None or 0.5 * usual - slack <= growth <= 1.5 * usual + slack:
            return 1
        if growth and math.ceil(earlier) <= later:
            # An epoch can end in a short batch. One of a streamed data set can end anywhere.
            is_near = growth <= 2.5 * usual + slack
            has_just_begun = 0 < later - math.ceil(earlier) <= 1.5 * usual + slack
            counts_whole_epochs = growth == 1 and earlier == int(earlier)
            if is_near or has_just_begun or counts_whole_epochs:
                return 1
        return growth / (usual or slack)

    def rows_in(self, growth: float, epoch: float) -> Span | None:
        """The number of rows in which the epoch grows by this much, up to this value."""
        if self.per_row is None:
            return None
        slack = 2 * self.rounding(epoch)
        return Span((growth - slack) / self.per_row.high, (growth + slack) / self.per_row.low)

    def _measure(self) -> None:
        # With `logging_first_step`, the first two rows are closer together than the rest.
        values = self.values[1:] if len(self.values) > 2 else self.values
        slack = 2 * self.rounding(values[-1])
        growths = [later - earlier for earlier, later in pairwise(values)]
        usual = median_low([growth for growth in growths if growth > 0] or [0.0])
        is_precise = usual > 2 * slack
        regular = [growth for growth in growths if growth <= 1.5 * usual + 2 * slack]
        # Rounding cancels out within a sum, except where a growth is missing from it.
        error = slack * (1 + len(growths) - len(regular))
        if is_precise:
            # Rows that share a precise epoch share a step.
            regular = [growth for growth in regular if growth]
        total = sum(regular)
        self.per_row = None
        if total > 1.5 * error:
            self.per_row = Span((total - error) / len(regular), (total + error) / len(regular))
        if len(self.values) > 2:
            self._usual = usual if is_precise else max(total, 0) / max(len(regular), 1)
