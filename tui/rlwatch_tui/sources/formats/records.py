"""Rows as people and trainers write them in JSON Lines, CSV and printed dicts."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from rlwatch_tui.sources.rows import as_number, as_step, grouped_number, nulls_in, numbers_in
from rlwatch_tui.sources.set_names import with_set_name
from rlwatch_tui.trainers.counters import CALLS_KEY, OTHER_COUNTERS, counter_rank, is_named_counter
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.spelling import state_name

_CLOCK_KEYS = ("time", "timestamp", "_timestamp", "ts", "wall_time", "recorded_at")
_TOTAL_KEYS = ("total_steps", "max_steps")
_BOOKKEEPING = ("percentage", "elapsed_time", "remaining_time", "_runtime")
# Top-level keys that hold the metrics, and are no part of their names.
_WRAPPER_KEYS = ("data", "metrics", "logs")
_RENAMES = {key: names for trainer in TRAINERS for key, names in trainer.renamed_beside.items()}
_MAX_DEPTH = 4
# A smaller number under a name like `time` is a duration, not a date.
_EARLIEST_CLOCK = 1e9
# A larger one is in milliseconds.
_LATEST_CLOCK = 1e11
_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class Record(NamedTuple):
    step: int | None
    row: dict[str, float]
    max_steps: int | None = None
    # When it was logged: the time of day, and the seconds since training began.
    clock: float | None = None
    elapsed: float | None = None
    # Some value is text, as in a row that describes one sample.
    has_text: bool = False
    # The key that the step is from.
    counter: str = ""
    # The value of each counter in the row, the likeliest to be the run's step first.
    counters: Mapping[str, int] = {}
    clock_has_zone: bool = True
    # The keys that were logged as None.
    nulls: tuple[str, ...] = ()
    # A column such as `type` says what kind of row it is.
    is_labelled: bool = False
    # It is from a table with a row for each step and metric.
    is_one_metric: bool = False

    @property
    def calls(self) -> int | None:
        """The tracker's count of calls to its logger."""
        return self.counters.get(CALLS_KEY)


def to_record(raw: Mapping[str, object]) -> Record:
    fields = with_set_name(_flatten(raw))
    counter, counters, max_steps = _pop_step(fields)
    step = counters.get(counter)
    # Flattening turns slime's `train/step` into `step`, but it does not count the run's steps.
    for key in OTHER_COUNTERS:
        if key in raw and state_name(key) == counter:
            counter = key
            break
    clock, has_zone = _pop_clock(fields)
    elapsed = parse_duration(fields.get("elapsed_time"))
    for key in _BOOKKEEPING:
        fields.pop(key, None)
    for marker, new_names in _RENAMES.items():
        if marker in raw or marker in fields:
            fields = _renamed(fields, new_names)
    row = numbers_in(fields)
    nulls: tuple[str, ...] = ()
    has_text = False
    if len(row) < len(fields):
        nulls = nulls_in(fields)
        row |= {key: number for key in fields if (number := grouped_number(fields[key]))}
        has_text = any(isinstance(value, str) and key not in row for key, value in fields.items())
    return Record(
        step, row, max_steps, clock, elapsed, has_text, counter, counters, has_zone, nulls
    )


def numbers_to_record(row: dict[str, float]) -> Record:
    """A faster `to_record` for a tracker's row that is flat and all numbers. It changes `row`."""
    timestamp = row.pop("_timestamp", math.nan)
    clock = timestamp if _EARLIEST_CLOCK < timestamp < _LATEST_CLOCK else None
    row.pop("_runtime", None)
    row = with_set_name(row)
    for marker, new_names in _RENAMES.items():
        if marker in row:
            row = _renamed(row, new_names)
    counter, counters, max_steps = _pop_step(row)
    return Record(counters.get(counter), row, max_steps, clock, counter=counter, counters=counters)


def parse_duration(text: object) -> float | None:
    """The seconds in a duration written as `1:02:03` or as `1h 2m 3s`."""
    if not isinstance(text, str) or len(text) > 40:
        return None
    if re.fullmatch(r"[0-9]+(:[0-9]+){1,2}", text):
        seconds = 0
        for part in text.split(":"):
            seconds = seconds * 60 + int(part)
        return float(seconds)
    parts = re.findall(r"([0-9]+)([dhms])\b", text)
    if not parts:
        return None
    return float(sum(int(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in parts))


def _renamed(fields: dict[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    return {new_names.get(key, key): value for key, value in fields.items()}


def _flatten(raw: Mapping[str, object], prefix: str = "", depth: int = 0) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in raw.items():
        if not isinstance(value, dict):
            fields[state_name(prefix + key)] = value
        elif depth < _MAX_DEPTH:
            is_wrapper = depth == 0 and key in _WRAPPER_KEYS
            inner_prefix = "" if is_wrapper else f"{prefix}{key}/"
            fields = {**_flatten(value, inner_prefix, depth + 1), **fields}
    return fields


def _pop_step(fields: dict[str, Any]) -> tuple[str, dict[str, int], int | None]:
    """Remove the counters. Returns the one that gives the step, all, and the run's total."""
    counter = ""
    counters = {}
    max_steps = None
    for key in sorted(filter(counter_rank, fields), key=lambda key: counter_rank(key) or ()):
        # A counter can read `20/438`.
        done, _, total = str(fields[key]).partition("/")
        value = as_step(done)
        if value is None:
            value = as_step(grouped_number(done))
        if value is not None:
            counters[key] = value
            counter = counter or key
        if key == counter or is_named_counter(key):
            del fields[key]
            if total and not max_steps:
                max_steps = as_step(grouped_number(total) or total)
    for key in _TOTAL_KEYS:
        if key in fields:
            stated_total = as_step(fields.pop(key))
            max_steps = max_steps or stated_total
    return counter, counters, max_steps or None


def _pop_clock(fields: dict[str, object]) -> tuple[float | None, bool]:
    """Remove a row's time of day. Returns it, and whether its time zone is known."""
    for key in _CLOCK_KEYS:
        value = fields.get(key)
        if value is None:
            continue
        seconds = as_number(value)
        has_zone = True
        if seconds is None and isinstance(value, str):
            try:
                moment = datetime.fromisoformat(value.replace("Z", "+00:00"))
                seconds = moment.timestamp()
            except (ValueError, OverflowError, OSError):
                continue
            has_zone = moment.tzinfo is not None
        if seconds is not None and _EARLIEST_CLOCK < seconds < _LATEST_CLOCK * 100:
            del fields[key]
            if seconds >= _LATEST_CLOCK:
                seconds /= 1000
            return seconds, has_zone
    return None, True
