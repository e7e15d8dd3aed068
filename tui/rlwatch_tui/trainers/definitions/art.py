"""OpenPipe's ART. Checked against ART 0.5.23."""

import json
from typing import Any

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import (
    CheckpointLayout,
    Formula,
    Records,
    Restart,
    RolloutLayout,
    Rotation,
    Trainer,
)
from rlwatch_tui.trainers.work import Gauge, Work

_GROUPS = ("data/step_num_groups_trainable", "data/step_num_groups_submitted")


def _samples(records: Records) -> Records:
    """A group with no trajectory has a record too."""
    return [
        {
            "messages": _messages(record),
            "reward": record["reward"],
            "group_id": record["group_index"],
            "metrics": record.get("metrics"),
            "metadata": record.get("metadata"),
        }
        for record in records
        if record["messages"]
    ]


def _messages(record: dict[str, Any]) -> Any:
    """Only the whole record keeps the reasoning. In it, a sampled message lies inside a choice."""
    whole = json.loads(record.get("trajectory_json") or "{}")
    items = whole.get("messages_and_choices") or record["messages"]
    return [item.get("message", item) for item in items]


TRAINER = Trainer(
    "ART",
    keys={
        Role.REWARD: ("train/reward",),
        Role.KL: ("loss/kl_policy_ref",),
        Role.REWARD_STD: ("train/reward_std_dev",),
        Role.ENTROPY: ("loss entropy",),
        Role.GRAD_NORM: ("loss/grad_norm",),
        Role.LOSS: ("loss train",),
        Role.EVAL_REWARD: ("val reward",),
        Role.LEARNING_RATE: ("loss/learning_rate",),
        Role.CLIPPED: ("loss/clipped_token_fraction",),
        Role.STEP_TIME: ("time/step_wall_s",),
        Role.SAMPLER_RATIO: ("loss/importance_ratio_mean",),
    },
    formulas={Role.TIED: (Formula("1 - {} / {}", _GROUPS, lambda part, whole: 1 - part / whole),)},
    other_keys=("train/exception_rate", "data/step_num_trajectories", "loss/kl_div"),
    evaluation_prefixes=("val/",),
    timers={
        "time/step_backend_train_s": Work.TRAINING,
        "time/step_trainer_idle_s": Work.WAITING,
        "time/step_eval_s": Work.EVALUATION,
        "time/step_rollout_s": Work.SAMPLING,
    },
    nested_timers={
        "time/step_trainer_idle_s": ("time/step_collect_batch_s",),
    },
    gauges={
        Gauge.THROUGHPUT: ("throughput/avg_trainer_tok_per_s",),
        Gauge.TRAINER_IDLE: ("time/step_trainer_idle_s",),
        Gauge.SAMPLER_IDLE: ("time/step_rollout_idle_s",),
        Gauge.ABORTED: ("train/exception_rate",),
        Gauge.LAG: ("offpolicy/token_weighted_policy_age_steps",),
        Gauge.DROPPED: ("discarded/rate/stale_groups",),
        Gauge.GPU_MEMORY: ("pipeline/peak_memory_bytes",),
    },
    # The user's own code does the sampling, so those options have no names.
    options={
        "learning_rate": "learning_rate",
        "temperature": "the temperature",
        "kl_weight": "kl_penalty_coef",
        "no_kl": "kl_penalty_coef=0",
        "group_size": "the group size",
        "length_cap": "the length cap",
        "upper_clip": "epsilon_high",
        "show_completions": "the files under trajectories/",
    },
    how_to_log={Role.KL: "kl_penalty_coef above 0", Role.EVAL_REWARD: 'model.log(split="val")'},
    rollouts=(
        RolloutLayout(r"trajectories/train/(\d+)\.parquet", _samples),
        RolloutLayout(r"trajectories/val/(\d+)\.parquet", _samples, is_held_out=True),
    ),
    checkpoints=(
        CheckpointLayout(
            r"(\d{4,})",
            "adapter_model.safetensors",
            folder="checkpoints",
            rotation=Rotation.NONE,
            from_weights=Restart(
                "await backend._experimental_fork_checkpoint("
                "model, from_model={run_name}, not_after_step={number})",
                "Give the model a new name: under the old one it takes the latest.",
                is_python=True,
            ),
        ),
    ),
)
