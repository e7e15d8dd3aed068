"""What a run's snapshot tells the reader of its completions."""

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.completions.batch import scoring_of
from rlwatch_tui.sources.completions.reader import RunClues
from rlwatch_tui.sources.formats.format import ROLLOUTS
from rlwatch_tui.store.series import EMPTY
from rlwatch_tui.trainers.roles import Role


def clues_of(run: Snapshot) -> RunClues:
    reward = run.metric(Role.REWARD)
    is_from_rollouts = ROLLOUTS.name in run.logs.formats
    evaluations = (metric.series for metric in run.metrics if metric.is_evaluation)
    return RunClues(
        run.path,
        run.logs.paths,
        run.settings.values,
        scoring_of(run.settings.values, run.reward_functions),
        reward.series if reward and not is_from_rollouts else EMPTY,
        max(evaluations, key=len, default=EMPTY),
        None if run.logs.formats == (ROLLOUTS.name,) else run.step,
        run.progress.resumes,
    )
