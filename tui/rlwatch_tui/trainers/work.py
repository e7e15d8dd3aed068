"""What a trainer spends its time on, and what it measures beside learning."""

from enum import Enum


class Work(Enum):
    """What a phase of a step does. The value is its name for people."""

    SAMPLING = "sampling"
    WAITING = "waiting for rollouts"
    SCORING = "scoring rewards"
    LOG_PROBS = "old log-probs"
    REFERENCE = "reference model"
    CRITIC = "critic"
    ADVANTAGES = "advantages"
    TRAINING = "training"
    WEIGHT_SYNC = "syncing weights"
    OFFLOAD = "moving the model"
    DATA = "preparing data"
    SAVING = "saving"
    EVALUATION = "evaluation"

    @property
    def is_pause(self) -> bool:
        """Whether it comes only now and then, and is expected to be slow."""
        return self in (Work.SAVING, Work.EVALUATION)


class Gauge(Enum):
    """The value is the last part of the key of a series that rlwatch works out for it."""

    # Tokens a second, by the trainer's own count.
    THROUGHPUT = "throughput"
    MFU = "mfu"
    # The seconds of one rollout, and of its tool calls.
    MEAN_ROLLOUT = "mean_rollout_seconds"
    SLOWEST_ROLLOUT = "slowest_rollout_seconds"
    TOOL_TIME = "tool_seconds"
    # In asynchronous training, how long each side waits for the other: seconds, or a share.
    TRAINER_IDLE = "trainer_idle"
    SAMPLER_IDLE = "sampler_idle"
    # For one completion.
    TURNS = "turns"
    TOOL_CALLS = "tool_calls"
    # The share of calls that failed, and of rollouts that did.
    TOOL_ERRORS = "tool_errors"
    ABORTED = "aborted"
    # Updates of the policy between sampling and training.
    LAG = "lag"
    # What is thrown away as stale in one step: a share, and a count.
    DROPPED = "dropped"
    DROPPED_COUNT = "dropped_count"
    # In GB.
    HOST_MEMORY = "host_memory"
    GPU_MEMORY = "gpu_memory"
    # These two are gauges of one environment. The whole run has roles for them.
    REWARD = "reward"
    TIED = "tied"

    @property
    def is_share(self) -> bool:
        return self in (Gauge.MFU, Gauge.TOOL_ERRORS, Gauge.ABORTED, Gauge.DROPPED, Gauge.TIED)
