"""Which of the lines that look like rows are the trainer's.

A console log also holds what the model and its sandboxes print, which can imitate any row. So
rows are sorted into streams, each of one shape and moving forward. One stream is selected, and
only its rows are stored. The others are candidates, whose rows are held back:

- When the selected stream advances, the candidates were only text, and are dropped.
- A candidate is selected if it has a progress bar of its own with marks (see `bars.py`), or if it
  keeps growing while the selected stream does not. That is a resume, or another job in the file.
- The first stream in a log may have been text too. So while the selected stream is provisional,
  it gives way to a candidate with more known metrics.
"""

from dataclasses import dataclass
from enum import Enum, auto

from rlwatch_tui.sources.formats.console.bars import Bar, Bars
from rlwatch_tui.sources.formats.console.rows import TRAINER_STYLES, PrintedRow
from rlwatch_tui.sources.formats.console.stream import Cadence, RowStream
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY

_MAX_CANDIDATES = 12
# Even a supervised run logs a loss, a gradient norm and a learning rate.
_MIN_KNOWN_METRICS = 3
# No completion quotes this many rows of a log, in order.
_SURELY_REAL_STEPS = 200
# A stream with fewer steps may yet turn out to be text. A trainer's bar lowers the number.
_PROVISIONAL_STEPS = 20
_PROVISIONAL_STEPS_WITH_BAR = 2
# A quotation is written all at once, but a trainer's rows arrive over several reads of the file.
_READS_TO_RESUME = 2
_READS_TO_REPLACE = 3


class Switch(Enum):
    """What it means that another stream has been selected."""

    # The same attempt goes on, after some of its lines were lost.
    CONTINUED = auto()
    # The trainer was started, or started again.
    RESTARTED = auto()
    # A start too, and the rows so far are to be dropped: they were another job's, or text.
    REPLACED = auto()


@dataclass
class CandidateStream:
    stream: RowStream
    # Its progress bar is not the selected stream's.
    has_own_bar: bool
    # The number of reads of the file in which it grew.
    reads: int = 0
    steps_at_last_read: int = 0
    # The number of times that it grew between two steps of the selected stream.
    alternations: int = 0
    steps_at_last_alternation: int = 0


class RowSelector:
    def __init__(self, bars: Bars) -> None:
        self.selected: RowStream | None = None
        # Given to each new stream.
        self.cadence = Cadence()
        # Whether the last row went to a candidate that may well be a new attempt.
        self.is_being_resumed = False
        self._bars = bars
        # The one that took a row most recently comes first.
        self._candidates: list[CandidateStream] = []
        # The number of reads of the file in which the selected stream grew.
        self._reads = 0
        self._steps_at_last_read = 0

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

    def add_row(self, row: PrintedRow) -> Switch | None:
        """Offer a row to the selected stream, then to the candidates."""
        selected = self.selected
        self.is_being_resumed = False
        if selected and self._may_continue(selected):
            steps_before = selected.order.count
            if selected.take(row, always_drop_repeats=False):
                if selected.order.count > steps_before:
                    self._drop_candidates(selected)
                return None
        candidate = self._add_to_candidate(row) or self._new_candidate(row)
        if candidate is None:
            return None
        stream = candidate.stream
        is_alike = selected is not None and selected.is_like(stream.keys)
        self.is_being_resumed = is_alike or stream.order.count >= _PROVISIONAL_STEPS
        others = [other for other in self._candidates if other is not candidate]
        self._candidates = [candidate, *others][:_MAX_CANDIDATES]
        if self._is_proven(candidate):
            return self._select(candidate)
        return None

    def end_of_read(self, attaching: bool, run_ended: bool) -> Switch | None:
        """Select the best of the candidates that have lasted, if any has.

        `attaching` is true for the first read of a file. Nothing then tells when each row was
        written, so the rows that end the log are believed.
        """
        if self.selected and self.selected.order.count > self._steps_at_last_read:
            self._reads += 1
            self._steps_at_last_read = self.selected.order.count
        for candidate in self._candidates:
            steps = candidate.stream.order.count
            if steps > candidate.steps_at_last_read:
                candidate.reads += 1
            candidate.steps_at_last_read = steps
        lasting = [
            candidate
            for candidate in self._candidates
            if self._has_lasted(candidate, attaching, run_ended)
        ]
        if not lasting:
            return None
        return self._select(max(lasting, key=_preference))

    def _add_to_candidate(self, row: PrintedRow) -> CandidateStream | None:
        """Returns the first candidate that takes the row."""
        for candidate in self._candidates:
            stream = candidate.stream
            if self._may_continue(stream) and stream.take(row, always_drop_repeats=True):
                return candidate
        return None

    def _may_continue(self, stream: RowStream) -> bool:
        """Once another bar has made a mark, rows with no step belong to that bar's trainer."""
        return stream.has_steps or self._bars.last_marked in (None, stream.bar)

    def _new_candidate(self, row: PrintedRow) -> CandidateStream | None:
        if SUMMARY_KEY in row.keys:
            return None
        selected = self.selected
        bar = self._likely_bar(row)
        has_own_bar = bar is not None and not self._is_claimed(bar, row)
        cadence = self.cadence
        next_mark = 0
        if selected and not selected.has_steps and selected.is_like(row.keys):
            if epochs_per_step := selected.epochs.per_step:
                cadence = cadence._replace(steps_per_epoch=1 / epochs_per_step)
            if selected.has_marks and not has_own_bar:
                last = selected.epochs.last
                if last and not row.record.row.get(EPOCH_KEY, 0) > last.epoch:
                    # Under one bar, the epoch never goes back.
                    return None
                next_mark = selected.next_mark
        elif selected and not has_own_bar and selected.order.count >= _PROVISIONAL_STEPS:
            bar = None
        stream = RowStream(row, bar, cadence, next_mark)
        if bar and bar.marks and bar.from_zero and not next_mark and bar.marks[0].done <= 1:
            stream.epochs.start_from_zero()
        if not stream.take(row, always_drop_repeats=True):
            return None
        if selected and stream.has_marks and selected.epochs.fits_from_zero(stream.epochs):
            stream.epochs.start_from_zero()
        return CandidateStream(stream, has_own_bar)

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
        return selected.has_marks or selected.is_like(row.keys) or not _is_provisional(selected)

    def _drop_candidates(self, selected: RowStream) -> None:
        """The selected stream has advanced. While it is short, those with more metrics stay."""
        if selected.order.count >= _PROVISIONAL_STEPS:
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
            steps = candidate.stream.order.count
            if steps > candidate.steps_at_last_alternation:
                candidate.alternations += 1
            candidate.steps_at_last_alternation = steps

    def _is_proven(self, candidate: CandidateStream) -> bool:
        """Whether its rows alone are reason to select it, without waiting for further reads."""
        selected = self.selected
        stream = candidate.stream
        if selected is None:
            return _is_proven_as_first(stream)
        steps = stream.order.count
        is_provisional = _is_provisional(selected)
        if candidate.has_own_bar and stream.has_marks:
            return selected.is_like(stream.keys) or is_provisional or steps > 1
        if (
            is_provisional
            and stream.known_metric_count > selected.known_metric_count
            and candidate.alternations > 1
            and steps >= selected.order.count
        ):
            return True
        if steps < _SURELY_REAL_STEPS:
            return False
        return is_provisional or _has_half_the_metrics(stream, selected)

    def _has_lasted(self, candidate: CandidateStream, attaching: bool, run_ended: bool) -> bool:
        """Whether it has grown for long enough, while the selected stream has not."""
        selected = self.selected
        stream = candidate.stream
        steps = stream.order.count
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
        if is_provisional and has_more_metrics and steps > selected.order.count:
            return attaching or candidate.reads >= _READS_TO_RESUME or not self.is_confirmed
        if not (run_ended or is_provisional or _has_half_the_metrics(stream, selected)):
            return False
        return candidate.reads >= _READS_TO_REPLACE or (attaching and steps >= _PROVISIONAL_STEPS)

    def _select(self, candidate: CandidateStream) -> Switch:
        previous = self.selected
        stream = candidate.stream
        self.selected = stream
        self._candidates = []
        self._reads = candidate.reads
        self._steps_at_last_read = candidate.steps_at_last_read
        if previous is None:
            return Switch.RESTARTED
        if previous.keys and not previous.is_like(stream.keys):
            return Switch.REPLACED
        went_back = (stream.order.first or 0) <= previous.step
        if went_back or candidate.has_own_bar:
            return Switch.RESTARTED
        stream.bar = stream.bar or previous.bar
        self._reads = max(self._reads, _READS_TO_RESUME)
        return Switch.CONTINUED


def _preference(candidate: CandidateStream) -> tuple[int, int]:
    return candidate.stream.known_metric_count, candidate.stream.order.count


def _is_provisional(stream: RowStream) -> bool:
    """Whether a stream is so short that it may yet turn out to be text."""
    if stream.has_marks or (stream.bar and stream.bar.named_for_training):
        return stream.order.count < _PROVISIONAL_STEPS_WITH_BAR
    return stream.order.count < _PROVISIONAL_STEPS


def _has_half_the_metrics(stream: RowStream, selected: RowStream) -> bool:
    return 2 * stream.known_metric_count >= selected.known_metric_count


def _is_proven_as_first(stream: RowStream) -> bool:
    """Whether to select a stream in a log where none is selected yet."""
    steps = stream.order.count
    metrics = stream.known_metric_count
    if steps >= _PROVISIONAL_STEPS and metrics > 0:
        return True
    if stream.bar and not stream.bar.last.done:
        # While a trainer's bar is still at 0, whatever looks like a row is text.
        return False
    is_typical = metrics >= _MIN_KNOWN_METRICS and (stream.style in TRAINER_STYLES or steps > 1)
    return is_typical or stream.has_marks


def _is_resume(
    candidate: CandidateStream, selected: RowStream, attaching: bool, run_ended: bool
) -> bool:
    """Whether rows that look just like the selected ones are the same trainer's, going on."""
    stream = candidate.stream
    shares_bar = selected.has_marks and not candidate.has_own_bar
    reads_needed = _READS_TO_REPLACE if shares_bar else _READS_TO_RESUME
    if candidate.reads >= reads_needed:
        return True
    if not attaching:
        return False
    steps = stream.order.count
    if shares_bar or stream.prefix != selected.prefix or stream.has_writer != selected.has_writer:
        return steps >= _PROVISIONAL_STEPS
    gap = selected.order.regular_gap or 1
    follows_lost_lines = 0 < (stream.order.first or 0) - selected.step <= 3 * gap
    if run_ended or candidate.has_own_bar or follows_lost_lines:
        return steps >= 1
    return steps >= 2
