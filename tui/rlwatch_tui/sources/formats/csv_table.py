"""CSV with one row a step, from pandas, spreadsheets, W&B, TensorBoard or `rlwatch export`."""

import csv
import re
from collections import Counter
from pathlib import Path

from rlwatch_tui.sources.formats.csv_exports import run_names, tensorboard_key, wandb_columns
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.records import interpret
from rlwatch_tui.sources.formats.tabular import TabularSource
from rlwatch_tui.sources.limits import MOST_RECORD_BYTES
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_number
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.counters import counter_rank
from rlwatch_tui.trainers.keys import is_known
from rlwatch_tui.trainers.spelling import state_name

_DELIMITERS = ",;\t"
_LINES_TRIED = 10
# Headings that `export` gives in lower case, however the file has them.
_LOWERED = frozenset(
    "reward reward_mean mean_reward avg_reward reward_std std_reward kl kl_div kl_divergence "
    "entropy completion_length response_length grad_norm loss policy_loss eval_reward "
    "learning_rate lr clip_ratio step_time frac_reward_zero_std".split()
)
_MISSING = {"", "-", "na", "n/a", "#n/a", "null", "none"}
_GROUPED_STEP = pattern(r"[0-9]{1,3}(?:[,. '\u00a0\u202f][0-9]{3})+")
_DECIMAL_COMMA = pattern(r"[-+]?[0-9]*,[0-9]+(?:[eE][-+]?[0-9]+)?")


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
        names = set(map(_plain_name, cells))
        named = len(cells) > 1 and all(as_number(cell) is None for cell in cells)
        if named and (any(map(counter_rank, names)) or sum(map(is_known, names)) > 1):
            return delimiter
    return None


class CsvSource(TabularSource):
    format = Format(
        "csv",
        Exactness.UNKNOWN,
        r".+\.[ct]sv",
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
                    return run_names(_cells(line, delimiter))
        return []

    def restart(self) -> None:
        super().restart()
        self._header: list[str] = []
        self._names: list[str] = []
        self._delimiter = ","
        self._decimal_commas = False

    def consume(self, data: bytes, at_end: bool) -> int:
        used = end = quotes = 0
        for line in data.splitlines(keepends=True):
            end, quotes = end + len(line), quotes + line.count(b'"')
            # An odd number of quotes means that a cell runs on into the next line.
            if line.endswith((b"\n", b"\r")) and not (self._names and quotes % 2):
                self.line_number += len(data[used:end].splitlines())
                self._take_line(data[used:end], whole=True)
                used, quotes = end, 0
        return used

    def at_rest(self, rest: bytes) -> None:
        # A saved file may lack its last line ending; in a live one, the last number may be torn.
        if self.first_read and self._names:
            self._take_line(rest, whole=False)
        super().at_rest(rest)

    def _take_line(self, raw: bytes, whole: bool) -> None:
        line = raw.decode("utf-8-sig", errors="replace").rstrip("\r\n")
        if not self._names:
            self._take_header(line)
            return
        cells = _cells(line, self._delimiter)
        if not any(cells) or cells == self._header or (not whole and len(cells) < len(self._names)):
            return
        if any(cells[len(self._names) :]):
            self.skip(f"has {len(cells)} cells under {len(self._names)} headings")
            return
        pairs = zip(self._names, cells, strict=False)
        record = interpret({name: self._value(name, cell) for name, cell in pairs if name})
        if record.step is None:
            self.skip("has no whole number for its step")
        self.take(record._replace(nulls=()))

    def _take_header(self, line: str) -> None:
        delimiter = _header_delimiter(line)
        if delimiter is None:
            return
        header = _cells(line, delimiter)
        counters = [cell for cell in header if counter_rank(_plain_name(cell))]
        step = min(counters, key=lambda cell: counter_rank(_plain_name(cell)) or (), default=None)
        if step is None:
            raise BadInputError("the CSV has no step column")
        # `Step` or `STEP` tells that the case of every heading was changed.
        recased = step != step.lower()
        names = [_plain_name(c) if recased or _plain_name(c) in _LOWERED else c for c in header]
        if runs := run_names(header):
            names = wandb_columns(header, self.choose_part(runs))
        elif names == ["wall_time", "step", "value"]:
            names[-1] = tensorboard_key(self.path.name)
        # pandas leaves its index unnamed, and `export` guards a heading that looks like a formula.
        names = ["" if name.lower().startswith("unnamed:") else name for name in names]
        self._names = [re.sub(r"^'(?=\s*[=+@-])", "", name) for name in names]
        self._header, self._delimiter = header, delimiter
        if twice := next(
            (name for name, n in Counter(self._names).items() if name and n > 1), None
        ):
            self._names = []
            raise BadInputError(f"the CSV has two columns named {twice}")

    def _value(self, name: str, cell: str) -> str | None:
        if cell.lower() in _MISSING:
            return None
        european = self._delimiter == ";"
        if counter_rank(name) and _GROUPED_STEP.fullmatch(cell) and (european or "." not in cell):
            return re.sub(r"\D", "", cell)
        if european and _DECIMAL_COMMA.fullmatch(cell):
            self._decimal_commas = True
            return cell.replace(",", ".")
        cell = cell.replace("−", "-")
        measured = is_known(name) or name in self.store.series
        unclear = self._decimal_commas and "." in cell
        if measured and (unclear or as_number(cell) is None):
            self.skip(f"has {cell[:20]} for {name}, which is no plain number like 1234.5")
            return None
        return cell
