"""What a run's snapshot tells the reader of its completions."""

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.completions.batch import Scoring
from rlwatch_tui.sources.completions.reader import RunClues
from rlwatch_tui.store.series import EMPTY
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.setting_names import setting_names


def clues_of(run: Snapshot) -> RunClues:
    reward = run.metric(Role.REWARD)
    evaluations = (metric.series for metric in run.metrics if metric.is_evaluation)
    return RunClues(
        run.path,
        run.logs.paths,
        run.settings.values,
        Scoring(run.reward_functions, _reward_weights(run), _group_size(run)),
        reward.series if reward else EMPTY,
        max(evaluations, key=len, default=EMPTY),
    )


def _reward_weights(run: Snapshot) -> tuple[float, ...]:
    weights = setting(run.settings.values, "reward_weights")
    if isinstance(weights, list) and all(isinstance(each, (int, float)) for each in weights):
        return tuple(weights)
    return ()


def _group_size(run: Snapshot) -> int:
    """0 if it is not logged."""
    sizes = (setting(run.settings.values, name) for name in setting_names("group_size"))
    return next((size for size in sizes if isinstance(size, int)), 0)
