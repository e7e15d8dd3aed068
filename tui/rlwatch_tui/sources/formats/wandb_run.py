"""W&B's `.wandb` file: history, settings, console output, system samples and the exit code."""

import math
import re
from array import array
from collections import deque
from operator import itemgetter
from typing import Any, NamedTuple

from rlwatch_tui.sources.facts import Ending, Facts
from rlwatch_tui.sources.formats.console.errors import ErrorTracker
from rlwatch_tui.sources.formats.console.lines import MAX_LINE_BYTES, decode, split_writer
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.labels import labelled_record
from rlwatch_tui.sources.formats.records import Record, numbers_to_record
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
_FIRST_VERSION_THAT_FLUSHES = (0, 31)
_INTERRUPTED_EXIT_CODE = 255
# In a batch, the rows up to this index are taken one by one, to settle the counter and the gap.
_ROWS_TO_SETTLE = 2
_MAX_CONSOLE_LINES = 2000
_MAX_CONSOLE_LINE_BYTES = 2000
_SYSTEM_METRIC = pattern(
    rb"(gpu\.\d+\.(?:gpu|memoryAllocated|memoryAllocatedBytes|temp|powerWatts)"
    rb"|cpu|proc\.memory\.(?:rss|available)MB)(?:/l:.*)?"
)


class _HistoryRow(NamedTuple):
    # Empty unless each item is one key with its value as JSON.
    fields: dict[bytes, bytes]
    raw: bytes
    calls: int


class _KeyNames(dict[bytes, str]):
    """Our name for each of W&B's keys, worked out once."""

    def __missing__(self, key: bytes) -> str:
        self[key] = state_name(text_of(key))
        return self[key]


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
    reports_cut_record = False

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith(MAGIC[:4])

    def restart(self) -> None:
        super().restart()
        self._names = _KeyNames()
        self._errors = ErrorTracker()
        # Rows with the same keys, gathered to be taken as columns.
        self._batch: list[_HistoryRow] = []
        # The start of a line whose end is still to come, for stdout and for stderr.
        self._unterminated: dict[int, bytes] = {}
        self._console: deque[bytes] = deque(maxlen=_MAX_CONSOLE_LINES)
        self._exit_code: int | None = None
        # Whether this release of W&B writes its records without waiting for a full block.
        self._flushes = False
        # The times of the last row and of the last record of any kind.
        self._last_row_at = 0.0
        self._last_record_at = 0.0
        self.facts = Facts()

    @property
    def row_marker(self) -> bytes:
        # Every call is a history record, whether or not it is a row, so none can be counted.
        return b""

    @property
    def proven_silence(self) -> float | None:
        if self._flushes or self._exit_code is not None:
            return None
        return max(self._last_record_at - self._last_row_at, 0)

    @property
    def console_lines(self) -> tuple[bytes, ...]:
        return tuple(self._console)

    def consume(self, data: bytes, at_end: bool) -> int:
        from google.protobuf.message import DecodeError

        parse = record_class().FromString
        used = 0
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
        error = self._error()
        facts = self.facts
        facts.finished = self._exit_code == 0 and error is None
        if error is None:
            facts.ending = None
        elif not facts.ending or facts.ending.error != error:
            facts.ending = Ending(
                facts.step or 0,
                error,
                written_at=self.modified,
                bar_total=facts.max_steps,
                seen_live=not self.first_read,
            )

    def _error(self) -> Error | None:
        error = self._errors.error
        code = self._exit_code
        if code is None:
            # While records are held back, silence after an error shows nothing.
            return error if self._flushes else None
        if code == _INTERRUPTED_EXIT_CODE:
            return STOP
        # Some trainers close the run with 0 on their way out, whatever happened.
        is_fatal = error is not None and error.fatality >= Fatality.NEARLY_SURE
        if code or is_fatal:
            error = error or Error(f"it exited with code {code}")
            return error._replace(fatality=Fatality.CERTAIN)
        next_step = (self.facts.step or 0) + (self.facts.logging_steps or 1)
        ended_early = next_step < (self.facts.max_steps or 0) and not self.has_summary
        return STOP if ended_early else None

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
        items = history.items
        # Slicing copies protobuf's lists into Python's, which are faster to go through.
        keys = (items.paths or items.keys)[:]
        values = items.values[:]
        is_flat = len(keys) == len(values) and not (items.paths and items.keys)
        fields = dict(zip(keys, values, strict=True)) if is_flat else {}
        if self._batch and fields.keys() != self._batch[0].fields.keys():
            self._take_batch()
        self._batch.append(_HistoryRow(fields, raw, history.calls.number))

    def _take_batch(self) -> None:
        batch = self._batch
        self._batch = []
        for index, row in enumerate(batch):
            record = self._take_row(row)
            if index == _ROWS_TO_SETTLE and self._take_as_columns(batch[index + 1 : -1], record):
                # Taken alone, so that the counter and the time of the last row are up to date.
                self._take_row(batch[-1])
                return

    def _take_as_columns(self, rows: list[_HistoryRow], like: Record) -> bool:
        """Returns False, and takes none, unless the rows go on just like the record before."""
        if not rows or like.clock is None or like.step != self.facts.step:
            return False
        tables = [row.fields for row in rows]
        try:
            columns = {
                self._names[key]: array("d", map(float, map(itemgetter(key), tables)))
                for key in tables[0]
            }
            steps = array("q", map(int, columns[state_name(like.counter)]))
            clocks = columns["_timestamp"]
            measured = {key: columns[key] for key in like.row}
        except (ValueError, KeyError, OverflowError):
            return False
        if not (math.isfinite(sum(clocks)) and self.take_columns(steps, measured)):
            return False
        self.times.extend(steps, clocks)
        return True

    def _take_row(self, row: _HistoryRow) -> Record:
        names = map(self._names.__getitem__, row.fields)
        try:
            numbers = dict(zip(names, map(float, row.fields.values()), strict=True))
        except ValueError:
            numbers = {}
        if numbers:
            numbers.setdefault(CALLS_KEY, row.calls)
            record = numbers_to_record(numbers)
        else:
            record = labelled_record({CALLS_KEY: row.calls, **itemised_history(row.raw)})
        self._last_row_at = record.clock or self._last_record_at
        self._errors.note_progress()
        self.take(record)
        if not self.first_read:
            self.note_activity()
        return record

    def _take_output(self, output: Any) -> None:
        """Each write is a record, so a line can be several."""
        text = self._unterminated.pop(output.stream, b"") + output.text
        for line in text.splitlines(keepends=True):
            if line.endswith((b"\n", b"\r")):
                self._console.append(_shortened(line))
                self._errors.add_line(split_writer(decode(line).rstrip()))
            else:
                self._unterminated[output.stream] = line[:MAX_LINE_BYTES]
        self._last_record_at = max(self._last_record_at, output.time.number)

    def _take_sample(self, stats: Any) -> None:
        second = stats.time.number
        if not as_step(second) or second < (self.samples.last_step or 0):
            return
        values = {}
        for key, value in zip(stats.items.keys, stats.items.values, strict=False):
            if match := _SYSTEM_METRIC.fullmatch(key):
                values[match[1].decode()] = as_number(text_of(value))
        self.samples.add(second, {key: value for key, value in values.items() if value is not None})
        self._last_record_at = max(self._last_record_at, second)

    def _take_run(self, run: Any) -> None:
        if version := re.findall(rb"\d{1,6}", run.telemetry.version):
            self._flushes = tuple(map(int, version[:2])) >= _FIRST_VERSION_THAT_FLUSHES
        self.facts.note_settings(settings_in(run.config))
        if not self.has_begun:
            self.note_start(run.start.number)
            self._last_row_at = run.start.number


def _shortened(line: bytes) -> bytes:
    if len(line) <= _MAX_CONSOLE_LINE_BYTES:
        return line
    # Cut between words, since half of a secret token could not be recognised and masked.
    return line[:_MAX_CONSOLE_LINE_BYTES].rpartition(b" ")[0] + b"\n"
