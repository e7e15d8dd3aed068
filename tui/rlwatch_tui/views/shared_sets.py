"""The evaluation sets on which several runs can be compared, and each run's best score on them."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from rlwatch_tui.alerts.held_out import SetResult, assess
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.stats.peak import largest_noise
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.evaluation import MEAN_KEY, Scores, mean_of
from rlwatch_tui.store.series import Series
from rlwatch_tui.text.formatting import number, plain
from rlwatch_tui.trainers.evaluation import UNNAMED

# Two scores differ clearly at this many standard errors of their difference.
_CLEAR_ERRORS = 2.0


class SharedSets(NamedTuple):
    # As the first run with an evaluation has them.
    sets: tuple[SetResult, ...] = ()
    # No run has any other set, and their own overall scores are of one kind.
    uses_overall: bool = False


class BestEvaluation(NamedTuple):
    reward: float
    # None for the mean of several seeds' best scores.
    step: int | None
    # The checkpoint of that very step, if it is on disk.
    checkpoint: Path | None
    # The noise of one evaluation. With too few to measure it, the most that it could be.
    error: float
    is_error_measured: bool

    def is_within_noise_of(self, other: "BestEvaluation") -> bool:
        """Both are scores on the same sets, so one run's noise can stand in for the other's."""
        measured = [each.error for each in (self, other) if each.is_error_measured]
        errors = measured or [self.error, other.error]
        error = math.hypot(errors[0], errors[-1])
        return abs(self.reward - other.reward) <= _CLEAR_ERRORS * error

    def __str__(self) -> str:
        if self.step is None:
            return f"{number(self.reward)}, the mean over the seeds"
        saved = f"in {plain(self.checkpoint.name)}" if self.checkpoint else "with no checkpoint"
        return f"{number(self.reward)} at step {self.step:,}, {saved}"


def shared_sets(runs: Sequence[Snapshot]) -> SharedSets:
    """A run that has no evaluation at all, like one that has just begun, is left out."""
    evaluations = [run.evaluation for run in runs if run.evaluation]
    if not evaluations:
        return SharedSets()
    each_runs = [{_identity(result) for result in each.sets} for each in evaluations]
    common = set.intersection(*each_runs)
    sets = tuple(result for result in evaluations[0].sets if _identity(result) in common)
    overall_keys = {each.overall and each.overall.key for each in evaluations}
    have_the_same = all(identities == common for identities in each_runs)
    return SharedSets(sets, have_the_same and len(overall_keys) == 1)


def best_evaluation(run: Snapshot, shared: SharedSets) -> BestEvaluation | None:
    """Of steps with the same score, one that has a checkpoint is preferred."""
    result = _overall_on(run, shared)
    if result is None:
        return None
    best = result.best
    saved = run.saved.checkpoints
    steps = [step for step, value in zip(result.steps, result.values, strict=True) if value == best]
    step = next((each for each in steps if each in saved), steps[0])
    error = result.error
    if error is None:
        error = largest_noise(Window(result.steps, result.values))
    return BestEvaluation(best, step, saved.get(step), error, result.error is not None)


def mean_over_seeds(bests: Sequence[BestEvaluation]) -> BestEvaluation | None:
    """The noise is that between the seeds, and no less than that within them."""
    if len(bests) < 2:
        return next(iter(bests), None)
    scores = [each.reward for each in bests]
    within = [each.error for each in bests if each.is_error_measured]
    error = max(stdev(scores), fmean(within or [0])) / math.sqrt(len(bests))
    return BestEvaluation(fmean(scores), None, None, error, is_error_measured=True)


def _overall_on(run: Snapshot, shared: SharedSets) -> SetResult | None:
    if shared.uses_overall:
        return run.evaluation.overall
    wanted = set(map(_identity, shared.sets))
    results = [each for each in run.evaluation.sets if _identity(each) in wanted]
    if len(results) < 2:
        return next(iter(results), None)
    metrics = filter(None, (run.by_key(each.key) for each in results))
    mean = Series()
    mean.extend(*mean_of([metric.series for metric in metrics]))
    return assess("overall", Scores(MEAN_KEY, mean))


def _identity(result: SetResult) -> str:
    """`openai/gsm8k` and `GSM8K` are one set. A set with no name goes by what is measured."""
    return result.key if result.name in UNNAMED else result.label.lower()
