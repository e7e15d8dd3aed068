"""Which settings differ between runs, or between the attempts of one."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum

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
    tables = [{name.rpartition(".")[0] for name in each} - {""} for each in several]
    found = {}
    for name in dict.fromkeys(name for each in several for name in each):
        is_model = bool(_MODEL_OR_DATA.search(name))
        if _PLACE_OR_NAME.search(name) and not is_model:
            continue
        values = [_value(name, *each) for each in zip(several, tables, strict=True)]
        if is_model:
            values = [v.rstrip("/").rpartition("/")[2] if isinstance(v, str) else v for v in values]
        known = [value for value in values if value is not UNKNOWN]
        if any(value != known[0] for value in known):
            found[name] = tuple(values)
    # transformers then works the epochs out from the steps.
    if all(isinstance(steps := each.get("max_steps", 1), int) and steps > 0 for each in several):
        found.pop("num_train_epochs", None)
    return found


def _value(name: str, settings: Settings, tables: set[str]) -> object:
    if name in settings:
        return rounded(settings[name])
    # What is missing from a table that the log does state was not set.
    table = name.rpartition(".")[0]
    if table in tables:
        return None
    while table and table not in settings:
        table = table.rpartition(".")[0]
    return None if table else UNKNOWN


def rounded(value: object) -> object:
    """Without the noise of arithmetic, as in 0.08750000000000001."""
    if isinstance(value, list):
        return tuple(map(rounded, value))
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
