"""What the verdict says of the held-out scores."""

from collections import Counter

from rlwatch_tui.alerts.held_out import Course, Evaluation, SetResult
from rlwatch_tui.stats.shift import CLEAR
from rlwatch_tui.store.evaluation import MEAN_KEY
from rlwatch_tui.text.formatting import from_to, listing, number
from rlwatch_tui.trainers.evaluation import UNNAMED

# With more sets than this, the sentence gives their overall score and counts the rest.
_MAX_SETS_NAMED = 3
_MIN_LEVEL_ROWS = 4
# No share or percentage can go higher.
_FULL_MARKS = (1, 100)


def describe_evaluation(evaluation: Evaluation) -> str:
    """One sentence, or none if there is no evaluation."""
    sets = evaluation.sets
    overall = evaluation.overall
    if not sets:
        return ""
    if len(sets) == 1 and sets[0].name in UNNAMED:
        return f"Evaluation {_describe(sets[0])}."
    if len(sets) <= _MAX_SETS_NAMED:
        named = list(sets)
        tally = []
    else:
        named = [each for each in sets if each.course is Course.FELL][:1]
        tally = [_tally(sets)]
    # Beside a few sets, a mean of our own adds nothing.
    if overall and len(sets) > 1 and overall not in named and (tally or overall.key != MEAN_KEY):
        named.insert(0, overall)
    clauses = [f"{_subject(each)} {_describe(each)}" for each in named]
    return f"In evaluation, {'; '.join([*clauses, *tally])}."


def _subject(result: SetResult) -> str:
    return "the score" if result.name == UNNAMED[0] else result.label


def shows_no_gain(evaluation: Evaluation) -> bool:
    """Whether enough evaluations were made to have shown a gain, and no score has risen."""
    results = [*evaluation.sets, *filter(None, [evaluation.overall])]
    telling = [each for each in results if not _is_at_full_marks(each)]
    return bool(telling) and all(
        each.error is not None and each.course is not Course.ROSE and not _has_net_gain(each)
        for each in telling
    )


def _has_net_gain(result: SetResult) -> bool:
    return result.values[-1] - result.values[0] > CLEAR * (result.error or 0)


def _is_at_full_marks(result: SetResult) -> bool:
    return result.course is Course.CONSTANT and result.best in _FULL_MARKS


def _describe(result: SetResult) -> str:
    first = result.values[0]
    latest = result.values[-1]
    if len(result.values) == 1:
        return f"was {number(first)} at step {result.steps[0]:,}, its only evaluation"
    if result.course is Course.CONSTANT:
        constant = f"has been {number(first)} since step {result.steps[0]:,}"
        return f"{constant}, so it can show no gain" if _is_at_full_marks(result) else constant
    if result.course is Course.FELL:
        return f"has fallen {result.from_best}"
    if result.course is Course.SLIPPED:
        return f"has slipped {result.from_best}, which may be noise"
    if result.course is Course.ROSE:
        level_since = _level_since(result)
        ending = "" if level_since is None else f", and is level since step {level_since:,}"
        return f"rose {from_to(first, latest)}{ending}"
    if result.error is None:
        return f"went {from_to(first, latest)} in {len(result.values)} evaluations"
    mean = sum(result.values) / len(result.values)
    return f"is level near {number(mean, 2)}, with noise of ±{number(result.error, 1)}"


def _level_since(result: SetResult) -> int | None:
    """The step at which a score first came near where it is now, if that was in its first half."""
    later = result.values[len(result.values) // 2 :]
    if result.error is None or len(later) < _MIN_LEVEL_ROWS:
        return None
    half = len(later) // 2
    level = sum(later[half:]) / len(later[half:])
    if level - sum(later[:half]) / half > result.error:
        return None
    reached = zip(result.steps, result.values[: -len(later)], strict=False)
    return next((step for step, value in reached if value >= level - result.error), None)


def _tally(sets: tuple[SetResult, ...]) -> str:
    courses = Counter(each.course for each in sets)
    rose = courses[Course.ROSE]
    fell = courses[Course.FELL]
    if not (rose or fell):
        return f"none of the {len(sets)} sets has clearly moved"
    counts = [f"{amount} {verb}" for amount, verb in ((rose, "rose"), (fell, "fell")) if amount]
    return f"of {len(sets)} sets, {listing(counts)}"
