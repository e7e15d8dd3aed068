"""Putting the selected stream's rows into the store, after those of the streams before it."""

import math
from array import array
from itertools import groupby

from rlwatch_tui.sources.formats.console.inferred_steps import InferredStream
from rlwatch_tui.sources.formats.console.stream import RowStream
from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.store.series import Series
from rlwatch_tui.store.store import Store
from rlwatch_tui.trainers.keys import EPOCH_KEY, is_training


class StreamWriter:
    """It remembers the store as the stream found it, since inferred steps may yet change."""

    def __init__(
        self, stream: RowStream, store: Store, times: Series, previous: "StreamWriter | None"
    ) -> None:
        """`previous` wrote the stream before this one in the same file."""
        self.stream = stream
        self._store = store
        self._times = times
        self._earlier_rows = store.view()
        self._earlier_restarts = list(store.restarts)
        self._earlier_abandoned = store.abandoned
        self._had_started_over = store.has_started_over
        self._follows_a_stream = previous is not None
        self._earlier_rows_started_over = previous.rows_started_over if previous else 0
        if not isinstance(stream, InferredStream):
            self._make_room()

    @property
    def rows_started_over(self) -> int:
        """How many of the file's rows are gone because the steps began again."""
        series = [each for key, each in self._earlier_rows.series.items() if is_training(key)]
        rows = max(series, key=len, default=None)
        if self._follows_a_stream and rows and self.stream.first_step <= rows.steps[0]:
            return self._earlier_rows_started_over + len(rows)
        return self._earlier_rows_started_over

    def write(self) -> list[Record]:
        """Store the rows that wait in the stream, and return them."""
        stream = self.stream
        records = stream.records
        if records and isinstance(stream, InferredStream) and stream.is_renumbered:
            self._restore_earlier_rows()
            self._make_room()
            stream.is_renumbered = False
        for keys, alike in groupby(records, key=lambda record: tuple(record.row)):
            self._write_alike(keys, list(alike))
        stream.records = []
        if isinstance(stream, InferredStream):
            self._write_times_of_marks(stream)
        return records

    def _restore_earlier_rows(self) -> None:
        """A wrong guess of the first step may have cut off too many of them."""
        earlier = self._earlier_rows.series
        columns = {key: each.columns_from(-math.inf) for key, each in earlier.items()}
        self._store.revise(-math.inf, columns)
        self._store.restarts = list(self._earlier_restarts)
        self._store.abandoned = self._earlier_abandoned
        self._store.has_started_over = self._had_started_over

    def _make_room(self) -> None:
        """A new attempt replaces the rows from its first training row on."""
        for record in self.stream.records:
            if any(map(is_training, record.row)):
                self._store.cut(record.step or 0)
                self._times.cut(record.step or 0)
                return

    def _write_alike(self, keys: tuple[str, ...], records: list[Record]) -> None:
        steps = array("q", [record.step or 0 for record in records])
        if len(records) > 1:
            columns = zip(*(record.row.values() for record in records), strict=True)
            values = {key: array("d", column) for key, column in zip(keys, columns, strict=True)}
            self._store.add_columns(steps, values)
        else:
            self._store.add(steps[0], records[0].row)
        for step, record in zip(steps, records, strict=True):
            self._store.nulls.update(record.nulls)
            is_latest = not self._times or step >= self._times.last_step
            if record.elapsed is not None and is_latest:
                self._times.put(step, record.elapsed)

    def _write_times_of_marks(self, stream: InferredStream) -> None:
        """The bar's clock at each mark tells when the row of that step was logged."""
        series = self._store.series
        rows = series.get(EPOCH_KEY) or series.get(min(stream.keys, default=""))
        if not (stream.bar and rows):
            return
        untimed_from = self._times.last_step + 1 if self._times else 0
        marks = stream.bar.times.between(max(untimed_from, stream.first_step), rows.last_step)
        for step, seconds in zip(marks.steps, marks.values, strict=True):
            if rows.at(step) is not None:
                self._times.put(step, seconds)
