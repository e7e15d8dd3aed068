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
    """The runs, if most headings are W&B's `RUN - KEY`. The others are the x axis, or notes."""
    lines = [cell for cell in header if _BETWEEN in cell]
    if 2 * len(lines) < len([cell for cell in header if cell]):
        return []
    return list(dict.fromkeys(part_name(cell.rpartition(_BETWEEN)[0]) for cell in lines))


def wandb_columns(header: Sequence[str], run: str) -> list[str]:
    """The key in each column; "" for those that are not this run's."""
    names = []
    for owner, _, key in (cell.rpartition(_BETWEEN) for cell in header):
        if not owner:
            names.append("step" if key.lower() == "step" else key)
        else:
            wanted = part_name(owner) == run and not key.upper().endswith(_BAND)
            names.append(key if wanted and key not in header else "")
    # `Step` is W&B's count of calls, which gives way to a trainer's own counter.
    return ["_step" if name == "step" and "_step" not in names else name for name in names]


def tensorboard_key(file_name: str) -> str:
    """TensorBoard calls every column `Value`. Only the file's name can say what it is."""
    stem = re.sub(r"(?: ?\(\d+\))?\.[ct]sv(?:\.gz)?$", "", file_name, flags=re.IGNORECASE)
    _, marked, tag = stem.rpartition("-tag-")
    key = state_name(re.sub("^(train|eval)_", r"\1/", tag))
    return key if marked or is_known(key) else "value"
