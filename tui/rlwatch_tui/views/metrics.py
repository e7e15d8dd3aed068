"""The order in which a run's metrics are listed, and what each known one means."""

from collections import Counter

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.trainers.roles import Role

# A run with no more metrics than this lists them all.
_FEW_METRICS = 12
# A group of at least so many keys is left to the search.
_CROWD = 4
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
    be all that fit. Constants and then bookkeeping go last, unless an alert is about them.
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
        if metric.key in troubled:
            return 2
        if metric.is_bookkeeping:
            return 6
        if metric.is_constant:
            return 5
        return 3 if is_main(metric) or metric.key in scores else 4

    return sorted(run.metrics, key=rank)


def is_main(metric: Metric) -> bool:
    return metric.role is not None or metric.part is not None


def group_of(metric: Metric) -> str:
    """The first part of its key, as `timing_s` in `timing_s/gen`."""
    if is_main(metric):
        return "main"
    return plain(metric.key.partition("/" if "/" in metric.key else "_")[0])


def minor_keys(run: Snapshot) -> set[str]:
    """Those that the overview leaves to the search: variants of a main one, and large groups."""
    if len(run.metrics) <= _FEW_METRICS:
        return set()
    sizes = Counter(map(group_of, run.metrics))
    told = {each.key for each in (*run.evaluation.sets, run.evaluation.overall) if each}
    told.update(alert.metric or "" for alert in run.alerts)
    others = (each for each in run.metrics if not is_main(each) and each.key not in told)
    minor = {
        each.key
        for each in others
        if each.is_bookkeeping or each.label != each.key or sizes[group_of(each)] >= _CROWD
    }
    # Of a log that we do not understand, nothing is known to be minor.
    return minor if run.metric(Role.REWARD) else set()


def meaning(metric: Metric) -> str:
    """In one line, with what healthy looks like."""
    if metric.role:
        return _MEANINGS[metric.role]
    if metric.part is not None:
        return "Mean of one reward function, unweighted. Healthy: rising, or mastered."
    if metric.is_evaluation:
        return "Measured on held-out data. Healthy: following its training twin."
    return metric.help
