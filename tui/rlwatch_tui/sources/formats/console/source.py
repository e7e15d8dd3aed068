"""Console logs: nohup, Slurm, `tee`, `tmux pipe-pane`, or text copied from a terminal."""

from pathlib import Path

from rlwatch_tui.sources.facts import Ending, Facts
from rlwatch_tui.sources.formats.console.bars import Bar, Bars, Draw, split_bar
from rlwatch_tui.sources.formats.console.blocks import BLOCK, Blocks, NextLines
from rlwatch_tui.sources.formats.console.configured import ConfiguredLines
from rlwatch_tui.sources.formats.console.errors import ErrorTracker
from rlwatch_tui.sources.formats.console.inferred_steps import InferredStream
from rlwatch_tui.sources.formats.console.lines import (
    COMPLETE_ENDINGS,
    MAX_LINE_BYTES,
    LabelJoiner,
    Line,
    Unwrapper,
    decode,
    split_writer,
)
from rlwatch_tui.sources.formats.console.row_selector import RowSelector, Switch
from rlwatch_tui.sources.formats.console.rows import COUNTED, PAIRS, PrintedRow, rows_in
from rlwatch_tui.sources.formats.console.schedule import Cadence
from rlwatch_tui.sources.formats.console.settings import PrintedSettings
from rlwatch_tui.sources.formats.console.stated_steps import StatedStream
from rlwatch_tui.sources.formats.console.storing import StreamWriter
from rlwatch_tui.sources.formats.console.stream import RowStream
from rlwatch_tui.sources.formats.console.suggestion import Suggestion
from rlwatch_tui.sources.formats.console.wipes import Wipes
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.sources.left_out import BEFORE_FRESH_START
from rlwatch_tui.store.errors import Fatality
from rlwatch_tui.trainers.keys import SUMMARY_KEY

# The suffix of our copy of a tmux pane, in which a bar is only ever seen as it was last drawn.
PANE_SUFFIX = ".pane"
# tqdm moves the cursor back up after drawing a bar below the main one.
_CURSOR_UP = b"\x1b[A"
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))
_MAX_CONTROL_SHARE = 0.05
_COMPLETE_ENDINGS = tuple(map(str.encode, COMPLETE_ENDINGS))
_UNUSED = "unlike the trainer's own, or out of order"
_REPEATED = "with other values for a step that was already printed"


class ConsoleSource(GrowingSource):
    format = Format(
        "log",
        Exactness.ROUNDED,
        file_names=r"[^.]+|.+\.(?:log(?:\.\d+)?|out|err|txt|[oe]\d+)",
        delay=4,
        shows_crashes=True,
    )
    why_empty = "it is not JSON, CSV or an event file, and no trainer printed a row in it"
    reports_cut_record = False
    search_bytes = 32 * 1024 * 1024

    def __init__(self, path: Path) -> None:
        # What the run's other logs say of its logging. It outlives a restart.
        self._known_cadence = Cadence()
        self._is_pane = path.suffix == PANE_SUFFIX
        super().__init__(path)

    @staticmethod
    def recognises(head: bytes) -> bool:
        """Any text may be a console log, so this format is tried last."""
        # Ray leaves a few NUL bytes in its logs.
        control_bytes = len(head) - len(head.translate(None, _CONTROL_BYTES))
        return control_bytes <= _MAX_CONTROL_SHARE * len(head)

    def restart(self) -> None:
        self._label_joiner = LabelJoiner()
        self._unwrapper = Unwrapper()
        self._configured: ConfiguredLines | None = None
        self._next_lines = NextLines()
        self._blocks = Blocks()
        self._suggestion = Suggestion()
        self._bars = Bars()
        self._wipes = Wipes()
        self._errors = ErrorTracker()
        self._selector = RowSelector(self._bars, self._switch_stream)
        self._selector.cadence = self._known_cadence
        # The settings printed since the last new step. They count if a new attempt follows.
        self._settings = PrintedSettings()
        # A bar that was once seen at the same step as the rows, and that step.
        self._bar_in_step: tuple[Bar, int] | None = None
        # The training bar that was drawn last, if no new step has come since.
        self._trailing_bar: Bar | None = None
        # W&B's copy of a console holds one drawing of the bar, where it was first drawn.
        self._opening_bar: Bar | None = None
        self._furthest_step = -1
        # It stores the rows of the selected stream.
        self._writer: StreamWriter | None = None
        # A key with a value that could not be read.
        self._unclear_key: str | None = None
        self._errors_reported = 0
        # True while reading what was already in the file, as opposed to following it live.
        self._is_attaching = True
        # An error at the end of a read came after the rows that are selected then.
        self._is_ending_read = False
        self.facts = Facts()

    @property
    def cadence(self) -> Cadence:
        """What a log with a bar but no rows, such as a job's stderr, can tell the job's stdout."""
        bar = self._bars.last_marked
        if bar is None or self.store:
            return Cadence()
        return Cadence(bar.marked_interval)

    @property
    def may_have_started_over(self) -> bool:
        stream = self._selector.selected
        has_repeated_start = isinstance(stream, StatedStream) and stream.has_repeated_start
        return has_repeated_start or super().may_have_started_over

    @property
    def estimates_steps(self) -> bool:
        stream = self._selector.selected
        return stream is not None and stream.is_estimated

    @property
    def infers_steps_from(self) -> int | None:
        stream = self._selector.selected
        return stream.first_step if isinstance(stream, InferredStream) else None

    @property
    def config_entry(self) -> tuple[str, ...]:
        expression = None if self.store else self._suggestion.expression
        if expression is None:
            return ()
        return "[[lines]]", f"regex = '{expression}'"

    @property
    def is_confirmed(self) -> bool:
        return self._selector.is_confirmed or not self.store

    @property
    def row_marker(self) -> bytes:
        stream = self._selector.selected
        if stream is None:
            return b""
        return max(stream.keys, key=len, default="").encode()

    def inform(self, hint: Cadence) -> bool:
        """Tell it the run's cadence. Returns whether its steps must be estimated again."""
        if not self.estimates_steps or not hint.logging_steps:
            return False
        if self._known_cadence.steps_per_epoch or hint == self._known_cadence:
            return False
        self._known_cadence = hint
        self.store.cut(0)
        self.read_again()
        return True

    def correct(self, step: int, true_step: int, true_interval: int | None) -> None:
        """Tell it that a log which states its steps has the row of `step` at `true_step`."""
        stream = self._selector.selected
        if isinstance(stream, InferredStream):
            stream.correct(step, true_step, true_interval)
            self._update_facts()
            self.publish_notice()

    def consume(self, data: bytes, at_end: bool) -> int:
        lines = data.splitlines(keepends=True)
        last = lines[-1]
        has_line_end = last.endswith((b"\n", b"\r"))
        looks_complete = at_end and last.rstrip().endswith(_COMPLETE_ENDINGS)
        used = len(data)
        if not (has_line_end or looks_complete or len(last) > MAX_LINE_BYTES):
            used -= len(lines.pop())
        if self._configured is None:
            self._configured = ConfiguredLines(self.options.lines)
        for line in self._unwrapper.join(self._label_joiner.join(lines)):
            self._take_line(line)
        self._store_rows()
        return used

    def end_of_read(self) -> None:
        if self._wipes.drawn_step is None:
            self._add_rows(self._wipes.release_burst())
        else:
            self._add_rows(self._wipes.release())
        self._is_ending_read = True
        self._selector.end_of_read(self._is_attaching, self.finished or self._has_crashed)
        self._is_ending_read = False
        self._update_facts()

    def on_idle(self, unconsumed: bytes) -> None:
        for line in (*self._unwrapper.release(), *self._label_joiner.release()):
            self._take_line(line)
        self._add_rows(self._wipes.release())
        self._add_rows(self._blocks.close())
        self.end_of_read()
        self._take_unterminated_line(unconsumed)
        self._is_attaching = False

    @property
    def _has_crashed(self) -> bool:
        error = self._errors.error
        return error is not None and error.fatality >= Fatality.LIKELY

    def _take_line(self, raw: bytes) -> None:
        if raw.isspace():
            self._take_blank_line(raw)
            return
        text = decode(raw).rstrip()
        line = split_writer(text)
        draw, after_bar = split_bar(line.text)
        is_only_a_bar = draw is not None and not after_bar
        self._wipes.may_come_next = is_only_a_bar or raw.endswith(b"\r")
        if draw:
            self._take_draw(draw, is_nested=raw.rstrip().endswith(_CURSOR_UP))
            line = split_writer(after_bar)
        elif after_bar != line.text:
            # What followed the wipe was a part of a drawing.
            self._wipes.note_text()
            line = line._replace(text=after_bar)
        if self._configured and (row := self._configured.row_in(text, line)):
            if row.keys or row.unclear_key:
                self._take_row(row)
        elif line.text or not draw:
            self._take_rows_or_text(line)

    def _take_rows_or_text(self, line: Line) -> None:
        rows = rows_in(line)
        if rows and rows[0].style not in (PAIRS, COUNTED):
            self._next_lines.reset()
        elif not self._is_in_blocks:
            rows += self._next_lines.add_line(line, is_row=bool(rows))
        if not rows:
            self._take_text(line)
        for row in rows:
            self._take_row(row)

    @property
    def _is_in_blocks(self) -> bool:
        stream = self._selector.selected
        return stream is not None and stream.style.startswith(BLOCK)

    def _take_row(self, row: PrintedRow) -> None:
        if not self._wipes.hold(row):
            self._add_row(row)

    def _take_blank_line(self, raw: bytes) -> None:
        if self._wipes.add_blank_line(raw):
            self._add_rows(self._wipes.release())
            self._bars.wipe(self._selector.bar)
            self._wipes.start_waiting()
        self._next_lines.reset()
        if self._blocks.is_open:
            self._add_rows(self._blocks.close())

    def _take_unterminated_line(self, raw: bytes) -> None:
        """A last line may lack only its newline. If it was cut short, it comes again in full."""
        line = split_writer(decode(raw).rstrip())
        for row in rows_in(line):
            step = row.record.step
            stream = self._selector.selected
            if step is not None and isinstance(stream, StatedStream) and stream.is_whole_next(row):
                self.add(step, row.record.row)
                self._furthest_step = step
                self._errors.note_progress()
                self._update_facts()
                return
        if line.text and self._is_attaching:
            self._errors.add_line(line)
            self._update_facts()

    def _take_text(self, line: Line) -> None:
        """A line that is no row by itself may be part of an error, a block or the settings."""
        self._wipes.note_text()
        self._errors.add_line(line)
        stream = self._selector.selected
        if stream is None:
            self._suggestion.add_line(line.text)
        if stream and self._is_in_blocks:
            self._add_rows(self._blocks.add_line(line, known_heading=stream.prefix))
        elif not self._selector.is_confirmed or self.finished or self._errors.error:
            self._add_rows(self._blocks.add_line(line, known_heading=None))
        self._settings.add_line(line.text)

    def _take_draw(self, draw: Draw, is_nested: bool) -> None:
        trainers_bar = self._selector.bar
        previous_draw = trainers_bar.last if trainers_bar else None
        bar, advanced = self._bars.draw(draw, is_nested, trainers_bar)
        is_mark = (
            bar is self._bars.last_marked and bool(bar.last_marks) and bar.last_marks[-1] is draw
        )
        if is_mark and draw.done and not (len(bar.marks) > 1 and bar.marks[-2]):
            self._selector.note_first_mark(bar)
            trainers_bar = self._selector.bar
        if bar.may_be_training:
            self._trailing_bar = bar
            self._selector.note_drawing(bar)
        if bar.named_for_training and not bar.is_complete:
            stream = self._selector.selected
            if stream is None or stream.count < 2:
                self._opening_bar = bar
        if advanced and not self._is_attaching:
            self.note_activity()
        wipes = self._wipes
        if wipes.waiting is not None and is_mark:
            wipes.drawn_step = draw.done
            # A drawing that differs from the last may be text, with the real one yet to come.
            if not wipes.waiting or (bar is trainers_bar and draw == previous_draw):
                self._add_rows(wipes.release())
        if advanced and (bar is trainers_bar or (not self.store and bar.may_be_training)):
            self._errors.note_progress()
        elif not draw.done and bar is not trainers_bar and self._looks_like_restart(bar):
            self._errors.note_restart()

    def _looks_like_restart(self, bar: Bar) -> bool:
        """Whether a bar looks like the trainer's own, started again."""
        if not bar.may_be_training:
            return False
        if trainers_bar := self._selector.bar:
            return bar.last.total == trainers_bar.last.total
        return not self.store or bar.named_for_training

    def _add_rows(self, rows: list[PrintedRow]) -> None:
        for row in rows:
            self._add_row(row)

    def _add_row(self, row: PrintedRow) -> None:
        selector = self._selector
        if selector.selected is None and row.record.step is None:
            selector.cadence = self._cadence_from_settings()
        selector.add_row(row, follows_crash=self._has_crashed)
        if selector.is_being_resumed:
            self._errors.note_restart()
        self._unclear_key = row.unclear_key or self._unclear_key
        self._note_progress(may_clear_errors=True)
        # How the next lines are read depends on whether the run has begun, and on whether it ended.
        if not self.store or SUMMARY_KEY in row.keys:
            self._store_rows()

    def _cadence_from_settings(self) -> Cadence:
        printed = Facts()
        printed.note_settings(self._settings.found)
        logging_steps = printed.logging_steps or self._known_cadence.logging_steps
        return self._known_cadence._replace(logging_steps=logging_steps)

    def _switch_stream(self, switch: Switch) -> None:
        stream = self._selector.selected
        assert stream is not None
        self._settle_steps()
        if switch is Switch.REPLACED:
            self.store.clear()
            self.times.cut(0)
        if switch is not Switch.CONTINUED:
            if not self._is_ending_read:
                self._errors.note_restart()
            settings = {**self.facts.settings, **self._settings.found}
            self.facts = Facts()
            self.facts.note_settings(settings)
            self._furthest_step = -1
        self._writer = StreamWriter(stream, self.store, self.times, self._writer)
        self._note_progress(may_clear_errors=False)
        self._store_rows()

    def _settle_steps(self) -> None:
        """Store the rows by all that is now known of their steps."""
        if self._writer and isinstance(self._writer.stream, InferredStream):
            self._writer.stream.review()
        self._note_progress(may_clear_errors=False)
        self._store_rows()

    def _note_progress(self, may_clear_errors: bool) -> None:
        stream = self._writer.stream if self._writer else None
        if not (stream and stream.records):
            return
        step = stream.step
        if isinstance(stream, InferredStream) and stream.is_renumbered:
            self._furthest_step = min(self._furthest_step, step)
        if step <= self._furthest_step:
            return
        self._furthest_step = step
        self._trailing_bar = None
        self._settings = PrintedSettings()
        # Buffered rows for steps that the bar has passed may be flushed by a dying process.
        may_be_late_flush = stream.has_marks and stream.bar and step <= stream.bar.last.done
        if may_clear_errors and not may_be_late_flush:
            self._errors.note_progress()

    def _store_rows(self) -> None:
        """Rows wait in their stream for this, since many are stored faster than one by one."""
        if self._writer is None:
            return
        for record in self._writer.write():
            self.facts.max_steps = record.max_steps or self.facts.max_steps
            if record.row:
                self.written_at = self.modified
                self.starting = False

    def _update_facts(self) -> None:
        stream = self._selector.selected
        if stream:
            self._attach_bar(stream)
            bar = stream.bar
        else:
            bar = self._bars.in_progress()
        self._settle_steps()
        self._update_steps(bar)
        self._update_attempt()
        ends_in_a_bar = self._trailing_bar and not self._errors.error
        if self._is_attaching and ends_in_a_bar and (self.store or bar):
            # The file's time is then that of the trainer's last progress.
            self.alive_at = self.modified
        self._update_ending(bar)
        self._update_notices()

    def _update_notices(self) -> None:
        selector = self._selector
        self.left_out.clear()
        self.leave_out(_UNUSED, selector.unused_rows, may_be_latest=selector.may_be_behind)
        self.leave_out(_REPEATED, selector.repeated_rows)
        if self._writer:
            self.leave_out(BEFORE_FRESH_START, self._writer.rows_started_over)
        notices = []
        stream = selector.selected
        if isinstance(stream, InferredStream) and stream.is_estimated:
            notices.append(_estimate_notice(stream))
        if key := self._unclear_key:
            notices.append(f"left out values of {key[:60]} that are not plain numbers")
        self.notice = "; ".join(notices) or None

    def _update_steps(self, bar: Bar | None) -> None:
        facts = self.facts
        stream = self._selector.selected
        facts.step = self.store.last_step
        if bar and (facts.step or 0) <= bar.last.total:
            facts.max_steps = bar.last.total
            done = bar.last.done
            trusts_bar = not stream or stream.has_marks or self._is_pane or done <= stream.step + 1
            if trusts_bar and done > (facts.step or 0):
                facts.step = done
        if (facts.step or 0) > (facts.max_steps or 0):
            facts.max_steps = None

    def _update_attempt(self) -> None:
        """A buffered log holds a new attempt's rows back, but its bar shows it at once."""
        bar = self._bar_of_new_attempt()
        if bar and bar is self._bars.last_marked and self.store:
            self.store.cut(bar.marks[0])
            self.facts.step = bar.last.done
        starting = bar is not None and not bar.last.done
        if starting and not self.starting:
            self.note_activity()
        self.starting = starting
        self.has_begun = bar is not None

    def _bar_of_new_attempt(self) -> Bar | None:
        bar = self._bars.in_progress()
        if bar is None or bar is self._selector.bar or not self._looks_like_restart(bar):
            return None
        if bar is self._trailing_bar or bar.marks:
            return bar
        return None

    def _update_ending(self, bar: Bar | None) -> None:
        error = self._errors.error
        if error is None:
            self.facts.ending = None
            return
        if self.facts.ending and self._errors_reported == self._errors.count:
            return
        self._errors_reported = self._errors.count
        bar = bar or self._bars.latest_training_bar()
        step = self.facts.step or 0
        if not step and bar and not self._selector.selected:
            step = bar.last.done
        self.facts.ending = Ending(
            step,
            error,
            written_at=self.modified,
            bar_total=bar.last.total if bar else None,
            number=self._errors.count,
            seen_live=not self._is_attaching,
        )

    def _attach_bar(self, stream: RowStream) -> None:
        """Give the stream a bar that goes with its steps, if it has none."""
        if stream.has_steps:
            stream.bar = stream.bar or self._opening_bar
        bar = self._trailing_bar
        if bar is None or stream.has_marks:
            return
        if stream.has_steps:
            self._adopt_bar_if_in_step(stream, bar)
        elif isinstance(stream, InferredStream) and stream.bar is None:
            # Text can imitate a bar, but would hardly stay at the end of the log.
            is_final = self._is_attaching or stream.has_summary or self._is_pane
            if is_final and bar.last.done >= stream.count:
                stream.bar = bar
                stream.note_drawing(bar)

    def _adopt_bar_if_in_step(self, stream: RowStream, bar: Bar) -> None:
        """In a live log, a bar has to be level with the rows at two different steps."""
        has_current_bar = stream.bar is not None and stream.bar.last.done >= stream.step - 1
        if has_current_bar or abs(bar.last.done - stream.step) > 1:
            return
        if self._is_attaching:
            stream.bar = bar
        elif self._bar_in_step:
            earlier_bar, earlier_step = self._bar_in_step
            if earlier_bar is bar and earlier_step < stream.step:
                stream.bar = bar
        self._bar_in_step = (bar, stream.step)


def _estimate_notice(stream: InferredStream) -> str:
    how = "by counting rows"
    if stream.interval > 1 or stream.evidence.cadence.logging_steps:
        how = f"{stream.interval} a row"
    why = "the log has no progress bar to tell them"
    if stream.bar:
        why = "the progress bar does not settle them"
    return f"steps are estimated ({how}): {why}"
