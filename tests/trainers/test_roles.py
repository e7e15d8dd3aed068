import pytest

from rlwatch_tui.alerts.held_out import evaluate
from rlwatch_tui.runs.metrics import list_metrics
from rlwatch_tui.trainers.roles import Role
from tests.support.runs import Judge


def history_of(*rows):
    judge = Judge([])
    judge.add([{"step": step, **row} for step, row in enumerate(rows, 1)])
    return judge.history


@pytest.mark.parametrize(
    "keys",
    [
        ["rewards/format"],
        ["rewards/format", "rewards/format/std"],
        ["rewards/format/mean", "rewards/format/std"],
    ],
)
def test_reward_functions_are_found_in_every_spelling(keys):
    assert history_of(dict.fromkeys(keys, 1.0)).choice.part_keys == {"format": keys[0]}


def test_preference_statistics_are_not_reward_functions():
    assert not history_of({"rewards/chosen": 1.0, "rewards/margins": 1.0}).parts


def test_the_newer_length_key_is_preferred():
    history = history_of({"completion_length": 20.0, "completions/mean_length": 16.0})
    assert history.roles[Role.LENGTH].last_value == 16


@pytest.mark.parametrize(
    ("row", "share"),
    [
        ({"reward": 0.5, "reward_std": 0.3, "frac_reward_zero_std": 0.25}, 0.25),
        ({"reward": 0.2, "reward_std": 1.5e-8, "frac_reward_zero_std": 0.0}, 1),
        ({"reward": 1300.0, "reward_std": 1.2e-4, "frac_reward_zero_std": 0.0}, 1),
        ({"reward": 0.3, "reward_std": 0.21, "frac_reward_zero_std": 1.0}, 1),
        ({"reward": 0.0, "reward_std": 0.0}, 1),
        ({"reward": 2e-5, "reward_std": 1e-5}, 0),
    ],
)
def test_the_tied_share_uses_whichever_evidence_there_is(row, share):
    assert history_of(row).roles[Role.TIED].last_value == share


@pytest.mark.parametrize(
    ("keys", "is_held_out"),
    [
        ("reward loss/train loss/grad_norm data/step_num_trajectories val/reward", True),
        ("scores real_batch_size_ratio val/sequence_lengths val/stop_rate", False),
        ("objective/scores objective/kl policy/approxkl_avg val/ratio", False),
    ],
    ids=["ART", "open-instruct", "TRL PPO"],
)
def test_val_is_held_out_unless_the_trainer_logs_training_there(keys, is_held_out):
    judge = Judge()
    judge.add([{"step": 1, "val/correct": 0.5, **dict.fromkeys(keys.split(), 0.5)}])
    evaluation = evaluate(judge.history.evaluation)
    metrics = {metric.key: metric for metric in list_metrics(judge.history, evaluation)}
    assert metrics["val/correct"].is_evaluation == is_held_out
