"""Rows as people and trainers write them in JSON Lines, CSV and printed dicts."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from rlwatch_tui.sources.rows import as_number, as_step, nulls_in, numbers_in
from rlwatch_tui.trainers.counters import CALLS_KEY, OTHER_COUNTERS, counter_rank, is_named_counter
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.spelling import state_name

_CLOCK_KEYS = ("time", "timestamp", "_timestamp", "ts", "wall_time", "recorded_at")
_TOTAL_KEYS = ("total_steps", "max_steps")
_BOOKKEEPING = ("percentage", "elapsed_time", "remaining_time", "_runtime")
_WRAPPERS = ("data", "metrics", "logs")
_RENAMED = [
    (counter, *names)
    for each in TRAINERS
    for counter in each.step_keys
    for names in each.renamed_keys.items()
]
_MOST_DEPTH = 4
# A smaller number under a name like `time` is a duration, not a date.
_EARLIEST_CLOCK = 1e9
# A larger one is in milliseconds.
_LATEST_CLOCK = 1e11
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class Record(NamedTuple):
    step: int | None
    row: dict[str, float]
    max_steps: int | None = None
    clock: float | None = None
    elapsed: float | None = None
    has_text: bool = False
    # The key that the step is from, and the tracker's count of calls if there is one.
    counter: str = ""
    calls: int | None = None
    clock_has_zone: bool = True
    nulls: tuple[str, ...] = ()


def interpret(raw: Mapping[str, object]) -> Record:
    fields = _flatten(raw)
    calls = as_step(fields.get(CALLS_KEY))
    counter, step, max_steps = _take_step(fields)
    counter = next(
        (key for key in OTHER_COUNTERS if state_name(key) == counter and key in raw), counter
    )
    clock, has_zone = _take_clock(fields)
    elapsed = seconds_in(fields.get("elapsed_time"))
    for key in _BOOKKEEPING:
        fields.pop(key, None)
    for key, name, new_name in _RENAMED:
        if key in raw and name in fields:
            fields[new_name] = fields.pop(name)
    row = numbers_in(fields)
    nulls = nulls_in(fields) if len(row) < len(fields) else ()
    has_text = any(isinstance(value, str) and key not in row for key, value in fields.items())
    return Record(step, row, max_steps, clock, elapsed, has_text, counter, calls, has_zone, nulls)


def interpret_numbers(row: dict[str, float]) -> Record:
    """The quick way, for a tracker's row that is flat and all numbers. It is not copied."""
    calls, clock = row.get(CALLS_KEY), row.pop("_timestamp", math.nan)
    row.pop("_runtime", None)
    counter, step, max_steps = _take_step(row)
    dated = _EARLIEST_CLOCK < clock < _LATEST_CLOCK
    return Record(
        step, row, max_steps, clock if dated else None, None, False, counter, as_step(calls)
    )


def seconds_in(text: object) -> float | None:
    """A duration written as `1:02:03` or as `1h 2m 3s`."""
    if not isinstance(text, str) or len(text) > 40:
        return None
    if re.fullmatch(r"[0-9]+(:[0-9]+){1,2}", text):
        return float(sum(int(part) * 60**i for i, part in enumerate(reversed(text.split(":")))))
    parts = re.findall(r"([0-9]+)([dhms])\b", text)
    return float(sum(int(amount) * _UNITS[unit] for amount, unit in parts)) if parts else None


def _flatten(raw: Mapping[str, object], prefix: str = "", depth: int = 0) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in raw.items():
        if not isinstance(value, dict):
            fields[state_name(prefix + key)] = value
        elif depth < _MOST_DEPTH:
            inner = "" if not depth and key in _WRAPPERS else f"{prefix}{key}/"
            fields = {**_flatten(value, inner, depth + 1), **fields}
    return fields


def _take_step(fields: dict[str, Any]) -> tuple[str, int | None, int | None]:
    """The counter, the step and the last step to come."""
    counter, step, totals = "", None, []
    for key in sorted(filter(counter_rank, fields), key=lambda key: counter_rank(key) or ()):
        done, _, total = str(fields[key]).partition("/")
        if step is None and (step := as_step(done)) is not None:
            counter = key
        if key == counter or is_named_counter(key):
            del fields[key]
            totals.append(as_step(total) if total else None)
    totals += [as_step(fields.pop(key)) for key in _TOTAL_KEYS if key in fields]
    return counter, step, next(filter(None, totals), None)


def _take_clock(fields: dict[str, object]) -> tuple[float | None, bool]:
    """A row's time of day, and whether it is the same in every zone."""
    for key in _CLOCK_KEYS:
        value = fields.get(key)
        if value is None:
            continue
        seconds, has_zone = as_number(value), True
        if seconds is None and isinstance(value, str):
            try:
                moment = datetime.fromisoformat(value.replace("Z", "+00:00"))
                seconds, has_zone = moment.timestamp(), moment.tzinfo is not None
            except (ValueError, OverflowError, OSError):
                continue
        if seconds is not None and _EARLIEST_CLOCK < seconds < _LATEST_CLOCK * 100:
            del fields[key]
            return seconds if seconds < _LATEST_CLOCK else seconds / 1000, has_zone
    return None, True
