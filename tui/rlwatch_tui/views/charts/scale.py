"""Which range to show, and where a value falls in it."""

import math
from typing import NamedTuple

# Beyond this, differences overflow.
_LARGEST = 1e300


class Scale(NamedTuple):
    low: float
    high: float
    log: bool = False
    share: bool = False

    @classmethod
    def linear(cls, low: float, high: float) -> "Scale":
        low, high = (min(max(value, -_LARGEST), _LARGEST) for value in (low, high))
        if high - low <= max(abs(high) * 1e-6, 1 / _LARGEST):
            # A constant sits in the middle, or on the floor if it is 0.
            margin = abs(high) if abs(high) > 1 / _LARGEST else 0
            return cls(high - margin, high + margin) if margin else cls(0, 1)
        return cls(0 if 0 < low < high / 5 else low, high)

    @classmethod
    def logarithmic(cls, low: float, high: float) -> "Scale":
        low = min(max(low, 1 / _LARGEST), _LARGEST / 10)
        return cls(low, min(max(high, low * 10), _LARGEST), log=True)

    def position(self, value: float) -> float:
        """From 0 to 1. Values beyond the range are clamped: plotext hangs on far outliers."""
        low, high, log, _ = self
        value = low if value < low else high if value > high else value
        if log:
            value, low, high = math.log(value), math.log(low), math.log(high)
        return (value - low) / (high - low)


SHARE = Scale(0, 1, share=True)
