"""Which step a printed dict belongs to.

transformers prints a dict with no step, and when stdout is buffered it reaches the log long
after the bar has moved on. But to print, tqdm wipes its bar and draws it again, on stderr and
at once. Each wipe thus marks a logged step, and the dicts follow in the same order.
"""

from collections import deque
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.sources.formats.console_lines import Bar
from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY, is_training

_MOST_MARKS = 10_000


class Cadence(NamedTuple):
    """What other logs of the run tell, for counting rows when there is no bar."""

    logging_steps: int | None = None
    steps_an_epoch: float | None = None


class StepFinder:
    def __init__(self, cadence: Cadence) -> None:
        self.cadence = cadence
        self.estimated = False
        self.bar: Bar | None = None
        self._marks: deque[Bar] = deque(maxlen=_MOST_MARKS)
        self._wiped = False
        self._wiped_just_now = False
        # Dicts that wait for the bar to be drawn again, and whether the first came with the wipe.
        self._waiting: list[Record] = []
        self._prompt = False
        self._step = 0
        self._epoch: float | None = None

    @property
    def marked_interval(self) -> int | None:
        """The steps between unused marks: stderr alone tells the cadence of stdout's rows."""
        steps = sorted({mark.done for mark in self._marks})[:20]
        gaps = [later - sooner for sooner, later in pairwise(steps)]
        return max(gaps, key=gaps.count, default=None)

    def wipe(self) -> None:
        self._wiped = self._wiped_just_now = True

    def text(self) -> None:
        self._wiped_just_now = False

    def record(self, record: Record) -> list[Record]:
        """Each of `record`, `draw` and `pause` returns the records whose step is now known."""
        if not self._waiting:
            self._prompt = self._wiped_just_now
        self._waiting.append(record)
        return [] if self._wiped else self._settle()

    def draw(self, bar: Bar) -> list[Record]:
        settled = []
        if self.bar is None or bar.total != self.bar.total or bar.done < self.bar.done:
            settled = self._settle()
            self._marks.clear()
        if self._wiped:
            self._marks.append(bar)
        self.bar, self._wiped, self._wiped_just_now = bar, False, False
        if len(self._waiting) == 1 and self._prompt:
            # Not buffered, so any earlier marks were left by other things printed.
            while len(self._marks) > 1:
                self._marks.popleft()
        return settled + self._settle()

    def pause(self) -> list[Record]:
        """The log ends here for now. A burst of buffered rows need not wait for the bar."""
        if len(self._waiting) > 1:
            return self._settle(keep_unmarked=True)
        return []

    def _settle(self, keep_unmarked: bool = False) -> list[Record]:
        settled = []
        while self._waiting and (self._has_mark(self._waiting[0]) or not keep_unmarked):
            record = self._waiting.pop(0)
            step, elapsed = self._place(record)
            self._step, self._epoch = step, record.row.get(EPOCH_KEY, self._epoch)
            total = self.bar.total if self.bar else None
            settled.append(record._replace(step=step, elapsed=elapsed, max_steps=total))
        return settled

    def _has_mark(self, record: Record) -> bool:
        # Only an evaluation can share its step with the row before it.
        if self._epoch is not None and any(map(is_training, record.row)):
            while self._marks and self._marks[0].done == self._step:
                self._marks.popleft()
        return bool(self._marks)

    def _place(self, record: Record) -> tuple[int, float | None]:
        row = record.row
        if SUMMARY_KEY in row:
            return self.bar.done if self.bar else self._step, None
        training = any(map(is_training, row))
        if self._has_mark(record):
            mark = self._marks.popleft()
            return mark.done, mark.elapsed if training else None
        if not training:
            return self._step, None
        self.estimated = True
        return self._estimate(row.get(EPOCH_KEY)), None

    def _estimate(self, epoch: float | None) -> int:
        every, steps_an_epoch = self.cadence
        if self.bar and self.bar.done > self._step and not every:
            return self.bar.done
        every = every or 1
        counted = (self._step // every + 1) * every
        if epoch is None or not 0 <= epoch < 1e9:
            return counted
        if not steps_an_epoch and self._epoch and epoch < self._epoch:
            steps_an_epoch = self._step / self._epoch
        # transformers 4 rounds the epoch to two decimals, and 5 to four digits.
        slack = 0.0051 if round(epoch, 2) == epoch else epoch * 1e-3
        if not steps_an_epoch or abs(counted / steps_an_epoch - epoch) <= slack + epoch * 0.01:
            return counted
        return max(round(epoch * steps_an_epoch / every) * every, 1)
