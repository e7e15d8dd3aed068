"""What looks like a row in one line of a console log. Nothing is ever evaluated."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from rlwatch_tui.sources.formats.console.lines import TABLE_EDGE, Line
from rlwatch_tui.sources.formats.records import Record, interpret
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY, is_evaluation
from rlwatch_tui.trainers.spelling import names_a_metric

# The ways of printing a row. In the first three, only a trainer is likely to print one.
DICT, QUOTED_DICT, DASHED, PAIRS, JSON = "dict", "quoted dict", "dashed", "pairs", "JSON"
TRAINERS_STYLES = (DICT, QUOTED_DICT, DASHED)

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|\.\d+|(?i:nan|inf)\b)"
WRAPPER = r"(?:(?:np\.\w+|tensor|array)\()?'?"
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
_LONGEST_PAIRS_LINE = 20_000
_NOT_LETTERS = pattern(r"[\W\d_]+")


class Printed(NamedTuple):
    """Text that has the form of a row. Whether it is one, the log's voice decides."""

    record: Record
    style: str
    # Whether a launcher named its writer, and the letters before it on its line.
    has_writer: bool
    lead: str
    keys: frozenset[str]
    # It came alone between a wipe and the redraw, so stdout is not being held back.
    on_time: bool = False
    # That redraw has come, and names its step.
    redrawn: bool = False


def printed(fields: Mapping[str, object], style: str, line: Line, lead: str) -> Printed:
    record = interpret(fields)
    # A value of None is left out of the row, but its key is still part of the shape.
    keys = frozenset((*record.row, *(key for key, value in fields.items() if value == "None")))
    return Printed(record, style, bool(line.writer), letters(lead), keys)


def letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text[-200:])


def rows_in(line: Line) -> list[Printed]:
    text = line.text
    if text.startswith(TABLE_EDGE):
        return []
    if "step:" in text and (start := _DASHED_START.search(text)):
        found = [_dashed(line, start)]
    elif '{"' in text and (objects := _json(line)):
        found = objects
    elif "{'" in text and (dicts := _dicts(line)):
        found = dicts
    else:
        found = _pairs(line)
    return [each for each in found if each.record.row]


def _dicts(line: Line) -> list[Printed]:
    found, lead = [], None
    for match in _DICT.finditer(line.text):
        lead = line.text[: match.start()] if lead is None else lead
        fields: dict[str, object] = dict(_DICT_PAIR.findall(match[0]))
        if label := _DICT_LABEL.search(lead[-100:]):
            fields["step"] = label[1]
        # transformers 5 puts every number in quotes.
        quoted = f"'{EPOCH_KEY}': '" in match[0]
        each = printed(fields, QUOTED_DICT if quoted else DICT, line, lead)
        placed = each.record.step is not None or not each.keys.isdisjoint(
            (EPOCH_KEY, "learning_rate")
        )
        measured = (names_a_metric(k) or is_evaluation(k) or k == SUMMARY_KEY for k in each.keys)
        if placed and any(measured):
            found.append(each)
    return found


def _json(line: Line) -> list[Printed]:
    start = line.text.index('{"')
    try:
        fields = json.loads(line.text[start:]) if line.text.endswith("}") else {}
    except (ValueError, RecursionError):
        return []
    each = printed(fields, JSON, line, line.text[:start])
    is_row = each.record.step is not None and not each.record.has_text
    return [each] if is_row and any(map(names_a_metric, each.keys)) else []


def _dashed(line: Line, start: re.Match[str]) -> Printed:
    pairs = (_DASHED_PAIR.match(part) for part in line.text[start.end() :].split(" - "))
    fields = {**{pair[1]: pair[2].strip() for pair in pairs if pair}, "step": start[1]}
    each = printed(fields, DASHED, line, line.text[: start.start()])
    row = each.record.row
    for key in [key for key in row if key.endswith(")")]:
        if unit := _UNIT.search(key):
            row[key[: unit.start()]] = row[key] * float(unit[1])
    return each


def _pairs(line: Line) -> list[Printed]:
    text = line.text
    step = STEP.search(text) if len(text) < _LONGEST_PAIRS_LINE else None
    if not step:
        return []
    pairs = _PAIR.findall(text, step.end())
    fields: dict[str, object] = {key: after_sign or bare for key, after_sign, bare in pairs}
    if not any(map(names_a_metric, fields)):
        return []
    fields.update(step=step[1], max_steps=step[2])
    return [printed(fields, PAIRS, line, text[: step.start()])]
