"""Which trainer wrote a log, and which of its keys plays which role."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.text.debug_log import debug
from rlwatch_tui.trainers.inference import best_keys_by_role, only_reward
from rlwatch_tui.trainers.registry import TRAINERS, UNKNOWN_TRAINER
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import KeyIndex, state_name, words
from rlwatch_tui.trainers.trainer import Formula, Trainer, Variant

# What follows `rewards/` in these is a statistic, or DPO's, and not a function's name.
_NOT_FUNCTIONS = frozenset(
    "mean avg total std min max median var chosen rejected margins accuracies".split()
)
# A log that fills this many of a trainer's roles is that trainer's full log.
_ROLES_OF_A_FULL_LOG = 7


class Choice(NamedTuple):
    trainer: Trainer
    # The logged key that plays each role.
    keys: Mapping[Role, str]
    # With the keys as this log spells them.
    formulas: Mapping[Role, Formula]
    # The keys of each reward function's mean and deviation, by the function's name.
    part_keys: Mapping[str, str]
    part_spread_keys: Mapping[str, str]
    # For the roles that are left, the keys whose words name them.
    guesses: Mapping[Role, tuple[str, ...]] = {}


class _Score(NamedTuple):
    # One for each role that is filled, and for each other kind of key that the trainer logs.
    explained: int
    roles: int


def choose(logged: Iterable[str]) -> Choice:
    """The trainer that explains the most keys wins, and then the one that fills the most roles."""
    return _choose(tuple(logged))


@lru_cache(maxsize=64)
def _choose(logged: tuple[str, ...]) -> Choice:
    index = KeyIndex(logged)
    choices = [_read_as(trainer, index) for trainer in TRAINERS]
    scores = {choice.trainer.name: _score(choice, index) for choice in choices}
    best = max(choices, key=lambda choice: scores[choice.trainer.name])
    if not _beats_inference(best, scores[best.trainer.name], logged):
        best = _read_as(UNKNOWN_TRAINER, index)
    shown = {name: tuple(score) for name, score in scores.items()}
    debug("trainer: %s. Keys and roles explained, of %d: %s", best.trainer.name, len(logged), shown)
    return best._replace(guesses=_guesses(best, index, logged))


def _beats_inference(choice: Choice, score: _Score, logged: tuple[str, ...]) -> bool:
    """Whether the trainer explains enough, next to what the keys' words alone would."""
    inferred = best_keys_by_role(logged)
    if Role.REWARD in inferred and Role.REWARD not in choice.keys:
        return score.explained > len(inferred)
    return 2 * score.explained > max(len(inferred), 1)


def _guesses(
    choice: Choice, index: KeyIndex, logged: tuple[str, ...]
) -> dict[Role, tuple[str, ...]]:
    used = {*choice.keys.values(), *choice.part_keys.values(), *choice.part_spread_keys.values()}
    for name in choice.trainer.other_keys:
        if "*" not in name:
            used.update(index.find(name))
    # Beside the full log of a trainer that we know, a key of the user's own may mean anything.
    is_full_log = len(choice.keys) >= _ROLES_OF_A_FULL_LOG and Role.REWARD in choice.keys
    inferred = best_keys_by_role(index.keys - used, plainest_only=is_full_log)
    guesses = {Role.REWARD: only_reward(logged), **inferred}
    filled = choice.keys.keys() | choice.formulas.keys()
    return {role: keys for role, keys in guesses.items() if keys and role not in filled}


def _read_as(trainer: Trainer, index: KeyIndex) -> Choice:
    keys = {}
    for role, names in trainer.keys.items():
        if key := index.first(names):
            keys[role] = key
    formulas = {}
    for role, options in trainer.formulas.items():
        if role not in keys and (formula := _first_usable(options, index)):
            formulas[role] = formula
    spreads = {}
    if trainer.reward_part_spread:
        spreads = index.wildcard_matches(trainer.reward_part_spread)
    part_keys = _reward_parts(trainer, index, taken={*spreads, *keys.values()})
    part_spread_keys = {name: key for key, name in spreads.items()}
    return Choice(trainer, keys, formulas, part_keys, part_spread_keys)


def _first_usable(formulas: Iterable[Formula], index: KeyIndex) -> Formula | None:
    """The first formula whose keys are all logged, with the keys as the log spells them."""
    for formula in formulas:
        lookups = [index.first([name]) for name in formula.keys]
        found = tuple(key for key in lookups if key)
        if len(found) == len(formula.keys):
            return formula._replace(keys=found)
    return None


def _reward_parts(trainer: Trainer, index: KeyIndex, taken: set[str]) -> dict[str, str]:
    """The key of each reward function's mean, by the function's name."""
    parts: dict[str, str] = {}
    for pattern in trainer.reward_parts:
        for key, name in index.wildcard_matches(pattern).items():
            if key in taken or name in parts:
                continue
            section, _, last_part = name.rpartition("/")
            is_statistic = last_part.strip(" _").lower() in _NOT_FUNCTIONS
            is_detail = any(section[: end + 1] in parts for end in range(len(section)))
            if not (is_statistic or is_detail):
                parts[name] = key
                taken.add(key)
    return dict(sorted(parts.items(), key=lambda item: item[1]))


def _score(choice: Choice, index: KeyIndex) -> _Score:
    """A pattern counts once, so that a hundred timers of the user's own outweigh nothing."""
    trainer = choice.trainer
    others = len([pattern for pattern in trainer.other_keys if index.find(pattern)])
    # Anyone logs `reward` and `kl_loss`. Only the commonest trainer is chosen for such keys alone.
    is_commonest = trainer.rank == 0
    if not (is_commonest or others or choice.formulas or _has_distinctive_key(trainer, index)):
        return _Score(explained=0, roles=0)
    roles = len(choice.keys) + len(choice.formulas)
    explained = roles + others
    if choice.part_keys:
        explained += 1
    return _Score(explained, roles)


def _has_distinctive_key(trainer: Trainer, index: KeyIndex) -> bool:
    """Whether the log holds one of the trainer's keys that has a section, or three words."""
    for names in trainer.keys.values():
        for name in filter(index.find, names):
            key = state_name(name)
            if "/" in key or len(words(key)) > 2:
                return True
    return False


def apply_settings(choice: Choice, settings: Mapping[str, object]) -> Choice:
    """Settings can change what a metric means, and which option is the one to turn."""
    trainer = choice.trainer
    dropped: set[Role] = set()
    for variant in trainer.variants:
        if _applies(variant, choice, settings):
            merged = {**trainer.options, **variant.options}
            options = {name: text for name, text in merged.items() if text}
            trainer = trainer._replace(summed=(*trainer.summed, *variant.summed), options=options)
            dropped.update(variant.without)
    return choice._replace(
        trainer=trainer,
        keys={role: key for role, key in choice.keys.items() if role not in dropped},
        guesses={role: keys for role, keys in choice.guesses.items() if role not in dropped},
    )


def _applies(variant: Variant, choice: Choice, settings: Mapping[str, object]) -> bool:
    when = variant.when
    actual = choice.keys.get(when) if isinstance(when, Role) else setting(settings, when)
    return any(_is_same(actual, value) for value in variant.values)


def setting(settings: Mapping[str, object], name: str) -> object:
    """A setting by its name, also where a script has nested it in tables of its own."""
    if name in settings:
        return settings[name]
    nested = (path for path in settings if path.endswith(f".{name}"))
    return settings.get(min(nested, key=len, default=name))


def _is_same(value: object, other: object) -> bool:
    if isinstance(value, str) and isinstance(other, str):
        return words(value) == words(state_name(other))
    return value == other
