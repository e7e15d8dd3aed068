"""From records as logs hold them to rows of numbers in a store."""

import json
import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from rlwatch_tui.sources.set_names import with_set_name
from rlwatch_tui.store.store import Store
from rlwatch_tui.text.patterns import pattern

_MOST_STEPS = 2**53
_GROUPED_NUMBER = pattern(r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")


def as_number(value: object) -> float | None:
    """A value as a float, also when it is written as text; None if it is no number."""
    if isinstance(value, (int, float, str)):
        try:
            return float(value)
        except (ValueError, OverflowError):
            return None
    return None


def grouped_number(value: object) -> float | None:
    """The number in text like `1,050.5`; None for anything else."""
    if isinstance(value, str) and _GROUPED_NUMBER.fullmatch(value):
        return float(value.replace(",", ""))
    return None


def as_step(value: object) -> int | None:
    step = as_number(value)
    if step is None or not math.isfinite(step) or step != int(step):
        return None
    return int(step) if 0 <= step < _MOST_STEPS else None


def json_object(text: Any) -> dict[str, Any] | None:
    """None for anything but the text or bytes of one JSON object."""
    try:
        found = json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def numbers_in(record: Mapping[str, Any]) -> dict[str, float]:
    numbers = {}
    for key, value in record.items():
        try:
            numbers[key] = float(value)
        except (TypeError, ValueError, OverflowError):
            continue
    return numbers


def nulls_in(record: Mapping[str, object]) -> tuple[str, ...]:
    """TRL logs None for a reward function that scored nothing."""
    return tuple(key for key, value in record.items() if value is None or value == "None")


def add_records(store: Store, records: Iterable[object]) -> int:
    """Add the records that have a `step`. Returns how many had none."""
    skipped = 0
    for keys, group in groupby(records, key=_keys_of):
        alike: list[Any] = list(group)
        if "eval_reward" in keys:
            alike = list(map(with_set_name, alike))
            keys = _keys_of(alike[0])
        if "step" not in keys:
            skipped += len(alike)
        elif len(alike) < 4 or not _add_as_columns(store, keys, alike):
            for record in alike:
                step = as_step(record.pop("step"))
                if step is None:
                    skipped += 1
                else:
                    store.add_or_average(step, numbers_in(record))
                    store.nulls.update(nulls_in(record))
    return skipped


def _keys_of(record: object) -> tuple[str, ...]:
    return tuple(record) if isinstance(record, dict) else ()


def _add_as_columns(store: Store, keys: Sequence[str], records: list[dict[str, Any]]) -> bool:
    """The fast way, for records with the same keys and nothing but numbers."""
    columns = dict(zip(keys, zip(*map(dict.values, records), strict=True), strict=True))
    try:
        steps = array("q", columns.pop("step"))
        values = {key: array("d", column) for key, column in columns.items()}
    except (TypeError, OverflowError):
        return False
    if steps[0] < 0 or steps[-1] >= _MOST_STEPS or not store.is_continued_by(steps):
        return False
    store.add_columns(steps, values)
    return True
