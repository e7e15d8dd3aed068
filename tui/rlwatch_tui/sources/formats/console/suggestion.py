"""An expression for [[lines]], made from a log that has numbers but no rows.

Lines that differ only in their numbers have one shape. The likeliest shape becomes the expression:
each number is named after the word before it, and a count that rises is the step.
"""

import re
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

from rlwatch_tui.sources.formats.console.configured import STEP_GROUP
from rlwatch_tui.sources.formats.console.lines import TABLE_EDGE
from rlwatch_tui.sources.formats.console.numbers import PRINTED_NUMBER, plain_number
from rlwatch_tui.sources.rows import as_step
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.counters import counter_rank
from rlwatch_tui.trainers.spelling import names_a_metric

_CLOCK = r"\d+(?:[-/]\d+){2}T?|\d+(?::\d\d)+(?:[.,]\d+)?"
_IS_CLOCK = pattern(_CLOCK)
# Splitting at it gives text and numbers in turn. Digits within a name, as in `f1_score`, are text.
_FIELD = pattern(rf"({_CLOCK}|(?<![\w.@]){PRINTED_NUMBER}|(?<=[A-Za-z])-?\d+(?:\.\d+)?(?![\w:=]))")
_LAST_WORD = pattern(r"([A-Za-z][\w/.@-]*?)\W*$")
_FIRST_WORD = pattern(r"([A-Za-z]\w*)")
_ANY_NUMBER = r"[-+]?(?:[\d.,]*\d[-+eEkKM\d]*|(?i:nan|inf))"
_ANY_COUNT = r"\d[\d,]*"
_ANY_CLOCK = r"[\d:.,/T-]+"
_SPACES = r"\s*"
_LINES_KEPT = 2000
_MAX_LINE_LENGTH = 1000
_MIN_LINES = 3

# The pieces of text around a line's numbers.
_Shape = tuple[str, ...]
# One number of a shape, as each line printed it.
_Column = Sequence[str]


class Suggestion:
    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._expression: str | None = None
        self._is_current = True

    def add_line(self, text: str) -> None:
        self._lines.append(text[:_MAX_LINE_LENGTH])
        self._is_current = False

    @property
    def expression(self) -> str | None:
        if not self._is_current:
            self._expression = _best_expression(self._lines)
            self._is_current = True
        return self._expression


def _best_expression(lines: Sequence[str]) -> str | None:
    numbers_of_shape: dict[_Shape, list[list[str]]] = {}
    for line in lines:
        if not line.startswith(TABLE_EDGE):
            parts = _FIELD.split(line)
            # The padding of a column changes with the width of its number.
            shape = tuple(" ".join(text.split()) for text in parts[::2])
            numbers_of_shape.setdefault(shape, []).append(parts[1::2])

    def preference(shape: _Shape) -> tuple[bool, int]:
        return any(map(names_a_metric, shape)), len(numbers_of_shape[shape])

    for shape in sorted(numbers_of_shape, key=preference, reverse=True):
        rows = numbers_of_shape[shape]
        columns = list(zip(*rows, strict=True))
        if len(rows) >= _MIN_LINES and any(map(_is_measurement, columns)):
            return _expression(shape, columns)
    return None


def _expression(shape: _Shape, columns: Sequence[_Column]) -> str:
    names = _group_names(shape, columns)
    expression = "^" + _literal(shape[0], is_between_numbers=False)
    for index, column in enumerate(columns):
        is_last = index == len(columns) - 1
        expression += _field(names.get(index), column)
        expression += _literal(shape[index + 1], is_between_numbers=not is_last)
    return expression.removesuffix(_SPACES)


def _group_names(shape: _Shape, columns: Sequence[_Column]) -> dict[int, str]:
    """The name of each column that is worth reading, by its index."""
    labels = _labels(shape)
    counts = [index for index, column in enumerate(columns) if _rises(column)]
    step = min(counts, key=lambda index: counter_rank(labels[index]) is None, default=None)
    names = {}
    for index, (label, column) in enumerate(zip(labels, columns, strict=True)):
        if index == step:
            names[index] = STEP_GROUP
        elif _is_measurement(column) or (label and not _IS_CLOCK.fullmatch(column[0])):
            is_free = label and label not in names.values() and counter_rank(label) is None
            names[index] = label if is_free else f"{label or 'value'}_{index + 1}"
    return names


def _labels(shape: _Shape) -> list[str]:
    """The word before each number, or the word after each if a line reads `0.5 reward`."""
    before = [_name(_LAST_WORD.search(text)) for text in shape[:-1]]
    after = [_name(_FIRST_WORD.match(text)) for text in shape[1:]]
    return max(before, after, key=lambda names: sum(map(names_a_metric, names)))


def _name(word: re.Match[str] | None) -> str:
    return re.sub(r"\W", "_", word[1], flags=re.ASCII) if word else ""


def _rises(column: _Column) -> bool:
    """Whether it is a count that goes up in most lines. It may go back at a resume."""
    steps = [step for text in column if (step := as_step(plain_number(text))) is not None]
    if len(steps) < len(column) or any("." in text for text in column):
        return False
    rises = sum(earlier < later for earlier, later in pairwise(steps))
    return rises >= 0.9 * (len(steps) - 1)


def _is_measurement(column: _Column) -> bool:
    has_fraction = any("." in text for text in column)
    return has_fraction and len(set(column)) > 1 and not _IS_CLOCK.fullmatch(column[0])


def _field(name: str | None, column: _Column) -> str:
    if name is None:
        return _ANY_CLOCK if _IS_CLOCK.fullmatch(column[0]) else _ANY_NUMBER
    return f"(?P<{name}>{_ANY_COUNT if name == STEP_GROUP else _ANY_NUMBER})"


def _literal(text: str, is_between_numbers: bool) -> str:
    """Only plain ASCII is kept, and no quote, so that it survives a terminal and TOML."""
    if not text:
        return r"\s+" if is_between_numbers else _SPACES
    words = (re.sub(r"[^ -&(-~]", ".", re.escape(word)) for word in text.split())
    return _SPACES + _SPACES.join(words) + _SPACES
