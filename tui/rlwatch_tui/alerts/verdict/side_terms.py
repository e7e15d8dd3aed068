"""Whether a side term, such as format or length, gives most of the reward's gain."""

import math
from collections.abc import Mapping, Sequence

from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.stats.trend import MIN_PART_ROWS
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import from_to, listing, percent, plain
from rlwatch_tui.trainers.evaluation import SIDE_WORDS, names_the_task
from rlwatch_tui.trainers.inference import reward_candidates
from rlwatch_tui.trainers.keys import is_training
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import words

_MAX_ROWS = 200
_MAX_TERMS = 12
_MOST_OF_THE_GAIN = 0.6
# The terms must add up to the total to within this share of its deviation.
_MAX_MISFIT = 0.1
# Where the rows do not settle a weight, it stays near 1, which is every trainer's default.
_PULL_TO_ONE = 1e-6


def describe_side_gain(history: History, rise: Shift, gain_name: str) -> str:
    """One sentence, or none. `rise` is the reward's, over the whole run."""
    terms = _terms(history)
    tasks = [name for name in terms if names_the_task(name)]
    named_as_side = [name for name in terms if not SIDE_WORDS.isdisjoint(words(name))]
    side = [name for name in terms if name not in tasks] if tasks else named_as_side
    if not side or len(side) == len(terms) or len(terms) > _MAX_TERMS:
        return ""
    total, columns = _aligned(history.roles[Role.REWARD], list(terms.values()))
    if len(total) <= max(2 * len(terms), 2 * MIN_PART_ROWS):
        return ""
    weights = _weights(total, columns)
    if weights is None:
        return ""
    changes = dict(zip(terms, _changes(total, columns, rise), strict=True))
    weight_of = dict(zip(terms, weights, strict=True))
    gains = {name: weight_of[name] * changes[name].change for name in terms}
    whole = sum(gains.values())
    paid = [name for name in side if gains[name] > 0.1 * whole]
    share = sum(gains[name] for name in side) / whole if whole > 0 else 0
    if share < _MOST_OF_THE_GAIN or not paid:
        return ""
    amount = "All" if share >= 1 else percent(share)
    sentence = f"{amount} of {gain_name} is from {plain(listing(paid))}"
    if tasks:
        task = tasks[0]
        sentence += f"; {plain(task)} went {from_to(changes[task].before, changes[task].after)}"
    return f"{sentence}."


def _terms(history: History) -> Mapping[str, SeriesView]:
    """The reward functions, or else the keys of a loop of the user's own that look like such."""
    if history.parts:
        return history.parts
    logged = history.store.series
    total = history.roles[Role.REWARD]
    keys = [key for key in reward_candidates(filter(is_training, logged)) if logged[key] != total]
    return {key: logged[key] for key in keys if "reward" in words(key)}


def _aligned(total: SeriesView, terms: Sequence[SeriesView]) -> tuple[Window, list[list[float]]]:
    """The total and each term, at the steps that have them all. Long runs are thinned."""
    steps = []
    rows = []
    # The first rows are all kept, since much of a gain can come in them.
    stride = len(total) // _MAX_ROWS + 1
    for row in (*range(min(MIN_PART_ROWS, len(total))), *range(MIN_PART_ROWS, len(total), stride)):
        step = total.steps[row]
        values = [series.at(step) for series in (total, *terms)]
        finite = [value for value in values if value is not None and abs(value) < 1e100]
        if len(finite) == len(values):
            steps.append(step)
            rows.append(finite)
    totals, *columns = ([row[index] for row in rows] for index in range(len(terms) + 1))
    return Window(steps, totals), columns


def _changes(total: Window, columns: list[list[float]], rise: Shift) -> list[Shift]:
    """Each term's, from the same opening rows as the total's rise is measured from."""
    part_rows = max(len(total) // 6, MIN_PART_ROWS)
    opening_rows = min(
        (MIN_PART_ROWS, part_rows), key=lambda rows: abs(total[:rows].mean - rise.before)
    )
    windows = (Window(total.steps, column) for column in columns)
    return [Shift(each[:opening_rows].mean, each[-part_rows:].mean) for each in windows]


def _weights(total: Window, columns: list[list[float]]) -> list[float] | None:
    """What each term counts for in the total, by least squares; None if they do not make it up.

    The settings list the weights by position, which the log's keys do not give.
    """
    centred = [[value - sum(column) / len(column) for value in column] for column in columns]
    target = [value - total.mean for value in total.values]
    pull = _PULL_TO_ONE * (_dot(target, target) or 1)
    equations = []
    for index, column in enumerate(centred):
        equation = [_dot(column, other) for other in centred]
        equation[index] += pull
        equations.append([*equation, _dot(column, target) + pull])
    weights = _solve(equations)
    fitted = [_dot(weights, row) for row in zip(*centred, strict=True)]
    is_close = math.dist(target, fitted) <= _MAX_MISFIT * math.hypot(*target)
    return weights if is_close else None


def _solve(equations: list[list[float]]) -> list[float]:
    """By elimination. Each equation is its coefficients and then its right side."""
    for index, pivot in enumerate(equations):
        pivot[:] = [value / (pivot[index] or math.inf) for value in pivot]
        for other in equations:
            if other is not pivot:
                factor = other[index]
                other[:] = [value - factor * by for value, by in zip(other, pivot, strict=True)]
    return [equation[-1] for equation in equations]


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(first, second, strict=True))
