"""Which keys count steps, and which of several is the run's own."""

from functools import lru_cache

from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.spelling import words

# In order of preference. Beside `global_step`, `step` counts within an epoch, or calls to a logger.
_NAMED = (
    *dict.fromkeys(key for trainer in TRAINERS for key in trainer.step_keys),
    *("global_step", "step", "steps", "iteration", "iter"),
)
# W&B's and trackio's own counter, which is the step only where the trainer logs none.
CALLS_KEY = "_step"
OTHER_COUNTERS = frozenset(key for trainer in TRAINERS for key in trainer.other_counters)

_UNITS = ("step", "iteration", "iter", "update", "batch", "round", "episode")
_SUFFIXES = frozenset({"index", "idx", "id", "number", "num", "no"})
# In the order in which they are likely to count the updates of the policy.
_OWNERS = (
    *("global", "grpo", "rl", "ppo", "rollout", "outer", "training", "train", "trainer"),
    *("optimizer", "optim", "current", "system", "progress"),
)
_EVALUATION_OWNERS = frozenset({"eval", "val", "validation", "test"})


def is_named_counter(key: str) -> bool:
    """Such a key is never a metric. Any other is one, unless it is needed for the step."""
    return key in _NAMED or key == CALLS_KEY


def is_evaluation_counter(key: str) -> bool:
    return not _EVALUATION_OWNERS.isdisjoint(words(key))


@lru_cache(maxsize=8192)
def counter_rank(key: str) -> tuple[int, ...] | None:
    """Lower is likelier to be the run's step. None for a key that counts no steps."""
    if is_named_counter(key):
        return (0, _NAMED.index(key)) if key in _NAMED else (3,)
    said = words(key)
    *owners, unit = (said[:-1] if len(said) > 1 and said[-1] in _SUFFIXES else said) or ("",)
    if unit not in _UNITS or not all(w in _OWNERS or w in _EVALUATION_OWNERS for w in owners):
        return None
    if is_evaluation_counter(key):
        return (2,)
    owner = min(map(_OWNERS.index, owners), default=len(_OWNERS))
    return 1, _UNITS.index(unit), owner
