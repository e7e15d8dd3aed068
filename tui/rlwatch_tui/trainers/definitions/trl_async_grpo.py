"""TRL's AsyncGRPOTrainer, which has no reference model. Checked against TRL 1.20."""

from rlwatch_tui.trainers.definitions.trl import GRPO_OPTIONS, TRANSFORMERS_OPTIONS
from rlwatch_tui.trainers.definitions.trl import TRAINER as TRL
from rlwatch_tui.trainers.roles import Role

_SHARED_OPTIONS = ("group_size", "length_cap", "upper_clip", "top_p", "show_completions")

TRAINER = TRL._replace(
    name="TRL AsyncGRPO",
    keys={
        **{role: keys for role, keys in TRL.keys.items() if role is not Role.KL},
        Role.TIED: ("frac_zero_std_groups",),
        Role.REWARD_STD: ("reward_group_std",),
        Role.STEP_TIME: ("perf/step_s",),
    },
    other_keys=("reward_trained", "sample/staleness_mean", "perf/rollout_wait_s"),
    reward_parts=("rewards/*/mean",),
    reward_part_spread="rewards/*/group_std",
    key_help={
        "rewards/*/group_std": "Spread of one reward function in a group. At 0 it teaches nothing.",
        "sample/staleness_*": "Updates of the policy between sampling and training.",
    },
    options={
        **TRANSFORMERS_OPTIONS,
        **{name: GRPO_OPTIONS[name] for name in _SHARED_OPTIONS},
    },
    variants=(),
    how_to_log={},
    rank=1,
)
