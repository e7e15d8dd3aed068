"""What each known metric means, and what healthy looks like, in one line."""

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.trainers.roles import Role

_BY_ROLE = {
    Role.REWARD: "Mean reward of the sampled completions. Healthy: rising, under much noise.",
    Role.KL: "Distance from the reference model. Healthy: a slow drift, with no leaps.",
    Role.TIED: "Groups with all rewards equal, which teach nothing. Healthy: under 80%.",
    Role.REWARD_STD: "Spread of rewards, by group or by batch. Healthy: well above 0.",
    Role.ENTROPY: "How varied the samples are. Healthy: a slow decline that stays above 0.",
    Role.LENGTH: "Mean tokens in a completion. Healthy: changing slowly, below the cap.",
    Role.TRUNCATED: "Completions cut off at the length cap. Healthy: a small minority.",
    Role.GRAD_NORM: "Size of the gradient, before clipping. Healthy: steady and above 0.",
    Role.LOSS: "What is minimised. In RL it says little: 0 and negative are normal.",
    Role.EVAL_REWARD: "Reward on held-out prompts. Healthy: following the training reward.",
    Role.LEARNING_RATE: "The optimizer's step size. Healthy: following its schedule.",
    Role.CLIPPED: "Tokens whose update was clipped. Healthy: small; 0 unless rollouts are reused.",
    Role.STEP_TIME: "Seconds a step. Healthy: steady, or growing with length.",
    Role.SAMPLER_GAP: "Sampler against trainer, in log-probability. Healthy: a few hundredths.",
    Role.SAMPLER_PROBABILITY_GAP: "Sampler against trainer, in probability. Healthy: under 0.005.",
    Role.SAMPLER_RATIO: "The trainer's probability over the sampler's. Healthy: near 1.",
    Role.ADVANTAGE_MIN: "The lowest advantage in the batch. Healthy: below 0.",
    Role.ADVANTAGE_MAX: "The highest advantage in the batch. Healthy: above 0.",
}


def meaning(metric: Metric) -> str:
    if metric.role:
        return _BY_ROLE[metric.role]
    if metric.part is not None:
        return "Mean of one reward function, unweighted. Healthy: rising, or mastered."
    if metric.is_evaluation:
        return "Measured on held-out data. Healthy: following its training twin."
    return metric.help
