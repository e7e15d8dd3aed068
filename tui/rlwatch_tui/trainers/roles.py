"""The parts that metrics play in an RL run, whatever a trainer calls them."""

from enum import Enum


class Role(str, Enum):
    """The value is the role's name in the docs and the config."""

    REWARD = "reward"
    KL = "kl"
    TIED = "tied_share"
    REWARD_STD = "reward_std"
    ENTROPY = "entropy"
    LENGTH = "length"
    TRUNCATED = "truncated_share"
    GRAD_NORM = "grad_norm"
    LOSS = "loss"
    EVAL_REWARD = "eval_reward"
    LEARNING_RATE = "learning_rate"
    CLIPPED = "clip_share"
    STEP_TIME = "step_time"
    # The mean gap between the sampler's and the trainer's log-probabilities.
    SAMPLER_GAP = "sampler_gap"
    # The same gap, between probabilities.
    SAMPLER_PROBABILITY_GAP = "sampler_probability_gap"
    # The mean importance ratio between the trainer and the sampler.
    SAMPLER_RATIO = "sampler_ratio"
    ADVANTAGE_MIN = "advantage_min"
    ADVANTAGE_MAX = "advantage_max"

    @property
    def label(self) -> str:
        return _LABELS.get(self, self.value.replace("_", " "))

    @property
    def is_share(self) -> bool:
        return self in (Role.TIED, Role.TRUNCATED, Role.CLIPPED)


_LABELS = {
    Role.KL: "KL",
    Role.TIED: "tied groups",
    Role.TRUNCATED: "truncated",
    Role.CLIPPED: "clipped",
    Role.SAMPLER_PROBABILITY_GAP: "prob gap",
}
