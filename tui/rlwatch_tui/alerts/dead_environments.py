"""Which environments or evaluation sets have dropped to nothing while the others go on."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.gauges import Readings
from rlwatch_tui.trainers.work import Gauge

_MAX_ROWS = 400
_USUAL_ROWS = 30
# A score is nothing within this share of the way from its floor to its usual level.
_NOTHING_SHARE = 0.1
# Just before the drop it must still have had this share of its level. A slow decline is forgetting.
_ABRUPT_SHARE = 0.6
_GOING_ON_SHARE = 0.5


class _Proof(NamedTuple):
    """What it takes to be sure of a drop."""

    earlier_rows: int
    dead_rows: int
    z: float
    # A share is taken to be of no more problems than this, however steady it has been.
    problems: int


_OF_TRAINING = _Proof(earlier_rows=5, dead_rows=3, z=5.5, problems=100)
# Evaluations are few, and each is of many problems.
_OF_EVALUATION = _Proof(earlier_rows=2, dead_rows=1, z=3.5, problems=60)


class DeadEnvironment(NamedTuple):
    name: str
    key: str
    onset: int
    before: float
    now: float
    is_evaluation: bool = False


def dead_in_training(past: Past) -> list[DeadEnvironment]:
    environments = past.instruments.environments
    rewards = {name: gauges[Gauge.REWARD] for name, gauges in environments.items()}
    return _dead(rewards, past.step, _OF_TRAINING)


def dead_in_evaluation(past: Past) -> list[DeadEnvironment]:
    scores = {name: Readings(*each) for name, each in past.evaluation.sets.items()}
    return [each._replace(is_evaluation=True) for each in _dead(scores, past.step, _OF_EVALUATION)]


def _dead(scores: Mapping[str, Readings], step: int, proof: _Proof) -> list[DeadEnvironment]:
    if len(scores) < 2:
        return []
    # This is asked at every row, and most rows are far from nothing.
    latest = (each.last_rows(_USUAL_ROWS, step).values for each in scores.values())
    if not any(values and _may_be_dead(values) for values in latest):
        return []
    rows = {name: each.last_rows(_MAX_ROWS, step) for name, each in scores.items()}
    dead = []
    for name, own in rows.items():
        if (start := _first_dead_row(own, proof)) is None:
            continue
        onset = own.steps[start]
        others = [_goes_on(each, onset) for other, each in rows.items() if other != name]
        if others.count(True) >= max(others.count(False), 1):
            before = own[max(start - _USUAL_ROWS, 0) : start].mean
            dead.append(DeadEnvironment(name, scores[name].key, onset, before, own[start:].mean))
    return dead


def _may_be_dead(values: Sequence[float]) -> bool:
    floor = min(0, *values)
    return values[-1] - floor <= _NOTHING_SHARE * (max(values) - floor) or len(set(values)) == 1


def _first_dead_row(rows: Window, proof: _Proof) -> int | None:
    if len(rows) < proof.earlier_rows + proof.dead_rows:
        return None
    floor = min(0, *rows.values)
    # Noise makes the highest score too high a level, so this only finds where to look.
    nothing = floor + _NOTHING_SHARE * (max(rows.values) - floor) / 2
    start = len(rows)
    while start and rows.values[start - 1] <= nothing:
        start -= 1
    earlier = rows[max(start - _USUAL_ROWS, 0) : start]
    dead = rows[start:]
    if len(earlier) < proof.earlier_rows or len(dead) < proof.dead_rows:
        return None
    level = earlier.mean - floor
    last_level = earlier[-max(len(earlier) // 3, 1) :].mean - floor
    if dead.mean - floor > _NOTHING_SHARE * level or last_level < _ABRUPT_SHARE * level:
        return None
    noise = max(earlier.noise_at_lag(1), math.sqrt(max(level * (1 - level), 0) / proof.problems))
    return start if level * math.sqrt(min(len(dead), len(earlier))) >= proof.z * noise else None


def _goes_on(rows: Window, onset: int) -> bool | None:
    """None for one that has not been scored on both sides of the onset, or never did score."""
    start = sum(step < onset for step in rows.steps)
    earlier = rows[max(start - _USUAL_ROWS, 0) : start]
    later = rows[start:]
    floor = min(0, *rows.values) if rows else 0
    if not (earlier and later) or earlier.mean == floor:
        return None
    return later.mean - floor >= _GOING_ON_SHARE * (earlier.mean - floor)
