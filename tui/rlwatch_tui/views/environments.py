"""Each environment's latest figures."""

from rlwatch_tui.alerts.rules.tool_errors import LEAST_CALLS
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.store.gauges import Gauges, Readings
from rlwatch_tui.text.formatting import number, percent
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge

HEADINGS = {
    Gauge.REWARD: "reward",
    Gauge.TIED: "tied",
    Gauge.TURNS: "turns",
    Gauge.TOOL_CALLS: "calls",
    Gauge.TOOL_ERRORS: "tool errors",
    Gauge.ABORTED: "aborted",
}


def rows_of(run: Snapshot) -> dict[str, Gauges]:
    """Each environment's gauges, and last the whole run's. Empty if the run is a plain one."""
    workload = run.workload
    whole = {gauge: each for gauge, each in workload.gauges.items() if gauge in HEADINGS}
    if not (workload.environments or whole.keys() - {Gauge.TIED}):
        return {}
    for gauge, role in ((Gauge.REWARD, Role.REWARD), (Gauge.TIED, Role.TIED)):
        if metric := run.metric(role):
            whole[gauge] = Readings(metric.key, metric.series)
    return {**workload.environments, "all": whole}


def figure(gauges: Gauges, gauge: Gauge) -> str:
    value = _present(gauges, gauge)
    if value is None:
        return ""
    if gauge.is_share:
        return percent(value)
    return number(value if gauge is Gauge.REWARD else round(value, 2), 2)


def _present(gauges: Gauges, gauge: Gauge) -> float | None:
    calls = _present(gauges, Gauge.TOOL_CALLS) if gauge is Gauge.TOOL_ERRORS else None
    if gauge not in gauges or (calls is not None and calls < LEAST_CALLS):
        return None
    return gauges[gauge].present


def environments_as_json(run: Snapshot) -> list[dict[str, object]] | None:
    return [
        {
            "name": name,
            "key": gauges[Gauge.REWARD].key,
            **{each.value: _present(gauges, each) for each in HEADINGS},
        }
        for name, gauges in run.workload.environments.items()
    ] or None
