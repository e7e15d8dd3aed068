import math
import random

import pytest

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.learning import full_trend, learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rules.dead_reward import DeadReward
from rlwatch_tui.alerts.rules.kl_drift import KlDrift
from rlwatch_tui.alerts.rules.plateau import Plateau
from rlwatch_tui.alerts.rules.reward_collapse import RewardCollapse
from rlwatch_tui.alerts.rules.reward_hacking import RewardHacking
from tests.support.runs import Judge, alerts_of, changed, dead, healthy

ROWS = healthy(600)
FLAT = changed(ROWS, 1, reward=lambda row: row["reward"] - 0.001 * row["step"])
PARTS = changed(ROWS, 1, rewards__answer=lambda row: row["reward"], rewards__format=0.5)


def rising_from(rows, step):
    return changed(rows, step, reward=lambda row: row["reward"] + (row["step"] - step) / 300)


def test_collapse_fires_and_resolves():
    (alert,) = alerts_of(RewardCollapse, changed(ROWS, 300, 360, reward=0.05))
    assert (alert.severity, alert.onset_step) == (Severity.CRITICAL, 300)
    assert alert.raised[Severity.CRITICAL] < 315
    assert 360 < alert.resolved_step < 420


def test_collapse_ignores_noisy_small_batches_and_one_wild_row():
    rng = random.Random(0)
    assert alerts_of(RewardCollapse, changed(ROWS, 1, reward=lambda _: rng.random() < 0.7)) == ()
    assert alerts_of(RewardCollapse, changed(ROWS, 300, 300, reward=-1000.0)) == ()


def test_a_lucky_row_does_not_make_the_rest_a_collapse():
    assert alerts_of(RewardCollapse, changed(ROWS, 300, 300, reward=1000.0)) == ()


def test_collapse_ignores_a_dip_that_is_clear_but_small():
    assert alerts_of(RewardCollapse, changed(dead(ROWS, 200, reward=4.1), 400, reward=4.05)) == ()


def test_plateau_fires_and_resolves_when_reward_moves():
    (alert,) = alerts_of(Plateau, rising_from(FLAT, 400))
    assert (alert.onset_step, alert.severity) == (1, Severity.WARNING)
    assert 200 <= alert.raised[Severity.WARNING] < 400 < alert.resolved_step


def test_plateau_ignores_learning_and_a_solved_task_and_waits_longer_in_noise():
    rng = random.Random(0)
    noisy = changed(healthy(4000), 1, reward=lambda _: rng.gauss(0, 2))
    assert alerts_of(Plateau, ROWS) == alerts_of(Plateau, dead(ROWS, 50, reward=1.0)) == ()
    assert alerts_of(Plateau, noisy)[0].raised[Severity.WARNING] > 450


def test_a_run_that_gained_early_and_then_stayed_level_is_a_plateau():
    rows = changed(FLAT, 1, reward=lambda row: row["reward"] + min(row["step"], 100) / 200)
    (alert,) = alerts_of(Plateau, rows)
    assert 100 <= alert.onset_step <= 200
    assert alert.raised[Severity.WARNING] >= alert.onset_step + 300


def test_a_gain_that_only_all_the_rows_show_is_no_plateau():
    # Of 4,000 rows every fifth is sampled, and those alone do not rise.
    rows = changed(healthy(4000), 1, reward=lambda row: (row["step"] % 5 != 1) * row["step"] / 4000)
    (judge := Judge([])).add(rows)
    past = Past(judge.history, 4000)
    assert learning(past).reward.shows_no_rise
    assert not full_trend(past).shows_no_rise


def test_drift_fires_and_resolves_when_reward_follows():
    drifting = changed(FLAT, 1, kl=lambda row: 0.05 * math.exp(row["step"] / 200))
    (alert,) = alerts_of(KlDrift, rising_from(drifting, 450))
    assert alert.raised[Severity.WARNING] < 450 < alert.resolved_step


def test_drift_ignores_kl_that_buys_reward_or_is_level():
    assert alerts_of(KlDrift, changed(ROWS, 1, kl=lambda row: row["step"] / 100)) == ()
    assert alerts_of(KlDrift, changed(FLAT, 1, kl=1.0)) == ()


def test_a_leap_that_undoes_what_was_learned_is_no_drift_from_the_start():
    assert alerts_of(KlDrift, changed(ROWS, 300, kl=7.0, reward=0.2)) == ()


def test_a_function_that_never_fires_until_it_does():
    (alert,) = alerts_of(DeadReward, changed(PARTS, 1, 200, rewards__format=0.0))
    assert (alert.severity, alert.onset_step, alert.metric) == (
        Severity.WARNING,
        1,
        "rewards/format",
    )
    assert 200 < alert.resolved_step < 220


@pytest.mark.parametrize(
    ("value", "words"), [(None, "nothing"), (math.nan, "nothing"), (0, "given 0")]
)
def test_a_function_that_stops(value, words):
    (alert,) = alerts_of(DeadReward, changed(PARTS, 91, rewards__format=value))
    assert (alert.onset_step, alert.current) == (91, Severity.WARNING)
    assert words in alert.wording.message


def test_a_mastered_format_or_a_function_for_some_prompts_only_is_not_dead():
    rng = random.Random(0)
    rare = changed(PARTS, 2, rewards__format=lambda _: 0.5 if rng.random() < 0.2 else None)
    assert alerts_of(DeadReward, PARTS) == alerts_of(DeadReward, rare) == ()


def test_a_penalty_never_given_is_only_info():
    (alert,) = alerts_of(DeadReward, changed(PARTS, 1, rewards__repetition_penalty=0.0))
    assert alert.severity is Severity.INFO


def test_hacking_fires_and_resolves():
    rows = changed(PARTS, 200, 400, rewards__format=lambda row: 0.5 - (row["step"] - 200) / 500)
    (alert,) = alerts_of(RewardHacking, rows)
    assert 200 < alert.raised[Severity.WARNING] < 330
    assert "format has fallen" in alert.wording.message
    assert 400 < alert.resolved_step < 480


def test_hacking_ignores_parts_that_rise_and_brevity_given_up_for_answers():
    traded = changed(PARTS, 1, rewards__length_bonus=lambda row: 0.3 - row["step"] / 3000)
    assert alerts_of(RewardHacking, PARTS) == alerts_of(RewardHacking, traded) == ()


def test_a_second_collapse_has_an_onset_of_its_own():
    rows = changed(changed(healthy(500), 151, 263, reward=0.0), 340, 420, reward=0.0)
    assert [alert.onset_step for alert in alerts_of(RewardCollapse, rows)] == [151, 340]
