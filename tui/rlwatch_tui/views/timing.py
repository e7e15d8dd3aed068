"""Where a step's time goes, as figures and sentences."""

import math
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot, Workload
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.store.timing import Phase, Timing
from rlwatch_tui.text.formatting import number, percent, seconds, times
from rlwatch_tui.trainers.gauges import is_share_key
from rlwatch_tui.trainers.work import Gauge
from rlwatch_tui.views.charts.columns import Steps, reduce

# A side that waits for less of its time than this is not held up.
_LEAST_IDLE_SHARE = 0.1
_SHARE_DIGITS = 4


class Stack(NamedTuple):
    """The steps in one column of a chart."""

    total: float
    # The mean seconds of each phase.
    phases: tuple[float, ...]


def stacks(timing: Timing, steps: Steps, width: int) -> list[Stack]:
    """One for each column. A column with no step of its own repeats the one before."""
    rows = max((timing.totals, *(phase.series for phase in timing.phases)), key=len)
    counts = {column.x: column.rows for column in reduce(rows, steps, width).columns}
    totals = _sums(timing.totals, steps, width)
    sums = [_sums(phase.series, steps, width) for phase in timing.phases]
    result = [Stack(0, ())]
    for x in range(width):
        if x not in counts:
            result.append(result[-1])
            continue
        total = max(totals.get(x, 0), sum(each.get(x, 0) for each in sums))
        result.append(Stack(total / counts[x], tuple(e.get(x, 0) / counts[x] for e in sums)))
    return result[1:]


def _sums(series: SeriesView, steps: Steps, width: int) -> dict[int, float]:
    return {column.x: column.mean * column.rows for column in reduce(series, steps, width).columns}


def speed_figures(workload: Workload) -> list[tuple[str, str]]:
    """Each with its name, from the latest rows."""
    now = {gauge: readings.present for gauge, readings in workload.gauges.items()}
    figures = []
    if throughput := now.get(Gauge.THROUGHPUT):
        figures.append(("throughput", f"{number(throughput)} tokens/s"))
    if mfu := now.get(Gauge.MFU):
        figures.append(("MFU", percent(mfu)))
    slowest = now.get(Gauge.SLOWEST_ROLLOUT)
    mean = now.get(Gauge.MEAN_ROLLOUT)
    if slowest and mean:
        figures.append(("slowest rollout", f"{seconds(slowest)}, {times(slowest / mean)} the mean"))
    if tools := now.get(Gauge.TOOL_TIME):
        figures.append(("in tools", f"{seconds(tools)} a rollout"))
    if lag := now.get(Gauge.LAG):
        figures.append(("lag", f"{number(lag, 2)} updates"))
    return figures


def who_waits(workload: Workload) -> str:
    """Empty unless the training is asynchronous."""
    trainer = _idle_share(workload, Gauge.TRAINER_IDLE)
    sampler = _idle_share(workload, Gauge.SAMPLER_IDLE)
    if trainer is None:
        return ""
    if max(trainer, sampler or 0) < _LEAST_IDLE_SHARE:
        return "The trainer hardly waits for the sampler."
    if sampler is not None and sampler > trainer:
        return f"The sampler waits for the trainer, {percent(sampler)} of the time."
    return f"The trainer waits for the sampler, {percent(trainer)} of the time."


def _idle_share(workload: Workload, gauge: Gauge) -> float | None:
    readings = workload.gauges.get(gauge)
    rows = readings.sample(1000) if readings else None
    if not (readings and rows and workload.timing.step_seconds):
        return None
    return min(rows.mean if is_share_key(readings.key) else workload.timing.share(rows.mean), 1)


def timing_as_json(run: Snapshot) -> dict[str, object] | None:
    timing = run.workload.timing
    if not timing.step_seconds:
        return None

    def as_json(phase: Phase) -> dict[str, object]:
        # Rounded down, so that the shares never add up to more than the whole.
        share = math.floor(timing.share(phase.seconds) * 10**_SHARE_DIGITS) / 10**_SHARE_DIGITS
        return {"key": phase.key, "name": phase.name, "seconds": phase.seconds, "share": share}

    return {
        "step_seconds": timing.step_seconds,
        "phases": list(map(as_json, timing.phases)),
        "unaccounted_seconds": timing.unaccounted,
        "nested": [{**as_json(phase), "inside": phase.inside} for phase in timing.nested],
        "apart": list(map(as_json, timing.apart)),
        "bottleneck": run.workload.bottleneck or None,
        "waiting": who_waits(run.workload) or None,
    }
