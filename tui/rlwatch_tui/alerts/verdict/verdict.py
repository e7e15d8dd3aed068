"""How a run is doing: its health, the cause of any trouble, and what to do."""

import math
from collections.abc import Collection, Sequence
from enum import IntEnum
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from rlwatch_tui.alerts.advice import MAX_SUGGESTIONS, Fallback
from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.held_out import Course, Evaluation, SetResult
from rlwatch_tui.alerts.liveness.checks import HALTS, STALL
from rlwatch_tui.alerts.overruling import broken_text
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rules.zero_std import ZeroStd
from rlwatch_tui.alerts.verdict.cause import Explanation, explain_alerts
from rlwatch_tui.alerts.verdict.evaluation import describe_evaluation, shows_no_gain
from rlwatch_tui.alerts.verdict.progress import (
    ask_for_reward,
    describe_progress,
    possible_reward_keys,
)
from rlwatch_tui.alerts.verdict.rollback import (
    SavedCheckpoints,
    checkpoint_to_keep,
    cost,
    latest_is_usable,
    way_back,
)
from rlwatch_tui.alerts.verdict.side_terms import describe_side_gain
from rlwatch_tui.alerts.verdict.text import describe_text, quoted
from rlwatch_tui.alerts.verdict.tool_use import describe_tool_use
from rlwatch_tui.alerts.verdict.trigger import ChangedSettings, Trigger, find_trigger
from rlwatch_tui.store.errors import Error
from rlwatch_tui.store.history import History
from rlwatch_tui.text.formatting import plain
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
    # A sentence on which checkpoint to use, and one on the steps and time that were lost.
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
    evaluation: Evaluation = Evaluation()


NO_DATA = Verdict(Health.UNKNOWN, "No metrics have been logged yet.")


def plain_verdict(alerts: Sequence[Alert]) -> Verdict:
    """Used when `reach_verdict` raises an error, so that a critical is still reported."""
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
        return _verdict_without_alerts(history, checks_ran, context)
    past = Past(history, context.step)
    explanation = explain_alerts(alerts, past)
    cause = explanation.cause
    trigger = _trigger_of(cause, past, context)

    summary = explanation.summary(trigger.sentence if trigger else None)
    if _lacks_reward(history) and possible_reward_keys(history):
        summary += f" {ask_for_reward(history)}"
    if of_side_terms := _side_gain_beside(firing, history):
        summary += f" {of_side_terms}"
    is_told = any(alert.wording.evaluation_key for alert in (cause, explanation.headline))
    if context.evaluation and not (is_told or history.is_supervised):
        summary += f" {describe_evaluation(context.evaluation)}"
    if of_text := _text_beside(firing, history, summary):
        summary += f" {of_text}"
    if of_tools := describe_tool_use(history):
        summary += f" {of_tools}"
    effects = [alert.id for alert in explanation.effects]
    if explanation.halt:
        effects.append(explanation.halt.id)
    advice = cause.wording.advice
    if trigger:
        specific = [each for each in advice if not isinstance(each, Fallback)]
        advice = (trigger.advice, *specific)
    first_bad_step = _first_bad_step(explanation, trigger, firing, past)
    good_step, restart = _restart(explanation, firing, context.saved, first_bad_step)
    # A held-out score that fell picks the checkpoint, whichever witness of the hack leads.
    for alert in (*firing, explanation.headline):
        fallen = context.evaluation.by_key(alert.wording.evaluation_key)
        if fallen and alert.rule == explanation.headline.rule:
            good_step, restart = _best_on(fallen, context.saved)
    return Verdict(
        Health(max(alert.current or 0 for alert in firing)),
        summary,
        cause,
        effects=tuple(effects),
        advice=advice[:MAX_SUGGESTIONS],
        last_good_checkpoint=None if good_step is None else context.saved.checkpoints[good_step],
        way_back=restart,
        cost=cost(cause, context.step, context.seconds_per_step),
    )


def _verdict_without_alerts(history: History, checks_ran: bool, context: VerdictContext) -> Verdict:
    if context.suspected:
        error = plain(context.suspected.text).rstrip(".")
        wait = "Waiting to see whether the trainer goes on."
        return Verdict(Health.UNKNOWN, f"The log ends with an error: {error}. {wait}")
    if not history.store:
        return NO_DATA
    if history.why_incomplete:
        why = plain(history.why_incomplete).rstrip(".")
        return Verdict(Health.UNKNOWN, f"The latest rows may be missing ({why}).")
    if _lacks_reward(history):
        return Verdict(Health.UNKNOWN, ask_for_reward(history))
    progress = describe_progress(history)
    if history.is_supervised:
        return Verdict(Health.OK if checks_ran else Health.UNKNOWN, progress.sentence)
    evaluation = context.evaluation
    if progress.rise and shows_no_gain(evaluation):
        progress = progress._replace(heading="No held-out gain")
    sentences = [progress.sentence]
    if progress.rise:
        sentences.append(describe_side_gain(history, progress.rise, "that gain"))
    sentences.append(describe_evaluation(evaluation))
    sentences.append(describe_text(history.text))
    sentences.append(describe_tool_use(history))
    has_fallen = progress.has_fallen or any(each.course is Course.FELL for each in evaluation.sets)
    health = Health.OK if checks_ran and not has_fallen else Health.UNKNOWN
    return Verdict(health, " ".join(filter(None, sentences)))


def _side_gain_beside(firing: Sequence[Alert], history: History) -> str:
    """Left unsaid where the weights are harmed, or an alert already tells of a hack."""
    if any(alert.traits.go_back or alert.current is Severity.CRITICAL for alert in firing):
        return ""
    rise = describe_progress(history).rise
    return describe_side_gain(history, rise, "the reward's gain") if rise else ""


def _text_beside(firing: Sequence[Alert], history: History, summary: str) -> str:
    """What is still to be said of the completions. Broken text is quoted whatever the cause."""
    if broken := broken_text(firing):
        return "" if broken.wording.message in summary else broken.wording.message
    named = history.text.named
    return "" if named and quoted(named) in summary else describe_text(history.text)


def _lacks_reward(history: History) -> bool:
    return Role.REWARD not in history.roles and not history.is_supervised


def _trigger_of(cause: Alert, past: Past, context: VerdictContext) -> Trigger | None:
    if cause.rule == STALL:
        return None
    # A resume that changed no setting is blamed only for trouble that harms the weights.
    resumes = context.resumes if cause.calls_for_going_back else ()
    return find_trigger(cause.onset_step, past, resumes, context.changed_settings)


def _first_bad_step(
    explanation: Explanation, trigger: Trigger | None, firing: Sequence[Alert], past: Past
) -> int:
    cause = explanation.cause
    step = min(cause.onset_step, explanation.headline.onset_step)
    if trigger:
        step = min(step, trigger.step)
    if cause.rule in HALTS and math.isfinite(past.latest(Role.GRAD_NORM) or 0):
        # The last step before the halt was sound, unless something else had gone wrong by then.
        step += 1
        for alert in firing:
            if alert is not cause and alert.traits.go_back and not alert.wording.weights_unharmed:
                step = min(step, alert.onset_step)
    return step


def _restart(
    explanation: Explanation, firing: Sequence[Alert], saved: SavedCheckpoints, first_bad_step: int
) -> tuple[int | None, str | None]:
    """The last good checkpoint's step, and what to say about it."""
    cause = explanation.cause
    others_need_rollback = any(alert.traits.go_back for alert in firing if alert is not cause)
    if cause.wording.weights_unharmed and not others_need_rollback:
        return max(saved.checkpoints, default=None), latest_is_usable(saved)

    good_step = saved.last_before(first_bad_step)
    if cause.rule == ZeroStd.name and not cause.wording.states_cause:
        sentence = way_back(saved, first_bad_step)
        if sentence:
            sentence += (
                " If only a reward function broke, the weights are unharmed, and the latest is "
                "usable."
            )
        return good_step, sentence
    is_critical = any(alert.current is Severity.CRITICAL for alert in firing)
    is_only_a_sign = cause.traits.is_warning_sign and not cause.wording.policy_is_broken
    if is_only_a_sign and explanation.headline is cause and not is_critical:
        return good_step, checkpoint_to_keep(saved, first_bad_step)
    if explanation.headline.calls_for_going_back:
        return good_step, way_back(saved, first_bad_step)
    return good_step, None


def _best_on(fallen: SetResult, saved: SavedCheckpoints) -> tuple[int | None, str | None]:
    """The checkpoint that does best on a set whose score fell, and what to say about it."""
    step = fallen.best_of(saved.checkpoints)
    if step is None:
        return None, f"Keep the checkpoint nearest to step {fallen.best_step:,}."
    template = "Keep {}."
    if step != fallen.best_step:
        template = f"Step {fallen.best_step:,} has no checkpoint on disk. Keep {{}}, the next best."
    return step, way_back(saved, step + 1, template)
