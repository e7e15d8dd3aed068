"""How a run is doing: its health, the cause of any trouble, and what to do."""

import math
from collections.abc import Collection, Sequence
from enum import IntEnum
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from rlwatch_tui.alerts.advice import MOST_SUGGESTIONS, Fallback
from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness.checks import HALTS, STALL
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rules.zero_std import ZeroStd
from rlwatch_tui.alerts.verdict.cause import Explanation, explain_alerts
from rlwatch_tui.alerts.verdict.progress import ask_for_reward, describe_progress
from rlwatch_tui.alerts.verdict.rollback import SavedCheckpoints, cost, keep, unharmed, way_back
from rlwatch_tui.alerts.verdict.trigger import ChangedSettings, find_trigger
from rlwatch_tui.store.errors import Error
from rlwatch_tui.store.history import History
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.trainers.inference import reward_candidates
from rlwatch_tui.trainers.keys import is_training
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
    changed_settings: ChangedSettings = MappingProxyType({})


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
        summary, has_fallen = describe_progress(history)
        return Verdict(Health.OK if checks_ran and not has_fallen else Health.UNKNOWN, summary)
    past = Past(history, context.step)
    story = explain_alerts(alerts, past)
    cause, trigger = story.cause, None
    if cause.rule != STALL:
        resumes = context.resumes if cause.calls_for_going_back else ()
        trigger = find_trigger(cause.onset_step, past, resumes, context.changed_settings)
    bad_from = min(each.onset_step for each in (cause, story.headline))
    bad_from = min(bad_from, trigger.step) if trigger else bad_from
    if cause.rule in HALTS and math.isfinite(past.latest(Role.GRAD_NORM) or 0):
        # The last step itself was sound, unless something else had gone wrong before.
        harmful = (a for a in firing if a.traits.go_back and not a.wording.is_harmless)
        bad_from = min([bad_from + 1, *(a.onset_step for a in harmful if a is not cause)])
    advice = cause.wording.advice
    if trigger:
        advice = (trigger.advice, *(each for each in advice if not isinstance(each, Fallback)))
    health = Health(max(alert.current or 0 for alert in firing))
    good, restart = _restart(story, firing, context.saved, bad_from)
    summary = story.summary(trigger.sentence if trigger else None)
    if Role.REWARD not in history.roles and reward_candidates(
        filter(is_training, history.store.series)
    ):
        summary += "" if history.is_supervised else f" {ask_for_reward(history)}"
    return Verdict(
        health,
        summary,
        cause,
        effects=tuple(alert.id for alert in (*story.effects, story.end) if alert),
        advice=advice[:MOST_SUGGESTIONS],
        last_good_checkpoint=None if good is None else context.saved.checkpoints[good],
        way_back=restart,
        cost=cost(cause, context.step, context.seconds_per_step),
    )


def _restart(
    story: Explanation, firing: Sequence[Alert], saved: SavedCheckpoints, bad_from: int
) -> tuple[int | None, str | None]:
    """The last good checkpoint's step, and what to say about it."""
    cause, good = story.cause, saved.last_before(bad_from)
    others = (alert for alert in firing if alert is not cause)
    if cause.wording.is_harmless and not any(alert.traits.go_back for alert in others):
        return max(saved.checkpoints, default=None), unharmed(saved)
    if cause.rule == ZeroStd.name and not cause.wording.explained:
        back = way_back(saved, bad_from)
        usable = (
            "If only a reward function broke, the weights are unharmed, and the latest is usable."
        )
        return good, f"{back} {usable}" if back else None
    is_critical = any(alert.current is Severity.CRITICAL for alert in firing)
    if cause.traits.is_sign and story.headline is cause and not is_critical:
        return good, keep(saved, bad_from)
    return good, way_back(saved, bad_from) if story.headline.calls_for_going_back else None
