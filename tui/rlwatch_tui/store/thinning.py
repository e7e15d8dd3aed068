"""A run's rows cut down to some steps, or to a number that keeps what stands out."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.store.store import Store, StoreView, view_of


def between_steps(store: StoreView, first: float, last: float) -> StoreView:
    columns = {}
    for key, series in store.series.items():
        rows = slice(series.count_before(first), series.count_through(last))
        columns[key] = (series.steps[rows], series.values[rows])
    return view_of(columns)


def thinned(store: StoreView, most_rows: int, by_importance: Sequence[str]) -> StoreView:
    """Each key's first NaN is kept before all else, then its extremes, and then rows evenly."""
    steps = store.steps()
    if len(steps) <= most_rows:
        return store
    keys = [key for key in dict.fromkeys((*by_importance, *store.series)) if key in store.series]
    every = [store.series[key] for key in keys]
    wanted = [
        *(step for series in every for step in _first_non_finite(series)),
        *(step for series in every for step in _extremes(series)),
        steps[-1],
        steps[0],
    ]
    kept = set(list(dict.fromkeys(wanted))[:most_rows])
    others = [step for step in steps if step not in kept]
    room = most_rows - len(kept)
    kept.update(others[(2 * index + 1) * len(others) // (2 * room)] for index in range(room))
    result = Store()
    for step, row in store.rows():
        if step in kept:
            result.overwrite(step, row)
    return result.view()


def _first_non_finite(series: SeriesView) -> Iterator[int]:
    rows = zip(*series.columns_from(-math.inf), strict=True)
    return islice((step for step, value in rows if not math.isfinite(value)), 1)


def _extremes(series: SeriesView) -> list[int]:
    """The steps of the highest and the lowest value. A constant has none."""
    rows = series.latest(len(series))
    if not rows or max(rows.values) == min(rows.values):
        return []
    return [rows.steps[rows.values.index(extreme(rows.values))] for extreme in (max, min)]
