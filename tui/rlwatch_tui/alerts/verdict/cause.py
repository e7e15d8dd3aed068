"""Which of the firing alerts is the cause, which are its effects, and what came just before.

The search starts from the most serious alert. From there it goes back to any alert that can bring
that one about and began shortly before it. One that had been on for long explains nothing sudden.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness.checks import HALTS
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rules.dead_reward import DeadReward
from rlwatch_tui.alerts.rules.degenerate_text import DegenerateText
from rlwatch_tui.alerts.rules.instability import Instability
from rlwatch_tui.alerts.rules.kl_drift import KlDrift
from rlwatch_tui.alerts.rules.kl_explosion import KlExplosion
from rlwatch_tui.alerts.rules.kl_spike import KlSpike
from rlwatch_tui.alerts.rules.plateau import Plateau
from rlwatch_tui.alerts.rules.registry import RULES
from rlwatch_tui.alerts.rules.reward_collapse import RewardCollapse
from rlwatch_tui.alerts.rules.truncation import Truncation
from rlwatch_tui.alerts.rules.zero_std import ZeroStd
from rlwatch_tui.trainers.roles import Role

# Onsets are estimates: those within this many rows count as simultaneous.
_TOLERANCE_ROWS = 3
# Trouble that began within this many rows was there from the start. It is not the cause of an
# alert that began more than so many tolerances after them.
_OPENING_ROWS = 5
_AFTER_OPENING_TOLERANCES = 3
# Signs of a collapse have come up to this many steps ahead of it.
_LOOKBACK_STEPS = 110
_MIN_LOOKBACK_ROWS = 10
# The policy counts as steady at a collapse if no sign began within this many tolerances of it.
_STEADY_TOLERANCES = 10
# The logging interval is measured over this many opening rows.
_INTERVAL_ROWS = 20
_MAX_CLAUSES = 4
# Their onset is the start of a long stretch, and not a moment at which anything happened.
_GRADUAL = (Plateau.name, KlDrift.name)
# These describe the same metric, the gravest first. The verdict mentions only one of them.
_ABOUT_KL = (KlExplosion.name, KlSpike.name, KlDrift.name)
_RANKS = {rule.name: index for index, rule in enumerate(RULES)}


class Explanation(NamedTuple):
    cause: Alert
    # The alert that the summary opens with: a collapse of reward, or else the cause.
    headline: Alert
    # Warnings that began shortly before the headline, and may be over.
    signs: tuple[Alert, ...]
    effects: tuple[Alert, ...]
    unrelated: tuple[Alert, ...]
    # The crash or the stall that came after the cause.
    halt: Alert | None

    def summary(self, trigger: str | None) -> str:
        sentences = [self.headline.wording.message]
        if self.cause is not self.headline:
            sentences.append(self.cause.wording.message)
        if trigger:
            sentences.append(trigger)
        # Right after the fall and its cause, so that "the fall" cannot be taken for a later event.
        if signs := self._worth_mentioning(self.signs):
            came_first = all(sign.onset_step < self.headline.onset_step for sign in signs)
            opening = "Before the fall," if came_first else "Around the fall,"
            sentences.append(f"{opening} {_clauses(signs, with_steps=True)}.")
        effects = self._worth_mentioning(
            [each for each in self.effects if each is not self.headline and each not in self.signs]
        )
        if effects:
            opening = "Likely effects:" if len(effects) > 1 else "Likely effect:"
            sentences.append(f"{opening} {_clauses(effects)}.")
        if self.halt:
            sentences.append(self.halt.wording.message)

        # An unrelated alert that outranks the cause gets its whole message, and not just a clause.
        unrelated = list(self.unrelated)
        worst = min(unrelated, key=_rank, default=None)
        if worst and _rank(worst) < _rank(self.cause):
            sentences.append(worst.wording.message)
            unrelated = [alert for alert in unrelated if alert != worst]
        if others := self._worth_mentioning(unrelated):
            sentences.append(f"Also, {_clauses(others)}.")
        return " ".join(sentences)

    def _worth_mentioning(self, alerts: Sequence[Alert]) -> list[Alert]:
        return [alert for alert in alerts if not self._is_redundant(alert)]

    def _is_redundant(self, alert: Alert) -> bool:
        """A plateau adds nothing to a collapse, nor do weak signs to a strong one."""
        if alert.rule in _ABOUT_KL:
            told = (self.cause, *self.signs, *self.effects, *self.unrelated)
            graver = _ABOUT_KL[: _ABOUT_KL.index(alert.rule)]
            if self.cause.rule in _ABOUT_KL or any(each.rule in graver for each in told):
                return True
        if alert.rule == Instability.name:
            others = [each for each in (self.cause, *self.signs) if each.rule != alert.rule]
            return any(each.traits.is_warning_sign for each in others)
        return alert.rule in _GRADUAL and self.headline.rule == RewardCollapse.name


class _Timing(NamedTuple):
    # In steps: how close two onsets must be to count as simultaneous.
    tolerance: float
    # In steps: how far a cause can precede its effect.
    lookback: float
    # Trouble that began by this step was there from the start.
    opening_step: float

    def is_shortly_before(self, cause: Alert, effect: Alert) -> bool:
        well_before_effect = effect.onset_step - _AFTER_OPENING_TOLERANCES * self.tolerance
        if cause.onset_step <= self.opening_step < well_before_effect:
            return False
        cause_step = cause.last_step if cause.momentary else cause.onset_step
        return effect.onset_step - self.lookback <= cause_step


def explain_alerts(alerts: Sequence[Alert], past: Past) -> Explanation:
    """At least one of the alerts must need attention."""
    timing = _timing(past)
    firing = [alert for alert in alerts if alert.needs_attention]
    worst = _most_serious(firing)
    halt = next((alert for alert in firing if alert.rule in HALTS and alert is not worst), None)
    firing = [alert for alert in firing if alert is not halt]
    cause = _root_cause(worst, firing, timing)
    incident = _incident(cause, worst, firing, timing)

    headline = cause
    signs: list[Alert] = []
    collapse = next((alert for alert in firing if alert.rule == RewardCollapse.name), None)
    if cause is collapse and (broken := _broken_reward(cause, alerts, timing)):
        cause = broken
        headline = broken
    elif collapse and collapse in incident and (cause is collapse or not collapse.is_easing):
        headline = collapse
        signs = [sign for sign in _signs_before(collapse, alerts, timing) if sign is not cause]
        if cause is not collapse:
            # What the cause brought about is its effect, and no separate sign.
            signs = [s for s in signs if s not in incident or s.onset_step < cause.onset_step]

    effects = [alert for alert in incident if alert is not cause]
    effects += [sign for sign in signs if sign in firing and sign not in incident]
    unrelated = [alert for alert in firing if alert is not cause and alert not in effects]
    return Explanation(cause, headline, tuple(signs), tuple(effects), tuple(unrelated), halt)


def _timing(past: Past) -> _Timing:
    rewards = past.first_rows(Role.REWARD, _INTERVAL_ROWS)
    losses = past.first_rows(Role.LOSS, _INTERVAL_ROWS)
    rows = max(rewards, losses, key=len)
    first_step = rows.steps[0] if rows else 0
    return _Timing(
        tolerance=_TOLERANCE_ROWS * rows.steps_a_row,
        lookback=max(_LOOKBACK_STEPS, _MIN_LOOKBACK_ROWS * rows.steps_a_row),
        opening_step=first_step + _OPENING_ROWS * rows.steps_a_row,
    )


def _rank(alert: Alert) -> int:
    """Lower for the alerts of a more serious rule."""
    return _RANKS.get(alert.rule, len(RULES))


def _worst_first(alert: Alert) -> tuple[int, int]:
    return -(alert.current or 0), _rank(alert)


def _most_serious(firing: Sequence[Alert]) -> Alert:
    # A crash or a stall leads the alerts of its severity, unless the run had already failed.
    has_failed = any(
        alert.current is Severity.CRITICAL and alert.rule not in HALTS for alert in firing
    )
    halt_rank = len(RULES) + 1 if has_failed else -1

    def order(alert: Alert) -> tuple[int, int]:
        if alert.rule in HALTS:
            return -(alert.current or 0), halt_rank
        return _worst_first(alert)

    return min(firing, key=order)


def _root_cause(start: Alert, firing: Sequence[Alert], timing: _Timing) -> Alert:
    chain = [start]
    while True:
        effect = chain[-1]
        causes = [each for each in firing if each not in chain and _is_cause(each, effect, timing)]
        if not causes:
            return effect
        chain.append(min(causes, key=_rank))


def _is_cause(alert: Alert, effect: Alert, timing: _Timing) -> bool:
    if not (_can_explain(alert, effect, timing) and timing.is_shortly_before(alert, effect)):
        return False
    if _can_explain(effect, alert, timing):
        # Each can explain the other. A warning sign is then the cause of what is not one;
        # otherwise the search stays with `effect`, which it reached first.
        return alert.traits.is_warning_sign and not effect.traits.is_warning_sign
    return True


def _can_explain(cause: Alert, effect: Alert, timing: _Timing) -> bool:
    if effect.wording.states_cause:
        return False
    leads_to = cause.traits.leads_to
    # What can make reward collapse can also break the text.
    breaks_text = effect.rule == DegenerateText.name and RewardCollapse.name in leads_to
    if effect.rule not in leads_to and not breaks_text:
        is_later = cause.onset_step < effect.onset_step and effect.rule not in HALTS
        return cause.wording.policy_is_broken and is_later
    effect_step = effect.onset_step
    if effect.rule in _GRADUAL:
        # A cause must have been at work for most of such a stretch.
        effect_step = (effect.onset_step + effect.fired_step) // 2
    latest_onset = effect_step + timing.tolerance
    if cause.rule == RewardCollapse.name:
        # A fall is dated from a third of the way down, so its effects can seem to be earlier.
        latest_onset += 2 * timing.tolerance
    return cause.onset_step <= latest_onset


def _incident(cause: Alert, worst: Alert, firing: Sequence[Alert], timing: _Timing) -> list[Alert]:
    """The cause, the most serious alert, and all that they explain, directly or through others."""
    incident = [cause]
    if worst is not cause:
        incident.append(worst)
    # The list grows as the loop runs, so that effects of effects are found too.
    for source in incident:
        for alert in firing:
            if alert not in incident and _can_explain(source, alert, timing):
                incident.append(alert)
    return incident


def _signs_before(collapse: Alert, alerts: Sequence[Alert], timing: _Timing) -> list[Alert]:
    signs = []
    for alert in filter(_is_policy_sign, alerts):
        deadline: float = collapse.onset_step
        if alert.traits.is_warning_sign:
            deadline += timing.tolerance
        if alert.onset_step < deadline and timing.is_shortly_before(alert, collapse):
            signs.append(alert)
    return signs


def _is_policy_sign(alert: Alert) -> bool:
    """Whether an alert shows that the policy itself was changing."""
    is_about_policy = alert.traits.is_warning_sign or alert.rule == Truncation.name
    return is_about_policy and alert.severity > Severity.INFO


def _broken_reward(collapse: Alert, alerts: Sequence[Alert], timing: _Timing) -> Alert | None:
    """Ties or a dead function that began with the collapse, while the policy was steady.

    Then it is the reward that broke, and the collapse is only its effect.
    """
    simultaneous = {}
    for alert in alerts:
        gap = abs(alert.onset_step - collapse.onset_step)
        if _is_policy_sign(alert) and gap <= _STEADY_TOLERANCES * timing.tolerance:
            return None
        if alert.needs_attention and gap <= timing.tolerance:
            simultaneous[alert.rule] = alert
    return simultaneous.get(ZeroStd.name) or simultaneous.get(DeadReward.name)


def _clauses(alerts: Sequence[Alert], with_steps: bool = False) -> str:
    """The most serious few in order of onset, with one clause for each rule."""
    by_rule = {alert.rule: alert for alert in sorted(alerts, key=_worst_first)}
    distinct = list(by_rule.values())
    shown = sorted(distinct[:_MAX_CLAUSES], key=lambda alert: alert.onset_step)
    if with_steps:
        text = ", ".join(f"{alert.clause} (from step {alert.onset_step:,})" for alert in shown)
    else:
        text = ", ".join(alert.clause for alert in shown)
    if len(distinct) > len(shown):
        text += f" and {len(distinct) - len(shown)} more"
    return text
