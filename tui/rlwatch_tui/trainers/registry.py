"""Every trainer that has a file in `definitions`."""

import os
from importlib import import_module

from rlwatch_tui.trainers import definitions
from rlwatch_tui.trainers.trainer import Trainer


def _load() -> tuple[Trainer, ...]:
    files = (name for name in os.listdir(definitions.__path__[0]) if name.endswith(".py"))
    names = (name.removesuffix(".py") for name in files if name[0].isalpha())
    found = (import_module(f"{definitions.__name__}.{name}").TRAINER for name in names)
    return tuple(sorted(found, key=lambda trainer: (trainer.rank, trainer.name)))


TRAINERS = _load()
