"""Tool calls fail or time out far more than they did, or nearly always.

A warning. Each environment is looked at alone too, since its failures may be few among all calls.
"""

from collections import Counter
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import level_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.gauges import Gauges
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import percent, plain
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge

_RECENT_ROWS = 6
_MIN_EARLIER_ROWS = 4
_MAX_ROWS = 200
_NEARLY_ALWAYS = 0.9
# With fewer calls to a completion, a share of them means nothing, and some log it as 0.
LEAST_CALLS = 0.1
_QUOTED_STEPS = 10


class Failing(NamedTuple):
    # Empty for all of them together.
    environment: str
    # The share before the onset; None if it has been so from the start.
    before: float | None


class ToolErrors(Rule[Failing]):
    name = "tool-errors"
    traits = Traits(
        "Tool calls fail or time out. The model is then paid, or punished, for the tool's faults, "
        "and may learn to do without it.",
        "tool calls failed",
        leads_to=("reward-collapse", "zero-std", "plateau", "slowdown", "length-shift"),
    )
    settings = ("share",)
    follows = (Role.REWARD,)
    reads_text = True
    is_optional = True
    evaluations_to_resolve = 5
    max_stride = 10

    # The share of calls that fail must rise by this much, and at least double.
    share: float = 0.2
    min_z: float = 5.0

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        every = (history.instruments.gauges, *history.instruments.environments.values())
        has_errors = any(Gauge.TOOL_ERRORS in gauges for gauges in every)
        return super().followed(history) if has_errors else None

    def judge(self, past: Past) -> Finding[Failing] | NoFinding:
        if active := self.active_finding:
            recent = _failures(past, active.evidence.environment, _RECENT_ROWS)
            if not recent:
                return UNSURE
            before = active.evidence.before
            rise = recent.mean - (_NEARLY_ALWAYS / 2 if before is None else before)
            return active if rise >= self.share * self.hysteresis_factor else FINE
        found = [each for name in past.instruments.environments if (each := self._find(name, past))]
        if len(found) == 1:
            return found[0]
        return self._find("", past) or next(iter(found), FINE)

    def _find(self, environment: str, past: Past) -> Finding[Failing] | None:
        recent = _failures(past, environment, _RECENT_ROWS)
        if len(recent) < _RECENT_ROWS or recent.median < self.share:
            return None
        every = _failures(past, environment, _MAX_ROWS)
        if every.quantile(0.1) >= _NEARLY_ALWAYS:
            return Finding(Severity.WARNING, every.steps[0], Failing(environment, None))
        # The first half, so that a slow rise does not raise its own baseline.
        earlier = every[: min(len(every) // 2, len(every) - _RECENT_ROWS)]
        if len(earlier) < _MIN_EARLIER_ROWS:
            return None
        shift = level_shift(earlier, recent)
        if shift.z < self.min_z or shift.change < max(self.share, shift.before):
            return None
        onset = shift.onset_in(every)
        return Finding(Severity.WARNING, onset, Failing(environment, shift.before))

    def explain(self, finding: Finding[Failing], past: Past) -> Wording:
        environment, before = finding.evidence
        recent = _failures(past, environment, _RECENT_ROWS) or _failures(
            past, environment, _MAX_ROWS
        )
        since_onset = recent[sum(step < finding.onset for step in recent.steps) :] or recent
        where = f" in {plain(environment)}" if environment else ""
        brief = f"{percent(since_onset.mean)} of tool calls{where} fail"
        change = "" if before is None else f", up from {percent(before)}"
        advice = (
            "Call the tool by hand: is its service up, and quick enough for its timeout?",
            "If it is, read the calls{show_completions:how}: the model may have lost their format.",
            "Mask rollouts whose tool failed, so that the model is not blamed for it.",
        )
        return Wording(
            f"Since step {finding.onset:,}, {brief}{change}.{quoted_error(past, environment)}",
            brief,
            advise(past, *advice),
            wasted=0,
            gauge_key=_gauges(past, environment)[Gauge.TOOL_ERRORS].key,
        )


def quoted_error(past: Past, environment: str) -> str:
    """A sentence with a space before it, or nothing if the rollouts show no error of late."""
    by_step = past.text.tool_errors.get(environment, {})
    steps = sorted(step for step in by_step if step <= past.step)[-_QUOTED_STEPS:]
    commonest = Counter(by_step[step] for step in reversed(steps)).most_common(1)
    return f" The commonest error is `{commonest[0][0]}`." if commonest else ""


def _gauges(past: Past, environment: str) -> Gauges:
    instruments = past.instruments
    return instruments.environments.get(environment, {}) if environment else instruments.gauges


def _failures(past: Past, environment: str, rows: int) -> Window:
    """The share of calls that failed in the last rows, less those with hardly any calls."""
    gauges = _gauges(past, environment)
    if Gauge.TOOL_ERRORS not in gauges:
        return Window((), ())
    shares = gauges[Gauge.TOOL_ERRORS].last_rows(rows, past.step)
    calls = gauges.get(Gauge.TOOL_CALLS)
    if calls is None:
        return shares
    counts = map(calls.series.at, shares.steps)
    kept = [row for row, count in enumerate(counts) if count is None or count >= LEAST_CALLS]
    return Window([shares.steps[row] for row in kept], [shares.values[row] for row in kept])
