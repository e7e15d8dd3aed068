"""The left edge of a chart: round numbers, evenly spaced, each level with its own line."""

import math

from rlwatch_tui.text.formatting import number
from rlwatch_tui.views.charts.scale import Scale

# The top and bottom dots of a line lie this far from its middle.
_HALF_LINE = 3 / 8


def value_axis(scale: Scale, rows: int) -> tuple[Scale, list[str]]:
    """The scale, widened until round numbers fall on lines, and each line's label from the top."""
    if scale.share:
        even = (n for n in (5, 4, 2) if (rows - 1) % n == 0 and rows > 2 * n)
        parts = next(even, 2 if rows > 5 else 1)
        labels = {(rows - 1) * i // parts: f"{100 * i // parts}%" for i in range(parts + 1)}
        return scale, [labels.get(row, "") for row in reversed(range(rows))]
    low, high = (math.log10(end) if scale.log else end for end in (scale.low, scale.high))
    fits = (
        (every / lines, lines)
        for every in _round_intervals((high - low) / rows, whole=scale.log)
        for lines in range(1 if rows < 6 else 2, max(min(rows // 2, 8), 1) + 1)
    )
    unit, lines = min(
        (unit, lines)
        for unit, lines in fits
        if (math.floor(low / unit + _HALF_LINE) + rows - 1 + _HALF_LINE) * unit >= high
    )
    first = math.floor(low / unit + _HALF_LINE)
    ends = [(first - _HALF_LINE) * unit, (first + rows - 1 + _HALF_LINE) * unit]
    values = {row: (first + row) * unit for row in range(rows) if (first + row) % lines == 0}
    if scale.log:
        ends = [_power(end) for end in ends]
        values = {row: _power(round(value)) for row, value in values.items()}
    labels = dict(zip(values, _distinct_labels(list(values.values())), strict=True))
    fitted = Scale(ends[0], ends[1], scale.log)
    return fitted, [labels.get(row, "") for row in reversed(range(rows))]


def _round_intervals(least: float, whole: bool) -> list[float]:
    if whole:
        return [1, 2, 3, 4, 5, 10, 20, 50, 100, 200, 500, 1000]
    power = math.floor(math.log10(least))
    return [factor * 10.0 ** (power + more) for more in range(3) for factor in (1, 2, 5)]


def _power(exponent: float) -> float:
    return float(10.0 ** min(max(exponent, -305), 305))


def _distinct_labels(values: list[float]) -> list[str]:
    for digits in range(3, 12):
        labels = [number(value, digits) for value in values]
        if all(math.isclose(float(text), v) for text, v in zip(labels, values, strict=True)):
            break
    return labels
