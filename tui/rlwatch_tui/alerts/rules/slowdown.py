"""Steps take much longer than they did."""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.text.formatting import seconds, times
from rlwatch_tui.trainers.roles import Role

_HALF_ROWS = 8
_USUAL_ROWS = 200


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
    fits_any_training = True
    clear_looks = 5
    longest_stride = 50

    ratio: float = 2.0
    # Very short steps jitter, so they must lose this much too, or else the ratio squared.
    least_seconds: float = 1.0

    def judge(self, past: Past) -> Finding[float] | Clear:
        recent = past.lately(Role.STEP_TIME, 2 * _HALF_ROWS, 6)
        earlier = past.recent(Role.STEP_TIME, _USUAL_ROWS, skip=len(recent))
        if len(recent) < 2 or len(earlier) < _HALF_ROWS:
            return FINE
        # Means, since a generation may serve several steps; both halves, to rule out one pause.
        now = min(recent[: len(recent) // 2].mean, recent[len(recent) // 2 :].mean)
        if self.held:
            return self.held if now >= self.held.evidence * self.ratio**self.ease else FINE
        usual = earlier.mean
        bar = min(max(usual * self.ratio, usual + self.least_seconds), usual * self.ratio**2)
        if usual <= 0 or now < bar:
            return FINE
        onset = Shift(usual, now).onset_in(past.recent(Role.STEP_TIME, _USUAL_ROWS))
        before = past.before(Role.STEP_TIME, onset, _USUAL_ROWS)
        return Finding(Severity.WARNING, onset, before.mean if before else usual)

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        now = past.since(Role.STEP_TIME, finding.onset, 2 * _HALF_ROWS).mean
        change = f"{seconds(now)}, up from {seconds(finding.evidence)}"
        before, since = past.before(Role.LENGTH, finding.onset, 50), past.recent(Role.LENGTH, 16)
        longer = bool(before and since and since.mean > 1.4 * before.mean > 0)
        why = f" Completions are {times(since.mean / before.mean)} as long." if longer else ""
        shared = "Look for other jobs on the GPUs, thermal throttling, or a slow reward service."
        return Wording(
            f"Since step {finding.onset:,} a step takes {change}.{why}",
            f"a step takes {change}",
            advise(past, "Lower {length_cap}, or penalise length." if longer else shared),
            wasted=0,
        )
