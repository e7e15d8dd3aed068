"""What a run's snapshot tells the reader of its completions."""

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.completions.batch import Scoring
from rlwatch_tui.sources.completions.reader import RunClues
from rlwatch_tui.store.series import EMPTY
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.setting_names import setting_names


def clues_of(run: Snapshot) -> RunClues:
    weights = setting(run.settings.values, "reward_weights")
    weights = weights if isinstance(weights, list) else []
    sizes = (setting(run.settings.values, name) for name in setting_names("group_size"))
    scoring = Scoring(
        run.reward_functions,
        tuple(weights) if all(isinstance(each, (int, float)) for each in weights) else (),
        next((size for size in sizes if isinstance(size, int)), 0),
    )
    reward = run.metric(Role.REWARD)
    evaluations = (metric.series for metric in run.metrics if metric.is_evaluation)
    return RunClues(
        run.path,
        run.logs.paths,
        run.settings.values,
        scoring,
        reward.series if reward else EMPTY,
        max(evaluations, key=len, default=EMPTY),
    )
