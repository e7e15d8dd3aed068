"""Statistics over a stretch of one series."""

import math
from collections.abc import Sequence
from itertools import repeat
from operator import sub

# Turns a median absolute deviation into the standard deviation of normal data.
_MAD_TO_SIGMA = 1.4826
_MAX_NOISE_LAG = 4


def median(values: Sequence[float]) -> float:
    ordered = sorted(values)
    middle = len(ordered) // 2
    if len(ordered) % 2:
        return ordered[middle]
    # Halved first, so that the sum of two huge values does not overflow.
    return ordered[middle - 1] / 2 + ordered[middle] / 2


class Window:
    """Consecutive finite values of a series. Its statistics need at least one value."""

    __slots__ = ("_median", "steps", "values")

    def __init__(self, steps: Sequence[int], values: Sequence[float]) -> None:
        self.steps = steps
        self.values = values
        self._median: float | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Window":
        return Window(self.steps[part], self.values[part])

    def later_half(self) -> "Window":
        return self[len(self.values) // 2 :]

    @property
    def span(self) -> float:
        """How many training steps the rows stand for."""
        return self.steps_a_row * len(self.values)

    @property
    def steps_a_row(self) -> float:
        gaps = len(self.values) - 1
        return (self.steps[-1] - self.steps[0]) / gaps if gaps > 0 else 1

    @property
    def mean(self) -> float:
        return sum(self.values) / len(self.values)

    @property
    def median(self) -> float:
        if self._median is None:
            self._median = median(self.values)
        return self._median

    @property
    def deviation(self) -> float:
        rows = len(self.values)
        return math.dist(self.values, (self.mean,) * rows) / math.sqrt(rows)

    @property
    def robust_deviation(self) -> float:
        """A standard deviation that ignores outliers."""
        distances = map(abs, map(sub, self.values, repeat(self.median)))
        return _MAD_TO_SIGMA * median(list(distances))

    @property
    def noise(self) -> float:
        """The scatter between rows a few apart, which a trend or a step barely affects.

        Neighbouring rows would understate it where one batch serves several steps.
        """
        return self.noise_at_lag(min(len(self.values) // 8 + 1, _MAX_NOISE_LAG))

    def noise_at_lag(self, lag: int) -> float:
        pairs = len(self.values) - lag
        if pairs < 1:
            return 0.0
        return math.dist(self.values[lag:], self.values[:-lag]) / math.sqrt(2 * pairs)

    def quantile(self, share: float) -> float:
        return sorted(self.values)[int(share * (len(self) - 1))]

    def logarithms(self) -> "Window":
        """The logarithms of the positive values, for metrics that change by ratios."""
        return Window((), [math.log(value) for value in self.values if value > 0])
