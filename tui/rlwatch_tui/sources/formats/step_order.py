"""Whether a step is the one that a log was due to give next."""

from collections.abc import Sequence


class StepOrder:
    def __init__(self) -> None:
        self.first: int | None = None
        self.last: int | None = None
        self.count = 0
        # The difference between the last two steps.
        self.gap: int | None = None
        # The same, but only while the last two gaps are equal.
        self.regular_gap: int | None = None
        self._gap_start: int | None = None

    def is_next(self, step: int, missed_rows: int = 0) -> bool:
        """While the gaps vary, the next may be a few times the last."""
        if self.last is None:
            return True
        if self.gap is None:
            return self.last < step
        max_gap = self.regular_gap or 3 * self.gap
        return self.last < step <= self.last + max_gap * (1 + missed_rows)

    def is_within_one_gap(self, step: int) -> bool:
        """Whether a step comes no later than the next row, judged by the last gap alone."""
        return self.last is None or self.last < step <= self.last + (self.gap or 1)

    def extend(self, steps: Sequence[int]) -> None:
        # Only the last three steps bear on the gaps.
        self.count += max(len(steps) - 3, 0)
        for step in steps[-3:]:
            self.add(step)

    def add(self, step: int, sets_gap: bool = True) -> None:
        """An evaluation between two training rows does not set the gap."""
        if sets_gap:
            if self._gap_start is not None:
                gap = step - self._gap_start
                self.regular_gap = gap if gap == self.gap else None
                self.gap = gap
            self._gap_start = step
        if self.first is None:
            self.first = step
        self.last = step
        self.count += 1
