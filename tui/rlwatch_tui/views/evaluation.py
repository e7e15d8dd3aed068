"""A run's held-out scores and its checkpoints, as tables and as JSON."""

from typing import NamedTuple

from rlwatch_tui.alerts.held_out import SetResult
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import number

SET_HEADINGS = ("set", "first", "best", "at step", "latest", "noise", "trend")
KEY_TO_TABLES = "Noise is one evaluation's standard deviation. ~ is read off the line between two."
# A report has a column for each set only up to this many.
_MAX_SET_COLUMNS = 4
_MAX_CHECKPOINT_ROWS = 12


class ScoredCheckpoint(NamedTuple):
    step: int
    name: str
    # One for each of `results_of`.
    scores: tuple[str, ...]
    is_best: bool


def results_of(run: Snapshot) -> list[SetResult]:
    """Of several sets, their overall score comes first."""
    sets = run.evaluation.sets
    overall = run.evaluation.overall
    if overall and len(sets) > 1 and overall not in sets:
        return [overall, *sets]
    return list(sets)


def set_cells(result: SetResult) -> tuple[str, ...]:
    return (
        result.label,
        number(result.values[0]),
        number(result.best),
        f"{result.best_step:,}",
        number(result.values[-1]),
        "–" if result.error is None else f"±{number(result.error, 1)}",
        result.course.value,
    )


def best_checkpoint_step(run: Snapshot) -> int | None:
    overall = run.evaluation.overall
    return overall.best_of(run.saved.checkpoints) if overall else None


def scored_checkpoints(run: Snapshot) -> list[ScoredCheckpoint]:
    results = results_of(run)
    best_step = best_checkpoint_step(run)
    checkpoints = []
    for step in sorted(run.saved.checkpoints):
        scores = tuple(_score(each, step) for each in results)
        name = run.saved.name_of(step)
        checkpoints.append(ScoredCheckpoint(step, name, scores, step == best_step))
    return checkpoints


def _score(result: SetResult, step: int) -> str:
    score = result.score_at(step)
    if score is None:
        return "–"
    return number(score) if step in result.steps else f"~{number(score)}"


def set_table(run: Snapshot) -> list[list[str]]:
    """Empty if the run has no evaluation."""
    rows = [list(set_cells(each)) for each in results_of(run)]
    return [list(SET_HEADINGS), *rows] if rows else []


def checkpoint_table(run: Snapshot) -> list[list[str]]:
    """The best and the latest checkpoints. Empty unless the run has both those and evaluations."""
    labels = [each.label for each in results_of(run)][:_MAX_SET_COLUMNS]
    checkpoints = scored_checkpoints(run)
    if not (labels and checkpoints):
        return []
    latest = checkpoints[-_MAX_CHECKPOINT_ROWS:]
    rows = [["checkpoint", *labels, ""]]
    for each in checkpoints:
        if each.is_best or each in latest:
            mark = "best" if each.is_best else ""
            rows.append([each.name, *each.scores[: len(labels)], mark])
    return rows


def evaluation_as_json(run: Snapshot) -> dict[str, object] | None:
    if not run.evaluation:
        return None
    overall = run.evaluation.overall
    step = best_checkpoint_step(run)
    return {
        "sets": [_set_as_json(each) for each in run.evaluation.sets],
        "best_step": overall.best_step if overall else None,
        "best_checkpoint": None if step is None else str(run.saved.checkpoints[step]),
    }


def _set_as_json(result: SetResult) -> dict[str, object]:
    return {
        "name": result.name,
        "key": result.key,
        "first": result.values[0],
        "best": result.best,
        "best_step": result.best_step,
        "latest": result.values[-1],
        "latest_step": result.steps[-1],
        "error": result.error,
        "trend": result.course.name.lower(),
    }
