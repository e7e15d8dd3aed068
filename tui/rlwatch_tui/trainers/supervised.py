"""Recognising supervised and preference training, the only runs that may lack a reward."""

from collections.abc import Collection, Sequence

from rlwatch_tui.trainers.inference import role_of
from rlwatch_tui.trainers.keys import is_training
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import KeyIndex, words

# What the trainers for SFT, DPO, KTO and reward models log, and no RL trainer does.
_MARKS = (
    *("mean_token_accuracy", "token_acc", "perplexity", "ppl", "gpt_loss", "lm loss"),
    *("rewards/chosen", "rewards/margins", "chosen_reward", "logps/chosen"),
)
_PLAIN_ROLES = (Role.LOSS, Role.GRAD_NORM, Role.LEARNING_RATE, Role.STEP_TIME)
_BOOKKEEPING = frozenset(
    {"runtime", "second", "flos", "speed", "memory", "tokens", "throughput", "mfu", "time"}
)
# A policy's loss hovers about 0, where a cross-entropy starts well above it.
_LEAST_CROSS_ENTROPY = 0.05


def is_supervised(keys: Collection[str], first_losses: Sequence[float]) -> bool:
    if KeyIndex(keys).first(_MARKS):
        return True
    others = [key for key in keys if is_training(key) and _BOOKKEEPING.isdisjoint(words(key))]
    if not first_losses or len(keys) < 2 or min(first_losses) < 0:
        return False
    # LLaMA-Factory calls the share of pairs that DPO ranks rightly `accuracy`.
    if "accuracy" in others and min(first_losses) > _LEAST_CROSS_ENTROPY:
        others.remove("accuracy")
    plain = all((role_of(key) or (None,))[0] in _PLAIN_ROLES for key in others)
    return plain and first_losses[0] > _LEAST_CROSS_ENTROPY
