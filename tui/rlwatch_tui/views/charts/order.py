"""The order in which screens list a run's metrics and chart them."""

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.trainers.roles import Role

# These say something even when they never change: no group ever tied, or no gradient ever came.
_TELLING_ROLES = (Role.REWARD, Role.KL, Role.TIED, Role.REWARD_STD, Role.GRAD_NORM)


def in_order(run: Snapshot) -> list[Metric]:
    """Reward and the metric at the root of the verdict lead, since two charts may be all that fit.

    Constant keys and then bookkeeping go last, unless an alert is about them.
    """
    root = run.verdict.cause.metric if run.verdict.cause else None
    troubled = {alert.metric for alert in run.alerts if alert.needs_attention}

    def rank(metric: Metric) -> int:
        if metric.role is Role.REWARD or metric.key == root:
            return 0
        if metric.role in _TELLING_ROLES or metric.part is not None or metric.key in troubled:
            return 1
        return 3 if metric.is_bookkeeping else 2 if metric.is_constant else 1

    return sorted(run.metrics, key=rank)
