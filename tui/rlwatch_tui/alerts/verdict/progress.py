"""What to say of a run with nothing wrong: learning, level, or too early to tell."""

import json
import math

from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.text import count, distinct, number, plain
from rlwatch_tui.trainers.inference import reward_candidates
from rlwatch_tui.trainers.keys import is_training
from rlwatch_tui.trainers.roles import Role

_LEAST_ROWS = 8
_MOST_CANDIDATES = 4
_MOST_WINDOW_ROWS = 500
# Standard errors. The text says what was seen, and wakes nobody, so this is not strict.
_CLEAR = 3.0
_STILL = 2.0
# Too few rows for the absence of a trend to mean anything.
_EARLY_ROWS = 40


def describe_progress(history: History) -> str:
    reward = history.roles.get(Role.REWARD)
    if reward is not None:
        return _describe_reward(reward)
    start, end = _ends(history.roles.get(Role.LOSS, EMPTY))
    if not (start and end):
        return "Not an RL run: it logs what supervised or preference training does."
    before, now = distinct(start.mean, end.mean)
    return f"Not an RL run: no reward is logged. Loss went from {before} to {now}."


def ask_for_reward(history: History) -> str:
    """For what may be an RL run, whose reward we cannot tell."""
    keys = reward_candidates(filter(is_training, history.store.series))
    if not keys:
        return (
            "No reward was found, so rlwatch cannot tell whether this run is learning. "
            'If it is logged, name it under [roles] in rlwatch.toml: reward = "KEY"'
        )
    quoted = plain(json.dumps(keys[0], ensure_ascii=False))
    more = f" or {count(len(keys) - _MOST_CANDIDATES, 'other')}" * (len(keys) > _MOST_CANDIDATES)
    return (
        f"Which key is the reward? It may be {plain(', '.join(keys[:_MOST_CANDIDATES]))}{more}. "
        f"Name it under [roles] in rlwatch.toml: reward = {quoted}"
    )


def _ends(series: SeriesView, first_row: int = 0, share: int = 6) -> tuple[Window, Window]:
    rows = min(max((len(series) - first_row) // share, 3), _MOST_WINDOW_ROWS)
    return series.rows(first_row, first_row + rows), series.latest(rows)


def _describe_reward(reward: SeriesView) -> str:
    start, end = _ends(reward)
    if len(reward) < _LEAST_ROWS or not (start and end):
        return f"Too early to tell: {count(len(reward), 'row')} of reward so far."
    span = f"steps {reward.steps[0]:,}–{reward.last_step:,}"
    # Much of the gain can come in the first few rows, which a longer window averages away.
    opening = start[:3]
    noise = (reward.latest(min(len(reward) // 2, _MOST_WINDOW_ROWS)) or end).deviation
    quick_gain = opening.mean < min(start.mean, end.mean - _CLEAR * noise)
    start = opening if quick_gain else start
    before, now = distinct(start.mean, end.mean)
    whole = reward.latest(4 * _MOST_WINDOW_ROWS)
    change = max(end.shift_from(start), _CLEAR) if quick_gain else end.shift_from(start)
    if abs(end.mean - start.mean) < _STILL * whole.noise * math.sqrt(2 / len(end)):
        change = math.copysign(min(abs(change), _STILL), change)
    if len(whole) == len(reward) and change * whole.trend.z > 0:
        change = max(change, whole.trend.z, key=abs)
    if change <= -_CLEAR:
        return f"Reward fell from {before} to {now} over {span}."
    if change < _CLEAR:
        level = number(whole.mean, 2)
        if len(reward) < _EARLY_ROWS:
            return f"Too early to tell: reward is near {level}, with no clear trend over {span}."
        return f"Level: reward is near {level}, with no clear trend over {span}."
    middle, latest = _ends(reward, first_row=len(reward) // 2, share=2)
    if len(reward) < _EARLY_ROWS or not (middle and latest) or latest.shift_from(middle) >= _STILL:
        return f"Learning: reward rose from {before} to {now} over {span}."
    return (
        f"Learned: reward rose from {before} to {now} over {span}, "
        f"with no clear gain since step {middle.steps[0]:,}."
    )
