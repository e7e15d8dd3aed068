"""Steps take much longer than they did.

A warning. A gross slowing needs no more than a step or two, since each may take hours.
"""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.bottleneck import remedy
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import Shift, onset_where
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.timing import Phase
from rlwatch_tui.text.formatting import plain, seconds, times
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge, Work

_RECENT_STEPS = 16
_MIN_RECENT_ROWS = 6
_USUAL_ROWS = 200
_MIN_USUAL_ROWS = 8
_MIN_ROWS_BEFORE_A_GROSS_ONE = 4
# A gross step also takes this many times as long as any in the older half of the usual rows.
_BEYOND_THE_LONGEST = 3
# Between gross steps it skips rows as other rules do, up to so many.
_MOST_ROWS_SKIPPED = 50
# Length is blamed if its recent mean is this many times that of so many rows before the onset.
_LONGER_RATIO = 1.4
_USUAL_LENGTH_ROWS = 50
_OTHER_JOBS = "Look for other jobs on the GPUs, thermal throttling, or a slow reward service."


class Slowdown(Rule[float]):
    """The evidence is the usual time of a step."""

    name = "slowdown"
    traits = Traits(
        "Steps take much longer than they did, usually because completions grew, a tool or a "
        "reward function is slow, or something else is using the machine.",
        "steps slowed down",
    )
    settings = ("ratio", "least_seconds", "gross_ratio")
    follows = (Role.STEP_TIME,)
    applies_to_supervised = True
    evaluations_to_resolve = 5

    ratio: float = 2.0
    # Very short steps jitter, so they must also lose this much, or else slow by the ratio squared.
    least_seconds: float = 1.0
    gross_ratio: float = 10.0
    least_gross_seconds: float = 300.0

    def prepare(self, past: Past) -> None:
        self._due_row = 0
        self._gross_seconds = self.least_gross_seconds

    def judge(self, past: Past) -> Finding[float] | NoFinding:
        active = self.active_finding
        may_be_gross = past.value >= self._gross_seconds and not active
        if may_be_gross and (finding := self._gross(past)):
            return finding
        if past.row_count < self._due_row:
            return UNSURE
        stride = min((past.row_count - 1) // self.evaluations_per_run + 1, _MOST_ROWS_SKIPPED)
        self._due_row = past.row_count + stride
        if active:
            threshold = active.evidence * self.ratio**self.hysteresis_factor
            since_onset = past.rows_since(Role.STEP_TIME, active.onset, _RECENT_STEPS)
            return active if _lasting_mean(since_onset) >= threshold else FINE
        return self._lasting(past)

    def _lasting(self, past: Past) -> Finding[float] | NoFinding:
        recent = past.last_steps(Role.STEP_TIME, _RECENT_STEPS, _MIN_RECENT_ROWS)
        earlier = past.last_rows(Role.STEP_TIME, _USUAL_ROWS, skip=len(recent))
        if len(recent) < 2 or len(earlier) < _MIN_USUAL_ROWS:
            return FINE
        usual = earlier.mean
        now = _lasting_mean(recent)
        self._gross_seconds = max(self.gross_ratio * earlier.median, self.least_gross_seconds)
        threshold = min(max(usual * self.ratio, usual + self.least_seconds), usual * self.ratio**2)
        if usual <= 0 or now < threshold:
            return FINE
        onset = Shift(usual, now).onset_in(past.last_rows(Role.STEP_TIME, _USUAL_ROWS))
        return _from(onset, past) or FINE

    def _gross(self, past: Past) -> Finding[float] | None:
        rows = past.last_rows(Role.STEP_TIME, _USUAL_ROWS)
        if len(rows) <= _MIN_ROWS_BEFORE_A_GROSS_ONE:
            return None
        older = rows[: len(rows) // 2]
        usual = older.median
        least = max(self.gross_ratio * usual, _BEYOND_THE_LONGEST * max(older.values))
        if usual <= 0 or past.value < least:
            return None
        timing = past.timing()
        pauses = [phase for phase in timing.timers if phase.is_pause and phase not in timing.apart]
        timed = sum(phase.at(past.step) for phase in timing.phases)
        # One slow step that no phase accounts for may be a save, an evaluation or a restart.
        latest = rows[-1:] if timed >= past.value / 2 else rows[-2:]
        for step, value in zip(latest.steps, latest.values, strict=True):
            if value - sum(phase.at(step) for phase in pauses) < max(
                least, self.least_gross_seconds
            ):
                return None
        return _from(onset_where(rows, lambda value: value >= self.ratio * usual), past)

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        slow = past.rows_since(Role.STEP_TIME, finding.onset, _RECENT_STEPS)
        change = f"{seconds(slow.mean)}, up from {seconds(finding.evidence)}"
        sentences = [f"Since step {finding.onset:,} a step takes {change}."]
        if slow.values[-1] > self.ratio * slow.mean:
            sentences.append(f"The latest took {seconds(slow.values[-1])}.")
        advice = [_OTHER_JOBS]
        phase = _phase_that_grew(past, finding, slow)
        if phase:
            sentences.append(f"Most of that is {plain(phase.name)} ({plain(phase.key)}).")
            if phase.work not in (Work.SAMPLING, Work.WAITING, Work.TRAINING):
                advice.insert(0, "{remedy}")
        if _tools_have_slowed(past, finding.onset, self.ratio):
            sentences.append("Tool calls have slowed down.")
            advice.insert(0, "Check the tools' service, and their timeout.")
        old_lengths = past.rows_before(Role.LENGTH, finding.onset, _USUAL_LENGTH_ROWS)
        lengths = past.rows_since(Role.LENGTH, finding.onset, _RECENT_STEPS)
        if old_lengths and lengths and old_lengths.mean > 0:
            growth = lengths.mean / old_lengths.mean
            # Attention costs the square of the length, and nothing costs more.
            if growth > _LONGER_RATIO and growth**2 >= slow.mean / finding.evidence / self.ratio:
                sentences.append(f"Completions are {times(growth)} as long.")
                advice = ["Lower {length_cap}, or penalise length."]
            else:
                sentences.append("Longer completions do not explain it.")
        filled = tuple(
            filter(None, advise(past, *advice, remedy=remedy(phase, past) if phase else ""))
        )
        return Wording(" ".join(sentences), f"a step takes {change}", filled, wasted=0)


def _lasting_mean(rows: Window) -> float:
    """A mean, since one generation may serve several steps; of the faster half, to skip a pause."""
    middle = len(rows) // 2
    return min(rows[:middle].mean, rows[middle:].mean) if middle else rows.mean


def _from(onset: int, past: Past) -> Finding[float] | None:
    before = past.rows_before(Role.STEP_TIME, onset, _USUAL_ROWS)
    return Finding(Severity.WARNING, onset, before.mean) if before and before.mean > 0 else None


def _phase_that_grew(past: Past, finding: Finding[float], slow: Window) -> Phase | None:
    """The innermost one that accounts for most of the lost time."""
    usual_steps = past.rows_before(Role.STEP_TIME, finding.onset, _USUAL_ROWS).steps

    def growth(phase: Phase) -> float:
        now = sum(map(phase.at, slow.steps)) / len(slow)
        return now - sum(map(phase.at, usual_steps)) / len(usual_steps)

    timing = past.timing()
    lost = slow.mean - finding.evidence
    grown = (each for each in (*timing.nested, *timing.phases) if growth(each) > lost / 2)
    return next(grown, None)


def _tools_have_slowed(past: Past, onset: int, ratio: float) -> bool:
    before = past.at(onset - 1).gauge_rows(Gauge.TOOL_TIME, _USUAL_ROWS)
    now = past.gauge_rows(Gauge.TOOL_TIME, _MIN_RECENT_ROWS)
    return bool(before and now) and now.mean > max(ratio * before.mean, 1)
