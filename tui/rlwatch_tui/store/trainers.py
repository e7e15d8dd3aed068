"""Which key plays which role in which trainer."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from rlwatch_tui.store.roles import Role


@dataclass(frozen=True)
class Trainer:
    name: str
    # Any one of these keys tells that this trainer wrote the log.
    telltales: tuple[str, ...]
    # For each role, its keys in order of preference.
    keys: Mapping[Role, tuple[str, ...]]
    # Matches the mean of one reward function, and captures the function's name.
    reward_part: re.Pattern[str] | None = None


TRL = Trainer(
    "TRL",
    telltales=(),
    keys={
        Role.REWARD: ("reward",),
        Role.KL: ("kl",),
        Role.TIED: ("frac_reward_zero_std",),
        Role.REWARD_STD: ("reward_std",),
        Role.ENTROPY: ("entropy",),
        Role.LENGTH: ("completions/mean_length", "completion_length"),
        Role.TRUNCATED: ("completions/clipped_ratio",),
        Role.GRAD_NORM: ("grad_norm",),
        Role.LOSS: ("loss",),
        Role.EVAL_REWARD: ("eval_reward",),
        Role.LEARNING_RATE: ("learning_rate",),
        Role.CLIPPED: ("clip_ratio/region_mean", "clip_ratio"),
        Role.STEP_TIME: ("step_time",),
    },
    # The names left out are DPO's and KTO's statistics, not reward functions.
    reward_part=re.compile(
        r"rewards/(?!(?:chosen|rejected|margins|accuracies)$)(.+?)(?<!/std)(?:/mean)?"
    ),
)

# The first whose telltale is logged wins.
TRAINERS: tuple[Trainer, ...] = ()


def recognise(keys: Collection[str]) -> Trainer:
    return next((each for each in TRAINERS if any(key in keys for key in each.telltales)), TRL)
