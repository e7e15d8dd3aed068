"""W&B's `.wandb` file: history, settings, console output, system samples and the exit code."""

import math
import re
from array import array
from collections import deque
from operator import itemgetter
from typing import Any, NamedTuple

from rlwatch_tui.sources.facts import Ending, Facts
from rlwatch_tui.sources.formats.console.errors import ErrorWatch
from rlwatch_tui.sources.formats.console.lines import LONGEST_LINE, decode, split_writer
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.records import Record, interpret, interpret_numbers
from rlwatch_tui.sources.formats.tabular import TabularSource
from rlwatch_tui.sources.formats.wandb_records import (
    MAGIC,
    DamageError,
    itemised_history,
    record_class,
    records_in,
    settings_in,
    text_of,
)
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_number, as_step
from rlwatch_tui.store.errors import STOP, Error, Fatality
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.counters import CALLS_KEY
from rlwatch_tui.trainers.spelling import state_name

# Earlier releases write only whole blocks of 32 kB, however long one takes to fill.
_FLUSHES_SINCE = (0, 31)
_INTERRUPTED = 255
_ROWS_TO_SETTLE = 2
_MOST_CONSOLE_LINES, _LONGEST_CONSOLE_LINE = 2000, 2000
_SAMPLED = pattern(
    rb"(gpu\.\d+\.(?:gpu|memoryAllocated|memoryAllocatedBytes|temp|powerWatts)"
    rb"|cpu|proc\.memory\.rssMB)(?:/l:.*)?"
)


class _Row(NamedTuple):
    # Empty unless each item is one key with its value as JSON.
    fields: dict[bytes, bytes]
    raw: bytes
    calls: int


class _Names(dict[bytes, str]):
    def __missing__(self, key: bytes) -> str:
        name = self[key] = state_name(text_of(key))
        return name


class WandbSource(TabularSource):
    format = Format(
        "wandb",
        Exactness.FULL,
        trainer_file_names=r".+\.wandb",
        delay=3,
        is_binary=True,
        has_clock=True,
        shows_crashes=True,
        has_settings=True,
        file_per_attempt=True,
    )
    search_bytes = 1 << 40
    tears = False

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith(MAGIC[:4])

    def restart(self) -> None:
        super().restart()
        self._names, self._errors = _Names(), ErrorWatch()
        self._batch: list[_Row] = []
        self._unended: dict[int, bytes] = {}
        self._console: deque[bytes] = deque(maxlen=_MOST_CONSOLE_LINES)
        self._exit_code: int | None = None
        self._flushes = False
        # The times of the last row and of the last record of any kind.
        self._row_at = self._record_at = 0.0
        self.facts = Facts()

    @property
    def row_marker(self) -> bytes:
        # Every call is a history record, whether or not it is a row, so none can be counted.
        return b""

    @property
    def proven_silence(self) -> float | None:
        if self._flushes or self._exit_code is not None:
            return None
        return max(self._record_at - self._row_at, 0)

    def console_tail(self, most_bytes: int) -> bytes:
        return b"".join(list(self._console))

    def consume(self, data: bytes, at_end: bool) -> int:
        from google.protobuf.message import DecodeError

        parse, used = record_class().FromString, 0
        try:
            for raw, end in records_in(data, self.offset):
                self._take_record(parse(raw), raw)
                used = end
        except (DamageError, DecodeError):
            self._take_batch()
            self.end_of_read()
            raise BadInputError(f"the W&B file is damaged {self.place}") from None
        self._take_batch()
        return used

    def end_of_read(self) -> None:
        super().end_of_read()
        error, facts = self._error(), self.facts
        facts.finished = self._exit_code == 0 and error is None
        if error is None:
            facts.ending = None
        elif not facts.ending or facts.ending.error != error:
            step, seen_live = facts.step or 0, not self.first_read
            facts.ending = Ending(step, error, self.modified, facts.max_steps, seen_live=seen_live)

    def _error(self) -> Error | None:
        error, code = self._errors.error, self._exit_code
        if code is None:
            # While records are held back, silence after an error shows nothing.
            return error if self._flushes else None
        if code == _INTERRUPTED:
            return STOP
        # Some trainers close the run with 0 on their way out, whatever happened.
        is_fatal = error is not None and error.fatality >= Fatality.NEARLY_SURE
        if code or is_fatal:
            error = error or Error(f"it exited with code {code}")
            return error._replace(fatality=Fatality.CERTAIN)
        reach = (self.facts.step or 0) + (self.facts.logging_steps or 1)
        return STOP if reach < (self.facts.max_steps or 0) and not self.has_summary else None

    def _take_record(self, record: Any, raw: bytes) -> None:
        for field, message in record.ListFields():
            match field.name:
                case "history":
                    self._take_history(message, raw)
                case "output" | "line":
                    self._take_batch()
                    self._take_output(message)
                case "stats":
                    self._take_sample(message)
                case "config":
                    self.facts.note_settings(settings_in(message))
                case "run":
                    self._take_run(message)
                case "exit":
                    self._exit_code = message.code

    def _take_history(self, history: Any, raw: bytes) -> None:
        """Rows with the same keys are gathered, to be taken as columns."""
        items = history.items
        keys, values = (items.paths or items.keys)[:], items.values[:]
        is_flat = len(keys) == len(values) and not (items.paths and items.keys)
        fields = dict(zip(keys, values, strict=True)) if is_flat else {}
        if self._batch and fields.keys() != self._batch[0].fields.keys():
            self._take_batch()
        self._batch.append(_Row(fields, raw, history.calls.number))

    def _take_batch(self) -> None:
        batch, self._batch = self._batch, []
        # The first rows settle the counter and the pace, and the last leaves its own state.
        for index, row in enumerate(batch):
            record = self._take_row(row)
            if index == _ROWS_TO_SETTLE and self._take_as_columns(batch[index + 1 : -1], record):
                self._take_row(batch[-1])
                return

    def _take_as_columns(self, rows: list[_Row], like: Record) -> bool:
        if not rows or like.clock is None or like.step != self.facts.step:
            return False
        tables = [row.fields for row in rows]
        try:
            columns = {
                self._names[key]: array("d", map(float, map(itemgetter(key), tables)))
                for key in tables[0]
            }
            steps, clocks = (
                array("q", map(int, columns[state_name(like.counter)])),
                columns["_timestamp"],
            )
            measured = {key: columns[key] for key in like.row}
        except (ValueError, KeyError, OverflowError):
            return False
        if not (math.isfinite(sum(clocks)) and self.take_columns(steps, measured)):
            return False
        self.times.extend(steps, clocks)
        return True

    def _take_row(self, row: _Row) -> Record:
        names = map(self._names.__getitem__, row.fields)
        try:
            numbers = dict(zip(names, map(float, row.fields.values()), strict=True))
        except ValueError:
            numbers = {}
        record = interpret_numbers(numbers) if numbers else interpret(itemised_history(row.raw))
        if record.step is None:
            calls = as_step(row.calls)
            record = record._replace(step=calls, counter=CALLS_KEY, calls=calls)
        self._row_at = record.clock or self._record_at
        self._errors.went_on()
        self.take(record)
        if not self.first_read:
            self.note_life()
        return record

    def _take_output(self, output: Any) -> None:
        """Each write is a record, so a line can be several."""
        text = self._unended.pop(output.stream, b"") + output.text
        for line in text.splitlines(keepends=True):
            if line.endswith((b"\n", b"\r")):
                # Cut between words, since half a token could not be told from other text.
                cut = line[:_LONGEST_CONSOLE_LINE].rpartition(b" ")[0] + b"\n"
                self._console.append(line if len(line) <= _LONGEST_CONSOLE_LINE else cut)
                self._errors.see(split_writer(decode(line).rstrip()))
            else:
                self._unended[output.stream] = line[:LONGEST_LINE]
        self._record_at = max(self._record_at, output.time.number)

    def _take_sample(self, stats: Any) -> None:
        second, items = stats.time.number, stats.items
        pairs = zip(map(_SAMPLED.fullmatch, items.keys), items.values, strict=False)
        values = {match[1].decode(): as_number(text_of(value)) for match, value in pairs if match}
        if as_step(second) and second >= (self.samples.last_step or 0):
            self.samples.add(second, {k: value for k, value in values.items() if value is not None})
            self._record_at = max(self._record_at, second)

    def _take_run(self, run: Any) -> None:
        if version := re.findall(rb"\d{1,6}", run.telemetry.version):
            self._flushes = tuple(map(int, version[:2])) >= _FLUSHES_SINCE
        self.facts.note_settings(settings_in(run.config))
        if not self.has_begun:
            self.note_start(run.start.number)
            self._row_at = run.start.number
