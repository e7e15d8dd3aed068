"""A chart's values: which range to show, where a value falls in it, and the labels at its left."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from rlwatch_tui.text.formatting import number

# Beyond this, differences overflow.
_LARGEST = 1e300
# The top and bottom dots of a row of text lie this far from its middle, in rows.
_HALF_ROW = 3 / 8
_ROUND_POWERS_OF_TEN = (1, 2, 3, 4, 5, 10, 20, 50, 100, 200, 500, 1000)


class Scale(NamedTuple):
    low: float
    high: float
    log: bool = False
    share: bool = False

    @classmethod
    def linear(cls, low: float, high: float) -> "Scale":
        low = min(max(low, -_LARGEST), _LARGEST)
        high = min(max(high, -_LARGEST), _LARGEST)
        if high - low <= max(abs(high) * 1e-6, 1 / _LARGEST):
            # A constant sits in the middle, or on the floor if it is 0.
            if abs(high) > 1 / _LARGEST:
                return cls(high - abs(high), high + abs(high))
            return cls(0, 1)
        is_near_zero = 0 < low < high / 5
        return cls(0 if is_near_zero else low, high)

    @classmethod
    def logarithmic(cls, low: float, high: float) -> "Scale":
        low = min(max(low, 1 / _LARGEST), _LARGEST / 10)
        return cls(low, min(max(high, low * 10), _LARGEST), log=True)

    def position(self, value: float) -> float:
        """From 0 to 1. Values beyond the range are clamped: plotext hangs on far outliers."""
        low, high, log, _ = self
        if value < low:
            return 0.0
        if value > high:
            return 1.0
        if log:
            return (math.log(value) - math.log(low)) / (math.log(high) - math.log(low))
        return (value - low) / (high - low)


SHARE = Scale(0, 1, share=True)


def value_axis(scale: Scale, rows: int) -> tuple[Scale, list[str]]:
    """The scale, widened until round numbers fall on rows, and each row's label from the top."""
    if scale.share:
        labels = _share_labels(rows)
    else:
        scale, labels = _round_labels(scale, rows)
    return scale, [labels.get(row, "") for row in reversed(range(rows))]


def _share_labels(rows: int) -> dict[int, str]:
    """By row, counted from the bottom."""
    even_divisions = (n for n in (5, 4, 2) if (rows - 1) % n == 0 and rows > 2 * n)
    parts = next(even_divisions, 2 if rows > 5 else 1)
    return {(rows - 1) * part // parts: f"{100 * part // parts}%" for part in range(parts + 1)}


def _round_labels(scale: Scale, rows: int) -> tuple[Scale, dict[int, str]]:
    low = scale.low
    high = scale.high
    if scale.log:
        low = math.log10(low)
        high = math.log10(high)
    row_height, rows_per_label = min(_spacings_that_fit(low, high, rows, scale.log))
    first_row = math.floor(low / row_height + _HALF_ROW)
    bottom = (first_row - _HALF_ROW) * row_height
    top = (first_row + rows - 1 + _HALF_ROW) * row_height
    labelled = [row for row in range(rows) if (first_row + row) % rows_per_label == 0]
    values = [(first_row + row) * row_height for row in labelled]
    if scale.log:
        bottom = _power_of_ten(bottom)
        top = _power_of_ten(top)
        values = [_power_of_ten(round(value)) for value in values]
    return Scale(bottom, top, scale.log), dict(zip(labelled, _exact_labels(values), strict=True))


def _spacings_that_fit(
    low: float, high: float, rows: int, log: bool
) -> Iterator[tuple[float, int]]:
    """Each is the height of one row in values, and the rows from one label to the next."""
    min_rows = 1 if rows < 6 else 2
    max_rows = max(min(rows // 2, 8), 1)
    intervals = _ROUND_POWERS_OF_TEN if log else _round_intervals((high - low) / rows)
    for interval in intervals:
        for rows_per_label in range(min_rows, max_rows + 1):
            row_height = interval / rows_per_label
            first_row = math.floor(low / row_height + _HALF_ROW)
            if (first_row + rows - 1 + _HALF_ROW) * row_height >= high:
                yield row_height, rows_per_label


def _round_intervals(smallest: float) -> list[float]:
    power = math.floor(math.log10(smallest))
    return [factor * 10.0 ** (power + more) for more in range(3) for factor in (1, 2, 5)]


def _power_of_ten(exponent: float) -> float:
    return float(10.0 ** min(max(exponent, -305), 305))


def _exact_labels(values: list[float]) -> list[str]:
    """With as few digits as state every value."""
    for digits in range(3, 12):
        labels = [number(value, digits) for value in values]
        if all(map(math.isclose, map(float, labels), values)):
            break
    return labels
