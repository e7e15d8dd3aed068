"""What speaks against a task being solved, when groups tie at the highest reward."""

from rlwatch_tui.alerts.held_out import Course, evaluate
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.stats.shift import CLEAR, Shift, level_shift
from rlwatch_tui.text.formatting import from_to, number, plain
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.roles import Role

# A function's best level is the highest mean among this many equal parts of the run.
_PARTS = 6
# The best of several parts is a little lucky, so a fall from it needs more standard errors.
_MIN_Z = 1.5 * CLEAR
# A fall of less than this share of the best level is too small to matter.
_MIN_FALL_SHARE = 0.05
_MIN_ROWS = 4
# Length has collapsed if it is this many times below its level in the run's first rows.
_SHORTER_RATIO = 4
_OPENING_ROWS = 5
# These functions pay for the form of an answer, and not for the task.
_SIDE_GOAL = pattern(r"(?i)penal|length|brevity|concis|overlong|repetit|cosine|format")


def doubt_about_solved(past: Past) -> str | None:
    """The strongest reason, as a clause."""
    for result in evaluate(past.evaluation, past.step).sets:
        if result.course is Course.FELL:
            return f"{result.label} fell {result.from_best}"
    for name in past.reward_functions:
        if not _SIDE_GOAL.search(name) and (fall := _fall(name, past)):
            return f"{plain(name)} fell {from_to(fall.before, fall.after)}"
    opening = past.first_rows(Role.LENGTH, _OPENING_ROWS)
    now = past.present(Role.LENGTH)
    if opening and now and now.median * _SHORTER_RATIO < opening.median:
        return f"completions shrank from {number(opening.median)} to {number(now.median)} tokens"
    return None


def _fall(name: str, past: Past) -> Shift | None:
    """From a reward function's best part of the run to its last, if that is clear."""
    values = past.sample(name)
    if len(values) < _MIN_ROWS:
        return None
    rows = max(len(values) // _PARTS, 2)
    earlier = values[:-rows]
    parts = [earlier[start : start + rows] for start in range(0, len(earlier) - rows + 1, rows)]
    best = max(parts, key=lambda part: part.mean)
    fall = level_shift(best, values[-rows:])
    is_large = -fall.change >= _MIN_FALL_SHARE * abs(fall.before)
    return fall if fall.z <= -_MIN_Z and is_large else None
