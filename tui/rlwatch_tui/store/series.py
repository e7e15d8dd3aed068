"""One metric's values by step, as two compact columns."""

import math
from array import array
from bisect import bisect_left, bisect_right
from itertools import compress

from rlwatch_tui.stats.windows import Window

# Long series keep the lowest, highest and sum of each block of this many rows, for charts.
_BLOCK_ROWS = 128
_Summary = tuple[float, float, float]
# Steps, and the value at each.
Columns = tuple["array[int]", "array[float]"]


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
        if not isinstance(other, SeriesView) or self.size != other.size:
            return False
        return self.first_difference(other) == math.inf

    def __hash__(self) -> int:
        return hash((self.size, self.values[max(self.size - 1, 0) : self.size].tobytes()))

    def __reduce__(self) -> tuple[type["SeriesView"], tuple[object, ...]]:
        """Pickles only the rows in view, and not those that the live series has gained since."""
        blocks = self.blocks[: self.size // _BLOCK_ROWS]
        return SeriesView, (*self.columns_from(-math.inf), self.size, self.all_finite, blocks)

    def view(self) -> "SeriesView":
        return self

    def first_difference(self, other: "SeriesView") -> float:
        """The first step that only one of the two has, or has differently; infinity if none."""
        if self.values is other.values:
            # Shared columns are only ever appended to.
            same = min(self.size, other.size)
        else:
            same = _common_rows(self.columns_from(-math.inf), other.columns_from(-math.inf))
        steps = [each.steps[same] for each in (self, other) if same < each.size]
        return min(steps, default=math.inf)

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
        if stop > self.size:
            stop = self.size
        elif stop < 0:
            stop = 0
        if start < 0:
            start = 0
        steps = self.steps[start:stop:every]
        values = self.values[start:stop:every]
        if self.all_finite:
            return Window(steps, values)
        keep = list(map(math.isfinite, values))
        return Window(list(compress(steps, keep)), list(compress(values, keep)))

    def summary(self, start: int, stop: int) -> _Summary:
        """The lowest, highest and sum of some rows. Only if the sum is finite are they sound."""
        first = math.ceil(start / _BLOCK_ROWS)
        last = min(stop // _BLOCK_ROWS, len(self.blocks))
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

    def columns_from(self, step: float) -> Columns:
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
        summarised = len(self.blocks) * _BLOCK_ROWS
        for start in range(summarised, self.size - _BLOCK_ROWS + 1, _BLOCK_ROWS):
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

    def set_at(self, step: int, value: float) -> None:
        """Set the value at a step, and keep those after it."""
        if not self.size or step > self.steps[-1]:
            self.put(step, value)
            return
        index = bisect_left(self.steps, step)
        is_held = self.steps[index] == step
        if is_held and self.values[index] == value:
            return
        if self._viewed:
            self.steps = self.steps[:]
            self.values = self.values[:]
            self.blocks = self.blocks[:]
            self._viewed = False
        if is_held:
            self.values[index] = value
        else:
            self.steps.insert(index, step)
            self.values.insert(index, value)
            self.size += 1
        del self.blocks[index // _BLOCK_ROWS :]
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
            self.steps = self.steps[:keep]
            self.values = self.values[:keep]
            self._viewed = False
        else:
            del self.steps[keep:], self.values[keep:]
        self.size = keep
        self.blocks = self.blocks[: keep // _BLOCK_ROWS]

    def revise(self, from_step: float, steps: "array[int]", values: "array[float]") -> int | None:
        """Replace the values from a step on. Returns the first step that differs, if any."""
        old_steps, old_values = self.columns_from(from_step)
        same = _common_rows((old_steps, old_values), (steps, values))
        changed = [*old_steps[same : same + 1], *steps[same : same + 1]]
        if not changed:
            return None
        self.cut(min(changed))
        self.extend(steps[same:], values[same:])
        return min(changed)


def _common_rows(first: Columns, second: Columns) -> int:
    """How many rows the two begin with alike. They are compared as bytes, so NaN equals NaN."""
    steps = _common_length(first[0].tobytes(), second[0].tobytes()) // first[0].itemsize
    values = _common_length(first[1].tobytes(), second[1].tobytes()) // first[1].itemsize
    return min(steps, values)


def _common_length(first: bytes, second: bytes) -> int:
    if second.startswith(first):
        return len(first)
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect_left(lengths, True, key=lambda length: first[:length] != second[:length])


EMPTY = Series().view()
