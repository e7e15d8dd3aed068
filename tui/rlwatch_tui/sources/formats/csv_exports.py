"""The headings of CSV files that W&B and TensorBoard export from a chart."""

import re
from collections.abc import Sequence

from rlwatch_tui.sources.source import part_name
from rlwatch_tui.trainers.keys import is_known
from rlwatch_tui.trainers.spelling import state_name

_BETWEEN = " - "
# The band around a line. For a single run, it repeats the line.
_BAND = ("__MIN", "__MAX")


def run_names(header: Sequence[str]) -> list[str]:
    """The runs, if the x axis is followed by W&B's `RUN - KEY` headings."""
    lines = [cell for cell in header[1:] if cell]
    if not all(_BETWEEN in cell for cell in lines):
        return []
    return list(dict.fromkeys(part_name(cell.rpartition(_BETWEEN)[0]) for cell in lines))


def wandb_columns(header: Sequence[str], run: str) -> list[str]:
    """The key in each column; "" for those that are not this run's."""
    names = ["step" if header[0].lower() == "step" else header[0]]
    for owner, _, key in (cell.rpartition(_BETWEEN) for cell in header[1:]):
        wanted = part_name(owner) == run and not key.endswith(_BAND) and key != names[0]
        names.append(key if wanted else "")
    # `Step` is W&B's count of calls, which gives way to a trainer's own counter.
    return ["_step", *names[1:]] if names[0] == "step" and "_step" not in names else names


def tensorboard_key(file_name: str) -> str:
    """TensorBoard calls every column `Value`. Only the file's name can say what it is."""
    stem = re.sub(r"(?: ?\(\d+\))?\.[ct]sv(?:\.gz)?$", "", file_name, flags=re.IGNORECASE)
    _, marked, tag = stem.rpartition("-tag-")
    key = state_name(re.sub("^(train|eval)_", r"\1/", tag))
    return key if marked or is_known(key) else "value"
