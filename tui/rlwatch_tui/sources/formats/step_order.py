"""Whether a step is the one that a log was due to give next."""

from collections.abc import Sequence


class StepOrder:
    def __init__(self) -> None:
        self.first: int | None = None
        self.last: int | None = None
        self.count = 0
        # Set while the last two gaps between steps were equal.
        self.regular_gap: int | None = None
        self.gap: int | None = None
        self._gap_from: int | None = None

    def is_next(self, step: int, missed: int = 0) -> bool:
        """While the gaps vary, the next may be a few times the last."""
        if self.last is None or self.gap is None:
            return self.last is None or self.last < step
        return self.last < step <= self.last + (self.regular_gap or 3 * self.gap) * (1 + missed)

    def is_by_next(self, step: int) -> bool:
        """Whether a step comes no later than the next row, judged by the last gap alone."""
        return self.last is None or self.last < step <= self.last + (self.gap or 1)

    def extend(self, steps: Sequence[int]) -> None:
        self.count += max(len(steps) - 3, 0)
        for step in steps[-3:]:
            self.add(step)

    def add(self, step: int, sets_gap: bool = True) -> None:
        """An evaluation between two training rows does not set the gap."""
        if sets_gap:
            gap = None if self._gap_from is None else step - self._gap_from
            self.regular_gap = gap if gap == self.gap else None
            self.gap, self._gap_from = gap, step
        self.first = step if self.first is None else self.first
        self.last, self.count = step, self.count + 1
