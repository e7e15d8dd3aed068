"""Which settings differ between runs, or between the attempts of one."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum
from itertools import chain

Settings = Mapping[str, object]

# These say where a job ran and what it was called, and not how it trained.
_PLACE_OR_NAME = re.compile(
    r"(?:^|[._])(?:dir|path|folder|files?|port|host|url|name|project|(?:run|job|model|space)_id"
    r"|(?:local|global|node)_rank|resume_from_checkpoint|resume|timestamp|pid)$|^_wandb\."
)
# But which model and which data do matter. They are compared without their folders.
_MODEL_OR_DATA = re.compile(r"(?:^|\.)(?:model|model_name|dataset_name|\w*_name_or_path)$")
_DIGITS = 12


class Unknown(Enum):
    """The value of a setting that a run's log does not state."""

    UNKNOWN = "unknown"


UNKNOWN = Unknown.UNKNOWN


def differences(several: Sequence[Settings]) -> dict[str, tuple[object, ...]]:
    """Each setting with more than one known value, and its value in each of `several`."""
    with_tables = [(settings, _table_names(settings)) for settings in several]
    found = {}
    for name in dict.fromkeys(chain.from_iterable(several)):
        is_model_or_data = _MODEL_OR_DATA.search(name)
        if _PLACE_OR_NAME.search(name) and not is_model_or_data:
            continue
        values = [_value(name, settings, tables) for settings, tables in with_tables]
        if is_model_or_data:
            values = [_without_folder(value) for value in values]
        known = [value for value in values if value is not UNKNOWN]
        if any(value != known[0] for value in known):
            found[name] = tuple(values)
    if all(map(_may_be_limited_by_steps, several)):
        found.pop("num_train_epochs", None)
    return found


def rounded(value: object) -> object:
    """Without the noise of arithmetic, as in 0.08750000000000001."""
    if isinstance(value, list):
        return tuple(map(rounded, value))
    if isinstance(value, float):
        return float(f"{value:.{_DIGITS}g}")
    return value


def _table_of(name: str) -> str:
    """`a.b` for `a.b.c`, and nothing for a name with no dot."""
    return name.rpartition(".")[0]


def _table_names(settings: Settings) -> set[str]:
    return {_table_of(name) for name in settings} - {""}


def _value(name: str, settings: Settings, tables: set[str]) -> object:
    """None for a setting that was not set, and UNKNOWN if the log does not say."""
    if name in settings:
        return rounded(settings[name])
    # What is missing from a table that the log does state was not set.
    table = _table_of(name)
    if table in tables:
        return None
    # Nor was anything inside a table that is itself stated as one value, like `peft_config = None`.
    while table:
        if table in settings:
            return None
        table = _table_of(table)
    return UNKNOWN


def _without_folder(value: object) -> object:
    if isinstance(value, str):
        return value.rstrip("/").rpartition("/")[2]
    return value


def _may_be_limited_by_steps(settings: Settings) -> bool:
    """With `max_steps` above 0, transformers works the epochs out from it: they are no choice."""
    max_steps = settings.get("max_steps", 1)
    return isinstance(max_steps, int) and max_steps > 0
