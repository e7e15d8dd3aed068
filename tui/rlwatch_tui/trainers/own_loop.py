"""Stands in for a trainer that we do not know. Its roles are inferred, and advice is general."""

from rlwatch_tui.trainers.trainer import Trainer

OWN_LOOP = Trainer(
    "unknown",
    keys={},
    reward_parts=("rewards/*/mean", "rewards/*"),
    reward_part_spread="rewards/*/std",
    options={
        "learning_rate": "the learning rate",
        "temperature": "the temperature",
        "gradient_clip": "gradient clipping",
        "bf16": "bf16",
        "micro_batch": "the micro-batch size",
        "kl_weight": "the KL coefficient",
        "group_size": "the group size",
        "length_cap": "the length cap",
        "entropy_bonus": "the entropy bonus",
    },
)
