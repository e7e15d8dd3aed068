"""What can be said of a key before it is known which trainer wrote it."""

from fnmatch import fnmatchcase
from functools import lru_cache

from rlwatch_tui.trainers.inference import role_of
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.spelling import state_name, words

TRAINERS_KEYS = frozenset(
    state_name(key) for each in TRAINERS for keys in each.keys.values() for key in keys
)
_KNOWN = frozenset(map(words, TRAINERS_KEYS))
NULL_IS_NAN = frozenset(key for trainer in TRAINERS for key in trainer.null_is_nan)
EPOCH_KEY = "epoch"
# Found in the row with which transformers sums up a finished run.
SUMMARY_KEY = "train_runtime"

_EVALUATION_PREFIXES = tuple({start for each in TRAINERS for start in each.evaluation_prefixes})
_HELP = {pattern: text for each in TRAINERS for pattern, text in each.key_help.items()}
_BOOKKEEPING = tuple(pattern for each in TRAINERS for pattern in each.bookkeeping)
KEY_NAMES = {key: name for each in TRAINERS for key, name in each.key_names.items()}
TOTAL_TOKEN_KEYS = tuple(key for each in TRAINERS for key in each.total_token_keys)
STEP_TOKEN_KEYS = tuple(key for each in TRAINERS for key in each.step_token_keys)
# Counters that evaluation rows and training rows both carry.
_SHARED_KEYS = frozenset({EPOCH_KEY, *TOTAL_TOKEN_KEYS})


@lru_cache(maxsize=8192)
def is_known(key: str) -> bool:
    """Whether a key plays a role for some trainer, or its words name one."""
    return words(key) in _KNOWN or role_of(key) is not None


def is_evaluation(key: str) -> bool:
    return key.startswith(_EVALUATION_PREFIXES)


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
    return next((text for pattern, text in _HELP.items() if _matches(key, pattern)), "")
