"""Console logs: nohup, Slurm, `tee`, `tmux pipe-pane`, or text copied from a terminal."""

import os
from array import array
from pathlib import Path

from rlwatch_tui.sources.facts import Ending, Facts
from rlwatch_tui.sources.formats.console.bars import Bar, Bars, Draw, split_bar
from rlwatch_tui.sources.formats.console.blocks import BLOCK, Blocks
from rlwatch_tui.sources.formats.console.errors import ErrorWatch
from rlwatch_tui.sources.formats.console.last_bar import count_back
from rlwatch_tui.sources.formats.console.lines import (
    LONGEST_LINE,
    WHOLE_ENDINGS,
    Line,
    Unwrapper,
    decode,
    split_writer,
)
from rlwatch_tui.sources.formats.console.rows import Printed, rows_in
from rlwatch_tui.sources.formats.console.sequence import Cadence, Sequence
from rlwatch_tui.sources.formats.console.settings import PrintedSettings
from rlwatch_tui.sources.formats.console.voice import Takeover, Voice
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.sources.formats.opening import open_log
from rlwatch_tui.store.errors import Fatality
from rlwatch_tui.store.series import EMPTY

# tqdm moves the cursor back up after drawing a bar below the main one.
_BELOW_MAIN_BAR = b"\x1b[A"
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))
_MOST_CONTROL_SHARE = 0.05
_LEAST_WIPE = 10
_WHOLE_ENDINGS = tuple(map(str.encode, WHOLE_ENDINGS))
_MOST_WAITING_ROWS = 1000
# Marks our copy of a tmux pane, in which a bar is only ever seen as it was last drawn.
PANE_SUFFIX = ".pane"


class ConsoleSource(GrowingSource):
    format = Format(
        "log",
        Exactness.ROUNDED,
        file_names=r"[^.]+|.+\.(?:log(?:\.\d+)?|out|err|txt|[oe]\d+)",
        delay=4,
        shows_crashes=True,
    )
    why_empty = "it is not JSON, CSV or an event file, and no trainer printed a row in it"
    tears = False
    search_bytes = 32 * 1024 * 1024

    def __init__(self, path: Path) -> None:
        self._hint, self._is_pane = Cadence(), path.suffix == PANE_SUFFIX
        super().__init__(path)

    @staticmethod
    def recognises(head: bytes) -> bool:
        """Any text may be a console log, so this format is tried last."""
        # Ray leaves a few NUL bytes in its logs.
        control = len(head) - len(head.translate(None, _CONTROL_BYTES))
        return control <= _MOST_CONTROL_SHARE * len(head)

    def restart(self) -> None:
        self._unwrapper, self._blocks, self._bars = Unwrapper(), Blocks(), Bars()
        self._voice, self._errors = Voice(self._bars), ErrorWatch()
        self._voice.cadence = self._hint
        # What has been printed since the voice last went on. It counts if a new attempt follows.
        self._settings = PrintedSettings()
        # The rows since a wipe, which wait for the redraw, and whether text came before them.
        self._waiting: list[Printed] | None = None
        self._text_since_wipe = False
        self._marked_since_wipe = self._may_be_wipe = self._has_returns = False
        # A bar that was level with the rows once, and at which step.
        self._level: tuple[Bar, int] | None = None
        # The bar that was drawn last, if no row has come since.
        self._last_bar: Bar | None = None
        # W&B's copy of a console holds one drawing of the bar, where it was first drawn.
        self._opening_bar: Bar | None = None
        self._furthest_step = -1
        self._errors_told = self._on_time_wipes = 0
        self._is_whole_file = True
        self.facts = Facts()

    @property
    def cadence(self) -> Cadence:
        marked = self._bars.last_marked
        return Cadence(marked.marked_interval if marked and not self.store else None)

    @property
    def estimates_steps(self) -> bool:
        return bool(self._voice.sequence and self._voice.sequence.estimated)

    @property
    def is_confirmed(self) -> bool:
        return self._voice.is_confirmed or not self.store

    @property
    def row_marker(self) -> bytes:
        keys = self._voice.sequence.keys if self._voice.sequence else ()
        return max(keys, key=len, default="").encode()

    def console_tail(self, most_bytes: int) -> bytes:
        with open_log(self.path) as file:
            start = file.seek(max(os.fstat(file.fileno()).st_size - most_bytes, 0))
            data = file.read(most_bytes)
        return data.partition(b"\n")[2] or data if start else data

    def inform(self, hint: Cadence) -> bool:
        """Tell it the run's cadence. Returns whether its steps must be estimated again."""
        if not self.estimates_steps or not hint.logging_steps or self._hint.steps_an_epoch:
            return False
        if hint == self._hint:
            return False
        self._hint = hint
        self.store.cut(0)
        self.read_again()
        return True

    def consume(self, data: bytes, at_end: bool) -> int:
        lines = data.splitlines(keepends=True)
        last = lines[-1]
        whole = last.endswith((b"\n", b"\r")) or (at_end and last.rstrip().endswith(_WHOLE_ENDINGS))
        rest = b"" if whole or len(last) > LONGEST_LINE else lines.pop()
        for line in self._unwrapper.join(lines):
            self._take_line(line)
        return len(data) - len(rest)

    def end_of_read(self) -> None:
        # A burst of buffered rows need not wait for the redraw.
        if self._marked_since_wipe or len(self._waiting or ()) > 1:
            self._release_waiting(keep_unmarked=not self._marked_since_wipe)
        error = self._errors.error
        ended = self.finished or bool(error and error.fatality >= Fatality.LIKELY)
        self._take_over(self._voice.end_of_read(self._is_whole_file, ended))
        self._sum_up()

    def at_rest(self, rest: bytes) -> None:
        for line in self._unwrapper.release():
            self._take_line(line)
        self._release_waiting()
        for row in self._blocks.close():
            self._hear(row)
        self.end_of_read()
        self._take_unended(rest)
        self._is_whole_file = False

    def _take_unended(self, rest: bytes) -> None:
        """A last line may lack only its ending. If it was torn instead, it comes again whole."""
        voice, line = self._voice.sequence, split_writer(decode(rest).rstrip())
        for row in rows_in(line):
            step = row.record.step
            whole = voice and row.keys >= voice.keys and row.lead == voice.lead
            if voice and whole and step is not None and voice.order.is_next(step):
                self.add(step, row.record.row)
                self._note_step(step)
                self._sum_up()
                return
        if line.text and self._is_whole_file:
            self._errors.see(line)
            self._sum_up()

    def _take_line(self, raw: bytes) -> None:
        if raw.isspace():
            # Where a log's returns have become line ends, a wipe is a line of spaces after a bar.
            plausible = raw.endswith(b"\r") or not self._has_returns
            if self._may_be_wipe and plausible and raw.count(b" ") >= _LEAST_WIPE:
                self._has_returns |= raw.endswith(b"\r")
                self._release_waiting()
                self._bars.wipe(self._voice.bar)
                self._waiting, self._text_since_wipe = [], False
            self._may_be_wipe |= raw.endswith(b"\r")
            if self._blocks.is_open:
                self._hear_all(self._blocks.close())
            return
        line = split_writer(decode(raw).rstrip())
        draw, text = split_bar(line.text)
        self._may_be_wipe = raw.endswith(b"\r") or bool(draw and not text)
        if draw:
            self._take_draw(draw, below=raw.rstrip().endswith(_BELOW_MAIN_BAR))
            line = split_writer(text)
        rows = rows_in(line) if line.text else []
        if not rows and (line.text or not draw):
            self._take_text(line)
        for row in rows:
            # A row that says its step need not wait, unless it would overtake others.
            waiting = self._waiting if row.record.step is None or self._waiting else None
            if waiting is not None and len(waiting) < _MOST_WAITING_ROWS:
                waiting.append(row)
            else:
                self._hear(row)

    def _take_text(self, line: Line) -> None:
        voice = self._voice.sequence
        self._text_since_wipe |= not self._waiting
        self._errors.see(line)
        is_block = voice is not None and voice.style.startswith(BLOCK)
        if is_block or not self._voice.is_confirmed or self.finished or self._errors.error:
            self._hear_all(self._blocks.see(line, voice.lead if voice and is_block else None))
        self._settings.see(line.text)

    def _take_draw(self, draw: Draw, below: bool) -> None:
        ours = self._voice.bar
        before = ours.last if ours else None
        bar, advanced = self._bars.draw(draw, below, ours)
        if bar.may_be_training:
            self._last_bar = bar
        voice = self._voice.sequence
        if bar.named_for_training and not bar.is_complete and (not voice or voice.order.count < 2):
            self._opening_bar = bar
        if advanced and not self._is_whole_file:
            self.note_life()
        if self._waiting is not None and bar is self._bars.last_marked and bar.marks[-1] is draw:
            self._marked_since_wipe = True
            # A drawing that differs from the last may be text, with the real one yet to come.
            if not self._waiting or (bar is ours and draw == before):
                self._release_waiting()
        if advanced and (bar is ours or (not self.store and bar.may_be_training)):
            self._errors.went_on()
        elif not draw.done and bar is not ours and self._may_replace(bar):
            self._errors.restarted()

    def _may_replace(self, bar: Bar) -> bool:
        """Whether a bar looks like the trainer's own, started again."""
        ours = self._voice.bar
        return bar.may_be_training and (
            bar.last.total == ours.last.total if ours else not self.store or bar.named_for_training
        )

    def _release_waiting(self, keep_unmarked: bool = False) -> None:
        rows = self._waiting or []
        if keep_unmarked:
            # The last of them belongs to the step that the redraw will name.
            rows, self._waiting, self._text_since_wipe = rows[:-1], rows[-1:], True
        else:
            self._waiting = None
            # In a log that is not buffered, any more rows than one are what the model printed.
            first_is_real = len(rows) == 1 or (bool(rows) and self._on_time_wipes > 1)
            if first_is_real and not self._text_since_wipe:
                rows[0] = rows[0]._replace(on_time=True, redrawn=self._marked_since_wipe)
                self._on_time_wipes += 1
            elif not rows and self._marked_since_wipe and not self._text_since_wipe:
                self._on_time_wipes = 0
        self._marked_since_wipe = False
        self._hear_all(rows)

    def _hear_all(self, rows: list[Printed]) -> None:
        for row in rows:
            self._hear(row)

    def _hear(self, row: Printed) -> None:
        if self._voice.sequence is None:
            self._voice.cadence = self._cadence_by(self._settings.found)
        takeover = self._voice.hear(row)
        if self._voice.is_being_resumed or (takeover and takeover.restarted):
            self._errors.restarted()
        self._take_over(takeover)
        self._store_records()

    def _cadence_by(self, settings: dict[str, object]) -> Cadence:
        facts = Facts()
        facts.note_settings(settings)
        return self._hint._replace(logging_steps=facts.logging_steps or self._hint.logging_steps)

    def _take_over(self, takeover: Takeover | None) -> None:
        if takeover is None:
            return
        if takeover.replaces_all:
            self.store.clear()
            self.times.cut(0)
        if takeover.restarted:
            earlier = self.facts.settings
            self.facts, self._furthest_step = Facts(), -1
            self.facts.note_settings({**earlier, **self._settings.found})
        self._store_records(clears_errors=False)

    def _store_records(self, clears_errors: bool = True) -> None:
        voice = self._voice.sequence
        if not (voice and voice.records):
            return
        records, voice.records = voice.records, []
        for record in records:
            self.facts.max_steps = record.max_steps or self.facts.max_steps
            self.add(record.step or 0, record.row, record.elapsed)
            self.store.nulls.update(record.nulls)
        if voice.step > self._furthest_step:
            self._last_bar, self._settings = None, PrintedSettings()
            # Buffered rows for steps that the bar has passed may be flushed by a dying process.
            if clears_errors and not (
                voice.marked and voice.bar and voice.step <= voice.bar.last.done
            ):
                self._errors.went_on()
            self._furthest_step = voice.step

    def _note_step(self, step: int) -> None:
        self._furthest_step = step
        self._errors.went_on()

    def _sum_up(self) -> None:
        voice, facts = self._voice.sequence, self.facts
        if voice:
            self._attach_bar(voice)
        bar = self._voice.bar if voice else self._bars.under_way()
        facts.step = self.store.last_step
        if bar and (facts.step or 0) <= bar.last.total:
            facts.max_steps = bar.last.total
            if voice is None or voice.marked or self._is_pane or bar.last.done <= voice.step + 1:
                facts.step = max(facts.step or 0, bar.last.done) or facts.step
        if (facts.step or 0) > (facts.max_steps or 0):
            facts.max_steps = None
        self._note_new_attempt()
        if (
            self._is_whole_file
            and self._last_bar
            and (self.store or bar)
            and not self._errors.error
        ):
            # On attaching, the file's time is that of the last progress if a bar ends it.
            self.alive_at = self.modified
        error = self._errors.error
        if error is None:
            facts.ending = None
        elif facts.ending is None or self._errors_told != self._errors.count:
            self._errors_told = self._errors.count
            latest = bar or next((b for b in self._bars.recent if b.may_be_training), None)
            step = facts.step or (latest.last.done if latest and not voice else 0)
            total = latest.last.total if latest else None
            facts.ending = Ending(
                step, error, self.modified, total, self._errors.count, not self._is_whole_file
            )
        self.notice = None
        if voice and voice.estimated:
            every = voice.cadence.logging_steps
            how = f"{every} a row" if every else "by counting rows"
            self.notice = f"steps are estimated ({how}): the log has no progress bar to tell them"

    def _note_new_attempt(self) -> None:
        """A buffered log holds a new attempt's rows back, but its bar tells at once."""
        bar = self._bars.under_way()
        fresh = bar if bar and bar is not self._voice.bar and self._may_replace(bar) else None
        if fresh is not self._last_bar and not (fresh and fresh.marks):
            fresh = None
        if fresh and fresh is self._bars.last_marked and self.store:
            self.store.cut(fresh.marks[0].done)
            self.facts.step = fresh.last.done
        starting = bool(fresh and not fresh.last.done)
        if starting and not self.starting:
            self.note_life()
        self.starting, self.has_begun = starting, bool(fresh)

    def _attach_bar(self, voice: Sequence) -> None:
        """Give the voice a bar that goes with its steps, or take its steps from the last bar."""
        if voice.has_steps:
            voice.bar = voice.bar or self._opening_bar
        bar = self._last_bar
        if bar is None or voice.marked:
            return
        if voice.has_steps:
            stale = voice.bar is None or voice.bar.last.done < voice.step - 1
            if stale and abs(bar.last.done - voice.step) <= 1:
                again = self._level and self._level[0] is bar and self._level[1] < voice.step
                voice.bar = bar if again or self._is_whole_file else voice.bar
                self._level = (bar, voice.step)
        elif self._is_whole_file or voice.summed_up or (self._is_pane and voice.order.count > 1):
            self._renumber(voice, bar)

    def _renumber(self, voice: Sequence, bar: Bar) -> None:
        every = self.facts.logging_steps or self._hint.logging_steps
        rows = max(self.store.series.values(), key=len, default=EMPTY)
        renumbering = count_back(voice, rows.columns_from(voice.order.first or 0)[0], bar, every)
        if renumbering is None:
            return
        first, columns = voice.order.first or 0, {}
        start = min(first, renumbering.step(first))
        for key, series in self.store.series.items():
            steps, values = series.columns_from(first)
            summary = voice.summed_up and len(steps) == 1 and steps[0] == voice.step
            moved = [bar.last.done] if summary else map(renumbering.step, steps)
            columns[key] = (array("q", moved), values)
        self.store.revise(start, columns)
        voice.renumber(
            renumbering.step(first), renumbering.step(voice.step), renumbering.every, bar
        )
        self._furthest_step = voice.step
