"""The names under which trainers record the options that their files list."""

import re
from functools import cache

from rlwatch_tui.trainers.registry import TRAINERS


@cache
def setting_names(option: str) -> tuple[str, ...]:
    """Every trainer's name for an option, since settings can be known before the trainer is."""
    names = []
    for trainer in TRAINERS:
        # An option is written as on a command line: `--kl-loss-coef 0`, or `beta=0.0`.
        written = trainer.options.get(option, "").lstrip("-")
        if name := re.split(r"[= ]", written)[0]:
            names.append(name.replace("-", "_"))
    return tuple(dict.fromkeys(names))
