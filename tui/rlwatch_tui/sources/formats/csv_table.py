"""CSV with one row a step, from pandas, spreadsheets, W&B, TensorBoard or `rlwatch export`."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.records import to_record
from rlwatch_tui.sources.formats.tabular import TabularSource
from rlwatch_tui.sources.limits import MOST_RECORD_BYTES
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_number
from rlwatch_tui.sources.source import part_name
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.counters import CALLS_KEY, counter_rank
from rlwatch_tui.trainers.keys import is_known
from rlwatch_tui.trainers.spelling import state_name

_DELIMITERS = ",;\t"
_LINES_TRIED = 10
# Headings that `export` gives in lower case, however the file has them.
_LOWER_CASE_HEADINGS = frozenset(
    "reward reward_mean mean_reward avg_reward reward_std std_reward kl kl_div kl_divergence "
    "entropy completion_length response_length grad_norm loss policy_loss eval_reward "
    "learning_rate lr clip_ratio step_time frac_reward_zero_std".split()
)
_MISSING_VALUES = {"", "-", "na", "n/a", "#n/a", "null", "none"}
# A step with separators between its thousands.
_GROUPED_STEP = pattern(r"[0-9]{1,3}(?:[,. '\u00a0\u202f][0-9]{3})+")
_DECIMAL_COMMA = pattern(r"[-+]?[0-9]*,[0-9]+(?:[eE][-+]?[0-9]+)?")
# W&B's exported charts have headings of the form `RUN - KEY`.
_WANDB_SEPARATOR = " - "
# Their columns for the band around a line. For a single run, those repeat the line.
_WANDB_BAND_SUFFIXES = ("__MIN", "__MAX")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in row]


def _plain_name(cell: str) -> str:
    return state_name(cell.lower().replace(" ", "_"))


def _header_delimiter(line: str) -> str | None:
    """The delimiter with which a line reads as a header of metrics."""
    for delimiter in _DELIMITERS:
        cells = _cells(line, delimiter)
        if len(cells) < 2 or any(as_number(cell) is not None for cell in cells):
            continue
        names = set(map(_plain_name, cells))
        known = [name for name in names if is_known(name)]
        if any(map(counter_rank, names)) or len(known) > 1:
            return delimiter
    return None


class CsvSource(TabularSource):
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

    @staticmethod
    def runs_in(path: Path) -> list[str]:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            for _ in range(_LINES_TRIED):
                line = file.readline(MOST_RECORD_BYTES).strip()
                if delimiter := _header_delimiter(line):
                    return _wandb_runs(_cells(line, delimiter))
        return []

    def restart(self) -> None:
        super().restart()
        self._header: list[str] = []
        # The key in each column, or "" for one that is ignored. Empty until the header is found.
        self._column_keys: list[str] = []
        self._delimiter = ","
        self._has_decimal_commas = False

    def consume(self, data: bytes, at_end: bool) -> int:
        used = 0
        end = 0
        quotes = 0
        for line in data.splitlines(keepends=True):
            end += len(line)
            quotes += line.count(b'"')
            # An odd number of quotes means that a cell runs on into the next line.
            runs_on = quotes % 2 and self._column_keys
            if line.endswith((b"\n", b"\r")) and not runs_on:
                self.line_number += len(data[used:end].splitlines())
                self._take_line(data[used:end], is_terminated=True)
                used = end
                quotes = 0
        return used

    def on_idle(self, unconsumed: bytes) -> None:
        # A saved file may lack its last newline. In a live one, the last number may be cut short.
        if self.first_read and self._column_keys:
            self._take_line(unconsumed, is_terminated=False)
        super().on_idle(unconsumed)

    def _take_line(self, raw: bytes, is_terminated: bool) -> None:
        line = raw.decode("utf-8-sig", errors="replace").rstrip("\r\n")
        keys = self._column_keys
        if not keys:
            self._take_header(line)
            return
        cells = _cells(line, self._delimiter)
        is_cut_short = not is_terminated and len(cells) < len(keys)
        if not any(cells) or cells == self._header or is_cut_short:
            return
        if any(cells[len(keys) :]):
            self.skip(f"has {len(cells)} cells under {len(keys)} headings")
            return
        pairs = zip(keys, cells, strict=False)
        record = to_record({key: self._value(key, cell) for key, cell in pairs if key})
        if record.step is None:
            self.skip("has no whole number for its step")
        # An empty cell is a key that was not logged, and not one that was logged as None.
        self.take(record._replace(nulls=()))

    def _take_header(self, line: str) -> None:
        delimiter = _header_delimiter(line)
        if delimiter is None:
            return
        header = _cells(line, delimiter)
        keys = _keys_of_headings(header)
        if runs := _wandb_runs(header):
            keys = _wandb_keys(header, self.choose_part(runs))
        elif keys == ["wall_time", "step", "value"]:
            keys[-1] = _tensorboard_key(self.path.name)
        keys = list(map(_without_export_artifacts, keys))
        for key, columns in Counter(keys).items():
            if key and columns > 1:
                raise BadInputError(f"the CSV has two columns named {key}")
        self._header = header
        self._delimiter = delimiter
        self._column_keys = keys

    def _value(self, key: str, cell: str) -> str | None:
        """The cell as text that `float` understands, if it holds a number."""
        if cell.lower() in _MISSING_VALUES:
            return None
        is_european = self._delimiter == ";"
        if counter_rank(key) and _GROUPED_STEP.fullmatch(cell) and (is_european or "." not in cell):
            return re.sub(r"\D", "", cell)
        if is_european and _DECIMAL_COMMA.fullmatch(cell):
            self._has_decimal_commas = True
            return cell.replace(",", ".")
        cell = cell.replace("−", "-")
        is_metric = is_known(key) or key in self.store.series
        is_ambiguous = self._has_decimal_commas and "." in cell
        if is_metric and (is_ambiguous or as_number(cell) is None):
            self.skip(f"has {plain(cell)[:20]} for {key}, which is no plain number like 1234.5")
            return None
        return cell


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
    # `rlwatch export` puts a quote before a heading that a spreadsheet would take for a formula.
    return re.sub(r"^'(?=\s*[=+@-])", "", key)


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
