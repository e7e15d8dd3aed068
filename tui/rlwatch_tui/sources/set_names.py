"""Given a dict of data sets, TRL logs each one's reward as `eval_reward`, at the same step.

Only the timer beside it, such as `eval_gsm8k_runtime`, says which set it is of.
"""

from collections.abc import Mapping
from typing import TypeVar

_REWARD = "eval_reward"
_PREFIX = "eval_"
_TIMER = "_runtime"

Value = TypeVar("Value")


def with_set_name(row: dict[str, Value]) -> dict[str, Value]:
    """For one call of the logger: `eval_reward` becomes `eval_gsm8k_reward`, and so on."""
    if _REWARD not in row:
        return row
    filled = (key for key, value in row.items() if value not in (None, ""))
    names = [name for key in filled if (name := _timed_set(key)) is not None]
    if len(names) != 1:
        return row
    return {_in_set(key, names[0]): value for key, value in row.items()}


class SetNames:
    """The same for a log of single values, in which a set's rewards follow its timer."""

    def __init__(self) -> None:
        self._name = ""

    def apply(self, row: Mapping[str, float]) -> dict[str, float]:
        named = {}
        for key, value in row.items():
            if key.startswith(_PREFIX):
                timed = _timed_set(key)
                self._name = self._name if timed is None else timed
                key = _in_set(key, self._name)
            named[key] = value
        return named


def _timed_set(key: str) -> str | None:
    """Empty for the timer of a run's only set, and None for a key that is no timer."""
    if key.startswith(_PREFIX) and key.endswith(_TIMER):
        return key[len(_PREFIX) : -len(_TIMER)]
    return None


def _in_set(key: str, name: str) -> str:
    if name and key.startswith(_REWARD) and not key.startswith(f"{_PREFIX}{name}_"):
        return f"{_PREFIX}{name}_{key.removeprefix(_PREFIX)}"
    return key
