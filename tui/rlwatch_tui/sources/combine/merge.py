"""One store from several: no step twice, and the most exact value at each."""

import math
from array import array
from bisect import bisect_left, bisect_right

from rlwatch_tui.sources.combine.attempts import Plan
from rlwatch_tui.store.series import Columns
from rlwatch_tui.store.store import Store


class Merger:
    def __init__(self) -> None:
        self.store = Store()
        self._plan: Plan = {}

    def update(self, plan: Plan) -> None:
        before = self._plan
        self._plan = plan
        if _is_single(plan):
            self.store = next(iter(plan)).store
            return
        if _is_single(before):
            self.store = Store()
            before = {}
        self.store.nulls = set().union(*(source.store.nulls for source in plan))
        from_step = min((source.store.take_change() for source in plan), default=math.inf)
        for source in before.keys() | plan.keys():
            limits = (before.get(source, -math.inf), plan.get(source, -math.inf))
            if limits[0] != limits[1]:
                from_step = min(from_step, *limits)
        if from_step < math.inf:
            self.store.revise(from_step, _combine(plan, from_step))


def _is_single(plan: Plan) -> bool:
    """Then the source's own store serves, and no number is held twice."""
    return list(plan.values()) == [math.inf]


def _combine(plan: Plan, from_step: float) -> dict[str, Columns]:
    combined: dict[str, Columns] = {}
    for source in sorted(plan, key=lambda source: (-source.format.exactness, str(source.path))):
        for key, series in source.store.series.items():
            part = slice(series.count_before(from_step), series.count_before(plan[source]))
            columns = series.steps[part], series.values[part]
            if columns[0]:
                combined[key] = _fill_in(combined[key], columns) if key in combined else columns
    return combined


def _fill_in(best: Columns, other: Columns) -> Columns:
    steps, values = best
    other_steps, other_values = other
    start = bisect_left(other_steps, steps[0])
    stop = bisect_right(other_steps, steps[-1])
    inside = other_steps[start:stop]
    if not inside or inside == steps:
        return (
            other_steps[:start] + steps + other_steps[stop:],
            other_values[:start] + values + other_values[stop:],
        )
    by_step = dict(zip(other_steps + steps, other_values + values, strict=True))
    merged = array("q", sorted(by_step))
    return merged, array("d", map(by_step.__getitem__, merged))
