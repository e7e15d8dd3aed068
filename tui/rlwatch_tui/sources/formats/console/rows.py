"""What looks like a row in one line of a console log. Nothing is ever evaluated."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from rlwatch_tui.sources.formats.console.lines import TABLE_EDGE, Line
from rlwatch_tui.sources.formats.records import Record, to_record
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY, is_evaluation
from rlwatch_tui.trainers.spelling import names_a_metric

# The styles in which a row can be printed.
DICT = "dict"  # {'loss': 0.5, 'epoch': 1.0}
QUOTED_DICT = "quoted dict"  # {'loss': '0.5', 'epoch': '1'}
DASHED = "dashed"  # step:7 - actor/pg_loss:0.5
PAIRS = "pairs"  # step 7 | loss=0.5
JSON = "JSON"  # {"step": 7, "loss": 0.5}
# Only a trainer is likely to print these.
TRAINER_STYLES = (DICT, QUOTED_DICT, DASHED)

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|\.\d+|(?i:nan|inf)\b)"
# What may stand before a number, as in `np.float64(0.5)`.
WRAPPER = r"(?:(?:np\.\w+|tensor|array)\()?'?"
# Captures the step, and the total if one follows.
STEP = pattern(
    r"(?i)(?<![\w/])(?:(?:global|train|training)[ _]?)?(?:step|iter|iteration|update)"
    r"\s*[:=#]?\s*(\d{1,15})(?![\d.,]\d)(?:\s*(?:/|of)\s*(\d{1,15}))?"
)

_VALUE = rf"{WRAPPER}([-+\w./: ]*)"
_DICT = pattern(r"\{'[^{}]*\}")
_DICT_PAIR = pattern(rf"[{{ ,]'([^']+)': ?{_VALUE}")
# `Global step 12: {…}`, or slime's `rollout 12: {…}`.
_DICT_LABEL = pattern(r"(?i)(?:step|rollout|perf|eval|iter(?:ation)?):? (\d{1,15})\b[^{\d]{0,40}$")
_DASHED_START = pattern(r"(?:^|[\s\]])step:(\d{1,15}) - ")
_DASHED_PAIR = pattern(rf"(\S+):{_VALUE}")
# Old verl logs `actor/lr(1e-4)`, in units of that size.
_UNIT = pattern(r"\((1e-\d)\)$")
_KEY = r"[A-Za-z][\w/.@-]{0,80}(?: [A-Za-z][\w/.@-]{0,30}){0,2}"
_PAIR = pattern(
    rf"(?<![\w/.@-])({_KEY})(?:['\"]?\s*[:=]\s*{WRAPPER}({NUMBER})(?![:\d])"
    rf"| +({NUMBER})\s*(?=[|,;]|$))"
)
_MAX_PAIRS_LINE_LENGTH = 20_000
_NOT_LETTERS = pattern(r"[\W\d_]+")


class PrintedRow(NamedTuple):
    """Text that has the form of a row. `RowSelector` decides whether it is one."""

    record: Record
    style: str
    # Whether a launcher named the process that printed it.
    has_writer: bool
    # The letters that come before it on its line, without the digits, which vary.
    prefix: str
    keys: frozenset[str]
    # It came alone between a wipe of the bar and the redraw, so stdout is not being buffered.
    on_time: bool = False
    # That redraw has come, and names its step.
    redrawn: bool = False


def printed_row(fields: Mapping[str, object], style: str, line: Line, prefix: str) -> PrintedRow:
    record = to_record(fields)
    # A value of None is left out of the row, but its key is still part of the shape.
    null_keys = [key for key, value in fields.items() if value == "None"]
    keys = frozenset((*record.row, *null_keys))
    return PrintedRow(record, style, bool(line.writer), letters(prefix), keys)


def letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text[-200:])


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
    if not rows:
        rows = _pairs_rows(line)
    return [row for row in rows if row.record.row]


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
            fields["step"] = label[1]
        # transformers 5 puts every number in quotes.
        style = QUOTED_DICT if f"'{EPOCH_KEY}': '" in match[0] else DICT
        row = printed_row(fields, style, line, prefix)
        keys = row.keys
        shows_progress = row.record.step is not None or EPOCH_KEY in keys or "learning_rate" in keys
        if shows_progress and any(map(_is_measurement, keys)):
            rows.append(row)
    return rows


def _is_measurement(key: str) -> bool:
    return names_a_metric(key) or is_evaluation(key) or key == SUMMARY_KEY


def _json_rows(line: Line) -> list[PrintedRow]:
    if not line.text.endswith("}"):
        return []
    start = line.text.index('{"')
    try:
        fields = json.loads(line.text[start:])
    except (ValueError, RecursionError):
        return []
    row = printed_row(fields, JSON, line, line.text[:start])
    if row.record.step is None or row.record.has_text or not any(map(names_a_metric, row.keys)):
        return []
    return [row]


def _dashed_rows(line: Line) -> list[PrintedRow]:
    start = _DASHED_START.search(line.text)
    if not start:
        return []
    pairs = map(_DASHED_PAIR.match, line.text[start.end() :].split(" - "))
    fields = {pair[1]: pair[2].strip() for pair in pairs if pair}
    fields["step"] = start[1]
    row = printed_row(fields, DASHED, line, line.text[: start.start()])
    values = row.record.row
    for key in [key for key in values if key.endswith(")")]:
        if unit := _UNIT.search(key):
            values[key[: unit.start()]] = values[key] * float(unit[1])
    return [row]


def _pairs_rows(line: Line) -> list[PrintedRow]:
    text = line.text
    if len(text) >= _MAX_PAIRS_LINE_LENGTH:
        return []
    step = STEP.search(text)
    if not step:
        return []
    pairs = _PAIR.findall(text, step.end())
    fields: dict[str, object] = {key: after_sign or bare for key, after_sign, bare in pairs}
    if not any(map(names_a_metric, fields)):
        return []
    fields.update(step=step[1], max_steps=step[2])
    return [printed_row(fields, PAIRS, line, text[: step.start()])]
