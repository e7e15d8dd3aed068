"""Recognising supervised and preference training, the only runs that may lack a reward."""

from collections.abc import Collection, Sequence

from rlwatch_tui.trainers.inference import role_of
from rlwatch_tui.trainers.keys import is_training
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import KeyIndex, words

# What the trainers for SFT, DPO, KTO and reward models log, and no RL trainer does.
_SUPERVISED_KEYS = (
    "mean_token_accuracy",
    "token_acc",
    "perplexity",
    "ppl",
    "gpt_loss",
    "lm loss",
    "rewards/chosen",
    "rewards/margins",
    "chosen_reward",
    "logps/chosen",
)
# What any training logs.
_GENERIC_ROLES = (Role.LOSS, Role.GRAD_NORM, Role.LEARNING_RATE, Role.STEP_TIME)
_BOOKKEEPING = frozenset(
    {"runtime", "second", "flos", "speed", "memory", "tokens", "throughput", "mfu", "time"}
)
# A policy's loss hovers about 0, where a cross-entropy starts well above it.
_MIN_CROSS_ENTROPY = 0.05


def is_supervised(keys: Collection[str], first_losses: Sequence[float]) -> bool:
    if KeyIndex(keys).first(_SUPERVISED_KEYS):
        return True
    if not first_losses or len(keys) < 2 or min(first_losses) < 0:
        return False
    metrics = [key for key in keys if is_training(key) and _BOOKKEEPING.isdisjoint(words(key))]
    # LLaMA-Factory calls the share of pairs that DPO ranks rightly `accuracy`.
    if "accuracy" in metrics and min(first_losses) > _MIN_CROSS_ENTROPY:
        metrics.remove("accuracy")
    return all(map(_has_generic_role, metrics)) and first_losses[0] > _MIN_CROSS_ENTROPY


def _has_generic_role(key: str) -> bool:
    named = role_of(key)
    return named is not None and named.role in _GENERIC_ROLES
