"""Where a share moved from one level to another, at once or along a slope."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple


class Split(NamedTuple):
    rows_before: int
    before: float
    after: float
    # The difference in standard errors, by the scatter on each side.
    t: float


def best_split(values: Sequence[float], first: int, last: int) -> Split | None:
    """The split into two levels that fits best, with its index between `first` and `last`."""
    size = len(values)
    sums = [0.0, *accumulate(values)]
    total = sums[-1]

    def explained(index: int) -> float:
        return (sums[index] - total * index / size) ** 2 * size / (index * (size - index))

    index = max(range(first, last + 1), key=explained, default=None)
    if index is None:
        return None
    scatter = sum(value * value for value in values) - total**2 / size - explained(index)
    variance = max(scatter / max(size - 2, 1), 1e-9)
    after = (total - sums[index]) / (size - index)
    return Split(index, sums[index] / index, after, math.sqrt(explained(index) / variance))


def best_ramp(steps: Sequence[float], values: Sequence[float]) -> tuple[int, int]:
    """Fits a level, a slope and a level. Returns the last row of one and the first of the other."""
    size = len(values)
    offsets = [step - steps[0] for step in steps]
    sum_x = [0.0, *accumulate(offsets)]
    sum_xx = [0.0, *accumulate(x * x for x in offsets)]
    sum_y = [0.0, *accumulate(values)]
    sum_xy = [0.0, *accumulate(x * y for x, y in zip(offsets, values, strict=True))]

    def explained(ends: tuple[int, int]) -> float:
        """By a shape that is 0 up to `start`, and 1 from `end` on."""
        start, end = ends
        origin = offsets[start]
        span = offsets[end] - origin
        x, xx, y, xy = (sums[end] - sums[start] for sums in (sum_x, sum_xx, sum_y, sum_xy))
        rows = end - start
        shape = (x - rows * origin) / span + size - end
        squares = (xx - 2 * origin * x + rows * origin**2) / span**2 + size - end
        products = (xy - origin * y) / span + sum_y[-1] - sum_y[end]
        return (products - shape * sum_y[-1] / size) ** 2 / (squares - shape**2 / size)

    return max(((start, end) for end in range(size) for start in range(end)), key=explained)
