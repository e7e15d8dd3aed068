"""NaN or infinity in the gradient, the loss or the reward."""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.text import non_finite
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_VITAL = (Role.GRAD_NORM, Role.LOSS, Role.REWARD)
_NAMES = {
    Role.GRAD_NORM: "The gradient norm",
    Role.LOSS: "The loss",
    Role.REWARD: "The reward",
    Role.KL: "KL",
}


class Trouble(NamedTuple):
    role: Role
    value: float
    step: int
    # How many of the last `window` rows are not finite.
    rows: int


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
    settings = ("rows",)
    follows = _VITAL
    sees_non_finite = True
    clear_looks = 5

    # Trainers skip a step whose gradient overflows, and go on; this many in a row is no accident.
    rows: int = 3
    # Under fp16 the first steps overflow while the loss scale settles.
    settling_steps: int = 20
    # Overflows that come and go still waste steps: this many in `window` rows is a warning.
    frequent: int = 6
    window: int = 20

    def prepare(self, trainer: Trainer) -> None:
        self._onset = 0
        self._streak_start: dict[Role, int] = {}

    def judge(self, past: Past) -> Finding[Trouble] | Clear:
        if past.all_finite:
            return FINE
        findings = [found for role in _NAMES if (found := self._check(role, past))]
        return max(findings, key=lambda finding: finding.severity, default=FINE)

    def _check(self, role: Role, past: Past) -> Finding[Trouble] | None:
        last = past.raw(role, 1)
        if not last or math.isfinite(last.values[0]):
            self._streak_start.pop(role, None)
            return None
        start = self._streak_start.setdefault(role, last.steps[0])
        if not self.firing:
            self._onset = start
        recent = past.raw(role, self.window)
        streak = sum(step >= start for step in recent.steps)
        bad = sum(not math.isfinite(value) for value in recent.values)
        trouble = Trouble(role, last.values[0], start, bad)
        settling = role is Role.GRAD_NORM and past.step <= self.settling_steps
        if role is Role.KL or (settling and not self._rest_is_broken(past)):
            return Finding(Severity.INFO, self._onset, trouble, ended=last.steps[0])
        if streak >= min(self.rows, self.window):
            return Finding(Severity.CRITICAL, start, trouble)
        severity = Severity.WARNING if bad >= self.frequent else Severity.INFO
        return Finding(severity, self._onset, trouble, ended=last.steps[0])

    @staticmethod
    def _rest_is_broken(past: Past) -> bool:
        """Whether the forward pass fails too, which a loss scale does not explain."""
        values = (past.now(role) for role in (Role.LOSS, Role.KL, Role.ENTROPY))
        vanished = past.count(Role.ENTROPY) > 0 and past.now(Role.ENTROPY) is None
        return vanished or any(value is not None and math.isnan(value) for value in values)

    def explain(self, finding: Finding[Trouble], past: Past) -> Wording:
        role, value, step, rows = finding.evidence
        subject, word = _NAMES[role], non_finite(value)
        brief = f"{role.label} is {word}"
        precision = "Prefer {bf16} to fp16, and lower {learning_rate}."
        if role is Role.KL:
            message = f"KL is {word} at step {step:,}, likely from fully masked completions."
            return Wording(message, brief, ("Nothing to do while the gradient stays finite.",))
        if finding.severity is Severity.INFO:
            return Wording(
                f"{subject} was {word} at step {step:,}. Trainers usually skip such a step.",
                f"{role.label} was {word}",
                ("Nothing to do unless it repeats.",),
            )
        if finding.severity is Severity.WARNING:
            often = f"{word} in {rows} of the last {self.window} rows"
            return Wording(
                f"{subject} was {often}.", f"{role.label} {often}", advise(past, precision)
            )
        message = f"{subject} has been {word} since step {step:,}"
        if role is Role.REWARD:
            advice = "Find the reward function that returns it; return None for unscorable samples."
            return Wording(f"{message}.", brief, (advice,))
        message += ": the model is not being trained."
        if role is Role.GRAD_NORM and past.now(Role.LOSS) == 0 and past.trainer.hides_nan_loss:
            message += " The logged loss of 0 hides a NaN."
        return Wording(
            message,
            brief,
            advise(
                past,
                "Do not train on from the later weights: they are likely NaN.",
                precision,
                "The KL term can overflow; try {no_kl}." if past.count(Role.KL) else "",
            ),
        )
