"""Which of the firing alerts is the cause, which are its effects, and what came just before.

The gravest alert leads. From there, the verdict goes back to any alert that can bring it about and
began shortly before it. One that had been on for long explains nothing sudden.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness.checks import HALTS
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rules.dead_reward import DeadReward
from rlwatch_tui.alerts.rules.instability import Instability
from rlwatch_tui.alerts.rules.kl_drift import KlDrift
from rlwatch_tui.alerts.rules.plateau import Plateau
from rlwatch_tui.alerts.rules.registry import RULES
from rlwatch_tui.alerts.rules.reward_collapse import RewardCollapse
from rlwatch_tui.alerts.rules.truncation import Truncation
from rlwatch_tui.alerts.rules.zero_std import ZeroStd
from rlwatch_tui.trainers.roles import Role

# Onsets are estimates: those within this many rows count as simultaneous.
_SAME_TIME_ROWS = 3
# Signs of a collapse have come up to this many steps ahead of it.
_REACH_STEPS, _LEAST_REACH_ROWS = 110, 10
_OPENING_ROWS = 5
_MOST_CLAUSES = 4
# Their onset is the start of a long stretch, and not a moment at which anything happened.
_GRADUAL = (Plateau.name, KlDrift.name)
_GRAVITY = {rule.name: index for index, rule in enumerate(RULES)}


class Explanation(NamedTuple):
    cause: Alert
    # A collapse of reward is told first, whatever its cause.
    headline: Alert
    # Warnings that began shortly before the headline, and may be over.
    signs: tuple[Alert, ...]
    effects: tuple[Alert, ...]
    unrelated: tuple[Alert, ...]
    # The crash or the stall that came after the cause.
    end: Alert | None

    def summary(self, trigger: str | None) -> str:
        sentences = [self.headline.wording.message]
        if self.cause is not self.headline:
            sentences.append(self.cause.wording.message)
        sentences += filter(None, (trigger, self.end and self.end.wording.message))
        effects = [
            each for each in self.effects if each is not self.headline and each not in self.signs
        ]
        are_sooner = all(sign.onset_step < self.headline.onset_step for sign in self.signs)
        graver = sorted((a for a in self.unrelated if _rank(a) < _rank(self.cause)), key=_rank)[:1]
        sentences += [alert.wording.message for alert in graver]
        for opening, alerts in (
            ("Just before," if are_sooner else "Around then,", self.signs),
            (f"Likely effect{'s' * (len(effects) > 1)}:", effects),
            ("Also,", [each for each in self.unrelated if each not in graver]),
        ):
            if told := [alert for alert in alerts if not self._goes_without_saying(alert)]:
                sentences.append(f"{opening} {_clauses(told)}.")
        return " ".join(sentences)

    def _goes_without_saying(self, alert: Alert) -> bool:
        """Beside a collapse, a plateau is no news; nor are weak signs beside a strong one."""
        if alert.rule == Instability.name:
            return any(a.traits.is_sign for a in (self.cause, *self.signs) if a.rule != alert.rule)
        return alert.rule in _GRADUAL and self.headline.rule == RewardCollapse.name


class _Timing(NamedTuple):
    # In steps: how close two onsets count as one, and how far a cause can precede its effect.
    slack: float
    reach: float
    # Trouble that began by this step was there from the start.
    opening: float

    def is_shortly_before(self, cause: Alert, effect: Alert) -> bool:
        if cause.onset_step <= self.opening < effect.onset_step - 3 * self.slack:
            return False
        seen_last = cause.last_step if cause.momentary else cause.onset_step
        return effect.onset_step - self.reach <= seen_last


def explain_alerts(alerts: Sequence[Alert], past: Past) -> Explanation:
    """At least one of the alerts must need attention."""
    firing = [alert for alert in alerts if alert.needs_attention]
    rows = max((past.first(role, 20) for role in (Role.REWARD, Role.LOSS)), key=len)
    row, first = rows.steps_a_row, rows.steps[0] if rows else 0
    reach = max(_REACH_STEPS, _LEAST_REACH_ROWS * row)
    timing = _Timing(_SAME_TIME_ROWS * row, reach, first + _OPENING_ROWS * row)
    lead = _lead(firing)
    end = next((alert for alert in firing if alert.rule in HALTS and alert is not lead), None)
    firing = [alert for alert in firing if alert is not end]
    cause = _root(lead, firing, timing)
    blamed = list({alert.id: alert for alert in (cause, lead)}.values())
    for source in blamed:
        blamed += [a for a in firing if a not in blamed and _explains(source, a, timing)]
    collapse = next((alert for alert in firing if alert.rule == RewardCollapse.name), None)
    if collapse and cause is collapse and (broken := _broken_reward(collapse, alerts, timing)):
        cause = broken
        blamed = [cause, *(alert for alert in blamed if alert is not cause)]
        collapse = None
    headline = collapse if collapse and collapse in blamed else cause
    signs = tuple(
        alert
        for alert in alerts
        if headline is collapse and alert is not cause and _is_policy_sign(alert)
        if alert.onset_step < headline.onset_step + timing.slack * alert.traits.is_sign
        if timing.is_shortly_before(alert, headline)
    )
    effects = (*blamed[1:], *(alert for alert in signs if alert in firing and alert not in blamed))
    unrelated = tuple(alert for alert in firing if alert is not cause and alert not in effects)
    return Explanation(cause, headline, signs, effects, unrelated, end)


def _rank(alert: Alert) -> int:
    return _GRAVITY.get(alert.rule, len(RULES))


def _lead(firing: Sequence[Alert]) -> Alert:
    # A trainer that has stopped is the news, unless the run had failed before it did.
    has_failed = any(a.current is Severity.CRITICAL and a.rule not in HALTS for a in firing)
    end_rank = len(RULES) + 1 if has_failed else -1

    def gravity(alert: Alert) -> tuple[int, int]:
        rank = end_rank if alert.rule in HALTS else _rank(alert)
        return -(alert.current or 0), rank

    return min(firing, key=gravity)


def _root(lead: Alert, firing: Sequence[Alert], timing: _Timing) -> Alert:
    chain = [lead]
    for effect in chain:
        causes = (
            alert
            for alert in firing
            if alert not in chain and _explains(alert, effect, timing)
            if timing.is_shortly_before(alert, effect)
            # Of two that can bring each other about, a sign is the cause, and else the graver.
            if not _explains(effect, alert, timing)
            or (alert.traits.is_sign and not effect.traits.is_sign)
        )
        chain += sorted(causes, key=_rank)[:1]
    return chain[-1]


def _explains(cause: Alert, effect: Alert, timing: _Timing) -> bool:
    plausible = effect.rule in cause.traits.leads_to and not effect.wording.explained
    # A fall is dated from a third of the way down, so what comes with it can seem to be earlier.
    lead = 2 * timing.slack * (cause.rule == RewardCollapse.name)
    began = effect.fired_step if effect.rule in _GRADUAL else effect.onset_step
    return plausible and cause.onset_step <= began + timing.slack + lead


def _is_policy_sign(alert: Alert) -> bool:
    return (
        alert.traits.is_sign or alert.rule == Truncation.name
    ) and alert.severity > Severity.INFO


def _broken_reward(collapse: Alert, alerts: Sequence[Alert], timing: _Timing) -> Alert | None:
    """The ties or the dead function that reward fell into at once, while the policy was steady."""
    gaps = [(alert, abs(alert.onset_step - collapse.onset_step)) for alert in alerts]
    if any(_is_policy_sign(alert) and gap <= 10 * timing.slack for alert, gap in gaps):
        return None
    at_once = {a.rule: a for a, gap in gaps if a.needs_attention and gap <= timing.slack}
    return at_once.get(ZeroStd.name) or at_once.get(DeadReward.name)


def _clauses(alerts: Sequence[Alert]) -> str:
    ranked = sorted(alerts, key=lambda a: (-(a.current or 0), _rank(a)))
    distinct = list({alert.rule: alert for alert in ranked}.values())
    shown = sorted(distinct[:_MOST_CLAUSES], key=lambda alert: alert.onset_step)
    more = len(distinct) - len(shown)
    return ", ".join(alert.traits.clause for alert in shown) + f" and {more} more" * (more > 0)
