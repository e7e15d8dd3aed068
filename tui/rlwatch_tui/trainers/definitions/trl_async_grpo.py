"""TRL's AsyncGRPOTrainer, which has no reference model. Checked against TRL 1.20."""

from rlwatch_tui.trainers.definitions.trl import GRPO_OPTIONS, TRANSFORMERS_OPTIONS
from rlwatch_tui.trainers.definitions.trl import TRAINER as TRL
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge, Work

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
    timers={
        "perf/fwd_bwd_s": Work.TRAINING,
        "perf/optimizer_s": Work.TRAINING,
        "perf/rollout_wait_s": Work.WAITING,
        "perf/weight_sync_s": Work.WEIGHT_SYNC,
    },
    nested_timers={
        "perf/fwd_bwd_s": ("perf/fwd_s",),
        "perf/weight_sync_s": (
            "perf/weight_sync_pause_s",
            "perf/weight_sync_barrier_s",
            "perf/weight_sync_transfer_s",
        ),
    },
    gauges={
        Gauge.THROUGHPUT: ("perf/wall_clock_trained_tokens_per_s",),
        Gauge.MFU: ("perf/wall_clock_mfu",),
        Gauge.MEAN_ROLLOUT: ("rollout/duration_s",),
        Gauge.TRAINER_IDLE: ("perf/rollout_wait_s",),
        Gauge.SAMPLER_IDLE: ("rollout/backpressure_s",),
        Gauge.TURNS: ("rollout/turns_mean",),
        Gauge.LAG: ("sample/staleness_mean",),
        Gauge.DROPPED_COUNT: ("sample/dropped_stale_count",),
    },
    percentages=("perf/wall_clock_mfu",),
    options={
        **TRANSFORMERS_OPTIONS,
        **{name: GRPO_OPTIONS[name] for name in _SHARED_OPTIONS},
        "max_lag": "max_staleness",
    },
    variants=(),
    how_to_log={},
    rank=1,
)
