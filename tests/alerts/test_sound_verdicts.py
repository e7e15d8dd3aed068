"""Verdicts that a researcher would sign: no undue critical, one onset, and advice that fits."""

import random
from itertools import pairwise

import pytest

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.rules.grad_spike import GradSpike
from rlwatch_tui.alerts.rules.kl_explosion import KlExplosion
from rlwatch_tui.alerts.rules.no_gradient import NoGradient
from rlwatch_tui.alerts.rules.plateau import Plateau
from rlwatch_tui.alerts.rules.reward_collapse import RewardCollapse
from rlwatch_tui.alerts.rules.zero_std import ZeroStd
from rlwatch_tui.alerts.verdict.progress import describe_progress
from rlwatch_tui.trainers.roles import Role
from tests.support.runs import Judge, alerts_of, changed, dead, healthy, read, write_state

LENGTH = "completions/mean_length"
ROWS = healthy(300)
FLAT = changed(ROWS, 1, reward=lambda row: row["reward"] + 0.3 - 0.002 * row["step"])


def snapshot_of(tmp_path, rows, **header):
    return read(write_state(tmp_path / "log", rows, **header)).snapshot


def test_a_gradient_that_pauses_is_a_warning_and_one_that_stays_away_is_critical():
    (pause,) = alerts_of(NoGradient, changed(FLAT, 200, 214, grad_norm=0.0))
    assert (pause.severity, pause.resolved_step) == (Severity.WARNING, 217)
    (loss,) = alerts_of(NoGradient, changed(FLAT, 200, grad_norm=0.0))
    assert (loss.onset_step, loss.raised) == (200, {Severity.WARNING: 209, Severity.CRITICAL: 229})
    assert "filter" in loss.wording.advice[0]


def test_advantages_that_are_filtered_out_for_a_while_are_no_critical():
    rows = changed(ROWS, 200, 214, frac_reward_zero_std=1.0, grad_norm=0.0)
    assert max(alert.severity for alert in Judge().add(rows)) is Severity.WARNING


def test_no_gradient_from_the_first_step_is_critical_even_if_most_groups_tie():
    rows = changed(FLAT, 1, grad_norm=0.0, frac_reward_zero_std=0.7, kl=0.0)
    (alert,) = alerts_of(NoGradient, rows)
    assert alert.raised[Severity.CRITICAL] == 10


@pytest.mark.parametrize("seed", range(10))
def test_kl_that_swings_in_tiny_batches_has_not_exploded(seed):
    rng = random.Random(seed)
    rows = changed(
        FLAT, 1, kl=lambda _: 10 ** rng.choice((rng.uniform(-7, -2), rng.uniform(-1, 1)))
    )
    assert alerts_of(KlExplosion, rows) == ()
    (alert,) = alerts_of(KlExplosion, changed(rows, 200, kl=lambda _: rng.uniform(20, 90)))
    assert alert.current is Severity.CRITICAL
    assert 195 <= alert.onset_step <= 200


@pytest.mark.parametrize("steps", [4, 6])
def test_one_bad_batch_that_serves_several_steps_is_no_critical(steps):
    alerts = Judge().add(changed(ROWS, 150, 149 + steps, kl=300.0))
    assert max(alert.severity for alert in alerts) is Severity.WARNING


def test_a_few_small_gradient_spikes_are_quiet_and_many_are_not():
    def spiked(every):
        return changed(ROWS, 100, grad_norm=lambda row: 1.0 if row["step"] % every else 15.0)

    assert alerts_of(GradSpike, spiked(every=20)) == ()
    assert len(alerts_of(GradSpike, spiked(every=8))) == 1


@pytest.mark.parametrize(
    "dead_rows",
    [
        dead(ROWS, 2),
        changed(dead(ROWS, 2), 2, grad_norm=0.0),
        changed(dead(ROWS, 2), 1, reward_std=None, frac_reward_zero_std=None),
    ],
)
def test_one_good_step_and_then_dead_ones_is_not_too_early(tmp_path, dead_rows):
    run = snapshot_of(tmp_path, changed(dead_rows, 1, 1, reward=0.8)[:30])
    assert run.health.word in ("warning", "critical")
    assert run.verdict.cause.onset_step == 2


def test_a_lucky_first_sample_on_a_hard_task_is_no_collapse():
    rows = changed(dead(ROWS, 2), 1, 1, reward=0.25, reward_std=0.5)
    assert alerts_of(RewardCollapse, rows[:40]) == ()


def test_a_streak_at_the_floor_shows_a_collapse_under_heavy_noise():
    rng = random.Random(0)
    rows = [{"step": step, "reward": rng.choice((0, 0.25, 0.75, 1))} for step in range(1, 101)]
    (alert,) = alerts_of(RewardCollapse, changed(rows, 60, reward=0.0))
    assert alert.raised[Severity.CRITICAL] <= 85


def test_a_fall_that_goes_on_is_quoted_where_it_ends():
    rows = changed(FLAT, 270, reward=lambda row: 0.5 - (row["step"] - 270) / 60)
    (alert,) = alerts_of(RewardCollapse, rows)
    assert " to 0.017 " in alert.wording.message


def test_an_alert_that_is_easing_says_where_the_metric_is_now(tmp_path):
    rows = changed(changed(FLAT, 200, entropy=4.0), 290, entropy=0.44)
    summary = snapshot_of(tmp_path, rows).verdict.summary
    assert "the alert is clearing at step 300, with entropy at 0.44. Also, reward lev" in summary


def test_ties_keep_their_onset_while_their_reward_only_wanders():
    (alert,) = alerts_of(ZeroStd, changed(FLAT, 1, frac_reward_zero_std=0.9))
    assert alert.onset_step == 1
    assert "ceiling" not in alert.wording.message
    assert "floor" not in alert.wording.message


def test_ties_that_have_eased_are_no_longer_critical():
    rows = dead(ROWS, 150, reward=1.0)
    rows = changed(rows, 200, reward_std=0.1, frac_reward_zero_std=lambda r: min(r["step"] % 4, 1))
    (alert,) = alerts_of(ZeroStd, rows)
    assert (alert.severity, alert.current) == (Severity.CRITICAL, Severity.WARNING)
    assert "now almost none" not in alert.wording.message


@pytest.mark.parametrize(
    ("early", "late", "doubt"),
    [
        ({}, {LENGTH: 8.0}, "completions shrank from"),
        ({"rewards/answer/mean": 0.6}, {"rewards/answer/mean": 0.1}, "answer fell from 0.6 to 0.1"),
        ({"eval_reward": 0.7}, {"eval_reward": 0.5}, "fell from 0.7 at step 1 to 0.5"),
    ],
)
def test_ties_at_the_ceiling_are_not_solved_if_something_speaks_against_it(early, late, doubt):
    rows = changed(changed(dead(ROWS, 200, reward=1.0), 1, **early), 200, **late)
    (alert,) = alerts_of(ZeroStd, rows)
    assert doubt in alert.wording.message
    assert "solved" not in alert.wording.message
    assert not alert.wording.weights_unharmed


def test_a_task_that_looks_solved_still_asks_for_a_look_at_the_text():
    (alert,) = alerts_of(ZeroStd, dead(ROWS, 200, reward=1.0))
    assert "looks solved" in alert.wording.message
    assert alert.wording.advice[0].startswith("Read some completions")


def test_random_text_that_is_paid_more_is_already_broken(tmp_path):
    rows = changed(ROWS, 150, entropy=9.0, reward=lambda row: row["reward"] + 0.5, **{LENGTH: 20})
    verdict = snapshot_of(tmp_path, rows).verdict
    assert verdict.health.word == "warning"
    assert "already broken" in verdict.summary
    assert "to 20 tokens, so it is likely being gamed" in verdict.summary
    assert "in case it gets worse" not in (verdict.way_back or "")


def test_entropy_that_vanished_at_once_explains_a_later_collapse(tmp_path):
    verdict = snapshot_of(tmp_path, dead(changed(FLAT, 200, entropy=1e-15), 240)).verdict
    assert (verdict.cause.rule, verdict.cause.onset_step) == ("entropy-collapse", 200)
    assert verdict.advice[0].startswith("Lower learning_rate")


def test_an_effect_does_not_repeat_its_cause(tmp_path):
    run = snapshot_of(tmp_path, changed(changed(FLAT, 200, kl=15.0), 295, 295, kl=1e5))
    assert {alert.rule for alert in run.alerts if alert.needs_attention} >= {"kl-spike"}
    assert run.verdict.summary.count("KL") == 1


def test_signs_before_a_fall_are_dated(tmp_path):
    verdict = snapshot_of(tmp_path, changed(changed(FLAT, 200, **{LENGTH: 30}), 250, reward=0.1))
    assert "Before the fall, completions shrank (from step 200)." in verdict.verdict.summary


def test_plateaus_do_not_overlap():
    rows = changed(healthy(3000), 1, reward=lambda row: row["loss"] + 0.3 * (row["step"] > 400))
    alerts = alerts_of(Plateau, rows)
    assert len(alerts) == 2
    assert all(first.resolved_step <= second.onset_step for first, second in pairwise(alerts))


def test_a_noisy_level_run_is_given_longer_if_it_is_planned_to_be_long(tmp_path):
    rng = random.Random(1)
    rows = changed(healthy(500), 1, reward=lambda _: rng.gauss(0, 0.5), kl=None)
    assert snapshot_of(tmp_path, rows, max_steps=500).verdict.cause.rule == "plateau"
    assert snapshot_of(tmp_path, rows, max_steps=5000).verdict.summary.startswith("Level")


def test_the_verdict_never_goes_back_to_too_early():
    went_on_to_learn = 0
    for seed in range(30):
        rng = random.Random(seed)
        judge = Judge([])
        words = []
        for step in range(1, 45):
            judge.add([{"step": step, "reward": min(step, 12) / 60 + rng.gauss(0, 0.07)}])
            words.append(describe_progress(judge.history).sentence.split(":")[0])
        early_rows = words.count("Too early to tell")
        assert set(words[:early_rows]) == {"Too early to tell"}
        went_on_to_learn += "Learning" in words
    assert went_on_to_learn > 20


def test_ties_are_not_shown_as_none_where_the_log_cannot_tell(tmp_path):
    rows = changed(ROWS, 1, frac_reward_zero_std=None)
    assert snapshot_of(tmp_path, rows).metric(Role.TIED) is None
    assert snapshot_of(tmp_path, dead(rows, 290)).metric(Role.TIED)
