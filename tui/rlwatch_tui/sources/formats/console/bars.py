"""The progress bars of a console log.

transformers prints a dict with no step, which can reach the log long before or after the bar of
that step does. But to print, tqdm wipes its bar with spaces and draws it again. Such a redraw is
called a mark here, since it marks a step at which something was logged.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.sources.formats.records import parse_duration
from rlwatch_tui.store.series import Series
from rlwatch_tui.text.patterns import pattern

_BAR = pattern(
    r"(?P<name>[^|%]{0,80}?)\s*\d{1,3}%(?:\|[^|]*\|)?\s*(?P<done>\d{1,15})/(?P<total>\d{1,15}) "
    r"\[(?P<elapsed>[0-9:]{1,20})<[^,\]{]*(?:,[^,\]{]*(?:,[^\]]*)?)?\]"
)
# `srun` passes stderr on in blocks, so a line of stdout can follow in the middle of a drawing.
_CUT_BAR = pattern(r"[^|%{]{0,80}%\|[^\]{]*(?=\{')")
_TRAINING_NAMES = ("Train:", "Training:", "Training Progress:")
_MAX_BARS = 8
_MAX_REDRAW_DELAY_SECONDS = 10
# Enough to tell the logging interval by.
_SAMPLE_MARKS = 40
# A mark can be garbled, so one that is missing says less than one that is there.
_MISSING_MARK_WEIGHT = 0.75


class Draw(NamedTuple):
    """One drawing of a bar."""

    name: str
    done: int
    total: int
    elapsed: float


def split_bar(text: str) -> tuple[Draw | None, str]:
    """The progress bar that a line starts with, if it is whole, and the text after it."""
    if "%" not in text:
        return None, text
    return _split_at_bar(text)


@lru_cache(maxsize=1)
def _split_at_bar(text: str) -> tuple[Draw | None, str]:
    """A redraw repeats the line before it."""
    match = _BAR.match(text)
    if not match:
        cut = _CUT_BAR.match(text)
        return None, text[cut.end() :] if cut else text
    elapsed = parse_duration(match["elapsed"]) or 0.0
    draw = Draw(match["name"].strip(), int(match["done"]), int(match["total"]), elapsed)
    return draw, text[match.end() :].lstrip()


class Bar:
    """The successive drawings of one bar."""

    def __init__(self, first: Draw, is_nested: bool) -> None:
        """`is_nested` says that it is drawn below another bar."""
        self.last = first
        self.from_zero = not first.done
        # How often its count has gone up.
        self.advances = 0
        # The first step that it showed. After a resume, it jumps there from 0.
        self.first_step = first.done or None
        # The step of each mark, in order, and the seconds that had passed at each such step.
        self.marks = array("q")
        self.times = Series()
        self.last_marks: deque[Draw] = deque(maxlen=2)
        self.named_for_training = first.name in _TRAINING_NAMES
        # transformers leaves its bar unnamed. So is an evaluation's, but that one is nested.
        self.may_be_training = self.named_for_training or not (first.name or is_nested)
        self._before_last_advance = first
        self._longest_jump = 0
        self._sampled_marks = 0
        self._intervals: list[int] = []

    @property
    def is_complete(self) -> bool:
        return self.last.done >= self.last.total

    @property
    def marked_interval(self) -> int | None:
        intervals = self.likely_intervals
        return intervals[0] if intervals else None

    @property
    def likely_intervals(self) -> list[int]:
        """The logging interval whose multiples match the first marks best, then any close rivals.

        An evaluation or a message can add a mark between them, and `srun` can garble one.
        """
        if self._sampled_marks < min(len(self.marks), _SAMPLE_MARKS):
            self._sampled_marks = len(self.marks)
            self._intervals = _best_intervals(self.marks[:_SAMPLE_MARKS], self.first_step or 1)
        return self._intervals

    def marks_between(self, first: int, last: int) -> Sequence[int]:
        """The steps of the marks in a range, ends included."""
        return self.marks[bisect_left(self.marks, first) : bisect_right(self.marks, last)]

    def continues_with(self, draw: Draw, wiped: bool) -> bool:
        """Whether a drawing can be this bar's next."""
        last = self.last
        if draw.name != last.name or draw.total != last.total:
            return False
        speed = last.done / max(last.elapsed, 1)
        # A redraw after a wipe shows about what was wiped.
        if wiped and self.advances > 1 and draw.done > last.done:
            expected_seconds = (draw.done - last.done) / max(speed, 1e-9)
            if draw.elapsed - last.elapsed > _MAX_REDRAW_DELAY_SECONDS + 5 * expected_seconds:
                return False
        # A resume jumps from 0 to any step. Later, tqdm skips only steps in quick succession.
        max_jump: float = draw.total
        if self.advances:
            max_jump = max(3 * self._longest_jump, speed / 2 + 1)
        # The last drawings may have been text that only looked like this bar.
        for earlier in (last, self._before_last_advance, *self.last_marks):
            if not earlier.done and earlier is not last:
                continue
            if _is_later(draw, earlier) and draw.done - earlier.done <= max_jump:
                return True
        return False

    def add(self, draw: Draw, wiped: bool) -> None:
        if self.last_marks and not _is_later(draw, self.last_marks[-1]):
            # That mark was text that imitated the bar, between a wipe and this, the real redraw.
            self.last_marks.pop()
            self.marks.pop()
            wiped = True
        jump = draw.done - self.last.done
        if jump > 0:
            # The first jump may be a resume's, so it counts only until there is a second.
            if self.advances <= 1 or jump > self._longest_jump:
                self._longest_jump = jump
            self._before_last_advance = self.last
            self.advances += 1
        self.last = draw
        self.first_step = self.first_step or draw.done or None
        if wiped:
            del self.marks[bisect_right(self.marks, draw.done) :]
            self.marks.append(draw.done)
            self.last_marks.append(draw)
            if self.times.at(draw.done) is None:
                self.times.put(draw.done, draw.elapsed)


def _best_intervals(marks: Sequence[int], first_step: int) -> list[int]:
    steps = sorted(set(marks) - {0})
    if not steps:
        return []

    def fit(interval: int) -> float:
        marked = len([step for step in steps if step % interval == 0])
        multiples = steps[-1] // interval - (first_step - 1) // interval
        return marked - _MISSING_MARK_WEIGHT * (multiples - marked)

    gaps = {later - sooner for sooner, later in pairwise(steps)}
    fits = {interval: fit(interval) for interval in sorted({*gaps, *steps[:2]}, reverse=True)}
    best = max(fits, key=fits.__getitem__)
    unrelated = [each for each in fits if each % best and best % each]
    return [best, *(each for each in unrelated if fits[each] >= max(fits[best] - 1.5, 1))]


def _is_later(draw: Draw, earlier: Draw) -> bool:
    return draw.done >= earlier.done and draw.elapsed >= earlier.elapsed


class Bars:
    """Sorts drawings into bars, so that text which imitates a bar stays apart from the real one."""

    def __init__(self) -> None:
        # The most recently drawn first.
        self.recent: list[Bar] = []
        self.last_marked: Bar | None = None
        # The bars that may have been wiped, and have not been drawn again.
        self._wiped: list[Bar] = []
        # There was a wipe when no training bar was known, so the next one drawn is its redraw.
        self._wiped_unknown_bar = False

    def wipe(self, trainers_bar: Bar | None) -> None:
        self._wiped = [bar for bar in (trainers_bar, self.latest_training_bar()) if bar]
        self._wiped_unknown_bar = not self._wiped

    def draw(self, draw: Draw, is_nested: bool, trainers_bar: Bar | None) -> tuple[Bar, bool]:
        """Returns the bar that was drawn, and whether it advanced."""
        bar = self._continued_bar(draw, trainers_bar) or Bar(draw, is_nested)
        wiped = bar in self._wiped or (self._wiped_unknown_bar and bar.may_be_training)
        advanced = draw.done > bar.last.done
        bar.add(draw, wiped)
        if wiped:
            self._note_mark(bar, trainers_bar)
        if not self.recent or self.recent[0] is not bar:
            self.recent = [bar, *self._all_except(bar)][:_MAX_BARS]
        return bar, advanced

    def latest_training_bar(self) -> Bar | None:
        for bar in self.recent:
            if bar.may_be_training:
                return bar
        return None

    def in_progress(self) -> Bar | None:
        """The latest bar that may be a trainer's, was seen to start, and has not ended."""
        for bar in self.recent:
            if bar.may_be_training and bar.from_zero and not bar.is_complete:
                return bar
        return None

    def _continued_bar(self, draw: Draw, trainers_bar: Bar | None) -> Bar | None:
        for bar in (trainers_bar, self.last_marked, *self.recent):
            if bar and bar.continues_with(draw, bar in self._wiped):
                return bar
        return None

    def _note_mark(self, bar: Bar, trainers_bar: Bar | None) -> None:
        if bar is trainers_bar:
            self._wiped = []
        else:
            self._wiped = [other for other in self._wiped if other is not bar]
        self._wiped_unknown_bar = False
        self.last_marked = bar

    def _all_except(self, bar: Bar) -> list[Bar]:
        return [other for other in self.recent if other is not bar]
