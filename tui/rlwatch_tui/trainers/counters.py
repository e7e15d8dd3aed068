"""Which keys count steps, and which of several is the run's own."""

from functools import lru_cache

from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.spelling import words

_TRAINER_COUNTERS = dict.fromkeys(key for trainer in TRAINERS for key in trainer.step_keys)
# In order of preference. Beside `global_step`, `step` counts within an epoch, or calls to a logger.
_NAMED = (*_TRAINER_COUNTERS, "global_step", "step", "steps", "iteration", "iter")
# W&B's and trackio's own counter, which is the step only where the trainer logs none.
CALLS_KEY = "_step"
# As likely a quantity, such as the turns of an episode, as a counter.
DOUBTFUL_COUNTER = "steps"
# Keys that count something other than the run's steps.
OTHER_COUNTERS = frozenset(key for trainer in TRAINERS for key in trainer.other_counters)

# Any other counter's key is some qualifiers, a unit, and perhaps a suffix: `train_batch_idx`.
_UNITS = ("step", "iteration", "iter", "update", "batch", "round", "episode")
_SUFFIXES = frozenset({"index", "idx", "id", "number", "num", "no"})
# In the order in which they are likely to count the updates of the policy.
_QUALIFIERS = (
    "global grpo rl ppo rollout outer training train trainer "
    "optimizer optim current system progress"
).split()
_EVALUATION_QUALIFIERS = frozenset({"eval", "val", "validation", "test"})


def is_named_counter(key: str) -> bool:
    """Such a key is never a metric. Any other counter is one, unless it gives the step."""
    return key != DOUBTFUL_COUNTER and (key in _NAMED or key == CALLS_KEY)


def is_evaluation_counter(key: str) -> bool:
    return not _EVALUATION_QUALIFIERS.isdisjoint(words(key))


@lru_cache(maxsize=8192)
def counter_rank(key: str) -> tuple[int, ...] | None:
    """Lower is likelier to be the run's step. None for a key that counts no steps."""
    if key in _NAMED:
        return 0, _NAMED.index(key)
    if key == CALLS_KEY:
        return (3,)
    key_words = words(key)
    if len(key_words) > 1 and key_words[-1] in _SUFFIXES:
        key_words = key_words[:-1]
    if not key_words or key_words[-1] not in _UNITS:
        return None
    *qualifiers, unit = key_words
    if not all(word in _QUALIFIERS or word in _EVALUATION_QUALIFIERS for word in qualifiers):
        return None
    if is_evaluation_counter(key):
        return (2,)
    best_qualifier = min(map(_QUALIFIERS.index, qualifiers), default=len(_QUALIFIERS))
    return 1, _UNITS.index(unit), best_qualifier
