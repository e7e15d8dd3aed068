"""Roles for keys that no trainer's file names, from their words and their values."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import words

_SAME_AS = {
    word: group[0]
    for group in map(
        str.split,
        (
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
        ),
    )
    for word in group
}
# Words that say where or how a value was measured, and leave what it is unchanged.
_NEUTRAL = frozenset(
    "mean train policy actor rollout batch step episode ep all env metrics stats optim grpo "
    "rl objective charts global".split()
)
# With one of these, a key is about a metric, and is not the metric.
_ABOUT = frozenset(
    "std min max var median p50 p90 p95 p99 best running ema smoothed moving cumulative sum "
    "count num n time timing weight coef coeff scale target threshold chosen rejected margins "
    "margin accuracies baseline delta zero eval loss kl profiling".split()
)
_SIDE_REWARDS = frozenset({"format", "length", "penalty", "bonus", "tag", "xml"})


class _Naming(NamedTuple):
    # The sets of words that name the role, the best first, and others that may come with them.
    names: tuple[str, ...]
    extras: str = ""
    fits: Callable[[float], bool] = lambda _: True


def _is_share(value: float) -> bool:
    return 0 <= value <= 1


_NAMINGS = {
    Role.REWARD: _Naming(("reward", "score", "return"), "total raw final overall episodic group"),
    Role.REWARD_STD: _Naming(("reward std", "score std"), "total group", lambda v: v >= 0),
    Role.TIED: _Naming(("zero std", "zero variance", "tied"), "share reward groups", _is_share),
    Role.KL: _Naming(("kl",), "loss ref reference to tokens per"),
    Role.ENTROPY: _Naming(("entropy",), "tokens per response", lambda v: 0 <= v < 20),
    Role.LENGTH: _Naming(("response length", "response tokens", "length"), "", lambda v: v >= 0),
    Role.TRUNCATED: _Naming(("truncated",), "share response", _is_share),
    Role.GRAD_NORM: _Naming(("grad norm", "gradnorm", "gnorm"), "total", lambda v: v >= 0),
    Role.LOSS: _Naming(("loss",), "total pg"),
    Role.LEARNING_RATE: _Naming(("lr", "learning share"), "", lambda v: 0 <= v < 1),
    Role.CLIPPED: _Naming(("clip share", "clipfrac"), "pg", _is_share),
    Role.STEP_TIME: _Naming(("step time",), "per total s", lambda v: v >= 0),
    Role.EVAL_REWARD: _Naming(("eval reward", "eval score", "eval accuracy"), "total"),
    Role.ADVANTAGE_MIN: _Naming(("advantage min",)),
    Role.ADVANTAGE_MAX: _Naming(("advantage max",)),
}
_LEAST_ROWS_OF_A_COUNTER = 10


def _meanings(text: str) -> set[str]:
    return {_SAME_AS.get(word, word) for word in words(text)}


@lru_cache(maxsize=8192)
def role_of(key: str) -> tuple[Role, int] | None:
    """The role that a key's words name beyond doubt, and how far from the best name it is."""
    section, _, last = key.rpartition("/")
    # A section of the user's own, as in `mylib/grad_norm`, changes nothing, unless it is a topic.
    is_own = _meanings(section).isdisjoint(
        _ABOUT | {"reward", "score", "critic", "value", "prompt"}
    )
    for distance, said in enumerate((_meanings(key), *[_meanings(last)] * is_own)):
        for role, naming in _NAMINGS.items():
            for rank, name in enumerate(naming.names):
                needed, extras = set(name.split()), set(naming.extras.split())
                if needed <= said <= needed | extras | _NEUTRAL:
                    return role, 4 * rank + 2 * distance + bool((said & extras) - {"total"})
    return None


def namesakes(keys: Iterable[str], plainest_only: bool = False) -> dict[Role, tuple[str, ...]]:
    """For each role, the keys that name it best."""
    named = {key: found for key in sorted(keys) if (found := role_of(key))}
    best: dict[Role, int] = {}
    for role, distance in named.values():
        if not (plainest_only and distance):
            best[role] = min(distance, best.get(role, distance))
    return {
        role: tuple(key for key, found in named.items() if found == (role, distance))
        for role, distance in best.items()
    }


def reward_candidates(keys: Iterable[str]) -> list[str]:
    """Every key that may be the reward, the likeliest first."""
    kinds = ("reward", "score", "return", "accuracy", "success", "correct", "pass", "win", "solved")
    said = {key: _meanings(key) for key in keys}
    ranks = {
        key: (min(map(kinds.index, meanings.intersection(kinds))), len(meanings), key)
        for key, meanings in said.items()
        if meanings.intersection(kinds) and meanings.isdisjoint(_ABOUT)
    }
    return sorted(ranks, key=ranks.__getitem__)


def only_reward(keys: Iterable[str]) -> tuple[str, ...]:
    """A key like `task_reward` is the reward if nothing else in the log may be."""
    rewards = [key for key in reward_candidates(keys) if "reward" in _meanings(key)]
    alone = len(rewards) == 1 and _meanings(rewards[0]).isdisjoint(_SIDE_REWARDS)
    return tuple(rewards) if alone else ()


def pick(role: Role, keys: Sequence[str], opening: Callable[[str], Sequence[float]]) -> str | None:
    """The key whose first values fit the role. None if none does, or two that differ do."""
    values = {key: [value for value in opening(key) if math.isfinite(value)] for key in keys}
    fitting = [
        key
        for key, each in values.items()
        if all(map(_NAMINGS[role].fits, each)) and not (role is Role.REWARD and _is_sum(each))
    ]
    alike = all(values[key] == values[fitting[0]] for key in fitting)
    return fitting[0] if fitting and alike else None


def _is_sum(values: Sequence[float]) -> bool:
    """Whether values are a running total: each row adds about as much as the first held."""
    if len(values) < _LEAST_ROWS_OF_A_COUNTER or values[0] < 1:
        return False
    return all(later - sooner > values[0] / 2 for sooner, later in pairwise(values))
