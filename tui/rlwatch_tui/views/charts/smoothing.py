"""The line through a chart's columns: a moving average that never reaches across an edge."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter

from rlwatch_tui.stats.windows import median
from rlwatch_tui.views.charts.columns import Column

# The levels on the two sides of an edge are measured over this many columns, or at least two.
_SIDE = 5
# They differ by this many times their scatter. A straight slope gives 3.5, and is no edge.
_EDGE_TO_SCATTER = 4
# A smaller share of the line's range would not show.
_LEAST_EDGE = 0.1


def smoothed(
    columns: Sequence[Column], log: bool, reach: int | None, onsets: Iterable[int]
) -> list[float]:
    """Each column's value, averaged with its neighbours; a median on a log scale.

    Edges are sudden changes of level, gaps in the rows, and the columns named in `onsets`.
    """
    values, count = [column.mean for column in columns], len(columns)
    # A few points smoothed as much as many would be a flat line.
    reach = min(math.isqrt(count) // 3, 3) if reach is None else min(reach, count // 8)
    if not reach:
        return values
    edges = {0, count, *(index for index, column in enumerate(columns) if column.follows_gap)}
    edges.update(bisect_left(columns, onset, key=attrgetter("x")) for onset in onsets)
    edges.update(_level_changes([math.log(max(v, 1e-30)) for v in values] if log else values))
    line = []
    for start, stop in pairwise(sorted(edges)):
        for index in range(start, stop):
            # Narrower on both sides near an edge, since a one-sided mean would bend a slope.
            near = reach
            if start and index - start < near:
                near = index - start
            if stop < count and stop - 1 - index < near:
                near = stop - 1 - index
            window = values[index - near if index > near else 0 : index + near + 1]
            line.append(median(window) if log else sum(window) / len(window))
    return line


def _level_changes(values: list[float]) -> Iterator[int]:
    low, high = min(values), max(values)
    if not 0 < high - low < math.inf:
        return
    shares = [(value - low) / (high - low) for value in values]
    sums, squares = [0.0, *accumulate(shares)], [0.0, *accumulate(s * s for s in shares)]
    count = len(values)
    for index in range(2, count - 1):
        start = index - _SIDE if index > _SIDE else 0
        stop = index + _SIDE if index + _SIDE < count else count
        before = (sums[index] - sums[start]) / (index - start)
        after = (sums[stop] - sums[index]) / (stop - index)
        if abs(after - before) > _LEAST_EDGE:
            levels = before**2 * (index - start) + after**2 * (stop - index)
            variance = (squares[stop] - squares[start] - levels) / (stop - start)
            if (after - before) ** 2 > _EDGE_TO_SCATTER**2 * variance:
                yield index
