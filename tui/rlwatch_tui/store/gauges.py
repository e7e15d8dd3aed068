"""A run's timers, gauges and environments, as series."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.trainers.gauges import GaugeKeys, gauge_keys
from rlwatch_tui.trainers.registry import trainer_named
from rlwatch_tui.trainers.spelling import KeyIndex
from rlwatch_tui.trainers.timers import Timer, timers_of
from rlwatch_tui.trainers.work import Gauge

_PRESENT_ROWS = 8


class Readings(NamedTuple):
    """One gauge. Its windows are in the gauge's own unit, whatever the log's."""

    key: str
    series: SeriesView
    factor: float = 1.0
    offset: float = 0.0

    def last_rows(self, rows: int, through: float = float("inf")) -> Window:
        stop = self.series.count_through(through)
        return self._converted(self.series.rows(stop - rows, stop))

    def sample(self, max_rows: int, through: float = float("inf")) -> Window:
        """All of its rows, thinned evenly if there are more than `max_rows`."""
        stop = self.series.count_through(through)
        return self._converted(self.series.rows(0, stop, every=stop // max_rows + 1))

    @property
    def present(self) -> float | None:
        latest = self.last_rows(_PRESENT_ROWS)
        return latest.mean if latest else None

    def _converted(self, rows: Window) -> Window:
        if (self.factor, self.offset) == (1, 0):
            return rows
        return Window(rows.steps, [self.offset + self.factor * value for value in rows.values])


Gauges = Mapping[Gauge, Readings]


class Instruments(NamedTuple):
    timers: tuple[Timer, ...] = ()
    gauges: Mapping[Gauge, Readings] = {}
    # By the name of the environment or data source.
    environments: Mapping[str, Gauges] = {}


def instruments_of(
    logged: Mapping[str, SeriesView], derived: Mapping[str, SeriesView], trainer: str
) -> Instruments:
    """What the trainer logs goes before what is `derived` from its rollouts or its machine."""
    found = Instruments()
    for series, name in ((derived, ""), (logged, trainer)):
        timers, whole, environments = _keys(tuple(series), name)
        by_name = dict(found.environments)
        for environment, keys in environments.items():
            by_name[environment] = {**by_name.get(environment, {}), **_readings(keys, series)}
        found = Instruments(timers, {**found.gauges, **_readings(whole, series)}, by_name)
    return found


@lru_cache(maxsize=256)
def _keys(
    logged: tuple[str, ...], trainer_name: str
) -> tuple[tuple[Timer, ...], GaugeKeys, Mapping[str, GaugeKeys]]:
    index = KeyIndex(logged)
    trainer = trainer_named(trainer_name)
    return timers_of(logged, index, trainer), *gauge_keys(logged, index, trainer)


def _readings(keys: GaugeKeys, series: Mapping[str, SeriesView]) -> dict[Gauge, Readings]:
    """A key that is named like a share, but holds larger values, counts something."""
    found = {gauge: Readings(key, series[key], *scale) for gauge, (key, *scale) in keys.items()}
    return {gauge: each for gauge, each in found.items() if not gauge.is_share or _is_share(each)}


def _is_share(readings: Readings) -> bool:
    return all(0 <= value <= 1 for value in readings.sample(_PRESENT_ROWS).values)
