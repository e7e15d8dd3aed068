"""Which of the firing alerts is the cause, which are its effects, and what set it off."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness import CRASH, STALL
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rules import RULES
from rlwatch_tui.text import number, times
from rlwatch_tui.trainers.roles import Role

# Onsets are estimates: those within this many rows count as simultaneous.
_SAME_TIME_ROWS = 3
# A milder alert is blamed for a worse one only if it began at most this many rows sooner.
_CAUSE_REACH_ROWS = 150
_TRIGGER_REACH_ROWS = 5
_RATE_JUMP = 3
# The first rows of a warm-up are large multiples of one another.
_WARM_UP_ROWS = 5
_MOST_CLAUSES = 4
_ENDS = (STALL, CRASH)
_ORDER = {rule.name: index for index, rule in enumerate(RULES)}


class Trigger(NamedTuple):
    step: int
    sentence: str
    advice: str


class Explanation(NamedTuple):
    cause: Alert
    effects: tuple[Alert, ...]
    unrelated: tuple[Alert, ...]
    trigger: Trigger | None
    # The crash or the stall that came after the cause.
    end: Alert | None

    @property
    def summary(self) -> str:
        sentences = [self.cause.wording.message]
        if self.trigger:
            sentences.append(self.trigger.sentence)
        if self.end:
            sentences.append(self.end.wording.message)
        effects = f"Likely effect{'s' * (len(self.effects) > 1)}:"
        for opening, alerts in ((effects, self.effects), ("Also,", self.unrelated)):
            if alerts:
                sentences.append(f"{opening} {_clauses(alerts)}.")
        return " ".join(sentences)


def explain_alerts(firing: Sequence[Alert], past: Past, resumes: Collection[int]) -> Explanation:
    row = max(past.raw(role, 20).steps_a_row for role in (Role.REWARD, Role.LOSS))
    slack = _SAME_TIME_ROWS * row
    cause = _root(firing, slack, reach=_CAUSE_REACH_ROWS * row)
    end = next((alert for alert in firing if alert.rule in _ENDS and alert is not cause), None)
    firing = [alert for alert in firing if alert is not end]
    blamed = [cause]
    for source in blamed:
        blamed += [a for a in firing if a not in blamed and _may_cause(source, a, slack)]
    unrelated = tuple(alert for alert in firing if alert not in blamed)
    trigger = _trigger(cause, past, resumes, reach=_TRIGGER_REACH_ROWS * row)
    return Explanation(cause, tuple(blamed[1:]), unrelated, trigger, end)


def _root(firing: Sequence[Alert], slack: float, reach: float) -> Alert:
    # A trainer that has stopped is the news, unless the run had failed before it did.
    failed = [a for a in firing if a.current is Severity.CRITICAL and a.rule not in _ENDS]
    if failed:
        firing = [alert for alert in firing if alert.rule not in _ENDS]
    elif stall := next((alert for alert in firing if alert.rule == STALL), None):
        return stall
    worst = max(alert.current or 0 for alert in firing)
    gravest = [alert for alert in firing if alert.current == worst]
    crashes = [alert for alert in gravest if alert.rule == CRASH]
    # An alert that leads to nothing, like a plateau, is a symptom, and says least.
    cause = _earliest(crashes or [a for a in gravest if a.traits.leads_to] or gravest, slack)
    for _ in firing:
        sooner = [
            alert
            for alert in firing
            if alert is not cause
            and _may_cause(alert, cause, slack)
            and alert.onset_step >= cause.onset_step - reach
            and _earliest([alert, cause], slack) is alert
        ]
        cause = _earliest(sooner, slack) if sooner else cause
    return cause


def _earliest(alerts: Sequence[Alert], slack: float) -> Alert:
    first = min(alert.onset_step for alert in alerts)
    together = (alert for alert in alerts if alert.onset_step <= first + slack)
    return min(together, key=lambda alert: _ORDER.get(alert.rule, len(_ORDER)))


def _may_cause(cause: Alert, effect: Alert, slack: float) -> bool:
    plausible = effect.rule in cause.traits.leads_to and not effect.wording.explained
    return plausible and cause.onset_step <= effect.onset_step + slack


def _clauses(alerts: Sequence[Alert]) -> str:
    ranked = sorted(alerts, key=lambda alert: (-(alert.current or 0), _ORDER.get(alert.rule, -1)))
    shown = sorted(ranked[:_MOST_CLAUSES], key=lambda alert: alert.onset_step)
    more = len(ranked) - len(shown)
    return ", ".join(alert.traits.clause for alert in shown) + f" and {more} more" * (more > 0)


def _trigger(cause: Alert, past: Past, resumes: Collection[int], reach: float) -> Trigger | None:
    onset = cause.onset_step
    if not cause.calls_for_going_back or cause.rule == STALL:
        return None

    def when(step: int) -> str:
        return {0: "at that step", 1: "one step before"}.get(
            onset - step, f"{onset - step:,} steps before"
        )

    rates = past.at(onset).recent(Role.LEARNING_RATE, _TRIGGER_REACH_ROWS + 1)
    if past.at(onset).count(Role.LEARNING_RATE) > _TRIGGER_REACH_ROWS + _WARM_UP_ROWS:
        for step, (before, after) in zip(rates.steps[1:], pairwise(rates.values), strict=True):
            if before > 0 and after >= _RATE_JUMP * before:
                return Trigger(
                    step,
                    f"The learning rate rose {times(after / before)} {when(step)}.",
                    f"Find what took the learning rate from {number(before)} to {number(after)}, "
                    "and undo it.",
                )
    if resumed := max((step for step in resumes if onset - reach <= step <= onset), default=None):
        advice = "Compare the code, settings and optimizer state before and after the resume."
        return Trigger(resumed, f"The run was resumed {when(resumed)}.", advice)
    return None
