"""LLaMA-Factory, whose `trainer_log.jsonl` holds a few of transformers' keys."""

from rlwatch_tui.trainers.definitions.trl import TRAINER as TRL

TRAINER = TRL._replace(
    name="LLaMA-Factory",
    step_keys=("current_steps",),
    renamed_beside={"current_steps": {"lr": "learning_rate"}},
    rank=1,
)
