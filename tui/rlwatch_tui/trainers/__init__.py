"""Which key plays which role in which trainer."""

import fnmatch
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from rlwatch_tui.trainers.roles import Role


class Trainer(NamedTuple):
    name: str
    # Any one of these keys tells that this trainer wrote the log.
    telltales: tuple[str, ...]
    # For each role, its keys in order of preference; `*` matches anything.
    keys: Mapping[Role, tuple[str, ...]]
    # Matches the mean of one reward function, and captures the function's name.
    reward_part: re.Pattern[str] | None = None
    # Roughly how many tokens its KL is summed over. Most trainers log the mean for one token.
    kl_tokens: int = 1

    def cast(self, logged: Collection[str]) -> dict[Role, str]:
        found = {role: _first_logged(choices, logged) for role, choices in self.keys.items()}
        return {role: key for role, key in found.items() if key}


def _first_logged(choices: tuple[str, ...], logged: Collection[str]) -> str | None:
    for choice in choices:
        if choice in logged:
            return choice
        if "*" in choice and (matches := fnmatch.filter(logged, choice)):
            return min(matches)
    return None


# GRPO and RLOO in every TRL version, and Unsloth, which patches TRL's trainer. It is also the
# fallback, so each role ends with the names that people give it in logs of their own.
TRL = Trainer(
    "TRL",
    telltales=(),
    keys={
        Role.REWARD: ("reward", "reward_mean", "mean_reward", "avg_reward", "reward/mean"),
        Role.KL: ("kl", "kl_div", "kl_divergence"),
        Role.TIED: ("frac_reward_zero_std",),
        Role.REWARD_STD: ("reward_std", "std_reward", "reward/std"),
        Role.ENTROPY: ("entropy",),
        Role.LENGTH: ("completions/mean_length", "completion_length", "response_length"),
        Role.TRUNCATED: ("completions/clipped_ratio",),
        Role.GRAD_NORM: ("grad_norm",),
        Role.LOSS: ("loss",),
        Role.EVAL_REWARD: ("eval_reward",),
        Role.LEARNING_RATE: ("learning_rate", "lr"),
        Role.CLIPPED: ("clip_ratio/region_mean", "clip_ratio"),
        Role.STEP_TIME: ("step_time",),
        Role.SAMPLER_GAP: ("sampling/sampling_logp_difference/mean",),
        Role.SAMPLER_RATIO: ("sampling/importance_sampling_ratio/mean",),
    },
    # The names left out are DPO's and KTO's statistics, not reward functions.
    reward_part=re.compile(
        r"rewards/(?!(?:chosen|rejected|margins|accuracies)$)(.+?)(?<!/std)(?:/mean)?"
    ),
)

# TRL's PPOTrainer, and its RLOOTrainer from before that took GRPO's names.
TRL_PPO = Trainer(
    "TRL PPO",
    telltales=("objective/rlhf_reward", "objective/scores"),
    keys={
        Role.REWARD: ("objective/scores", "objective/rlhf_reward"),
        Role.KL: ("objective/kl",),
        Role.ENTROPY: ("policy/entropy_avg",),
        Role.LOSS: ("loss/policy_avg",),
        Role.LEARNING_RATE: ("lr",),
        Role.CLIPPED: ("policy/clipfrac_avg",),
    },
    kl_tokens=50,
)

SWIFT = Trainer(
    "ms-swift",
    telltales=("train_speed(s/it)", "train_speed(iter/s)", "entropy/mean", "rollout_correction/kl"),
    keys={
        **TRL.keys,
        Role.ENTROPY: ("entropy/mean",),
        Role.SAMPLER_GAP: ("rollout_correction/log_ppl_abs_diff",),
    },
    reward_part=TRL.reward_part,
)

VERL = Trainer(
    "verl",
    telltales=("critic/score/mean", "critic/rewards/mean", "actor/pg_loss"),
    keys={
        # The score is the reward before any KL penalty.
        Role.REWARD: ("critic/score/mean", "critic/rewards/mean"),
        # `actor/ppo_kl` compares with the previous policy, not with the reference.
        Role.KL: ("actor/kl_loss", "actor/reward_kl_penalty", "critic/kl"),
        Role.ENTROPY: ("actor/entropy", "actor/entropy_loss"),
        Role.LENGTH: ("response_length/mean",),
        Role.TRUNCATED: ("response_length/clip_ratio",),
        Role.GRAD_NORM: ("actor/grad_norm",),
        Role.LOSS: ("actor/pg_loss",),
        Role.EVAL_REWARD: ("val-core/*/reward/mean@*", "val-core/*/mean@*", "val/test_score/*"),
        Role.LEARNING_RATE: ("actor/lr",),
        Role.CLIPPED: ("actor/pg_clipfrac",),
        Role.STEP_TIME: ("timing_s/step", "perf/time_per_step"),
        Role.SAMPLER_PROBABILITY_GAP: ("training/rollout_probs_diff_mean",),
        Role.ADVANTAGE_MIN: ("critic/advantages/min",),
        Role.ADVANTAGE_MAX: ("critic/advantages/max",),
    },
)

OPENRLHF = Trainer(
    "OpenRLHF",
    telltales=("actor_lr", "rollout/reward_mean", "group_reward_std"),
    keys={
        Role.REWARD: ("reward", "rollout/reward_mean"),
        Role.KL: ("kl",),
        Role.REWARD_STD: ("group_reward_std", "rollout/reward_std"),
        Role.ENTROPY: ("entropy_loss",),
        Role.LENGTH: ("rollout/response_length_mean", "response_length"),
        Role.TRUNCATED: ("rollout/truncated_rate",),
        Role.GRAD_NORM: ("actor_grad_norm",),
        Role.LOSS: ("policy_loss",),
        Role.EVAL_REWARD: ("eval_*_pass1",),
        Role.LEARNING_RATE: ("actor_lr",),
        Role.CLIPPED: ("ppo_clip_ratio",),
        Role.STEP_TIME: ("timing/step_total",),
    },
)

# The first whose telltale is logged wins.
TRAINERS = (VERL, OPENRLHF, TRL_PPO, SWIFT, TRL)
KNOWN_KEYS = frozenset(key for each in TRAINERS for keys in each.keys.values() for key in keys)


def recognise(keys: Collection[str]) -> Trainer:
    return next((each for each in TRAINERS if any(key in keys for key in each.telltales)), TRL)
