"""ms-swift's GRPO, which is built on TRL's. Checked against ms-swift 4.6."""

from rlwatch_tui.trainers.definitions.trl import GRPO_OPTIONS
from rlwatch_tui.trainers.definitions.trl import TRAINER as TRL
from rlwatch_tui.trainers.roles import Role

TRAINER = TRL._replace(
    name="ms-swift",
    keys={
        **TRL.keys,
        Role.ENTROPY: ("entropy/mean",),
        Role.SAMPLER_GAP: ("rollout_correction/log_ppl_abs_diff",),
    },
    other_keys=("train_speed(s/it)", "train_speed(iter/s)", "memory(GiB)", "rollout_correction/*"),
    step_keys=("global_step/max_steps",),
    hides_nan_loss=False,
    options={
        **{
            option: "--" + name.replace("=True", " true").replace("=", " ")
            for option, name in GRPO_OPTIONS.items()
        },
        "bf16": "--torch_dtype bfloat16",
        "drop_tied": "--dynamic_sample true",
        "mask_truncated": "--overlong_filter true",
        "token_loss": "--loss_type dapo",
        "correct_sampler": "--rollout_importance_sampling_mode token_truncate",
    },
    how_to_log={
        Role.KL: "--beta above 0",
        Role.ENTROPY: "--log_entropy true",
        Role.SAMPLER_GAP: "--log_rollout_offpolicy_metrics true",
        Role.EVAL_REWARD: "--eval_steps",
    },
    rank=1,
)
