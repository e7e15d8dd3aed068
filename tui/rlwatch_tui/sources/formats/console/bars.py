"""The progress bars of a console log.

transformers prints a dict with no step, and when stdout is buffered it reaches the log long
after the bar has moved on. But to print, tqdm wipes its bar and draws it again, on stderr and
at once. Each such redraw marks a logged step, and the dicts follow in the same order.
"""

from collections import deque
from itertools import islice, pairwise
from typing import NamedTuple

from rlwatch_tui.sources.formats.records import seconds_in
from rlwatch_tui.text.patterns import pattern

_BAR = pattern(
    r"(?P<name>[^|%]{0,80}?)\s*\d{1,3}%(?:\|[^|]*\|)?\s*(?P<done>\d{1,15})/(?P<total>\d{1,15}) "
    r"\[(?P<elapsed>[0-9:]{1,20})<[^\]]*\]"
)
_TRAINING_NAMES = ("Train:", "Training:", "Training Progress:")
_MOST_BARS = 8
_LATEST_REDRAW_SECONDS = 10
_MOST_MARKS = 10_000
# A bar with this many marks has taken over, so the rows of earlier attempts are all in.
_ESTABLISHED_MARKS = 500


class Draw(NamedTuple):
    """One drawing of a bar."""

    name: str
    done: int
    total: int
    elapsed: float


def split_bar(text: str) -> tuple[Draw | None, str]:
    """The progress bar that a line starts with, and the text after it."""
    match = _BAR.match(text) if "%" in text else None
    if not match:
        return None, text
    elapsed = seconds_in(match["elapsed"]) or 0.0
    draw = Draw(match["name"].strip(), int(match["done"]), int(match["total"]), elapsed)
    return draw, text[match.end() :].lstrip()


class Bar:
    """The successive drawings of one bar."""

    def __init__(self, first: Draw, below: bool) -> None:
        self.last = self._before = first
        self.from_zero = not first.done
        self.advances = 0
        self.marks: deque[Draw] = deque(maxlen=_MOST_MARKS)
        self.mark_count = 0
        self.named_for_training = first.name in _TRAINING_NAMES
        # transformers leaves its bar unnamed, as it does an evaluation's, which is drawn below.
        self.may_be_training = self.named_for_training or not (first.name or below)
        self._longest_jump = 0

    @property
    def is_complete(self) -> bool:
        return self.last.done >= self.last.total

    @property
    def marked_interval(self) -> int | None:
        """The usual steps between marks: stderr alone tells the cadence of stdout's rows."""
        steps = sorted({mark.done for mark in self.marks})[:20]
        gaps = [later - sooner for sooner, later in pairwise(steps)]
        return max(gaps, key=gaps.count, default=None)

    def marks_from(self, index: int) -> list[Draw]:
        """At most a few hundred marks, from the one with this number on."""
        start = max(index - self.mark_count + len(self.marks), 0)
        return [self.marks[at] for at in range(start, min(start + 300, len(self.marks)))]

    def forget_old_marks(self) -> None:
        self.marks = deque(list(self.marks)[-20:], _MOST_MARKS)

    def continues_with(self, draw: Draw, wiped: bool) -> bool:
        if (draw.name, draw.total) != (self.last.name, self.last.total):
            return False
        # A resume jumps from 0. Later, tqdm skips only the steps that come in quick succession.
        speed = self.last.done / max(self.last.elapsed, 1)
        reach = max(3 * self._longest_jump - 2, speed / 2 + 1) if self.advances else draw.total
        # A redraw after a wipe shows about what was wiped.
        if wiped and self.advances > 1 and draw.done > self.last.done:
            due = (draw.done - self.last.done) / max(speed, 1e-9)
            if draw.elapsed - self.last.elapsed > _LATEST_REDRAW_SECONDS + 5 * due:
                return False
        # The last drawings may have been text that only looked like this bar.
        earlier = (self.last, self._before, *islice(reversed(self.marks), 2))
        return any(
            _is_later(draw, each) and draw.done - each.done <= reach
            for each in earlier
            if each.done or each is self.last
        )

    def add(self, draw: Draw, wiped: bool) -> None:
        if self.marks and not _is_later(draw, self.marks[-1]):
            # That mark was made by such text, between a wipe and this, the real redraw.
            self.marks[-1] = draw
        if draw.done > self.last.done:
            # The first jump may be a resume's, so it counts only until there is a second.
            longest = self._longest_jump if self.advances > 1 else 0
            self._longest_jump = max(longest, draw.done - self.last.done)
            self._before, self.advances = self.last, self.advances + 1
        self.last = draw
        if wiped:
            self.marks.append(draw)
            self.mark_count += 1


def _is_later(draw: Draw, earlier: Draw) -> bool:
    return draw.done >= earlier.done and draw.elapsed >= earlier.elapsed


class Bars:
    """Sorts drawings into bars, so that one which text imitates stays apart from the real one."""

    def __init__(self) -> None:
        # The most recently drawn first.
        self.recent: list[Bar] = []
        self.last_marked: Bar | None = None
        # The bars that were wiped, and have not been drawn again.
        self._wiped: list[Bar] = []
        self._first_after_wipe = False

    def wipe(self, trainers_bar: Bar | None) -> None:
        latest = next((bar for bar in self.recent if bar.may_be_training), None)
        self._wiped = [*filter(None, (trainers_bar, latest))]
        self._first_after_wipe = not self._wiped

    def draw(self, draw: Draw, below: bool, trainers_bar: Bar | None) -> tuple[Bar, bool]:
        """Returns the bar that was drawn, and whether it advanced. The trainer's is tried first."""
        known = (*filter(None, (trainers_bar, self.last_marked)), *self.recent)
        fitting = (bar for bar in known if bar.continues_with(draw, bar in self._wiped))
        bar = next(fitting, None) or Bar(draw, below)
        wiped = bar in self._wiped or (self._first_after_wipe and bar.may_be_training)
        advanced = draw.done > bar.last.done
        bar.add(draw, wiped)
        if wiped:
            self._wiped = [] if bar is trainers_bar else [b for b in self._wiped if b is not bar]
            self.last_marked, self._first_after_wipe = bar, False
            if bar.mark_count == _ESTABLISHED_MARKS:
                for other in (each for each in self.recent if each is not bar):
                    other.forget_old_marks()
        if not self.recent or self.recent[0] is not bar:
            self.recent = [bar, *(each for each in self.recent if each is not bar)][:_MOST_BARS]
        return bar, advanced

    def under_way(self) -> Bar | None:
        """The bar that is likeliest to be a trainer's that has just started."""
        started = (bar for bar in self.recent if bar.may_be_training and bar.from_zero)
        return next((bar for bar in started if not bar.is_complete), None)
