"""ms-swift's GRPO, which is built on TRL's. Checked against ms-swift 4.6."""

from rlwatch_tui.trainers.definitions.trl import ALREADY_BY_TOKEN, CHECKPOINT, GRPO_OPTIONS
from rlwatch_tui.trainers.definitions.trl import TRAINER as TRL
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Restart, Variant
from rlwatch_tui.trainers.work import Gauge


def _as_flag(option: str) -> str:
    """TRL's `bf16=True` is `--bf16 true` on ms-swift's command line."""
    return "--" + option.replace("=True", " true").replace("=", " ")


TRAINER = TRL._replace(
    name="ms-swift",
    keys={
        **TRL.keys,
        Role.ENTROPY: ("entropy/mean",),
        Role.SAMPLER_GAP: ("rollout_correction/log_ppl_abs_diff",),
    },
    # The speed is listed so that it scores two points. A run on a CPU logs no memory, and one
    # point would only tie with the one that TRL gets for `completions/max_length`.
    other_keys=(
        "train_speed(*)",
        "train_speed(s/it)",
        "train_speed(iter/s)",
        "memory(GiB)",
        "rollout_correction/*",
    ),
    step_keys=("global_step/max_steps",),
    gauges={Gauge.TURNS: ("num_turns",), Gauge.GPU_MEMORY: ("memory(GiB)",)},
    hides_nan_loss=False,
    options={
        **{name: _as_flag(option) for name, option in GRPO_OPTIONS.items()},
        "bf16": "--torch_dtype bfloat16",
        "drop_tied": "--dynamic_sample true",
        "mask_truncated": "--overlong_filter true",
        "token_loss": "--loss_type dapo",
        "correct_sampler": "--rollout_importance_sampling_mode token_truncate",
    },
    # Unlike TRL, it tests each group for a tie however rewards are scaled.
    variants=(Variant("kl_in_reward", (True,), summed=(Role.KL,)), ALREADY_BY_TOKEN),
    how_to_log={
        Role.KL: "--beta above 0",
        Role.ENTROPY: "--log_entropy true",
        Role.SAMPLER_GAP: "--log_rollout_offpolicy_metrics true",
        Role.EVAL_REWARD: "--eval_steps",
    },
    text_settings=("advantage_estimator", "rlhf_type", "rollout_importance_sampling_mode"),
    settings_files=("args.json",),
    checkpoints=(
        CHECKPOINT._replace(
            resume=Restart(
                "--resume_from_checkpoint {path}",
                "It writes to a new folder, unless you add --add_version false. "
                "The checkpoint's learning rate overrules a new one.",
            ),
            from_weights=Restart("--model {path}", "For LoRA, use --adapters instead."),
        ),
    ),
    log_files=("logging.jsonl",),
    rank=1,
)
