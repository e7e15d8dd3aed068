"""The rows and progress bars in one line of a console log. Nothing is ever evaluated."""

import re
from typing import NamedTuple

from rlwatch_tui.sources.formats.records import Record, interpret, seconds_in
from rlwatch_tui.trainers import TRAINERS
from rlwatch_tui.trainers.keys import SUMMARY_KEY

ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\0")
# What Ray, torchrun and Slurm put before a worker's output.
PREFIX = re.compile(r"(?:\([^()]{1,80} pid=[^()]{1,60}\) |\[(?:rank|default)\d+\]: ?|\d{1,4}: )*")

_BAR = re.compile(
    r"(?P<name>[^|%]{0,80}?)\s*\d{1,3}%\|[^|]*\|\s*(?P<done>\d{1,15})/(?P<total>\d{1,15}) "
    r"\[(?P<elapsed>[0-9:]{1,20})<[^\]]*\]"
)
_TRAINING_BARS = ("Train:", "Training:", "Training Progress:")
_DICT = re.compile(r"\{'[^{}]*\}")
_NUMBER = r"(?:(?:np\.\w+|tensor|array)\()?'?([-+\w./: ]*)"
_PAIR = re.compile(rf"[{{ ]'([^']+)': {_NUMBER}")
_OPENRLHF = re.compile(r"[Gg]lobal[ _]step:? (\d{1,15})")
_VERL_START = re.compile(r"(?:^|[\s\]])step:(\d{1,15}) - ")
_VERL_PAIR = re.compile(rf"(\S+):{_NUMBER}")
_OLD_VERL_RATE = "(1e-4)"
_ROW_KEYS = {"loss", "reward", SUMMARY_KEY, "objective/kl"}
_PLACE_KEYS = {"epoch", "step", "learning_rate"}
_SCHEDULE_NAMES = {name: ours for each in TRAINERS for name, ours in each.schedule_names.items()}
_SETTING = re.compile(
    rf"\b((?:logging|save|eval|max)_steps|{'|'.join(_SCHEDULE_NAMES)}|save_total_limit"
    r"|(?:save|eval)_strategy)['\"]?(?:=|: )['\"<]?(?:\w+Strategy\.)?(-?[\w.]+)"
)


class Bar(NamedTuple):
    done: int
    total: int
    elapsed: float | None
    # transformers leaves its bar unnamed, as it does an evaluation's; others name theirs.
    maybe_training: bool
    surely_training: bool


def split_bar(line: str) -> tuple[Bar | None, str]:
    """The progress bar that a line starts with, and the text after it."""
    match = _BAR.match(line) if "%|" in line else None
    if not match:
        return None, line
    name, elapsed = match["name"].strip(), seconds_in(match["elapsed"])
    surely = name in _TRAINING_BARS
    bar = Bar(int(match["done"]), int(match["total"]), elapsed, surely or not name, surely)
    return bar, line[match.end() :].lstrip()


def records_in(line: str) -> list[Record]:
    if "step:" in line and (start := _VERL_START.search(line)):
        return [_verl_record(int(start[1]), line[start.end() :])]
    # Completions are printed inside a table, and may hold anything.
    if "{'" not in line or line.startswith("│"):
        return []
    records = []
    for match in _DICT.finditer(line):
        fields: dict[str, object] = dict(_PAIR.findall(match[0]))
        evaluation = any(key.startswith("eval_") for key in fields)
        if "lobal" in line and (step := _OPENRLHF.search(line.replace(match[0], ""))):
            records.append(interpret({**fields, "step": step[1]}))
        elif (evaluation or _ROW_KEYS & fields.keys()) and _PLACE_KEYS & fields.keys():
            records.append(interpret(fields))
    return [record for record in records if record.row]


def _verl_record(step: int, text: str) -> Record:
    pairs = (_VERL_PAIR.match(part) for part in text.split(" - "))
    record = interpret({**{pair[1]: pair[2].strip() for pair in pairs if pair}, "step": step})
    for key in [key for key in record.row if key.endswith(_OLD_VERL_RATE)]:
        record.row[key.removesuffix(_OLD_VERL_RATE)] = record.row[key] * 1e-4
    return record


def settings_in(line: str) -> dict[str, object]:
    """The trainer's arguments, where a script has printed them."""
    if "_steps" not in line and "_freq" not in line and "save_" not in line and "eval_" not in line:
        return {}
    found = _SETTING.findall(line)
    return {
        _SCHEDULE_NAMES.get(name, name): "0" if value == "-1" and "freq" in name else value.lower()
        for name, value in found
    }
