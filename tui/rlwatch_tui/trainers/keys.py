"""What can be said of a key before it is known which trainer wrote it."""

from fnmatch import fnmatchcase
from functools import lru_cache

from rlwatch_tui.trainers.inference import role_of
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.spelling import state_name, words

# Every key that plays a role for some trainer.
TRAINERS_KEYS = frozenset(
    state_name(key) for trainer in TRAINERS for keys in trainer.keys.values() for key in keys
)
_KNOWN_WORDS = frozenset(map(words, TRAINERS_KEYS))
NULL_IS_NAN = frozenset(key for trainer in TRAINERS for key in trainer.null_is_nan)
EPOCH_KEY = "epoch"
# Found in the row with which transformers sums up a finished run.
SUMMARY_KEY = "train_runtime"

_EVALUATION_PREFIXES = tuple(
    {prefix for trainer in TRAINERS for prefix in trainer.evaluation_prefixes}
)
# The keys that some trainer is known to log in training, whatever their prefix means to others.
_TRAINING_KEYS = frozenset(
    key
    for trainer in TRAINERS
    for keys in (
        *trainer.keys.values(),
        *(formula.keys for formulas in trainer.formulas.values() for formula in formulas),
        trainer.other_keys,
    )
    for key in keys
    if key.startswith(trainer.training_prefixes)
)
_HELP = {pattern: text for trainer in TRAINERS for pattern, text in trainer.key_help.items()}
_BOOKKEEPING = tuple(pattern for trainer in TRAINERS for pattern in trainer.bookkeeping)
KEY_NAMES = {key: name for trainer in TRAINERS for key, name in trainer.key_names.items()}
TOTAL_TOKEN_KEYS = tuple(key for trainer in TRAINERS for key in trainer.total_token_keys)
STEP_TOKEN_KEYS = tuple(key for trainer in TRAINERS for key in trainer.step_token_keys)
# Counters that evaluation rows and training rows both carry.
_SHARED_KEYS = frozenset({EPOCH_KEY, *TOTAL_TOKEN_KEYS})


@lru_cache(maxsize=8192)
def is_known(key: str) -> bool:
    """Whether a key plays a role for some trainer, or its words name one."""
    return words(key) in _KNOWN_WORDS or role_of(key) is not None


def is_evaluation(key: str) -> bool:
    return key.startswith(_EVALUATION_PREFIXES) and key not in _TRAINING_KEYS


def is_training(key: str) -> bool:
    return not is_evaluation(key) and key not in _SHARED_KEYS


def evaluation_key(key: str) -> str:
    """The key under which a training metric is logged when it is measured on held-out data."""
    return f"eval_{key}"


@lru_cache(maxsize=8192)
def is_bookkeeping(key: str) -> bool:
    return any(_matches(key, pattern) for pattern in _BOOKKEEPING)


def _matches(key: str, pattern: str) -> bool:
    # The plain test first, since most patterns then need not be compiled at launch.
    return all(part in key for part in pattern.split("*")) and fnmatchcase(key, pattern)


@lru_cache(maxsize=8192)
def key_help(key: str) -> str:
    for pattern, text in _HELP.items():
        if _matches(key, pattern):
            return text
    return ""
