"""One metric's values by step, as two compact columns."""

import math
from array import array
from bisect import bisect_left, bisect_right
from itertools import compress

from rlwatch_tui.stats.windows import Window

# Long series keep the lowest, highest and sum of each block of this many rows, for charts.
_BLOCK_ROWS = 128
_Summary = tuple[float, float, float]


class SeriesView:
    """A series as it stood at one moment. It never changes, so any thread may read it."""

    __slots__ = ("all_finite", "blocks", "size", "steps", "values")

    def __init__(
        self,
        steps: "array[int]",
        values: "array[float]",
        size: int,
        all_finite: bool,
        blocks: list[_Summary],
    ) -> None:
        # The columns are shared with the live series, and may run on past `size`.
        self.steps = steps
        self.values = values
        self.size = size
        self.all_finite = all_finite
        self.blocks = blocks

    def __len__(self) -> int:
        return self.size

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, SeriesView)
            and self.values is other.values
            and self.size == other.size
        )

    def __hash__(self) -> int:
        return hash((id(self.values), self.size))

    @property
    def last_step(self) -> int:
        return self.steps[self.size - 1]

    @property
    def last_value(self) -> float:
        return self.values[self.size - 1]

    def count_before(self, step: float) -> int:
        return bisect_left(self.steps, step, 0, self.size)

    def count_through(self, step: float) -> int:
        return bisect_right(self.steps, step, 0, self.size)

    def at(self, step: int) -> float | None:
        index = bisect_left(self.steps, step, 0, self.size)
        return self.values[index] if index < self.size and self.steps[index] == step else None

    def nearest(self, step: float) -> int:
        """The row closest to a step."""
        after = min(self.count_before(step), self.size - 1)
        return min(max(after - 1, 0), after, key=lambda row: abs(self.steps[row] - step))

    def rows(self, start: int, stop: int, every: int = 1) -> Window:
        """The finite values among rows `start` up to `stop`."""
        # The rules spend most of their time here, and `min` and `max` would double it.
        stop = self.size if stop > self.size else stop if stop > 0 else 0
        start = start if start > 0 else 0
        steps, values = self.steps[start:stop:every], self.values[start:stop:every]
        if self.all_finite:
            return Window(steps, values)
        keep = list(map(math.isfinite, values))
        return Window(list(compress(steps, keep)), list(compress(values, keep)))

    def summary(self, start: int, stop: int) -> _Summary:
        """The lowest, highest and sum of some rows. Only if the sum is finite are they sound."""
        first, last = -(-start // _BLOCK_ROWS), min(stop // _BLOCK_ROWS, len(self.blocks))
        if first >= last:
            values = self.values[start:stop].tolist()
            return min(values), max(values), sum(values)
        edges = self.values[start : first * _BLOCK_ROWS] + self.values[last * _BLOCK_ROWS : stop]
        lows, highs, sums = zip(*self.blocks[first:last], strict=True)
        rest = tuple(edges)
        return min(lows + rest), max(highs + rest), sum(sums + rest)

    def latest(self, rows: int) -> Window:
        return self.rows(self.size - rows, self.size)

    def between(self, first_step: float, last_step: float) -> Window:
        return self.rows(self.count_before(first_step), self.count_through(last_step))

    def columns_from(self, step: float) -> "tuple[array[int], array[float]]":
        start = self.count_before(step)
        return self.steps[start : self.size], self.values[start : self.size]


class Series(SeriesView):
    """A growing series. Appending leaves earlier views intact; any other edit copies first."""

    __slots__ = ("_viewed",)

    def __init__(self) -> None:
        super().__init__(array("q"), array("d"), 0, all_finite=True, blocks=[])
        self._viewed = False

    def view(self) -> SeriesView:
        self._viewed = True
        for start in range(
            len(self.blocks) * _BLOCK_ROWS, self.size - _BLOCK_ROWS + 1, _BLOCK_ROWS
        ):
            block = self.values[start : start + _BLOCK_ROWS].tolist()
            self.blocks.append((min(block), max(block), sum(block)))
        return SeriesView(self.steps, self.values, self.size, self.all_finite, self.blocks)

    def put(self, step: int, value: float) -> None:
        """Set the value at a step, dropping any that come after it."""
        if self.size and step <= self.steps[-1]:
            if step == self.steps[-1] and value == self.values[-1]:
                return
            self.cut(step)
        self.steps.append(step)
        self.values.append(value)
        self.size += 1
        if not math.isfinite(value):
            self.all_finite = False

    def extend(self, steps: "array[int]", values: "array[float]") -> None:
        """Append values whose steps rise and come after all those held."""
        self.steps.extend(steps)
        self.values.extend(values)
        self.size = len(self.steps)
        if not math.isfinite(sum(values)):
            self.all_finite = False

    def cut(self, step: float) -> None:
        """Drop the values from a step on."""
        keep = self.count_before(step)
        if keep == self.size:
            return
        if self._viewed:
            self.steps, self.values = self.steps[:keep], self.values[:keep]
            self._viewed = False
        else:
            del self.steps[keep:], self.values[keep:]
        self.size, self.blocks = keep, self.blocks[: keep // _BLOCK_ROWS]

    def revise(self, from_step: float, steps: "array[int]", values: "array[float]") -> int | None:
        """Replace the values from a step on. Returns the first step that differs, if any."""
        old_steps, old_values = self.columns_from(from_step)
        same = min(
            _common_length(old_steps.tobytes(), steps.tobytes()) // steps.itemsize,
            _common_length(old_values.tobytes(), values.tobytes()) // values.itemsize,
        )
        changed = [*old_steps[same : same + 1], *steps[same : same + 1]]
        if not changed:
            return None
        self.cut(min(changed))
        self.extend(steps[same:], values[same:])
        return min(changed)


def _common_length(first: bytes, second: bytes) -> int:
    # Compared as bytes, so that NaN equals NaN.
    if second.startswith(first):
        return len(first)
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect_left(lengths, True, key=lambda length: first[:length] != second[:length])


EMPTY = Series().view()
