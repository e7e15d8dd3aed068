"""The one or two sentences that say how a run is doing."""

import math
from collections.abc import Collection, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.advice import MOST_SUGGESTIONS, Fallback
from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.liveness import CRASH, STALL
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.verdict.cause import explain_alerts
from rlwatch_tui.alerts.verdict.progress import ask_for_reward, describe_progress
from rlwatch_tui.alerts.verdict.rollback import SavedCheckpoints, cost, way_back
from rlwatch_tui.store.errors import Error
from rlwatch_tui.store.history import History
from rlwatch_tui.text import plain
from rlwatch_tui.trainers.roles import Role


class Health(IntEnum):
    UNKNOWN = 0
    OK = 1
    WARNING = 2
    CRITICAL = 3

    @property
    def word(self) -> str:
        return self.name.lower()


class Verdict(NamedTuple):
    health: Health
    summary: str
    cause: Alert | None = None
    # The ids of the alerts that the cause brought about.
    effects: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    last_good_checkpoint: Path | None = None
    way_back: str | None = None
    cost: str | None = None


class VerdictContext(NamedTuple):
    """What the verdict needs to know beside the metrics."""

    step: int
    saved: SavedCheckpoints
    seconds_per_step: float | None = None
    resumes: Collection[int] = ()
    # An error that looks fatal, while we wait to see whether the trainer goes on.
    suspected: Error | None = None


NO_DATA = Verdict(Health.UNKNOWN, "No metrics have been logged yet.")


def plain_verdict(alerts: Sequence[Alert]) -> Verdict:
    """Stands in when the full verdict fails, so that a critical is still told."""
    firing = [alert for alert in alerts if alert.needs_attention]
    if not firing:
        return Verdict(Health.UNKNOWN, "No alert is firing, but rlwatch failed to judge the run.")
    worst = min(firing, key=lambda alert: alert.urgency)
    health = Health(worst.current or worst.severity)
    return Verdict(health, worst.wording.message, worst, advice=worst.wording.advice)


def reach_verdict(
    history: History, alerts: Sequence[Alert], checks_ran: bool, context: VerdictContext
) -> Verdict:
    firing = [alert for alert in alerts if alert.needs_attention]
    if not firing:
        if context.suspected:
            error = plain(context.suspected.text).rstrip(".")
            wait = "Waiting to see whether the trainer goes on."
            return Verdict(Health.UNKNOWN, f"The log ends with an error: {error}. {wait}")
        if not history.store:
            return NO_DATA
        if not (Role.REWARD in history.roles or history.is_supervised):
            return Verdict(Health.UNKNOWN, ask_for_reward(history))
        return Verdict(Health.OK if checks_ran else Health.UNKNOWN, describe_progress(history))
    past = Past(history, context.step)
    explanation = explain_alerts(firing, past, context.resumes)
    cause, trigger, saved = explanation.cause, explanation.trigger, context.saved
    bad_from = trigger.step if trigger else cause.onset_step
    if cause.rule in (STALL, CRASH) and math.isfinite(past.latest(Role.GRAD_NORM) or 0):
        # The last step itself was sound, unless something else had gone wrong before.
        bad_from = min(
            [bad_from + 1, *(a.onset_step for a in firing if a is not cause and a.traits.go_back)]
        )
    advice = cause.wording.advice
    if trigger:
        advice = (trigger.advice, *(each for each in advice if not isinstance(each, Fallback)))
    good = saved.last_before(bad_from)
    return Verdict(
        Health(max(alert.current or 0 for alert in firing)),
        explanation.summary,
        cause,
        effects=tuple(alert.id for alert in (*explanation.effects, explanation.end) if alert),
        advice=advice[:MOST_SUGGESTIONS],
        last_good_checkpoint=None if good is None else saved.checkpoints[good],
        way_back=way_back(saved, bad_from) if cause.calls_for_going_back else None,
        cost=cost(cause, context.step, context.seconds_per_step),
    )
