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

_REACH_ROWS = 5
# A changed setting can take a while to show.
_SETTING_REACH_STEPS = 100
_RATE_JUMP = 3
# The first rows of a warm-up are large multiples of one another.
_WARM_UP_ROWS = 5
_MOST_SETTINGS = 3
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
    def when(step: int) -> str:
        gap = max(onset - step, 0)
        return {0: "at that step", 1: "one step before"}.get(gap, f"{gap:,} steps before")

    reach = _REACH_ROWS * max(past.raw(role, 20).steps_a_row for role in (Role.REWARD, Role.LOSS))
    changed = {
        step: {name: move for name, move in moves.items() if not _SCHEDULE.search(name)}
        for step, moves in changed.items()
    }
    near = (step for step in changed if -reach <= onset - step <= max(reach, _SETTING_REACH_STEPS))
    if step := max((step for step in near if changed[step]), default=None):
        moves = [f"{name} from {old} to {new}" for name, (old, new) in changed[step].items()]
        named = plain(listing(moves[:_MOST_SETTINGS] + ["more"] * (len(moves) > _MOST_SETTINGS)))
        sentence = f"The run was resumed {when(step)}, changing {named}."
        return Trigger(step, sentence, "Undo what was changed at the resume.")
    rates = past.at(onset).recent(Role.LEARNING_RATE, _REACH_ROWS + 1)
    if past.at(onset).count(Role.LEARNING_RATE) > _REACH_ROWS + _WARM_UP_ROWS:
        for step, (before, after) in zip(rates.steps[1:], pairwise(rates.values), strict=True):
            if before > 0 and after >= _RATE_JUMP * before:
                change = f"from {number(before)} to {number(after)}"
                return Trigger(
                    step,
                    f"The learning rate rose {times(after / before)} {when(step)}.",
                    f"Find what took the learning rate {change}, and undo it.",
                )
    if resumed := max((step for step in resumes if onset - reach <= step <= onset), default=None):
        advice = "Compare the code, settings and optimizer state before and after the resume."
        return Trigger(resumed, f"The run was resumed {when(resumed)}.", advice)
    return None
