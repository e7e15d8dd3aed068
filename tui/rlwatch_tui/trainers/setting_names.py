"""The names under which trainers record the options that their files list."""

import re
from functools import cache

from rlwatch_tui.trainers.registry import TRAINERS


@cache
def setting_names(option: str) -> tuple[str, ...]:
    """Of every trainer, since a log's settings can be known before its trainer is."""
    written = (trainer.options.get(option, "") for trainer in TRAINERS)
    names = (re.split(r"[= ]", text.lstrip("-"))[0].replace("-", "_") for text in written)
    return tuple(dict.fromkeys(filter(None, names)))
