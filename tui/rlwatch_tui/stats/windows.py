"""Statistics over a stretch of one series."""

import math
from collections.abc import Sequence
from itertools import repeat
from operator import mul, sub
from typing import NamedTuple

_MAD_TO_SIGMA = 1.4826


def median(values: Sequence[float]) -> float:
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else ordered[middle - 1] / 2 + ordered[middle] / 2


class Trend(NamedTuple):
    """A least-squares line through a window: its two ends, and its rise in standard errors."""

    start: float
    end: float
    z: float
    error: float = math.inf

    @property
    def rise(self) -> float:
        return self.end - self.start


class Window:
    """Consecutive finite values of a series. Statistics need at least one."""

    __slots__ = ("steps", "values")

    def __init__(self, steps: Sequence[int], values: Sequence[float]) -> None:
        self.steps = steps
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Window":
        return Window(self.steps[part], self.values[part])

    @property
    def span(self) -> float:
        """The steps that the rows stand for."""
        return self.steps_a_row * len(self)

    @property
    def steps_a_row(self) -> float:
        return (self.steps[-1] - self.steps[0]) / (len(self) - 1) if len(self) > 1 else 1

    @property
    def mean(self) -> float:
        return sum(self.values) / len(self.values)

    @property
    def median(self) -> float:
        return median(self.values)

    @property
    def deviation(self) -> float:
        return math.dist(self.values, [self.mean] * len(self)) / math.sqrt(len(self))

    @property
    def spread(self) -> float:
        """A standard deviation that ignores outliers."""
        return _MAD_TO_SIGMA * median(list(map(abs, map(sub, self.values, repeat(self.median)))))

    @property
    def noise(self) -> float:
        """The scatter from one row to the next, which a trend or a step barely affects."""
        if len(self) < 2:
            return 0.0
        return math.dist(self.values[1:], self.values[:-1]) / math.sqrt(2 * (len(self) - 1))

    @property
    def trend(self) -> Trend:
        size, mean = len(self), self.mean
        if size < 3:
            return Trend(mean, mean, 0.0)
        leverage = size * (size * size - 1) / 12
        slope = sum(map(mul, range(size), map(sub, self.values, repeat(mean)))) / leverage
        deviation = self.deviation
        residual = max(size * deviation * deviation - slope * slope * leverage, 0.0) / (size - 2)
        rise, error = slope * (size - 1), math.sqrt(residual / leverage) * (size - 1)
        return Trend(mean - rise / 2, mean + rise / 2, _in_errors(rise, error, mean), error)

    def quantile(self, share: float) -> float:
        return sorted(self.values)[int(share * (len(self) - 1))]

    def shift_from(self, earlier: "Window") -> float:
        """How far this mean lies above an earlier window's, in standard errors."""
        # Few rows can be calm by chance, so neither is taken as calmer than both together.
        squares = sum(len(each) * each.deviation * each.deviation for each in (self, earlier))
        floor = math.sqrt(squares / max(len(self) + len(earlier) - 2, 1))
        error = math.hypot(
            max(self.deviation, floor) / math.sqrt(len(self)),
            max(earlier.deviation, floor) / math.sqrt(len(earlier)),
        )
        return _in_errors(self.mean - earlier.mean, error, self.mean)


def _in_errors(change: float, error: float, level: float) -> float:
    # Logs hold float32 values, whose rounding must not pass for a change.
    error = max(error, abs(level) * 1e-6)
    z = change / error if error else 0.0
    return z if math.isfinite(z) else 0.0
