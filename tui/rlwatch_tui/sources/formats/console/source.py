"""Console logs: nohup, Slurm, `tee`, `tmux pipe-pane`, or text copied from a terminal."""

from pathlib import Path

from rlwatch_tui.sources.facts import Ending, Facts
from rlwatch_tui.sources.formats.console.bars import Bar, Bars, Draw, split_bar
from rlwatch_tui.sources.formats.console.blocks import BLOCK, Blocks
from rlwatch_tui.sources.formats.console.errors import ErrorTracker
from rlwatch_tui.sources.formats.console.lines import (
    COMPLETE_ENDINGS,
    MAX_LINE_BYTES,
    Line,
    Unwrapper,
    decode,
    split_writer,
)
from rlwatch_tui.sources.formats.console.renumbering import renumber_from_bar
from rlwatch_tui.sources.formats.console.row_selector import RowSelector, Switch
from rlwatch_tui.sources.formats.console.rows import PrintedRow, rows_in
from rlwatch_tui.sources.formats.console.settings import PrintedSettings
from rlwatch_tui.sources.formats.console.stream import Cadence, RowStream
from rlwatch_tui.sources.formats.console.wipes import Wipes
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.store.errors import Fatality

# The suffix of our copy of a tmux pane, in which a bar is only ever seen as it was last drawn.
PANE_SUFFIX = ".pane"
# tqdm moves the cursor back up after drawing a bar below the main one.
_CURSOR_UP = b"\x1b[A"
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))
_MAX_CONTROL_SHARE = 0.05
_COMPLETE_ENDINGS = tuple(map(str.encode, COMPLETE_ENDINGS))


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
        self._unwrapper = Unwrapper()
        self._blocks = Blocks()
        self._bars = Bars()
        self._wipes = Wipes()
        self._errors = ErrorTracker()
        self._selector = RowSelector(self._bars)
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
        self._errors_reported = 0
        # True while reading what was already in the file, as opposed to following it live.
        self._is_attaching = True
        self.facts = Facts()

    @property
    def cadence(self) -> Cadence:
        """What a log with a bar but no rows, such as a job's stderr, can tell the job's stdout."""
        bar = self._bars.last_marked
        if bar is None or self.store:
            return Cadence()
        return Cadence(bar.marked_interval)

    @property
    def estimates_steps(self) -> bool:
        stream = self._selector.selected
        return stream is not None and stream.has_estimates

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

    def consume(self, data: bytes, at_end: bool) -> int:
        lines = data.splitlines(keepends=True)
        last = lines[-1]
        has_line_end = last.endswith((b"\n", b"\r"))
        looks_complete = at_end and last.rstrip().endswith(_COMPLETE_ENDINGS)
        used = len(data)
        if not (has_line_end or looks_complete or len(last) > MAX_LINE_BYTES):
            used -= len(lines.pop())
        for line in self._unwrapper.join(lines):
            self._take_line(line)
        return used

    def end_of_read(self) -> None:
        if self._wipes.is_redrawn:
            self._add_rows(self._wipes.release())
        else:
            self._add_rows(self._wipes.release_burst())
        error = self._errors.error
        has_crashed = error is not None and error.fatality >= Fatality.LIKELY
        run_ended = self.finished or has_crashed
        if switch := self._selector.end_of_read(self._is_attaching, run_ended):
            self._switch_stream(switch)
        self._update_facts()

    def on_idle(self, unconsumed: bytes) -> None:
        for line in self._unwrapper.release():
            self._take_line(line)
        self._add_rows(self._wipes.release())
        self._add_rows(self._blocks.close())
        self.end_of_read()
        self._take_unterminated_line(unconsumed)
        self._is_attaching = False

    def _take_line(self, raw: bytes) -> None:
        if raw.isspace():
            self._take_blank_line(raw)
            return
        line = split_writer(decode(raw).rstrip())
        draw, after_bar = split_bar(line.text)
        is_only_a_bar = draw is not None and not after_bar
        self._wipes.may_come_next = is_only_a_bar or raw.endswith(b"\r")
        if draw:
            self._take_draw(draw, is_nested=raw.rstrip().endswith(_CURSOR_UP))
            line = split_writer(after_bar)
            if not line.text:
                return
        rows = rows_in(line)
        if not rows:
            self._take_text(line)
        for row in rows:
            if not self._wipes.hold(row):
                self._add_row(row)

    def _take_blank_line(self, raw: bytes) -> None:
        if self._wipes.add_blank_line(raw):
            self._add_rows(self._wipes.release())
            self._bars.wipe(self._selector.bar)
            self._wipes.start_waiting()
        if self._blocks.is_open:
            self._add_rows(self._blocks.close())

    def _take_unterminated_line(self, raw: bytes) -> None:
        """A last line may lack only its newline. If it was cut short, it comes again in full."""
        line = split_writer(decode(raw).rstrip())
        for row in rows_in(line):
            step = row.record.step
            if step is not None and self._is_complete_next_row(row, step):
                self.add(step, row.record.row)
                self._furthest_step = step
                self._errors.note_progress()
                self._update_facts()
                return
        if line.text and self._is_attaching:
            self._errors.add_line(line)
            self._update_facts()

    def _is_complete_next_row(self, row: PrintedRow, step: int) -> bool:
        stream = self._selector.selected
        if stream is None:
            return False
        return (
            row.keys >= stream.keys and row.prefix == stream.prefix and stream.order.is_next(step)
        )

    def _take_text(self, line: Line) -> None:
        """A line that is no row by itself may be part of an error, a block or the settings."""
        self._wipes.note_text()
        self._errors.add_line(line)
        stream = self._selector.selected
        if stream and stream.style.startswith(BLOCK):
            self._add_rows(self._blocks.add_line(line, known_heading=stream.prefix))
        elif not self._selector.is_confirmed or self.finished or self._errors.error:
            self._add_rows(self._blocks.add_line(line, known_heading=None))
        self._settings.add_line(line.text)

    def _take_draw(self, draw: Draw, is_nested: bool) -> None:
        trainers_bar = self._selector.bar
        previous_draw = trainers_bar.last if trainers_bar else None
        bar, advanced = self._bars.draw(draw, is_nested, trainers_bar)
        if bar.may_be_training:
            self._trailing_bar = bar
        if bar.named_for_training and not bar.is_complete:
            stream = self._selector.selected
            if stream is None or stream.order.count < 2:
                self._opening_bar = bar
        if advanced and not self._is_attaching:
            self.note_activity()
        wipes = self._wipes
        if wipes.waiting is not None and bar is self._bars.last_marked and bar.marks[-1] is draw:
            wipes.is_redrawn = True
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
        if selector.selected is None:
            selector.cadence = self._cadence_from_settings()
        switch = selector.add_row(row)
        if selector.is_being_resumed:
            self._errors.note_restart()
        if switch:
            if switch is not Switch.CONTINUED:
                self._errors.note_restart()
            self._switch_stream(switch)
        self._store_records(may_clear_errors=True)

    def _cadence_from_settings(self) -> Cadence:
        printed = Facts()
        printed.note_settings(self._settings.found)
        logging_steps = printed.logging_steps or self._known_cadence.logging_steps
        return self._known_cadence._replace(logging_steps=logging_steps)

    def _switch_stream(self, switch: Switch) -> None:
        if switch is Switch.REPLACED:
            self.store.clear()
            self.times.cut(0)
        if switch is not Switch.CONTINUED:
            settings = {**self.facts.settings, **self._settings.found}
            self.facts = Facts()
            self.facts.note_settings(settings)
            self._furthest_step = -1
        self._store_records(may_clear_errors=False)

    def _store_records(self, may_clear_errors: bool) -> None:
        stream = self._selector.selected
        if not (stream and stream.records):
            return
        records = stream.records
        stream.records = []
        for record in records:
            self.facts.max_steps = record.max_steps or self.facts.max_steps
            self.add(record.step or 0, record.row, record.elapsed)
            self.store.nulls.update(record.nulls)
        step = stream.step
        if step <= self._furthest_step:
            return
        self._furthest_step = step
        self._trailing_bar = None
        self._settings = PrintedSettings()
        # Buffered rows for steps that the bar has passed may be flushed by a dying process.
        may_be_late_flush = stream.has_marks and stream.bar and step <= stream.bar.last.done
        if may_clear_errors and not may_be_late_flush:
            self._errors.note_progress()

    def _update_facts(self) -> None:
        stream = self._selector.selected
        if stream:
            self._attach_bar(stream)
            bar = stream.bar
        else:
            bar = self._bars.in_progress()
        self._update_steps(bar)
        self._update_attempt()
        ends_in_a_bar = self._trailing_bar and not self._errors.error
        if self._is_attaching and ends_in_a_bar and (self.store or bar):
            # The file's time is then that of the trainer's last progress.
            self.alive_at = self.modified
        self._update_ending(bar)
        self.notice = None
        if stream and stream.has_estimates:
            interval = stream.cadence.logging_steps
            how = f"{interval} a row" if interval else "by counting rows"
            self.notice = f"steps are estimated ({how}): the log has no progress bar to tell them"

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
            self.store.cut(bar.marks[0].done)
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
        """Give the stream a bar that goes with its steps, or take its steps from the last bar."""
        if stream.has_steps:
            stream.bar = stream.bar or self._opening_bar
        bar = self._trailing_bar
        if bar is None or stream.has_marks:
            return
        if stream.has_steps:
            self._adopt_bar_if_in_step(stream, bar)
        elif self._is_attaching or stream.has_summary or (self._is_pane and stream.order.count > 1):
            logging_steps = self.facts.logging_steps or self._known_cadence.logging_steps
            if renumber_from_bar(self.store, stream, bar, logging_steps):
                self._furthest_step = stream.step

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
