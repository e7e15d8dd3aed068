"""Whether a printed epoch goes with a step. Epochs grow in line with steps, so they date a row."""

import math

# An epoch can end in a short batch, so the growth from one row to the next varies this much.
_LEAST_GROWTH, _MOST_GROWTH = 0.25, 1.5


class Epochs:
    def __init__(self, rounds_to_digits: bool) -> None:
        """transformers 5 rounds the epoch to four digits, and 4 to two decimals."""
        self._rounds_to_digits = rounds_to_digits
        self._two_decimals = not rounds_to_digits
        # Each is a step and its epoch.
        self._first: tuple[int, float] | None = None
        self.last: tuple[int, float] | None = None

    def start_from_zero(self) -> None:
        self._first = (0, 0.0)

    def add(self, epoch: float | None, step: int) -> None:
        if epoch is not None and math.isfinite(epoch):
            self.last = (step, epoch)
            self._first = self._first or self.last
            self._two_decimals &= round(epoch, 2) == epoch

    def renumber(self, first_step: int, last_step: int) -> None:
        if self._first and self.last:
            self._first, self.last = (first_step, self._first[1]), (last_step, self.last[1])

    def rounding(self, epoch: float) -> float:
        if self._two_decimals and round(epoch, 2) == epoch:
            return 0.0051
        return max(abs(epoch) * 5.1e-4, 0 if self._rounds_to_digits else 5.1e-5)

    @property
    def a_step(self) -> float | None:
        """The growth a step, if there has been enough of it to outweigh the rounding."""
        if not (self._first and self.last):
            return None
        steps, growth = self.last[0] - self._first[0], self.last[1] - self._first[1]
        return growth / steps if steps > 0 and growth >= 3 * self.rounding(self.last[1]) else None

    def fits_from_zero(self, other: "Epochs") -> bool:
        """Whether another attempt's last epoch is what this one's would be at that step."""
        if not (self.a_step and other.last):
            return False
        return math.isclose(self.a_step * other.last[0], other.last[1], rel_tol=0.05)

    def fits(self, epoch: float | None, step: int) -> bool:
        return self._is_between(epoch, step, _LEAST_GROWTH)

    def is_within(self, epoch: float | None, step: int) -> bool:
        """Whether it goes with some step from the last row's up to this one."""
        return self._is_between(epoch, step, 0)

    def _is_between(self, epoch: float | None, step: int, least_growth: float) -> bool:
        if not (self._first and self.last):
            return True
        if epoch is None:
            return False
        (first_step, first), (last_step, last) = self._first, self.last
        slack = 2 * self.rounding(last)
        if last_step <= first_step:
            return epoch >= last - slack
        ahead = (step - last_step) / (last_step - first_step)
        low = last + least_growth * ahead * max(last - first - slack, 0) - slack
        return low <= epoch <= last + _MOST_GROWTH * ahead * (last - first + slack) + slack
