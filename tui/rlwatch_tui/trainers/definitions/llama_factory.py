"""LLaMA-Factory, whose `trainer_log.jsonl` holds a few of transformers' keys."""

from rlwatch_tui.trainers.definitions.trl import CHECKPOINT
from rlwatch_tui.trainers.definitions.trl import TRAINER as TRL
from rlwatch_tui.trainers.trainer import Restart

TRAINER = TRL._replace(
    name="LLaMA-Factory",
    step_keys=("current_steps",),
    renamed_beside={"current_steps": {"lr": "learning_rate"}},
    checkpoints=(
        CHECKPOINT._replace(
            resume=Restart("resume_from_checkpoint={path}", "By default it takes the latest."),
            from_weights=Restart(
                "model_name_or_path={path}", "For LoRA, set adapter_name_or_path instead."
            ),
        ),
    ),
    rank=1,
)
