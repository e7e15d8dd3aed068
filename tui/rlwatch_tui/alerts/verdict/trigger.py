"""What the user or the schedule did just before the trouble began."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.text.formatting import listing, number, plain, times
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.roles import Role

# For the first step of each resumed attempt: the settings that changed, before and after.
ChangedSettings = Mapping[int, Mapping[str, tuple[object, object]]]

# A trigger lies within this many rows of the onset. A changed setting can take longer to show.
_LOOKBACK_ROWS = 5
_SETTING_LOOKBACK_STEPS = 100
# The logging interval is measured over this many of the latest rows.
_INTERVAL_ROWS = 20
_RATE_JUMP_RATIO = 3
# The first rows of a warm-up are large multiples of one another, and are no jump.
_WARM_UP_ROWS = 5
_MAX_NAMED_SETTINGS = 3
# These change whenever a run is extended, and do nothing to a step.
_SCHEDULE = pattern(
    r"(?:max|total|training|save|eval|logging)_(?:steps|limit|strategy)$|epochs$|_freq$"
)


class Trigger(NamedTuple):
    step: int
    sentence: str
    advice: str


def find_trigger(
    onset: int, past: Past, resumes: Collection[int], changed: ChangedSettings
) -> Trigger | None:
    rewards = past.raw(Role.REWARD, _INTERVAL_ROWS)
    losses = past.raw(Role.LOSS, _INTERVAL_ROWS)
    lookback = _LOOKBACK_ROWS * max(rewards.steps_a_row, losses.steps_a_row)
    return (
        _changed_setting(onset, lookback, changed)
        or _learning_rate_jump(onset, past.at(onset))
        or _resume(onset, lookback, resumes)
    )


def _changed_setting(onset: int, lookback: float, changed: ChangedSettings) -> Trigger | None:
    for step in sorted(changed, reverse=True):
        # An onset is an estimate, so the resume may also seem to come a little after it.
        if not -lookback <= onset - step <= max(lookback, _SETTING_LOOKBACK_STEPS):
            continue
        changes = [
            f"{name} from {old} to {new}"
            for name, (old, new) in changed[step].items()
            if not _SCHEDULE.search(name)
        ]
        if not (step and changes):
            continue
        if len(changes) > _MAX_NAMED_SETTINGS:
            changes = [*changes[:_MAX_NAMED_SETTINGS], "more"]
        sentence = f"The run was resumed {_when(step, onset)}, changing {plain(listing(changes))}."
        return Trigger(step, sentence, "Undo what was changed at the resume.")
    return None


def _learning_rate_jump(onset: int, until_onset: Past) -> Trigger | None:
    if until_onset.count(Role.LEARNING_RATE) <= _LOOKBACK_ROWS + _WARM_UP_ROWS:
        return None
    rates = until_onset.last_rows(Role.LEARNING_RATE, _LOOKBACK_ROWS + 1)
    for step, (before, after) in zip(rates.steps[1:], pairwise(rates.values), strict=True):
        if before > 0 and after >= _RATE_JUMP_RATIO * before:
            change = f"from {number(before)} to {number(after)}"
            return Trigger(
                step,
                f"The learning rate rose {times(after / before)} {_when(step, onset)}.",
                f"Find what took the learning rate {change}, and undo it.",
            )
    return None


def _resume(onset: int, lookback: float, resumes: Collection[int]) -> Trigger | None:
    step = max((each for each in resumes if onset - lookback <= each <= onset), default=None)
    if not step:
        return None
    advice = "Compare the code, settings and optimizer state before and after the resume."
    return Trigger(step, f"The run was resumed {_when(step, onset)}.", advice)


def _when(step: int, onset: int) -> str:
    gap = onset - step
    if gap <= 0:
        return "at that step"
    if gap == 1:
        return "one step before"
    return f"{gap:,} steps before"
