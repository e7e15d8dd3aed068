"""What looks like a row in one line of a console log. Nothing is ever evaluated."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.sources.formats.console.lines import TABLE_EDGE, Line
from rlwatch_tui.sources.formats.console.numbers import (
    PRINTED_COUNT,
    PRINTED_NUMBER,
    plain_number,
)
from rlwatch_tui.sources.formats.records import Record, to_record
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY, is_evaluation
from rlwatch_tui.trainers.spelling import METRIC_WORDS, names_a_metric

# The styles in which a row can be printed.
DICT = "dict"  # {'loss': 0.5, 'epoch': 1.0}
QUOTED_DICT = "quoted dict"  # {'loss': '0.5', 'epoch': '1'}
DASHED = "dashed"  # step:7 - actor/pg_loss:0.5
PAIRS = "pairs"  # step 7 | loss=0.5
COUNTED = "counted"  # 7/100 | loss=0.5
JSON = "JSON"  # {"step": 7, "loss": 0.5}
CONFIGURED = "configured"  # Whatever an expression under [[lines]] matches.
# Only a trainer is likely to print these.
TRAINER_STYLES = (DICT, QUOTED_DICT, DASHED)

MAX_PAIRS_LINE_LENGTH = 20_000
_MAX_EPOCH = 1e9
# transformers 5 puts every float in quotes. In an evaluation before training, the epoch is an int.
_SIGNS_OF_QUOTING = (f"'{EPOCH_KEY}': '", "_runtime': '")
# What may stand before a number, as in `np.float64(0.5)`.
WRAPPER = r"(?:(?:np\.\w+|tensor|array)\()?'?"
_STEP_WORDS = ("step", "iter", "update")
# This and `_FRACTION` capture the step, and then the total.
_STEP = pattern(
    r"(?i)(?=[gtsiu])(?<![\w/])(?:(?:global|train|training)[ _]?)?(?:step|iter|iteration|update)"
    rf"\s*[:=#]?\s*({PRINTED_COUNT})(?:\s*(?:/|of)\s*({PRINTED_COUNT}))?"
)
# A date is no fraction: it has a second slash, or a time of day after it.
_FRACTION = pattern(rf"(?<![\w/.,])({PRINTED_COUNT}) ?/ *({PRINTED_COUNT})(?![\w/]| \d\d:\d\d)")
_ANY_FRACTION = pattern(r"/ *\d")
_EPOCH = pattern(r"(?i)\b(?:epoch|ep)\W{0,4}(\d{1,6})(?!\.?\d)(?:\s*(?:/|of)\s*(\d{1,6}))?")

_VALUE = rf"{WRAPPER}([-+\w./: ]*(?:,\d[\d.,]*\d)?)"
_DICT = pattern(r"\{'[^{}]*\}")
_DICT_PAIR = pattern(rf"'(?<=[{{ ,]')([^']+)': ?{_VALUE}")
# `Global step 12: {…}`, or slime's `rollout 12: {…}`.
_DICT_LABEL = pattern(
    rf"(?i)(?:step|rollout|perf|eval|iter(?:ation)?):? ({PRINTED_COUNT})\b[^{{\d]{{0,40}}$"
)
_DASHED_START = pattern(r"(?:^|[\s\]])step:(\d{1,15}) - ")
_DASHED_PAIR = pattern(rf" - (\S+):{WRAPPER}([-+\w./:,]*)")
# Old verl logs `actor/lr(1e-4)`, in units of that size.
_UNIT = pattern(r"\((1e-\d)\)$")
_KEY = r"[A-Za-z][\w/.@-]{0,80}(?: [A-Za-z][\w/.@-]{0,30}){0,2}"
PAIR = pattern(
    rf"(?<![\w/.@-])({_KEY})(?:['\"]?\s*[:=]\s*{WRAPPER}({PRINTED_NUMBER})(?![:\d])"
    rf"| +({PRINTED_NUMBER})\s*(?=[|,;]|$))"
)
_NOT_LETTERS = pattern(r"[\W\d_]+")
_DECORATED_NUMBER = pattern(rf"(?=.*[,kKM]){PRINTED_NUMBER}")


class PrintedRow(NamedTuple):
    """Text that has the form of a row. `RowSelector` decides whether it is one."""

    record: Record
    style: str
    # The process that printed it, if a launcher says so.
    writer: str
    # The letters that come before it on its line, without the digits, which vary.
    prefix: str
    keys: frozenset[str]
    # The epoch that it carries or is labelled with, and the run's number of epochs.
    epoch: float | None = None
    epoch_count: int | None = None
    # A key whose value could be read in more than one way, and is left out.
    unclear_key: str | None = None
    # It came alone between a wipe of the bar and the redraw, as it does if nothing is buffered.
    on_time: bool = False
    # The step that this redraw showed, once it has come.
    drawn_step: int | None = None

    @property
    def has_metric(self) -> bool:
        """A block of other numbers is a row only beside a trainer's, and is otherwise text."""
        return self.style == CONFIGURED or any(map(_is_measurement, self.keys))


def printed_row(fields: Mapping[str, object], style: str, writer: str, prefix: str) -> PrintedRow:
    record = to_record(fields)
    unclear_key = None
    if record.has_text and (numbers := _unread_numbers(fields)):
        record = to_record({**fields, **numbers})
        unclear_key = next((key for key, number in numbers.items() if "," in number), None)
    # A value of None is left out of the row, but its key is still part of the shape.
    keys = frozenset((*record.row, *record.nulls))
    if unclear_key:
        keys |= {unclear_key}
    epoch = record.row.get(EPOCH_KEY)
    epoch_count = None
    if epoch is not None and not 0 <= epoch < _MAX_EPOCH:
        epoch = None
    elif epoch is None and (label := _EPOCH.search(prefix)):
        epoch = float(label[1])
        epoch_count = int(label[2] or 0) or None
    return PrintedRow(record, style, writer, letters(prefix), keys, epoch, epoch_count, unclear_key)


def _unread_numbers(fields: Mapping[str, object]) -> dict[str, str]:
    """The values that are numbers, but not as `float` reads them, each made plain."""
    return {
        key: plain_number(value)
        for key, value in fields.items()
        if isinstance(value, str) and _DECORATED_NUMBER.fullmatch(value)
    }


def counted_fields(pairs: Mapping[str, object], count: re.Match[str]) -> dict[str, object]:
    """`count` is a match of the step and the total."""
    fields = {**pairs, "step": plain_number(count[1])}
    if count[2]:
        fields["max_steps"] = plain_number(count[2])
    return fields


def letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text[-200:])


@lru_cache(maxsize=2)
def named_steps(text: str) -> tuple[re.Match[str], ...]:
    """Each place at which a line names a step, as in `Step 12/100`. Several readers ask."""
    # Most lines name none, and the plain test is many times faster than the search.
    lower = text.lower()
    for word in _STEP_WORDS:
        if word in lower:
            return tuple(_STEP.finditer(text))
    return ()


def pairs_in(text: str, start: int = 0) -> dict[str, str]:
    return {key: after_sign or bare for key, after_sign, bare in PAIR.findall(text, start)}


def counts_in(text: str) -> list[tuple[re.Match[str], str]]:
    """The places in a line that may give its step, likeliest first, each with its style."""
    if len(text) >= MAX_PAIRS_LINE_LENGTH:
        return []
    counts = [(step, PAIRS) for step in named_steps(text)[:1]]
    if "/" in text and _ANY_FRACTION.search(text) and (fraction := _leading_fraction(text)):
        counts.append((fraction, COUNTED))
    return counts


def rows_in(line: Line) -> list[PrintedRow]:
    text = line.text
    if not text or text.startswith(TABLE_EDGE):
        return []
    rows = []
    if "step:" in text:
        rows = _dashed_rows(line)
    if not rows and '{"' in text:
        rows = _json_rows(line)
    if not rows and "{'" in text:
        rows = _dict_rows(line)
    if not rows and may_name_a_metric(text):
        rows = _pairs_rows(line)
    if not rows:
        return rows
    return [row for row in rows if row.record.row or row.unclear_key]


def may_name_a_metric(text: str) -> bool:
    """A quick test that spares most lines the search for pairs."""
    return any(map(text.lower().__contains__, METRIC_WORDS))


def _dict_rows(line: Line) -> list[PrintedRow]:
    matches = list(_DICT.finditer(line.text))
    if not matches:
        return []
    prefix = line.text[: matches[0].start()]
    label = _DICT_LABEL.search(prefix[-100:])
    rows = []
    for match in matches:
        fields: dict[str, object] = dict(_DICT_PAIR.findall(match[0]))
        if label:
            fields["step"] = plain_number(label[1])
        style = QUOTED_DICT if any(sign in match[0] for sign in _SIGNS_OF_QUOTING) else DICT
        row = printed_row(fields, style, line.writer, prefix)
        keys = row.keys
        shows_progress = row.record.step is not None or EPOCH_KEY in keys or "learning_rate" in keys
        if shows_progress and any(map(_is_measurement, fields)):
            rows.append(row)
    return rows


def _is_measurement(key: str) -> bool:
    return names_a_metric(key) or is_evaluation(key) or key == SUMMARY_KEY


def _has_a_metric(keys: Iterable[str]) -> bool:
    return any(map(names_a_metric, keys))


def _json_rows(line: Line) -> list[PrintedRow]:
    if not line.text.endswith("}"):
        return []
    start = line.text.index('{"')
    try:
        fields = json.loads(line.text[start:])
    except (ValueError, RecursionError):
        return []
    row = printed_row(fields, JSON, line.writer, line.text[:start])
    if row.record.step is None or row.record.has_text or not _has_a_metric(row.keys):
        return []
    return [row]


def _dashed_rows(line: Line) -> list[PrintedRow]:
    start = _DASHED_START.search(line.text)
    if not start:
        return []
    fields = dict(_DASHED_PAIR.findall(line.text, start.end(1)))
    fields["step"] = start[1]
    row = printed_row(fields, DASHED, line.writer, line.text[: start.start()])
    if "(1e-" in line.text:
        values = row.record.row
        for key in list(values):
            if unit := _UNIT.search(key):
                values[key[: unit.start()]] = values[key] * float(unit[1])
    return [row]


def _pairs_rows(line: Line) -> list[PrintedRow]:
    for count, style in counts_in(line.text):
        pairs = pairs_in(line.text, count.end())
        if _has_a_metric(pairs):
            prefix = line.text[: count.start()]
            return [printed_row(counted_fields(pairs, count), style, line.writer, prefix)]
    return []


def _leading_fraction(text: str) -> re.Match[str] | None:
    """The first count like `12/900`, if no metric comes before it. An epoch's is a last resort."""
    epoch_ends = {label.end() for label in _EPOCH.finditer(text)}
    fractions = sorted(_FRACTION.finditer(text), key=lambda each: each.end() in epoch_ends)
    if not fractions or _has_a_metric(pairs_in(text[: fractions[0].end()])):
        return None
    return fractions[0]
