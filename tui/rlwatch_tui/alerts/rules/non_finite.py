"""NaN or infinity in the gradient, the loss or the reward."""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import (
    advise,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.text.formatting import non_finite, number
from rlwatch_tui.trainers.roles import Role

_NAMES = {
    Role.GRAD_NORM: "The gradient norm",
    Role.LOSS: "The loss",
    Role.REWARD: "The reward",
    Role.KL: "KL",
}
_WINDOW = 20
# Under fp16 the first steps overflow while the loss scale settles, but not all of the first ten.
_SETTLING_STEPS, _DEAD_START_ROWS = 20, 10
# A policy's loss is usually below 1.
_WILD_LOSS = 10


class Trouble(NamedTuple):
    role: Role
    value: float
    step: int
    # Such as "7 of the last 20 rows".
    often: str


class NonFinite(Rule[Trouble]):
    name = "non-finite"
    traits = Traits(
        "A NaN or infinite gradient is either skipped or ruins the weights. One is a skipped "
        "step; a row of them means that nothing is learned any more.",
        "values turned NaN",
        leads_to=(
            *("reward-collapse", "entropy-collapse", "entropy-explosion", "zero-std", "plateau"),
            *("length-shift", "truncation", "dead-reward", "kl-explosion", "slowdown", "crash"),
        ),
        go_back=True,
    )
    may_be_critical = True
    settings = ("rows",)
    follows = (Role.GRAD_NORM, Role.LOSS, Role.REWARD)
    sees_non_finite = fits_any_training = True
    clear_looks = 5

    # Trainers skip a step whose gradient overflows, and go on; this many in a row is no accident.
    rows: int = 3

    def judge(self, past: Past) -> Finding[Trouble] | Clear:
        if past.all_finite:
            return FINE
        findings = [found for role in _NAMES if (found := self._check(role, past))]
        return max(findings, key=lambda finding: finding.severity, default=FINE)

    def _check(self, role: Role, past: Past) -> Finding[Trouble] | None:
        latest = past.latest(role)
        if latest is None or math.isfinite(latest):
            return None
        recent, held = past.raw(role, _WINDOW), self.held
        bad = [not math.isfinite(value) for value in recent.values]
        streak = [*bad[::-1], False].index(False)
        is_older = held and streak == _WINDOW and held.evidence.role is role
        start = held.evidence.step if held and is_older else recent.steps[-streak]
        trouble = Trouble(role, latest, start, f"{sum(bad)} of the last {len(bad)} rows")
        if role is Role.KL:
            losses = past.recent(Role.LOSS, _WINDOW)
            is_grave = sum(bad) >= _WINDOW / 2 and bool(losses) and abs(losses.median) > _WILD_LOSS
        elif role is Role.GRAD_NORM and past.step <= _SETTLING_STEPS and _rest_is_sound(past):
            is_grave = streak >= _DEAD_START_ROWS
        elif streak >= min(self.rows, _WINDOW):
            return Finding(Severity.CRITICAL, start, trouble)
        else:
            # Overflows that come and go still waste steps.
            is_grave = sum(bad) >= 0.3 * _WINDOW
        severity = Severity.WARNING if is_grave else Severity.INFO
        return Finding(severity, held.onset if held else start, trouble, ended=recent.steps[-1])

    def explain(self, finding: Finding[Trouble], past: Past) -> Wording:
        role, value, step, often = finding.evidence
        subject, word = _NAMES[role], non_finite(value)
        brief = f"{role.label} is {word}"
        overflow = "The KL term can overflow: try {no_kl}." * bool(past.count(Role.KL))
        remedies = ("Prefer {bf16} to fp16.", "Lower {learning_rate}.", overflow)
        if finding.severity is Severity.WARNING:
            loss = past.recent(Role.LOSS, _WINDOW)
            aside = f", and the loss is about {number(loss.median, 2)}" if role is Role.KL else ""
            message = f"{subject} was {word} in {often}{aside}."
            return Wording(message, f"{role.label} {word} in {often}", advise(past, *remedies))
        if role is Role.KL:
            message = f"KL is {word} at step {step:,}, likely from fully masked completions."
            return Wording(message, brief, ("Nothing to do while the gradient stays finite.",))
        if finding.severity is Severity.INFO:
            message = f"{subject} was {word} at step {step:,}. Trainers usually skip such a step."
            return Wording(
                message, f"{role.label} was {word}", ("Nothing to do unless it repeats.",)
            )
        message = f"{subject} has been {word} since step {step:,}"
        if role is Role.REWARD:
            advice = "Find the reward function that returns it; return None for unscorable samples."
            return Wording(f"{message}.", brief, (advice,))
        message += ": the model is not being trained."
        if role is Role.GRAD_NORM and past.now(Role.LOSS) == 0 and past.trainer.hides_nan_loss:
            message += " The logged loss of 0 hides a NaN."
        message += " Its later weights are likely NaN too."
        return Wording(message, brief, advise(past, *remedies))


def _rest_is_sound(past: Past) -> bool:
    """Whether the forward pass works, as it does while a loss scale settles."""
    values = (past.now(role) for role in (Role.LOSS, Role.KL, Role.ENTROPY))
    vanished = past.count(Role.ENTROPY) > 0 and past.now(Role.ENTROPY) is None
    return not (vanished or any(value is not None and math.isnan(value) for value in values))
