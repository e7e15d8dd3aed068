"""ms-swift's GRPO on Megatron. Checked against ms-swift 4.6."""

from rlwatch_tui.trainers.definitions.ms_swift import TRAINER as SWIFT
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import CheckpointLayout, Restart

_NOT_LOGGED = (Role.TRUNCATED, Role.STEP_TIME)

TRAINER = SWIFT._replace(
    name="ms-swift Megatron",
    keys={
        **{role: keys for role, keys in SWIFT.keys.items() if role not in _NOT_LOGGED},
        Role.ENTROPY: ("entropy/entropy_mean",),
    },
    # What sets it apart is that it logs the longest completion but not the truncated share.
    other_keys=(*SWIFT.other_keys, "completions/max_length"),
    step_keys=(),
    options={
        **SWIFT.options,
        "learning_rate": "--lr",
        "gradient_clip": "--clip_grad",
        "micro_batch": "--micro_batch_size",
    },
    schedule_names={"train_iters": "max_steps"},
    checkpoints=(
        CheckpointLayout(
            r"checkpoint-(\d+)",
            "latest_checkpointed_iteration.txt",
            resume=Restart(
                "--mcore_model {path} --finetune false", "For LoRA, use --mcore_adapter instead."
            ),
            weights_only_setting="no_save_optim",
            from_weights=Restart("--mcore_model {path} --finetune true"),
        ),
    ),
    rank=2,
)
