"""NaN or infinity in the gradient, the loss, the reward or KL.

Critical for several rows in a row, and a warning if it comes and goes. Info if it is rare, in KL
alone, or while a loss scale settles. A NaN loss or reward is never critical while other metrics
show that the model works. A value that stops being logged may be NaN too, and is a warning.
"""

import math
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.alerts.rules.missing_values import Absence, MissingValues
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import listing, non_finite, number
from rlwatch_tui.trainers.roles import Role

_SUBJECTS = {
    Role.GRAD_NORM: "The gradient norm",
    Role.LOSS: "The loss",
    Role.REWARD: "The reward",
    Role.KL: "KL",
}
_WINDOW_ROWS = 20
# Whether a logged mean is often NaN is judged from this many rows.
_HABIT_ROWS = 200


class BadValue(NamedTuple):
    role: Role
    value: float
    # The first step of the present streak.
    step: int
    # Such as "7 of the last 20 rows".
    frequency: str
    # A metric that is still finite, and so shows that the weights are.
    finite_role: Role | None = None


Evidence = BadValue | list[Absence]


class NonFinite(Rule[Evidence]):
    name = "non-finite"
    traits = Traits(
        "A NaN or infinite gradient is either skipped or ruins the weights. One is a skipped "
        "step; a row of them means that nothing is learned any more.",
        "values turned NaN",
        leads_to=(
            "reward-collapse",
            "entropy-collapse",
            "entropy-explosion",
            "zero-std",
            "plateau",
            "length-shift",
            "truncation",
            "dead-reward",
            "kl-explosion",
            "slowdown",
            "crash",
        ),
        go_back=True,
    )
    may_be_critical = True
    settings = ("rows",)
    follows = (Role.GRAD_NORM, Role.LOSS, Role.REWARD)
    accepts_non_finite = True
    applies_to_supervised = True
    evaluations_to_resolve = 5

    # Trainers skip a step whose gradient overflows, and go on; this many in a row is no accident.
    rows: int = 3
    # Overflows that come and go still waste steps, and are a warning in this share of the rows.
    warning_share: float = 0.3
    # Under fp16 the first steps overflow while the loss scale settles, but not so many in a row.
    settling_steps: int = 20
    max_settling_rows: int = 10
    # KL is a warning only in this share of the rows, and with a loss this large. A policy's loss
    # is usually below 1.
    kl_warning_share: float = 0.5
    huge_loss: float = 10
    # A mean that has turned NaN and back this often, in a model that works, is a logging matter.
    habit_returns: int = 2

    def prepare(self, past: Past) -> None:
        self._missing = MissingValues()

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        """Every training row is judged, since the metric itself may be what is missing."""
        followed = super().followed(history)
        return followed and (followed[0], history.training_rows)

    def judge(self, past: Past) -> Finding[Evidence] | NoFinding:
        if past.all_finite and not past.has_gaps:
            return FINE
        findings = []
        if not past.all_finite:
            findings = [found for role in _SUBJECTS if (found := self._check(role, past))]
        if absences := self._missing.absences(past):
            onset = min(absence.step for absence in absences)
            findings.append(Finding(_severity_of_absences(absences, past), onset, absences))
        if not findings:
            return FINE
        return max(findings, key=lambda finding: finding.severity)

    def _check(self, role: Role, past: Past) -> Finding[Evidence] | None:
        latest = past.latest(role)
        if latest is None or math.isfinite(latest):
            return None
        recent = past.raw(role, _WINDOW_ROWS)
        finite_newest_first = [math.isfinite(value) for value in reversed(recent.values)]
        bad_rows = finite_newest_first.count(False)
        streak = len(recent) if bad_rows == len(recent) else finite_newest_first.index(True)

        active = self.active_finding
        streak_start = recent.steps[-streak]
        earlier = active.evidence if active else None
        if isinstance(earlier, BadValue) and earlier.role is role and streak == _WINDOW_ROWS:
            # The streak began before the window does.
            streak_start = earlier.step
        frequency = f"{bad_rows} of the last {len(recent)} rows"
        finite_role = _finite_witness(past) if role in (Role.LOSS, Role.REWARD) else None
        evidence = BadValue(role, latest, streak_start, frequency, finite_role)
        severity = self._severity(role, streak, bad_rows, past)
        if finite_role and self._is_habit(role, past):
            severity = Severity.INFO
        elif finite_role:
            severity = min(severity, Severity.WARNING)
        if severity is Severity.CRITICAL:
            return Finding(severity, streak_start, evidence)
        onset = active.onset if active else streak_start
        return Finding(severity, onset, evidence, ended_step=recent.steps[-1])

    def _severity(self, role: Role, streak: int, bad_rows: int, past: Past) -> Severity:
        if role is Role.KL:
            is_warning = bad_rows >= self.kl_warning_share * _WINDOW_ROWS and self._is_loss_huge(
                past
            )
        elif (
            role is Role.GRAD_NORM
            and past.step <= self.settling_steps
            and _forward_pass_works(past)
        ):
            is_warning = streak >= self.max_settling_rows
        elif streak >= min(self.rows, _WINDOW_ROWS):
            return Severity.CRITICAL
        else:
            is_warning = bad_rows >= self.warning_share * _WINDOW_ROWS
        return Severity.WARNING if is_warning else Severity.INFO

    def _is_habit(self, role: Role, past: Past) -> bool:
        is_finite = map(math.isfinite, past.raw(role, _HABIT_ROWS).values)
        returns = sum(later and not earlier for earlier, later in pairwise(is_finite))
        return returns >= self.habit_returns

    def _is_loss_huge(self, past: Past) -> bool:
        losses = past.last_rows(Role.LOSS, _WINDOW_ROWS)
        return bool(losses) and abs(losses.median) > self.huge_loss

    def explain(self, finding: Finding[Evidence], past: Past) -> Wording:
        if isinstance(finding.evidence, list):
            return _explain_absences(finding.evidence, finding, past)
        role, value, step, frequency, finite_role = finding.evidence
        subject = _SUBJECTS[role]
        word = non_finite(value)
        brief = f"{role.label} is {word}"
        remedies = ["Prefer {bf16} to fp16.", "Lower {learning_rate}."]
        if past.count(Role.KL):
            remedies.append("The KL term can overflow: try {no_kl}.")

        if finite_role:
            message = (
                f"{subject} was {word} in {frequency}, but {finite_role.label} is finite, so the "
                "weights are too. It may be only the logged mean."
            )
            advice = "Look for an empty or wholly masked batch, and see that reward still moves."
            return Wording(message, f"{role.label} {word} in {frequency}", (advice,), wasted=0)
        if finding.severity is Severity.WARNING:
            message = f"{subject} was {word} in {frequency}"
            if role is Role.KL:
                loss = past.last_rows(Role.LOSS, _WINDOW_ROWS).median
                message += f", and the loss is about {number(loss, 2)}"
            brief = f"{role.label} {word} in {frequency}"
            return Wording(f"{message}.", brief, advise(past, *remedies))
        if role is Role.KL:
            message = f"KL is {word} at step {step:,}, likely from fully masked completions."
            return Wording(message, brief, ("Nothing to do while the gradient stays finite.",))
        if finding.severity is Severity.INFO:
            message = f"{subject} was {word} at step {step:,}. Trainers usually skip such a step."
            brief = f"{role.label} was {word}"
            return Wording(message, brief, ("Nothing to do unless it repeats.",))

        message = f"{subject} has been {word} since step {step:,}"
        if role is Role.REWARD:
            advice = "Find the reward function that returns it; return None for unscorable samples."
            return Wording(f"{message}.", brief, (advice,))
        message += ": the model is not being trained."
        if role is Role.GRAD_NORM and past.current(Role.LOSS) == 0 and past.trainer.hides_nan_loss:
            message += " The logged loss of 0 hides a NaN."
        if not _finite_output(past):
            message += " Its later weights are likely NaN too."
        return Wording(message, brief, advise(past, *remedies))


def _severity_of_absences(absences: list[Absence], past: Past) -> Severity:
    """Critical only if the trainer is known to leave NaN out, and its optimizer still logs."""
    lacks_both = {Role.LOSS, Role.GRAD_NORM} <= {absence.role for absence in absences}
    rates = past.last_rows(Role.LEARNING_RATE, 1)
    still_steps = bool(rates) and rates.steps[0] > max(absence.step for absence in absences)
    if past.trainer.omits_non_finite and lacks_both and still_steps:
        return Severity.CRITICAL
    return Severity.WARNING


def _explain_absences(absences: list[Absence], finding: Finding[Evidence], past: Past) -> Wording:
    names = listing([_SUBJECTS[absence.role].lower() for absence in absences])
    verb = "has" if len(absences) == 1 else "have"
    message = f"{names.capitalize()} {verb} had no value since step {finding.onset:,}"
    brief = f"no value for {listing([absence.role.label for absence in absences])}"
    if finding.severity is Severity.CRITICAL:
        message += (
            f". {past.trainer.name} leaves out NaN, so the model is likely not being trained."
        )
        return Wording(message, brief, advise(past, "Lower {learning_rate}."))
    message += ", while other metrics go on. Many loggers write NaN as null, or leave it out."
    advice = "Look for NaN in the trainer's own output at that step."
    return Wording(message, brief, (advice,), wasted=0)


def _finite_witness(past: Past) -> Role | None:
    """A metric of this very row that NaN weights could not have given."""
    norm = past.current(Role.GRAD_NORM)
    if norm is not None:
        # Trainers that drop a NaN gradient log a norm of 0.
        return Role.GRAD_NORM if 0 < norm < math.inf else None
    return _finite_output(past)


def _finite_output(past: Past) -> Role | None:
    """KL or entropy, if the row has either and neither is NaN."""
    values = {role: past.current(role) for role in (Role.KL, Role.ENTROPY)}
    logged = {role: value for role, value in values.items() if value is not None}
    if not all(map(math.isfinite, logged.values())):
        return None
    return next((role for role, value in logged.items() if value), None)


def _forward_pass_works(past: Past) -> bool:
    """It does while a loss scale settles: then only the gradient overflows."""
    for role in (Role.LOSS, Role.KL, Role.ENTROPY):
        value = past.current(role)
        if value is not None and math.isnan(value):
            return False
    entropy_has_vanished = past.count(Role.ENTROPY) > 0 and past.current(Role.ENTROPY) is None
    return not entropy_has_vanished
