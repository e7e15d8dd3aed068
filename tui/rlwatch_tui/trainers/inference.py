"""Roles for keys that no trainer's file names, from their words and their values."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import words

# Each word stands for the first of its line.
_SYNONYMS = (
    "reward rewards rew",
    "score scores",
    "kl div divergence kld",
    "return returns",
    "mean avg average",
    "std stdev stddev",
    "length len lengths lens",
    "response responses resp completion completions generation gen generated output answer",
    "grad gradient grads",
    "eval val validation evaluation test valid",
    "accuracy acc",
    "advantage advantages adv",
    "truncated truncation trunc",
    "share frac fraction ratio rate",
    "tokens token",
    "train training",
    "time seconds secs sec duration",
)
_CANONICAL = {word: line.split()[0] for line in _SYNONYMS for word in line.split()}
# Words that say where or how a value was measured, and leave what it is unchanged.
_NEUTRAL = frozenset(
    "mean train policy actor rollout batch step episode ep all env metrics stats optim grpo "
    "rl objective charts global".split()
)
# With one of these, a key is derived from a metric or related to it, and is not the metric.
_MODIFIERS = frozenset(
    "std min max var median p50 p90 p95 p99 best running ema smoothed moving cumulative sum "
    "count num n time timing weight coef coeff scale target threshold chosen rejected margins "
    "margin accuracies baseline delta zero eval loss kl profiling".split()
)
# A section with one of these words changes what the keys under it mean.
_TOPICS = _MODIFIERS | {"reward", "score", "critic", "value", "prompt"}
# Words for what may be the reward, the likeliest first.
_REWARD_WORDS = "reward score return accuracy success correct pass win solved".split()
_SIDE_REWARDS = frozenset({"format", "length", "penalty", "bonus", "tag", "xml"})


class _Naming(NamedTuple):
    # The sets of words that name the role, the best first.
    names: tuple[str, ...]
    # Other words that may come with them.
    extras: str = ""
    # Whether a value is possible for the role.
    is_plausible: Callable[[float], bool] = lambda _: True


def _is_share(value: float) -> bool:
    return 0 <= value <= 1


def _is_not_negative(value: float) -> bool:
    return value >= 0


_NAMINGS = {
    Role.REWARD: _Naming(("reward", "score", "return"), "total raw final overall episodic group"),
    Role.REWARD_STD: _Naming(("reward std", "score std"), "total group", _is_not_negative),
    Role.TIED: _Naming(("zero std", "zero variance", "tied"), "share reward groups", _is_share),
    Role.KL: _Naming(("kl",), "loss ref reference to tokens per"),
    Role.ENTROPY: _Naming(("entropy",), "tokens per response", lambda v: 0 <= v < 20),
    Role.LENGTH: _Naming(("response length", "response tokens", "length"), "", _is_not_negative),
    Role.TRUNCATED: _Naming(("truncated",), "share response", _is_share),
    Role.GRAD_NORM: _Naming(("grad norm", "gradnorm", "gnorm"), "total", _is_not_negative),
    Role.LOSS: _Naming(("loss",), "total pg"),
    Role.LEARNING_RATE: _Naming(("lr", "learning share"), "", lambda v: 0 <= v < 1),
    Role.CLIPPED: _Naming(("clip share", "clipfrac"), "pg", _is_share),
    Role.STEP_TIME: _Naming(("step time",), "per total s", _is_not_negative),
    Role.EVAL_REWARD: _Naming(("eval reward", "eval score", "eval accuracy"), "total"),
    Role.ADVANTAGE_MIN: _Naming(("advantage min",)),
    Role.ADVANTAGE_MAX: _Naming(("advantage max",)),
}
_MIN_ROWS_OF_A_TOTAL = 10


def _canonical_words(text: str) -> set[str]:
    return {_CANONICAL.get(word, word) for word in words(text)}


class NamedRole(NamedTuple):
    role: Role
    # How far the key is from the role's best name. 0 is the plainest.
    distance: int


@lru_cache(maxsize=8192)
def role_of(key: str) -> NamedRole | None:
    """The role that a key's words name beyond doubt."""
    if named := _role_named_by(_canonical_words(key)):
        return named
    # A section of the user's own, as in `mylib/grad_norm`, changes nothing, unless it is a topic.
    section, _, last_part = key.rpartition("/")
    if not _canonical_words(section).isdisjoint(_TOPICS):
        return None
    if named := _role_named_by(_canonical_words(last_part)):
        return named._replace(distance=named.distance + 2)
    return None


def _role_named_by(key_words: set[str]) -> NamedRole | None:
    """A worse name adds 4 to the distance and extra words 1, so a section's 2 falls between."""
    for role, naming in _NAMINGS.items():
        extras = set(naming.extras.split())
        for rank, name in enumerate(naming.names):
            needed = set(name.split())
            if needed <= key_words <= needed | extras | _NEUTRAL:
                distance = 4 * rank
                if (key_words & extras) - {"total"}:
                    distance += 1
                return NamedRole(role, distance)
    return None


def best_keys_by_role(
    keys: Iterable[str], plainest_only: bool = False
) -> dict[Role, tuple[str, ...]]:
    """For each role, the keys that name it best."""
    distances_by_role: dict[Role, dict[str, int]] = {}
    for key in sorted(keys):
        named = role_of(key)
        if named and not (plainest_only and named.distance):
            distances_by_role.setdefault(named.role, {})[key] = named.distance
    best = {}
    for role, distances in distances_by_role.items():
        nearest = min(distances.values())
        best[role] = tuple(key for key, distance in distances.items() if distance == nearest)
    return best


def reward_candidates(keys: Iterable[str]) -> list[str]:
    """Every key that may be the reward, the likeliest first."""
    ranks = {}
    for key in keys:
        key_words = _canonical_words(key)
        reward_words = key_words.intersection(_REWARD_WORDS)
        if reward_words and key_words.isdisjoint(_MODIFIERS):
            ranks[key] = (min(map(_REWARD_WORDS.index, reward_words)), len(key_words), key)
    return sorted(ranks, key=ranks.__getitem__)


def only_reward(keys: Iterable[str]) -> tuple[str, ...]:
    """A key like `task_reward` is the reward if nothing else in the log may be."""
    rewards = [key for key in reward_candidates(keys) if "reward" in _canonical_words(key)]
    if len(rewards) == 1 and _canonical_words(rewards[0]).isdisjoint(_SIDE_REWARDS):
        return tuple(rewards)
    return ()


def pick(role: Role, keys: Sequence[str], opening: Callable[[str], Sequence[float]]) -> str | None:
    """The key whose first values, as `opening` gives them, fit the role.

    None if no key's do, or if two keys with different values fit.
    """
    values = {key: list(filter(math.isfinite, opening(key))) for key in keys}
    fitting = [key for key in values if _fit_role(values[key], role)]
    if fitting and all(values[key] == values[fitting[0]] for key in fitting):
        return fitting[0]
    return None


def _fit_role(values: Sequence[float], role: Role) -> bool:
    if role is Role.REWARD and _is_running_total(values):
        return False
    return all(map(_NAMINGS[role].is_plausible, values))


def _is_running_total(values: Sequence[float]) -> bool:
    """In a running total, each row adds about as much as the first held."""
    if len(values) < _MIN_ROWS_OF_A_TOTAL or values[0] < 1:
        return False
    return all(later - sooner > values[0] / 2 for sooner, later in pairwise(values))
