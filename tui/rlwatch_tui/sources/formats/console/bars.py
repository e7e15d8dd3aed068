"""The progress bars of a console log.

transformers prints a dict with no step, and when stdout is buffered it reaches the log long
after the bar has moved on. But to print, tqdm wipes its bar with spaces and draws it again, on
stderr and at once. Such a redraw is called a mark here: each one marks a logged step, and the
dicts follow in the same order.
"""

from collections import deque
from itertools import islice, pairwise
from typing import NamedTuple

from rlwatch_tui.sources.formats.records import parse_duration
from rlwatch_tui.text.patterns import pattern

_BAR = pattern(
    r"(?P<name>[^|%]{0,80}?)\s*\d{1,3}%(?:\|[^|]*\|)?\s*(?P<done>\d{1,15})/(?P<total>\d{1,15}) "
    r"\[(?P<elapsed>[0-9:]{1,20})<[^\]]*\]"
)
_TRAINING_NAMES = ("Train:", "Training:", "Training Progress:")
_MAX_BARS = 8
_MAX_REDRAW_DELAY_SECONDS = 10
_MAX_MARKS = 10_000
_MAX_MARKS_RETURNED = 300
# Once a bar has this many marks, the rows of earlier attempts are all in, and their marks can go.
_ESTABLISHED_MARKS = 500
# Enough to tell the logging interval by.
_SAMPLE_MARKS = 20


class Draw(NamedTuple):
    """One drawing of a bar."""

    name: str
    done: int
    total: int
    elapsed: float


def split_bar(text: str) -> tuple[Draw | None, str]:
    """The progress bar that a line starts with, and the text after it."""
    if "%" not in text:
        return None, text
    match = _BAR.match(text)
    if not match:
        return None, text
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
        # The latest marks, and how many there have been in all.
        self.marks: deque[Draw] = deque(maxlen=_MAX_MARKS)
        self.mark_count = 0
        self.named_for_training = first.name in _TRAINING_NAMES
        # transformers leaves its bar unnamed. So is an evaluation's, but that one is nested.
        self.may_be_training = self.named_for_training or not (first.name or is_nested)
        self._before_last_advance = first
        self._longest_jump = 0

    @property
    def is_complete(self) -> bool:
        return self.last.done >= self.last.total

    @property
    def marked_interval(self) -> int | None:
        """The usual steps between marks: stderr alone tells the cadence of stdout's rows."""
        steps = sorted({mark.done for mark in self.marks})[:_SAMPLE_MARKS]
        gaps = [later - sooner for sooner, later in pairwise(steps)]
        return max(gaps, key=gaps.count, default=None)

    def marks_from(self, number: int) -> list[Draw]:
        """At most a few hundred marks, from the one with this number on."""
        forgotten = self.mark_count - len(self.marks)
        start = max(number - forgotten, 0)
        end = min(start + _MAX_MARKS_RETURNED, len(self.marks))
        return [self.marks[index] for index in range(start, end)]

    def forget_old_marks(self) -> None:
        self.marks = deque(list(self.marks)[-_SAMPLE_MARKS:], _MAX_MARKS)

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
            max_jump = max(3 * self._longest_jump - 2, speed / 2 + 1)
        # The last drawings may have been text that only looked like this bar.
        for earlier in (last, self._before_last_advance, *islice(reversed(self.marks), 2)):
            if not earlier.done and earlier is not last:
                continue
            if _is_later(draw, earlier) and draw.done - earlier.done <= max_jump:
                return True
        return False

    def add(self, draw: Draw, wiped: bool) -> None:
        if self.marks and not _is_later(draw, self.marks[-1]):
            # That mark was text that imitated the bar, between a wipe and this, the real redraw.
            self.marks[-1] = draw
        jump = draw.done - self.last.done
        if jump > 0:
            # The first jump may be a resume's, so it counts only until there is a second.
            if self.advances <= 1 or jump > self._longest_jump:
                self._longest_jump = jump
            self._before_last_advance = self.last
            self.advances += 1
        self.last = draw
        if wiped:
            self.marks.append(draw)
            self.mark_count += 1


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
        if bar.mark_count == _ESTABLISHED_MARKS:
            for other in self._all_except(bar):
                other.forget_old_marks()

    def _all_except(self, bar: Bar) -> list[Bar]:
        return [other for other in self.recent if other is not bar]
