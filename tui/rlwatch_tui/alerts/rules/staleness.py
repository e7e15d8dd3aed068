"""In asynchronous training, the lag grows, or much of the sampled work is thrown away as stale.

A warning; info where only a count of what was dropped is logged, and not its share.
"""

from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import Shift, onset_where
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import from_to, number, percent
from rlwatch_tui.trainers.work import Gauge

_RECENT_ROWS = 10
# The lag starts at 0, and takes some steps to reach its usual level.
_WARM_UP_ROWS = 10
_MAX_ROWS = 200
_GAUGES = (Gauge.DROPPED, Gauge.LAG, Gauge.DROPPED_COUNT)


class Stale(NamedTuple):
    gauge: Gauge
    usual_lag: float = 0.0


class Staleness(Rule[Stale]):
    name = "staleness"
    traits = Traits(
        "Rollouts reach the trainer many updates after they were sampled. They are then "
        "off-policy, or are thrown away, and the slowest tasks are lost first.",
        "rollouts went stale",
        leads_to=("sampler-mismatch", "plateau"),
    )
    settings = ("dropped_share", "ratio", "least_lag")
    follows = ()
    is_optional = True
    evaluations_to_resolve = 5
    max_stride = 25

    dropped_share: float = 0.15
    # The lag must grow by this ratio, and to at least so many updates.
    ratio: float = 2.0
    least_lag: float = 4.0

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        gauges = history.instruments.gauges
        return next((gauges[gauge][:2] for gauge in _GAUGES if gauge in gauges), None)

    def judge(self, past: Past) -> Finding[Stale] | NoFinding:
        least_share = self.dropped_share * self.hysteresis_factor
        return (
            _dropped(past, Gauge.DROPPED, least_share, Severity.WARNING)
            or self._grown_lag(past)
            or _dropped(past, Gauge.DROPPED_COUNT, 1, Severity.INFO)
            or FINE
        )

    def _grown_lag(self, past: Past) -> Finding[Stale] | None:
        recent = past.gauge_rows(Gauge.LAG, _RECENT_ROWS)
        if not recent or recent.median < self.least_lag * self.hysteresis_factor:
            return None
        active = self.active_finding
        if active and active.evidence.gauge is Gauge.LAG:
            least = active.evidence.usual_lag * self.ratio**self.hysteresis_factor
            return active if recent.median >= least else None
        every = past.instruments.gauges[Gauge.LAG].sample(_MAX_ROWS, past.step)
        earlier = every[_WARM_UP_ROWS : len(every) // 2]
        if len(earlier) < _WARM_UP_ROWS / 2:
            return None
        # A lag that rises and falls with each sync of the weights has not grown.
        if recent.median < max(self.ratio * earlier.median, max(earlier.values) + 1):
            return None
        onset = Shift(earlier.median, recent.median).onset_in(past.gauge_rows(Gauge.LAG, _MAX_ROWS))
        return Finding(Severity.WARNING, onset, Stale(Gauge.LAG, earlier.median))

    def explain(self, finding: Finding[Stale], past: Past) -> Wording:
        gauge, usual_lag = finding.evidence
        now = past.gauge_rows(gauge, _RECENT_ROWS).median
        advice = [
            "Raise {max_lag}, if the loss corrects for it.",
            "Cap the slowest rollouts' time or turns.",
        ]
        wasted = 0.0
        if gauge is Gauge.LAG:
            brief = f"the lag has grown {from_to(usual_lag, now)} updates"
            advice = ["Lower {max_lag}, or sample fewer rollouts ahead.", advice[1]]
        elif gauge is Gauge.DROPPED:
            brief = f"{percent(now)} of the sampled work is thrown away as stale"
            wasted = now
        else:
            brief = f"{number(now, 2)} samples or groups a step are thrown away as stale"
        key = past.instruments.gauges[gauge].key
        message = f"Since step {finding.onset:,}, {brief}."
        return Wording(
            message,
            brief,
            advise(past, *advice),
            wasted=wasted,
            wasted_on="stale rollouts",
            gauge_key=key,
        )


def _dropped(past: Past, gauge: Gauge, least: float, severity: Severity) -> Finding[Stale] | None:
    recent = past.gauge_rows(gauge, _RECENT_ROWS)
    if len(recent) < _RECENT_ROWS or recent.median < least:
        return None
    rows = past.instruments.gauges[gauge].sample(_MAX_ROWS, past.step)
    return Finding(severity, onset_where(rows, lambda value: value >= least / 2), Stale(gauge))
