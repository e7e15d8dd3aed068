"""Every trainer that has a file in `definitions`, and a stand-in for all others."""

import os
from importlib import import_module

from rlwatch_tui.trainers import definitions
from rlwatch_tui.trainers.trainer import Trainer


def _load() -> tuple[Trainer, ...]:
    trainers = []
    for file_name in os.listdir(definitions.__path__[0]):
        if file_name.endswith(".py") and file_name[0].isalpha():
            module = import_module(f"{definitions.__name__}.{file_name.removesuffix('.py')}")
            trainers.append(module.TRAINER)
    return tuple(sorted(trainers, key=lambda trainer: (trainer.rank, trainer.name)))


TRAINERS = _load()

# Stands in for a trainer that we do not know. Its roles are inferred, and advice is general.
UNKNOWN_TRAINER = Trainer(
    "unknown",
    keys={},
    reward_parts=("rewards/*/mean", "rewards/*"),
    reward_part_spread="rewards/*/std",
    options={
        "learning_rate": "the learning rate",
        "temperature": "the temperature",
        "gradient_clip": "gradient clipping",
        "bf16": "bf16",
        "micro_batch": "the micro-batch size",
        "kl_weight": "the KL coefficient",
        "group_size": "the group size",
        "length_cap": "the length cap",
        "entropy_bonus": "the entropy bonus",
        "max_lag": "the limit on staleness",
        "save_interval": "the steps between saves",
        "eval_interval": "the steps between evaluations",
    },
)


def trainer_named(name: str) -> Trainer:
    return next((each for each in TRAINERS if each.name == name), UNKNOWN_TRAINER)
