"""Which of the lines that look like rows are the trainer's.

A console log also holds what the model and its sandboxes print, which can imitate any row. So
rows are sorted into streams, each of one shape and moving forward. One stream is selected, and
only its rows are stored. The others are candidates, whose rows are held back:

- When a stream advances, the candidates that began after it were only text, and are dropped.
- A candidate is selected if it has a progress bar of its own with marks (see `bars.py`), or if it
  keeps growing while the selected stream does not. That is a resume, or another job in the file.
- The first stream in a log may have been text too. So while the selected stream is provisional,
  it gives way to a candidate with more known metrics.

Every row is counted, so those that no selected stream took are known by subtraction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from rlwatch_tui.sources.formats.console.bars import Bar, Bars
from rlwatch_tui.sources.formats.console.inferred_steps import InferredStream
from rlwatch_tui.sources.formats.console.rows import (
    CONFIGURED,
    COUNTED,
    TRAINER_STYLES,
    PrintedRow,
)
from rlwatch_tui.sources.formats.console.schedule import Cadence
from rlwatch_tui.sources.formats.console.stated_steps import StatedStream
from rlwatch_tui.sources.formats.console.stream import MIN_KNOWN_METRICS, RowStream
from rlwatch_tui.trainers.keys import SUMMARY_KEY

_MAX_CANDIDATES = 40
# No completion quotes this many rows of a log, in order.
_SURELY_REAL_STEPS = 200
# A stream with fewer steps may yet turn out to be text. A trainer's bar lowers the number.
_PROVISIONAL_STEPS = 20
_PROVISIONAL_STEPS_WITH_BAR = 2
# A quotation is written all at once, but a trainer's rows arrive over several reads of the file.
_READS_TO_RESUME = 2
_READS_TO_REPLACE = 3
# `srun` holds stderr back until it fills a block, so this many rows can come before their bar.
_MAX_ROWS_BEFORE_BAR = 32


class Switch(Enum):
    """What it means that another stream has been selected."""

    # The same attempt goes on, after some of its lines were lost.
    CONTINUED = auto()
    # The trainer was started, or started again.
    RESTARTED = auto()
    # A start too, and the rows so far are to be dropped: they were another job's, or text.
    REPLACED = auto()


@dataclass(eq=False)
class CandidateStream:
    stream: RowStream
    # Its progress bar is not the selected stream's.
    has_own_bar: bool
    # It began after an error that looked fatal.
    follows_crash: bool
    # The number of reads of the file in which it grew.
    reads: int = 0
    steps_at_last_read: int = 0
    # The number of times that it grew between two steps of the selected stream.
    alternations: int = 0
    steps_at_last_alternation: int = 0


class RowSelector:
    def __init__(self, bars: Bars, on_switch: Callable[[Switch], None]) -> None:
        self.selected: RowStream | None = None
        # Given to each new stream.
        self.cadence = Cadence()
        # Whether the last row went to a candidate that may well be a new attempt.
        self.is_being_resumed = False
        self._bars = bars
        self._on_switch = on_switch
        # The oldest comes first.
        self._candidates: list[CandidateStream] = []
        # The number of reads of the file in which the selected stream grew.
        self._reads = 0
        self._steps_at_last_read = 0
        # The rows with a metric that were read.
        self._rows = 0
        # The counts of the streams that were selected before this one.
        self._earlier_repeats = 0
        self._earlier_rows = 0

    @property
    def bar(self) -> Bar | None:
        """The selected stream's progress bar."""
        return self.selected.bar if self.selected else None

    @property
    def is_confirmed(self) -> bool:
        """Whether the selected rows are surely more than a quotation."""
        if self.selected is None:
            return False
        return not _is_provisional(self.selected) or self._reads >= _READS_TO_RESUME

    @property
    def unused_rows(self) -> int:
        used = self._earlier_rows + (self.selected.rows if self.selected else 0)
        return max(self._rows - used, 0)

    @property
    def repeated_rows(self) -> int:
        return self._earlier_repeats + (self.selected.repeats if self.selected else 0)

    @property
    def may_be_behind(self) -> bool:
        """Whether the log ends in rows that are held back, and look just like the trainer's."""
        selected = self.selected
        return selected is not None and any(
            candidate.stream.is_printed_like(selected) for candidate in self._candidates
        )

    def add_row(self, row: PrintedRow, follows_crash: bool) -> None:
        """Offer a row to the selected stream, then to the candidates."""
        if row.has_metric:
            self._rows += 1
        self.is_being_resumed = False
        if not row.record.row:
            return
        if self._resume_with(row) or self._add_to_selected(row, follows_crash):
            return
        candidate = self._add_to_candidate(row) or self._new_candidate(row, follows_crash)
        if candidate is None:
            return
        stream = candidate.stream
        is_alike = self.selected is not None and self.selected.is_like(stream.keys)
        self.is_being_resumed = is_alike or stream.count >= _PROVISIONAL_STEPS
        if self._is_proven(candidate):
            self._select(candidate)

    def note_drawing(self, bar: Bar) -> None:
        """A bar that may be a trainer's was drawn."""
        candidate = self._candidates[-1] if self._candidates else None
        for stream in (self.selected, candidate.stream if candidate else None):
            if isinstance(stream, InferredStream) and _may_be_bar_of(stream, bar):
                stream.bar = bar
                stream.note_drawing(bar)

    def note_first_mark(self, bar: Bar) -> None:
        """A trainer has begun to log. Under `srun`, its first rows are already in."""
        for candidate in reversed(self._candidates):
            if self._give_bar(candidate.stream, bar, must_match=self.selected is not None):
                candidate.has_own_bar = True
                if self._is_proven(candidate):
                    self._select(candidate)
                return
        selected = self.selected
        if selected and not selected.has_marks:
            self._give_bar(selected, bar, must_match=False)
        elif selected and selected.bar and selected.bar.last.done < bar.last.done <= selected.step:
            # The run was resumed just where it had stopped, so its rows seemed to go on.
            selected.bar = bar

    def end_of_read(self, attaching: bool, run_ended: bool) -> None:
        """Select the best of the candidates that have lasted, if any has.

        `attaching` is true for the first read of a file. Nothing then tells when each row was
        written, so the rows that end the log are believed.
        """
        if self.selected and self.selected.count > self._steps_at_last_read:
            self._reads += 1
            self._steps_at_last_read = self.selected.count
        for candidate in self._candidates:
            steps = candidate.stream.count
            if steps > candidate.steps_at_last_read:
                candidate.reads += 1
            candidate.steps_at_last_read = steps
        lasting = [
            candidate
            for candidate in self._candidates
            if self._has_lasted(candidate, attaching, run_ended)
        ]
        if lasting:
            best = max(lasting, key=_preference)
            last_part = [each for each in lasting if each.stream.is_printed_like(best.stream)]
            self._select(last_part[-1] if last_part else best)

    def _resume_with(self, row: PrintedRow) -> bool:
        """A resumed attempt reaches the steps with which the abandoned one would go on."""
        selected = self.selected
        if selected is None:
            return False
        for candidate in reversed(self._candidates):
            stream = candidate.stream
            is_alike = stream.is_printed_like(selected) and self._may_continue(stream)
            if is_alike and selected.is_caught_up_by(stream, row) and stream.take(row):
                self._select(candidate)
                return True
        return False

    def _add_to_selected(self, row: PrintedRow, follows_crash: bool) -> bool:
        selected = self.selected
        if selected is None or not self._may_continue(selected):
            return False
        if isinstance(selected, StatedStream) and follows_crash:
            selected.end_step()
        steps_before = selected.count
        if selected.take(row):
            if selected.count > steps_before:
                self._drop_candidates(selected)
            return True
        may_be_resumed = follows_crash or self.may_be_behind
        return isinstance(selected, StatedStream) and not may_be_resumed and selected.take_copy(row)

    def _add_to_candidate(self, row: PrintedRow) -> CandidateStream | None:
        """Returns the newest candidate that takes the row."""
        # One stray row takes any later step, so a longer stream that is due this step goes first.
        newest_first = self._candidates[::-1]
        for candidate in sorted(newest_first, key=lambda each: not _is_due(each.stream, row)):
            stream = candidate.stream
            steps_before = stream.count
            if self._may_continue(stream) and stream.take(row):
                if stream.count > steps_before:
                    self._drop_later_lookalikes(candidate)
                return candidate
        return None

    def _drop_later_lookalikes(self, candidate: CandidateStream) -> None:
        later = self._candidates[self._candidates.index(candidate) + 1 :]
        for other in later:
            if other.stream.is_printed_like(candidate.stream):
                self._candidates.remove(other)

    def _may_continue(self, stream: RowStream) -> bool:
        """Once another bar has made a mark, rows with no step belong to that bar's trainer."""
        return stream.has_steps or self._bars.last_marked in (None, stream.bar)

    def _new_candidate(self, row: PrintedRow, follows_crash: bool) -> CandidateStream | None:
        if SUMMARY_KEY in row.keys:
            return None
        selected = self.selected
        bar = self._likely_bar(row)
        has_own_bar = bar is not None and not self._is_claimed(bar, row)
        earlier = selected if selected and selected.is_like(row.keys) else None
        if selected and not (earlier or has_own_bar) and selected.count >= _PROVISIONAL_STEPS:
            bar = None
        stream: RowStream
        if row.record.step is None:
            stream = self._inferred_stream(row, bar, earlier, has_own_bar)
        else:
            stream = StatedStream(row, bar, earlier)
        if not stream.take(row):
            return None
        if len(self._candidates) >= _MAX_CANDIDATES:
            self._candidates.remove(min(self._candidates, key=lambda each: each.stream.count))
        self._candidates.append(CandidateStream(stream, has_own_bar, follows_crash))
        return self._candidates[-1]

    def _inferred_stream(
        self, row: PrintedRow, bar: Bar | None, earlier: RowStream | None, has_own_bar: bool
    ) -> InferredStream:
        if not isinstance(earlier, InferredStream):
            return InferredStream(row, bar, self.cadence)
        earlier.review()
        stream = InferredStream(row, bar, earlier.cadence)
        stream.evidence.opens_bar = has_own_bar
        if not has_own_bar and (row.epoch or 0) > (earlier.epochs.last or 0):
            stream.evidence.after_step = earlier.step
        return stream

    def _give_bar(self, stream: RowStream, bar: Bar, must_match: bool) -> bool:
        """Let a short stream go by a bar that came after its rows. Returns whether it does."""
        if not isinstance(stream, InferredStream) or stream.bar is bar:
            return False
        is_near = abs(stream.first_step - bar.last.done) <= max(stream.interval, bar.last.done / 20)
        if not 0 < stream.count <= _MAX_ROWS_BEFORE_BAR or (must_match and not is_near):
            return False
        stream.bar = bar
        stream.evidence.opens_bar = True
        stream.evidence.first_is_redrawn = False
        stream.review()
        return True

    def _likely_bar(self, row: PrintedRow) -> Bar | None:
        """The bar of the trainer that printed this row, if a trainer did."""
        if row.record.step is None and self._bars.last_marked:
            return self._bars.last_marked
        return self._bars.in_progress()

    def _is_claimed(self, bar: Bar, row: PrintedRow) -> bool:
        """Whether the selected stream has a better claim to the bar than a new row has."""
        selected = self.selected
        if selected is None or bar is not selected.bar:
            return False
        if selected.is_like(row.keys):
            return True
        if selected.style in (COUNTED, CONFIGURED):
            return False
        return selected.has_marks or not _is_provisional(selected)

    def _drop_candidates(self, selected: RowStream) -> None:
        """The selected stream has advanced. While it is short, those with more metrics stay."""
        if selected.count >= _PROVISIONAL_STEPS:
            if selected.has_steps:
                self._bars.last_marked = None
            self._candidates = []
            return
        self._candidates = [
            candidate
            for candidate in self._candidates
            if candidate.stream.known_metric_count > selected.known_metric_count
        ]
        for candidate in self._candidates:
            steps = candidate.stream.count
            if steps > candidate.steps_at_last_alternation:
                candidate.alternations += 1
            candidate.steps_at_last_alternation = steps

    def _is_proven(self, candidate: CandidateStream) -> bool:
        """Whether its rows alone are reason to select it, without waiting for further reads."""
        selected = self.selected
        stream = candidate.stream
        if selected is None:
            return _is_proven_as_first(stream)
        if stream.style == selected.style == CONFIGURED and stream.has_steps > selected.has_steps:
            return True
        steps = stream.count
        is_provisional = _is_provisional(selected)
        if candidate.has_own_bar and stream.has_marks and steps:
            return selected.is_like(stream.keys) or is_provisional or steps > 1
        if (
            is_provisional
            and stream.known_metric_count > selected.known_metric_count
            and candidate.alternations > 1
            and steps >= selected.count
        ):
            return True
        return steps >= _SURELY_REAL_STEPS and _may_replace(stream, selected, is_provisional)

    def _has_lasted(self, candidate: CandidateStream, attaching: bool, run_ended: bool) -> bool:
        """Whether it has grown for long enough, while the selected stream has not."""
        selected = self.selected
        stream = candidate.stream
        steps = stream.count
        if selected is None:
            is_plausible = stream.style in TRAINER_STYLES or stream.known_metric_count + steps > 2
            has_lasted = attaching or candidate.reads >= _READS_TO_REPLACE
            return _is_proven_as_first(stream) or (is_plausible and has_lasted)
        if selected.is_like(stream.keys) and selected.style == stream.style:
            return _is_resume(candidate, selected, attaching, run_ended)
        if not stream.known_metric_count:
            return False
        is_provisional = _is_provisional(selected)
        has_more_metrics = stream.known_metric_count > selected.known_metric_count
        if is_provisional and has_more_metrics and steps > selected.count:
            return attaching or candidate.reads >= _READS_TO_RESUME or not self.is_confirmed
        if not _may_replace(stream, selected, is_over=run_ended or is_provisional):
            return False
        return candidate.reads >= _READS_TO_REPLACE or (attaching and steps >= _PROVISIONAL_STEPS)

    def _select(self, candidate: CandidateStream) -> None:
        """Select a candidate, after the earlier attempts or parts of the same run."""
        candidate = self._instead_of_samples(candidate)
        stream = candidate.stream
        earlier_parts = [
            each
            for each in self._candidates[: self._candidates.index(candidate)]
            if each.stream.is_printed_like(stream) and self._is_part_of_run(each, stream)
        ]
        self._candidates = []
        for each in (*earlier_parts, candidate):
            self._switch_to(each)

    def _is_part_of_run(self, candidate: CandidateStream, later: RowStream) -> bool:
        return _is_resume(candidate, self.selected or later, attaching=True, run_ended=False)

    def _instead_of_samples(self, candidate: CandidateStream) -> CandidateStream:
        """A bare count that starts over between rows with more metrics counts a step's samples."""
        selected = self.selected
        stream = candidate.stream
        if selected and stream.style == selected.style == COUNTED:
            best = max(self._candidates, key=_preference)
            has_more_metrics = best.stream.known_metric_count > stream.known_metric_count
            if has_more_metrics and stream.first_step <= selected.first_step:
                return best
        return candidate

    def _switch_to(self, candidate: CandidateStream) -> None:
        previous = self.selected
        stream = candidate.stream
        if isinstance(stream, InferredStream):
            stream.review()
        self.selected = stream
        self._reads = candidate.reads
        self._steps_at_last_read = candidate.steps_at_last_read
        if previous is None:
            self._on_switch(Switch.RESTARTED)
            return
        if previous.keys and not previous.is_like(stream.keys):
            self._earlier_rows = 0
            self._earlier_repeats = 0
            self._on_switch(Switch.REPLACED)
            return
        self._earlier_rows += previous.rows
        self._earlier_repeats += previous.repeats
        if stream.first_step <= previous.step or candidate.has_own_bar:
            self._on_switch(Switch.RESTARTED)
            return
        stream.bar = stream.bar or previous.bar
        self._reads = max(self._reads, _READS_TO_RESUME)
        self._on_switch(Switch.CONTINUED)


def _is_due(stream: RowStream, row: PrintedRow) -> bool:
    return isinstance(stream, StatedStream) and stream.count > 1 and stream.is_whole_next(row)


def _preference(candidate: CandidateStream) -> tuple[int, int]:
    return candidate.stream.known_metric_count, candidate.stream.count


def _is_provisional(stream: RowStream) -> bool:
    """Whether a stream is so short that it may yet turn out to be text."""
    if stream.has_marks or (stream.bar and stream.bar.named_for_training):
        return stream.count < _PROVISIONAL_STEPS_WITH_BAR
    return stream.count < _PROVISIONAL_STEPS


def _may_be_bar_of(stream: InferredStream, bar: Bar) -> bool:
    """Without marks, a bar may be drawn so seldom that each drawing seems to be another bar's."""
    own = stream.bar
    if own is None or stream.has_marks:
        return bar is own
    return bar.last.total == own.last.total and bar.last.done >= own.last.done


def _may_replace(stream: RowStream, selected: RowStream, is_over: bool) -> bool:
    """Whether it has enough metrics to be another training job, rather than some scoring loop."""
    metrics = stream.known_metric_count
    if metrics < min(MIN_KNOWN_METRICS, selected.known_metric_count):
        return False
    return is_over or 2 * metrics >= selected.known_metric_count


def _is_proven_as_first(stream: RowStream) -> bool:
    """Whether to select a stream in a log where none is selected yet."""
    steps = stream.count
    metrics = stream.known_metric_count
    if stream.style == CONFIGURED or (steps >= _PROVISIONAL_STEPS and metrics > 0):
        return True
    if stream.bar and not stream.bar.last.done:
        # While a trainer's bar is still at 0, whatever looks like a row is text.
        return False
    is_typical = metrics >= MIN_KNOWN_METRICS and (stream.style in TRAINER_STYLES or steps > 1)
    return is_typical or (stream.has_marks and steps > 0)


def _is_resume(
    candidate: CandidateStream, selected: RowStream, attaching: bool, run_ended: bool
) -> bool:
    """Whether rows that look just like the selected ones are the same trainer's, going on."""
    stream = candidate.stream
    steps = stream.count
    shares_bar = selected.has_marks and not candidate.has_own_bar
    if shares_bar and stream.first_step <= selected.step and steps < _PROVISIONAL_STEPS:
        # Under one bar, steps never go back. A new attempt's bar may be yet to come.
        return False
    if candidate.reads >= (_READS_TO_REPLACE if shares_bar else _READS_TO_RESUME):
        return True
    if not attaching:
        return False
    if shares_bar or not stream.is_printed_like(selected):
        return steps >= _PROVISIONAL_STEPS
    gap = (selected.step - selected.first_step) / max(selected.count - 1, 1) or 1
    follows_lost_lines = 0 < stream.first_step - selected.step <= 3 * gap
    if run_ended or candidate.follows_crash or candidate.has_own_bar or follows_lost_lines:
        return steps >= 1
    return steps >= 2
