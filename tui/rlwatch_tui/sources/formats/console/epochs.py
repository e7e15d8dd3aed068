"""Whether a printed epoch goes with a step. Epochs grow in line with steps, so they date a row."""

import math
from typing import NamedTuple

# An epoch can end in a short batch, so the growth from one row to the next varies this much.
_MIN_GROWTH = 0.25
_MAX_GROWTH = 1.5


class EpochAtStep(NamedTuple):
    step: int
    epoch: float


class Epochs:
    def __init__(self, has_significant_digits: bool) -> None:
        """transformers 5 prints the epoch to four significant digits, and 4 to two decimals."""
        self._has_significant_digits = has_significant_digits
        # Stays true until an epoch with more decimals is seen.
        self._has_two_decimals = not has_significant_digits
        self._first: EpochAtStep | None = None
        self.last: EpochAtStep | None = None

    def start_from_zero(self) -> None:
        self._first = EpochAtStep(0, 0.0)

    def add(self, epoch: float | None, step: int) -> None:
        if epoch is None or not math.isfinite(epoch):
            return
        self.last = EpochAtStep(step, epoch)
        self._first = self._first or self.last
        if self._has_two_decimals and round(epoch, 2) != epoch:
            self._has_two_decimals = False

    def renumber(self, first_step: int, last_step: int) -> None:
        if self._first and self.last:
            self._first = self._first._replace(step=first_step)
            self.last = self.last._replace(step=last_step)

    def rounding(self, epoch: float) -> float:
        """The most by which a printed epoch can differ from the true one."""
        if self._has_two_decimals and round(epoch, 2) == epoch:
            return 0.0051
        relative = abs(epoch) * 5.1e-4
        if self._has_significant_digits:
            return relative
        return max(relative, 5.1e-5)

    @property
    def per_step(self) -> float | None:
        """The growth in one step, once there has been enough growth to outweigh the rounding."""
        if not (self._first and self.last):
            return None
        steps = self.last.step - self._first.step
        growth = self.last.epoch - self._first.epoch
        if steps > 0 and growth >= 3 * self.rounding(self.last.epoch):
            return growth / steps
        return None

    def fits_from_zero(self, other: "Epochs") -> bool:
        """Whether another attempt's last epoch is what this one's would be at that step."""
        if not (self.per_step and other.last):
            return False
        return math.isclose(self.per_step * other.last.step, other.last.epoch, rel_tol=0.05)

    def fits(self, epoch: float | None, step: int) -> bool:
        return self._is_in_range(epoch, step, _MIN_GROWTH)

    def fits_up_to(self, epoch: float | None, step: int) -> bool:
        """Whether the epoch goes with some step from the last row's up to this one."""
        return self._is_in_range(epoch, step, min_growth=0)

    def _is_in_range(self, epoch: float | None, step: int, min_growth: float) -> bool:
        first = self._first
        last = self.last
        if not (first and last):
            return True
        if epoch is None:
            return False
        slack = 2 * self.rounding(last.epoch)
        if last.step <= first.step:
            return epoch >= last.epoch - slack
        growth = last.epoch - first.epoch
        share_ahead = (step - last.step) / (last.step - first.step)
        low = last.epoch + min_growth * share_ahead * max(growth - slack, 0) - slack
        high = last.epoch + _MAX_GROWTH * share_ahead * (growth + slack) + slack
        return low <= epoch <= high
