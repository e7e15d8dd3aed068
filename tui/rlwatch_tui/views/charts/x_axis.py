"""Where a step falls across a chart, and the round amounts that label the way."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import partial
from itertools import count
from typing import NamedTuple

from rlwatch_tui.store.series import SeriesView

_DAY = 86_400
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200)


class Unit(Enum):
    STEPS = "steps"
    TIME = "time"
    TOKENS = "tokens"


class XAxis(NamedTuple):
    # The amounts at the two ends.
    low: float
    high: float
    unit: Unit = Unit.STEPS
    # The seconds or tokens spent by each step, which never fall. None if steps are counted.
    spent: SeriesView | None = None

    def column(self, step: float, columns: int) -> int:
        return self.column_of(amount_at(self.spent, step), columns)

    def column_of(self, amount: float, columns: int) -> int:
        return round((amount - self.low) / (self.high - self.low or 1) * (columns - 1))

    def step_at(self, share: float) -> float:
        """The step that lies this share of the way across."""
        amount = self.low + share * (self.high - self.low or 1)
        if self.spent is None:
            return amount
        return _interpolated(amount, self.spent.values, self.spent.steps, len(self.spent))

    def converters(self, columns: int) -> tuple[Callable[[float], int], Callable[[int], float]]:
        """A step's column, and the step at which a column ends. Quick, for use on every column."""
        low = self.low
        span = self.high - self.low or 1
        last = max(columns - 1, 1)
        if self.spent is not None:
            return partial(self.column, columns=columns), lambda x: self.step_at((x + 0.5) / last)

        def column_of(step: float) -> int:
            return round((step - low) / span * (columns - 1))

        def end_of_column(x: int) -> float:
            return low + (x + 0.5) * span / last

        return column_of, end_of_column

    def ticks(self, limit: int) -> list[tuple[int, str]]:
        """At most `limit` round amounts with their labels, if that leaves two or more."""
        first = math.ceil(self.low)
        last = int(self.high)
        ticks = range(first, last + 1, max(last - first, 1))
        for interval in _round_intervals(self.unit):
            multiples = range(first + -first % interval, last + 1, interval)
            # Sliced, since `len` overflows on a huge range.
            if len(multiples[:2]) < 2:
                break
            ticks = multiples
            if not ticks[limit:]:
                break
        if self.unit is Unit.TIME:
            return [(tick, _time_label(tick)) for tick in ticks]
        return [(tick, _count_label(tick, ticks)) for tick in ticks]


def amount_at(spent: SeriesView | None, step: float) -> float:
    if spent is None:
        return step
    return _interpolated(step, spent.steps, spent.values, len(spent))


def _interpolated(x: float, xs: Sequence[float], ys: Sequence[float], size: int) -> float:
    after = bisect_left(xs, x, 0, size)
    if after in (0, size):
        return ys[min(after, size - 1)]
    share = (x - xs[after - 1]) / (xs[after] - xs[after - 1])
    return ys[after - 1] + share * (ys[after] - ys[after - 1])


def _round_intervals(unit: Unit) -> Iterator[int]:
    base = 1
    if unit is Unit.TIME:
        yield from _ROUND_SECONDS
        base = _DAY
    for power in count():
        for factor in (1, 2, 5):
            yield base * factor * 10**power


def _count_label(amount: int, ticks: range) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (1000, "k")):
        # One decimal is shorter than 1,500k, but 1,500 steps reads better than 1.5k.
        finest = size // 10 if size > 1000 else size
        if amount >= size and ticks.start % finest == ticks.step % finest == 0:
            return f"{amount / size:,.1f}".removesuffix(".0") + suffix
    return f"{amount:,}"


def _time_label(seconds: int) -> str:
    parts = (seconds // _DAY, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60)
    return "".join(f"{n}{unit}" for n, unit in zip(parts, "dhms", strict=True) if n) or "0s"
