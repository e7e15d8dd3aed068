"""Which trainer wrote a log, and which of its keys plays which role."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.text.debug_log import debug
from rlwatch_tui.trainers import TRAINERS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer


class Choice(NamedTuple):
    trainer: Trainer
    keys: Mapping[Role, str]
    # The key of each reward function's mean, by the function's name.
    part_keys: Mapping[str, str]


def choose(logged: Iterable[str]) -> Choice:
    """The trainer that explains the most keys wins, and then the one that fills the most roles."""
    return _choose(tuple(logged))


@lru_cache(maxsize=64)
def _choose(logged: tuple[str, ...]) -> Choice:
    keys = frozenset(logged)
    choices = [_read_as(trainer, keys) for trainer in TRAINERS]
    scores = {choice.trainer.name: _score(choice, keys) for choice in choices}
    best = max(choices, key=lambda choice: scores[choice.trainer.name])
    debug("trainer: %s. Keys and roles explained, of %d: %s", best.trainer.name, len(keys), scores)
    return best


def _read_as(trainer: Trainer, logged: Collection[str]) -> Choice:
    found = {role: _matching(choices, logged) for role, choices in trainer.keys.items()}
    pattern = trainer.reward_part
    parts = (re.fullmatch(pattern, key) for key in sorted(logged)) if pattern else ()
    return Choice(
        trainer,
        {role: keys[0] for role, keys in found.items() if keys},
        {match[1]: match[0] for match in parts if match},
    )


def _score(choice: Choice, logged: Collection[str]) -> tuple[int, int]:
    """A pattern counts once, so that a hundred timers of the user's own outweigh nothing."""
    others = sum(bool(_matching([pattern], logged)) for pattern in choice.trainer.other_keys)
    return len(choice.keys) + bool(choice.part_keys) + others, len(choice.keys)


def _matching(patterns: Iterable[str], logged: Collection[str]) -> list[str]:
    """The logged keys that match, in the order of the patterns."""
    found = []
    for pattern in patterns:
        if "*" in pattern:
            found += sorted(fnmatch.filter(logged, pattern))
        elif pattern in logged:
            found.append(pattern)
    return found
