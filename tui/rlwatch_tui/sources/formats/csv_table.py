"""CSV with one row a step, from pandas, spreadsheets, W&B, TensorBoard or `rlwatch export`."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlwatch_tui.sources.formats.csv_records import DELIMITERS, cells_of, has_open_quote, records_in
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.labels import (
    LABEL_COLUMNS,
    RUN_COLUMNS,
    VALUE_COLUMN,
    labelled_record,
)
from rlwatch_tui.sources.formats.step_counter import ReadAgainError
from rlwatch_tui.sources.formats.text_table import TextTableSource
from rlwatch_tui.sources.left_out import NO_STEP
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_number, grouped_number
from rlwatch_tui.sources.source import part_name
from rlwatch_tui.text.formatting import count, plain
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.counters import CALLS_KEY, counter_rank
from rlwatch_tui.trainers.keys import is_known
from rlwatch_tui.trainers.spelling import state_name

_LINES_TRIED = 10
# Headings that `export` gives in lower case, however the file has them.
_LOWER_CASE_HEADINGS = frozenset(
    "reward reward_mean mean_reward avg_reward reward_std std_reward kl kl_div kl_divergence "
    "entropy completion_length response_length grad_norm loss policy_loss eval_reward "
    "learning_rate lr clip_ratio step_time frac_reward_zero_std".split()
).union(LABEL_COLUMNS, RUN_COLUMNS, [VALUE_COLUMN])
_TOO_MANY_CELLS = "with more cells than there are headings"
_TOO_FEW_CELLS = "that repeated a step with fewer cells, such as a summary"
_AFTER_OPEN_QUOTE = "after a quote that is never closed"
_MISSING_VALUES = {"", "-", "na", "n/a", "#n/a", "null", "none"}
# A step with separators between its thousands.
_GROUPED_STEP = pattern(r"[0-9]{1,3}(?:[,. '\u00a0\u202f][0-9]{3})+")
_DECIMAL_COMMA = pattern(r"[-+]?[0-9]*,[0-9]+(?:[eE][-+]?[0-9]+)?")
# W&B's exported charts have headings of the form `RUN - KEY`.
_WANDB_SEPARATOR = " - "
# Their columns for the band around a line. For a single run, those repeat the line.
_WANDB_BAND_SUFFIXES = ("__MIN", "__MAX")


def _plain_name(cell: str) -> str:
    return state_name(cell.lower().replace(" ", "_"))


def _header_delimiter(line: str) -> str | None:
    """The delimiter with which a line reads as a header of metrics."""
    for delimiter in DELIMITERS:
        cells = cells_of(line, delimiter)
        if len(cells) < 2 or any(as_number(cell) is not None for cell in cells):
            continue
        names = set(map(_plain_name, cells))
        known = [name for name in names if is_known(name)]
        if any(map(counter_rank, names)) or len(known) > 1:
            return delimiter
    return None


class CsvSource(TextTableSource):
    format = Format(
        "csv",
        Exactness.UNKNOWN,
        file_names=r".+\.[ct]sv",
        collection_names=r".+\.[ct]sv",
        delay=3,
        is_general=True,
    )

    @staticmethod
    def recognises(head: bytes) -> bool:
        lines = [line for line in head.decode("utf-8-sig", "replace").splitlines() if line.strip()]
        return any(map(_header_delimiter, lines[:_LINES_TRIED]))

    @classmethod
    def runs_in(cls, path: Path, head: bytes) -> list[str]:
        for line in head.decode("utf-8-sig", "replace").splitlines()[:_LINES_TRIED]:
            if delimiter := _header_delimiter(line):
                in_headings = _wandb_runs(cells_of(line, delimiter))
                return in_headings or super().runs_in(path, line.encode())
        return []

    def restart(self) -> None:
        super().restart()
        self._header: list[str] = []
        # The key in each column, or "" for one that is ignored. Empty until the header is found.
        self._column_keys: list[str] = []
        self._step_column = 0
        self._previous_step_cell = ""
        self._previous_width = 0
        self._delimiter = ","
        self._has_decimal_commas = False
        # A last line that was taken before its newline came, so that it is not taken twice.
        self._taken_early = b""
        self._bad_cells = 0
        self._first_bad_cell = ""
        self.store.closed_keys = {}

    @property
    def names_runs_in_headings(self) -> bool:
        return bool(_wandb_runs(self._header))

    def consume(self, data: bytes, at_end: bool) -> int:
        used = 0 if self._column_keys else self._find_header(data)
        self.left_out.clear(_AFTER_OPEN_QUOTE)
        for record in records_in(data[used:], lambda: self._delimiter, self._is_row):
            if self._taken_early and record.rstrip() != self._taken_early.rstrip():
                raise ReadAgainError
            self.line_number += len(record.splitlines())
            if self._taken_early:
                self.skip_line(record, used)
            else:
                self.read_line(record, used)
            self._taken_early = b""
            used += len(record)
        return used

    def _find_header(self, data: bytes) -> int:
        """Returns the bytes used. Before the header, a quote is part of a title."""
        used = 0
        for line in data.splitlines(keepends=True):
            if self._column_keys or not line.endswith((b"\n", b"\r")):
                break
            self.line_number += 1
            self.read_line(line, used)
            used += len(line)
        return used

    def on_idle(self, unconsumed: bytes) -> None:
        # A saved file may lack its last newline. In a live one, the last number may be cut short.
        lines = unconsumed.splitlines()
        self.left_out.clear(_AFTER_OPEN_QUOTE)
        if len(lines) > 1:
            self.leave_out(_AFTER_OPEN_QUOTE, len(lines), may_be_latest=True)
        elif self.first_read and self._column_keys and self._is_row(unconsumed, is_last=True):
            self.read_line(unconsumed, 0)
            self._taken_early = unconsumed
        super().on_idle(unconsumed)

    def take_line(self, line: bytes) -> None:
        text = line.decode("utf-8-sig", errors="replace").rstrip("\r\n")
        keys = self._column_keys
        if not keys:
            self._take_header(text)
            return
        cells = self._cells(line)
        if not any(cells):
            return
        step_cell = "".join(cells[self._step_column : self._step_column + 1])
        if not step_cell.isdigit() and _header_delimiter(text):
            self._take_header(text)
        elif any(cells[len(keys) :]):
            self.leave_out(_TOO_MANY_CELLS, line=self.line, may_be_latest=True)
        elif step_cell == self._previous_step_cell and len(cells) < self._previous_width:
            self.leave_out(_TOO_FEW_CELLS, line=self.line)
        else:
            self._previous_step_cell = step_cell
            self._previous_width = min(len(cells), len(keys))
            self._take_cells(dict(zip(keys, cells, strict=False)), step_cell)

    def _take_cells(self, cells: dict[str, Any], step_cell: str) -> None:
        cells.pop("", None)
        if "run" in cells:
            cells["run"] = _without_formula_guard(cells["run"])
        if not self.is_wanted(cells):
            return
        record = labelled_record({key: self._value(key, cells) for key in cells})
        if record.step is None and step_cell[:1].isalpha():
            # Such as a spreadsheet's row of totals.
            self.leave_out(NO_STEP, line=self.line)
        elif record.row or self.names_runs_in_headings:
            # An empty cell is a key that was not logged, and not one that was logged as None.
            self.take(record._replace(nulls=()))
        else:
            self.take(record)

    def _cells(self, record: bytes) -> list[str]:
        text = record.decode("utf-8-sig", errors="replace").rstrip("\r\n")
        return cells_of(text, self._delimiter, not has_open_quote(record, self._delimiter))

    def _is_row(self, line: bytes, is_last: bool = False) -> bool:
        """Whether a line, taken alone, has a cell for each heading and a step."""
        cells = self._cells(line)
        if len(cells) < len(self._column_keys):
            return False
        return is_last or as_number(cells[self._step_column]) is not None

    def _take_header(self, line: str) -> None:
        delimiter = _header_delimiter(line)
        if delimiter is None:
            return
        header = cells_of(line, delimiter)
        keys = _keys_of_headings(header)
        if runs := _wandb_runs(header):
            keys = _wandb_keys(header, self.choose_part(runs))
        elif keys == ["wall_time", "step", "value"]:
            keys[-1] = _tensorboard_key(self.path.name)
        keys = list(map(_without_export_artifacts, keys))
        for key, columns in Counter(keys).items():
            if key and columns > 1:
                raise BadInputError(f"the CSV has two columns named {key}")
        self.note_header()
        for key in self._column_keys:
            self.store.closed_keys.setdefault(key, self.store.last_step or 0)
        for key in keys:
            self.store.closed_keys.pop(key, None)
        counters = [key for key in keys if counter_rank(key)] or keys
        self._step_column = keys.index(min(counters, key=lambda key: counter_rank(key) or ()))
        self._header = header
        self._previous_width = 0
        self._delimiter = delimiter
        self._column_keys = keys

    def _note_bad_cell(self, key: str, cell: str) -> None:
        self._bad_cells += 1
        if self._bad_cells == 1:
            place = f"line {self.line:,}" if self.line else "a line"
            self._first_bad_cell = f"{place} has {plain(cell)[:20]} for {key}"
        self.notice = f"{self._first_bad_cell}, which is no plain number like 1234.5; skipped it"
        if self._bad_cells > 1:
            self.notice += f", and {count(self._bad_cells - 1, 'other')}"

    def _value(self, key: str, cells: Mapping[str, str]) -> str | None:
        """A row's cell as text that `float` understands, if it holds a number."""
        cell = cells[key]
        if cell.lower() in _MISSING_VALUES:
            return None
        is_european = self._delimiter == ";"
        if counter_rank(key) and _GROUPED_STEP.fullmatch(cell) and (is_european or "." not in cell):
            return re.sub(r"\D", "", cell)
        if is_european and _DECIMAL_COMMA.fullmatch(cell):
            self._has_decimal_commas = True
            return cell.replace(",", ".")
        cell = cell.replace("−", "-")
        if "," in cell and (number := grouped_number(cell)) is not None:
            if self._is_thousands(key, number, cells):
                return str(number)
            self._note_bad_cell(key, cell)
            return None
        is_metric = is_known(key) or key in self.store.series
        is_ambiguous = self._has_decimal_commas and "." in cell
        if is_metric and (is_ambiguous or as_number(cell) is None):
            self._note_bad_cell(key, cell)
            return None
        return cell

    def _is_thousands(self, key: str, number: float, cells: Mapping[str, str]) -> bool:
        """`1,050` could mean 1.05. The column's last value tells, or else the row's other cells."""
        if "." in cells[key] or cells[key].count(",") > 1:
            return True
        if key in self.store.series:
            # The two readings differ by a factor of 1,000, and this lies midway between them.
            return abs(self.store.series[key].last_value) > abs(number) / math.sqrt(1000)
        return any("." in cell and as_number(cell) is not None for cell in cells.values())


def _keys_of_headings(header: Sequence[str]) -> list[str]:
    counters = [heading for heading in header if counter_rank(_plain_name(heading))]
    if not counters:
        raise BadInputError("the CSV has no step column")
    step_heading = min(counters, key=lambda heading: counter_rank(_plain_name(heading)) or ())
    # `Step` or `STEP` tells that the case of every heading was changed.
    is_recased = step_heading != step_heading.lower()
    keys = []
    for heading in header:
        name = _plain_name(heading)
        keys.append(name if is_recased or name in _LOWER_CASE_HEADINGS else heading)
    return keys


def _without_export_artifacts(key: str) -> str:
    # pandas leaves its index unnamed.
    if key.lower().startswith("unnamed:"):
        return ""
    return _without_formula_guard(key)


def _without_formula_guard(text: str) -> str:
    """`rlwatch export` puts a quote before text that a spreadsheet would take for a formula."""
    return re.sub(r"^'(?=\s*[=+@-])", "", text)


def _wandb_runs(header: Sequence[str]) -> list[str]:
    """The runs, if most headings are W&B's `RUN - KEY`. The others are the x axis, or notes."""
    headings = [heading for heading in header if heading]
    of_runs = [heading for heading in headings if _WANDB_SEPARATOR in heading]
    if 2 * len(of_runs) < len(headings):
        return []
    names = (part_name(heading.rpartition(_WANDB_SEPARATOR)[0]) for heading in of_runs)
    return list(dict.fromkeys(names))


def _wandb_keys(header: Sequence[str], run: str) -> list[str]:
    """The key in each column, or "" for a column that is not this run's."""
    keys = []
    for heading in header:
        owner, _, key = heading.rpartition(_WANDB_SEPARATOR)
        if not owner:
            keys.append("step" if key.lower() == "step" else key)
        elif part_name(owner) != run or key.upper().endswith(_WANDB_BAND_SUFFIXES) or key in header:
            keys.append("")
        else:
            keys.append(key)
    if CALLS_KEY in keys:
        return keys
    # `Step` is W&B's count of calls, which gives way to a trainer's own counter.
    return [CALLS_KEY if key == "step" else key for key in keys]


def _tensorboard_key(file_name: str) -> str:
    """TensorBoard calls every column `Value`. Only the file's name can say what it is."""
    stem = re.sub(r"(?: ?\(\d+\))?\.[ct]sv(?:\.gz)?$", "", file_name, flags=re.IGNORECASE)
    _, tag_marker, tag = stem.rpartition("-tag-")
    key = state_name(re.sub("^(train|eval)_", r"\1/", tag))
    return key if tag_marker or is_known(key) else "value"
