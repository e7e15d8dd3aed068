"""Keys as words, so that `critic/score/mean`, `critic_score_mean` and `Critic Score Mean` match."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]?[a-z]+[0-9]*|[A-Z]+[0-9]*(?![a-z])|[0-9]+|[^\W_]+|\*")
_METRIC_WORDS = frozenset(
    {"reward", "rewards", "score", "scores", "return", "loss", "kl", "entropy", "grad"}
)


@lru_cache(maxsize=16384)
def words(key: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(key))


def names_a_metric(key: str) -> bool:
    """Whether a key is of a kind that only a training log holds."""
    return not _METRIC_WORDS.isdisjoint(words(key))
