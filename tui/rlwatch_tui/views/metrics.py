"""The order in which a run's metrics are listed, and what each known one means."""

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.trainers.roles import Role

# These say something even when they never change: no group ever tied, or no gradient ever came.
_TELLING_ROLES = (Role.REWARD, Role.KL, Role.TIED, Role.REWARD_STD, Role.GRAD_NORM)
_MEANINGS = {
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


def in_order(run: Snapshot) -> list[Metric]:
    """Reward, the metric of the verdict's cause and the held-out score lead, since two charts may
    be all that fit. Constant keys and then bookkeeping go last, unless an alert is about them.
    """
    cause = run.verdict.cause
    troubled = {alert.metric for alert in run.alerts if alert.needs_attention}
    overall = run.evaluation.overall
    scores = {each.key for each in run.evaluation.sets}

    def rank(metric: Metric) -> int:
        if metric.role is Role.REWARD or (cause and metric.key == cause.metric):
            return 0
        if overall and metric.key == overall.key and not metric.is_constant:
            return 1
        if metric.key in troubled or metric.key in scores:
            return 2
        if metric.role in _TELLING_ROLES or metric.part is not None:
            return 3 if scores and metric.is_constant else 2
        if metric.is_bookkeeping:
            return 5
        if metric.is_constant:
            return 4
        return 3 if scores and not metric.role else 2

    return sorted(run.metrics, key=rank)


def meaning(metric: Metric) -> str:
    """In one line, with what healthy looks like."""
    if metric.role:
        return _MEANINGS[metric.role]
    if metric.part is not None:
        return "Mean of one reward function, unweighted. Healthy: rising, or mastered."
    if metric.is_evaluation:
        return "Measured on held-out data. Healthy: following its training twin."
    return metric.help
