"""Steps take much longer than they did.

A warning.
"""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.text.formatting import seconds, times
from rlwatch_tui.trainers.roles import Role

_RECENT_STEPS = 16
_MIN_RECENT_ROWS = 6
_USUAL_ROWS = 200
_MIN_USUAL_ROWS = 8
# Length is blamed if its recent mean is this many times that of so many rows before the onset.
_LONGER_RATIO = 1.4
_USUAL_LENGTH_ROWS = 50


class Slowdown(Rule[float]):
    """The evidence is the usual time of a step."""

    name = "slowdown"
    traits = Traits(
        "Steps take much longer than they did, usually because completions grew or something "
        "else is using the machine.",
        "steps slowed down",
    )
    settings = ("ratio", "least_seconds")
    follows = (Role.STEP_TIME,)
    applies_to_supervised = True
    evaluations_to_resolve = 5
    max_stride = 50

    ratio: float = 2.0
    # Very short steps jitter, so they must also lose this much, or else slow by the ratio squared.
    least_seconds: float = 1.0

    def judge(self, past: Past) -> Finding[float] | NoFinding:
        recent = past.last_steps(Role.STEP_TIME, _RECENT_STEPS, _MIN_RECENT_ROWS)
        earlier = past.last_rows(Role.STEP_TIME, _USUAL_ROWS, skip=len(recent))
        if len(recent) < 2 or len(earlier) < _MIN_USUAL_ROWS:
            return FINE
        # Means, since one generation may serve several steps. Both halves must be slow, so that
        # a single pause does not count.
        middle = len(recent) // 2
        now = min(recent[:middle].mean, recent[middle:].mean)
        if self.active_finding:
            if now >= self.active_finding.evidence * self.ratio**self.hysteresis_factor:
                return self.active_finding
            return FINE

        usual = earlier.mean
        threshold = min(max(usual * self.ratio, usual + self.least_seconds), usual * self.ratio**2)
        if usual <= 0 or now < threshold:
            return FINE
        onset = Shift(usual, now).onset_in(past.last_rows(Role.STEP_TIME, _USUAL_ROWS))
        if before_onset := past.rows_before(Role.STEP_TIME, onset, _USUAL_ROWS):
            usual = before_onset.mean
        return Finding(Severity.WARNING, onset, usual)

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        now = past.rows_since(Role.STEP_TIME, finding.onset, _RECENT_STEPS).mean
        change = f"{seconds(now)}, up from {seconds(finding.evidence)}"
        message = f"Since step {finding.onset:,} a step takes {change}."
        advice = "Look for other jobs on the GPUs, thermal throttling, or a slow reward service."
        old_lengths = past.rows_before(Role.LENGTH, finding.onset, _USUAL_LENGTH_ROWS)
        lengths = past.last_rows(Role.LENGTH, _RECENT_STEPS)
        if old_lengths and lengths and lengths.mean > _LONGER_RATIO * old_lengths.mean > 0:
            message += f" Completions are {times(lengths.mean / old_lengths.mean)} as long."
            advice = "Lower {length_cap}, or penalise length."
        return Wording(message, f"a step takes {change}", advise(past, advice), wasted=0)
