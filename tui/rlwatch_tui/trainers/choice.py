"""Which trainer wrote a log, and which of its keys plays which role."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.text.debug_log import debug
from rlwatch_tui.trainers.inference import namesakes, only_reward
from rlwatch_tui.trainers.own_loop import OWN_LOOP
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import KeyIndex, state_name, words
from rlwatch_tui.trainers.trainer import Formula, Trainer

# What follows `rewards/` in these is a statistic, or DPO's, and not a function's name.
_NOT_FUNCTIONS = frozenset(
    "mean avg total std min max median var chosen rejected margins accuracies".split()
)
_ROLES_OF_A_WHOLE_LOG = 7


class Choice(NamedTuple):
    trainer: Trainer
    keys: Mapping[Role, str]
    # With the keys as this log spells them.
    formulas: Mapping[Role, Formula]
    # The keys of each reward function's mean and deviation, by the function's name.
    part_keys: Mapping[str, str]
    part_spread_keys: Mapping[str, str]
    # For the roles that are left, the keys whose words name them.
    guesses: Mapping[Role, tuple[str, ...]] = {}


def choose(logged: Iterable[str]) -> Choice:
    """The trainer that explains the most keys wins, and then the one that fills the most roles."""
    return _choose(tuple(logged))


@lru_cache(maxsize=64)
def _choose(logged: tuple[str, ...]) -> Choice:
    index = KeyIndex(logged)
    choices = [_read_as(trainer, index) for trainer in TRAINERS]
    scores = {choice.trainer.name: _score(choice, index) for choice in choices}
    best = max(choices, key=lambda choice: scores[choice.trainer.name])
    named, explained = namesakes(logged), scores[best.trainer.name][0]
    lacks_reward = Role.REWARD in named and Role.REWARD not in best.keys and explained <= len(named)
    if lacks_reward or 2 * explained <= max(len(named), 1):
        best = _read_as(OWN_LOOP, index)
    debug(
        "trainer: %s. Keys and roles explained, of %d: %s", best.trainer.name, len(logged), scores
    )
    placed = {*best.keys.values(), *best.part_keys.values(), *best.part_spread_keys.values()}
    placed.update(
        key for name in best.trainer.other_keys if "*" not in name for key in index.find(name)
    )
    left = index.keys - placed
    # Beside a whole log of a trainer that we know, a key of the user's own may mean anything.
    is_whole = len(best.keys) >= _ROLES_OF_A_WHOLE_LOG and Role.REWARD in best.keys
    guesses = {Role.REWARD: only_reward(logged), **namesakes(left, plainest_only=is_whole)}
    filled = best.keys.keys() | best.formulas.keys()
    return best._replace(
        guesses={r: keys for r, keys in guesses.items() if keys and r not in filled}
    )


def _read_as(trainer: Trainer, index: KeyIndex) -> Choice:
    keys = {role: key for role, names in trainer.keys.items() if (key := index.first(names))}
    formulas: dict[Role, Formula] = {}
    for role, options in trainer.formulas.items():
        for formula in options:
            found = tuple(filter(None, (index.first([name]) for name in formula.keys)))
            if len(found) == len(formula.keys) and role not in keys:
                formulas.setdefault(role, formula._replace(keys=found))
    spreads = index.names(trainer.reward_part_spread) if trainer.reward_part_spread else {}
    parts: dict[str, str] = {}
    for pattern in trainer.reward_parts:
        for key, name in index.names(pattern).items():
            is_statistic = name.rpartition("/")[2].strip(" _").lower() in _NOT_FUNCTIONS
            extends = any(name.startswith(other) and "/" in name[len(other) :] for other in parts)
            if not (is_statistic or extends or key in (*spreads, *parts.values(), *keys.values())):
                parts.setdefault(name, key)
    parts = dict(sorted(parts.items(), key=lambda item: item[1]))
    return Choice(trainer, keys, formulas, parts, {name: key for key, name in spreads.items()})


def _score(choice: Choice, index: KeyIndex) -> tuple[int, int]:
    """A pattern counts once, so that a hundred timers of the user's own outweigh nothing."""
    trainer, roles = choice.trainer, len(choice.keys) + len(choice.formulas)
    others = sum(bool(index.find(pattern)) for pattern in trainer.other_keys)
    # Anyone logs `reward` and `kl_loss`. Only the commonest trainer is chosen for such keys alone.
    names = (
        state_name(name) for each in trainer.keys.values() for name in each if index.find(name)
    )
    is_telling = others or choice.formulas or any("/" in n or len(words(n)) > 2 for n in names)
    if trainer.rank and not is_telling:
        return 0, 0
    return roles + bool(choice.part_keys) + others, roles


def apply_settings(choice: Choice, settings: Mapping[str, object]) -> Choice:
    """Settings can change what a metric means, and which option is the one to turn."""
    trainer, dropped = choice.trainer, set[Role]()
    for variant in trainer.variants:
        when = variant.when
        value = choice.keys.get(when) if isinstance(when, Role) else setting(settings, when)
        if any(_is_same(value, each) for each in variant.values):
            options = {
                name: text for name, text in {**trainer.options, **variant.options}.items() if text
            }
            trainer = trainer._replace(summed=(*trainer.summed, *variant.summed), options=options)
            dropped.update(variant.without)
    return choice._replace(
        trainer=trainer,
        keys={role: key for role, key in choice.keys.items() if role not in dropped},
        guesses={role: keys for role, keys in choice.guesses.items() if role not in dropped},
    )


def setting(settings: Mapping[str, object], name: str) -> object:
    """A setting by its name, also where a script has nested it in tables of its own."""
    if name in settings:
        return settings[name]
    nested = (each for each in settings if each.endswith(f".{name}"))
    return settings.get(min(nested, key=len, default=name))


def _is_same(value: object, other: object) -> bool:
    if isinstance(value, str) and isinstance(other, str):
        return words(value) == words(state_name(other))
    return value == other
