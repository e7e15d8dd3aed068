import random

import pytest

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.rules.entropy_collapse import EntropyCollapse
from rlwatch_tui.alerts.rules.entropy_explosion import EntropyExplosion
from rlwatch_tui.alerts.rules.grad_spike import GradSpike
from rlwatch_tui.alerts.rules.length_shift import LengthShift
from rlwatch_tui.alerts.rules.no_gradient import NoGradient
from rlwatch_tui.alerts.rules.sampler_mismatch import SamplerMismatch
from rlwatch_tui.alerts.rules.slowdown import Slowdown
from rlwatch_tui.alerts.rules.truncation import Truncation
from tests.support.logs import as_events
from tests.support.runs import alerts_of, changed, dead, healthy, read

GAP, RATIO = "sampling/sampling_logp_difference/mean", "sampling/importance_sampling_ratio/mean"
LENGTH, CUT = "completions/mean_length", "completions/clipped_ratio"
LEARNING = changed(healthy(500), 1, step_time=10.0, **{GAP: 0.02, RATIO: 1.0})
LEVEL = changed(LEARNING, 1, reward=lambda row: row["reward"] - 0.0012 * row["step"], kl=0.05)


def coin(chance, heads, tails):
    rng = random.Random(0)
    return lambda _: heads if rng.random() < chance else tails


@pytest.mark.parametrize(
    ("rule", "fault", "severity"),
    [
        (Truncation, {CUT: 0.9}, Severity.WARNING),
        (LengthShift, {LENGTH: 30.0}, Severity.WARNING),
        (LengthShift, {LENGTH: 900.0}, Severity.WARNING),
        (EntropyCollapse, {"entropy": 0.01}, Severity.WARNING),
        (EntropyExplosion, {"entropy": 4.0}, Severity.WARNING),
        (GradSpike, {"grad_norm": lambda row: 1.0 if row["step"] % 5 else 80.0}, Severity.WARNING),
        (SamplerMismatch, {GAP: 0.4}, Severity.WARNING),
        (SamplerMismatch, {RATIO: 0.5}, Severity.INFO),
        (Slowdown, {"step_time": 30.0}, Severity.WARNING),
    ],
)
def test_it_fires_dates_the_onset_and_resolves(rule, fault, severity):
    (alert,) = alerts_of(rule, changed(LEVEL, 200, 280, **fault))
    assert (alert.severity, alert.onset_step) == (severity, 200)
    assert alert.raised[severity] <= 225
    assert 280 < alert.resolved_step <= 360
    assert "200" in alert.wording.message
    assert 1 <= len(alert.wording.advice) <= 3


@pytest.mark.parametrize(
    ("rule", "rows"),
    [
        (NoGradient, changed(dead(LEVEL, 200), 200, grad_norm=0.0)),
        (
            NoGradient,
            changed(healthy(500, every=10), 1, frac_reward_zero_std=0.7, grad_norm=coin(0.7, 0, 1)),
        ),
        (Truncation, changed(changed(LEVEL, 1, **{CUT: 0.3}), 1, 8, **{CUT: 1.0})),
        (Truncation, changed(LEVEL, 1, **{CUT: coin(0.25, 1.0, 0.0)})),
        (LengthShift, changed(LEVEL, 1, **{LENGTH: coin(0.5, 60.0, 400.0)})),
        (EntropyCollapse, changed(LEARNING, 1, entropy=lambda row: 0.08 + 5 / (row["step"] + 9))),
        (EntropyCollapse, changed(LEVEL, 200, 230, entropy=0.0)),
        (EntropyExplosion, changed(LEVEL, 1, entropy=lambda row: 0.1 + row["step"] / 2500)),
        (GradSpike, changed(LEVEL, 1, grad_norm=lambda row: 1.0 if row["step"] % 120 else 300.0)),
        (GradSpike, changed(LEVEL, 1, frac_reward_zero_std=0.85, grad_norm=coin(0.85, 0.001, 3.0))),
        (SamplerMismatch, changed(LEVEL, 200, 201, **{GAP: 0.9})),
        (Slowdown, changed(LEVEL, 200, 200, step_time=900.0)),
        (Slowdown, changed(LEVEL, 1, step_time=lambda row: 2.0 if row["step"] % 4 else 40.0)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_it_stays_quiet_on_its_look_alike(rule, rows):
    assert alerts_of(rule, rows) == ()


def test_a_norm_of_zero_is_only_info_if_the_policy_moves():
    assert alerts_of(NoGradient, changed(LEARNING, 1, grad_norm=0.0))[0].current is Severity.INFO


def test_gradual_change_in_length_while_reward_rises_is_info():
    (alert,) = alerts_of(LengthShift, changed(LEARNING, 1, **{LENGTH: lambda r: 100 + r["step"]}))
    assert alert.severity is Severity.INFO


def test_three_growing_gradient_spikes_are_enough():
    rows = LEVEL
    for step, norm in ((200, 15.0), (230, 40.0), (260, 150.0)):
        rows = changed(rows, step, step, grad_norm=norm)
    assert alerts_of(GradSpike, rows)[0].raised == {Severity.WARNING: 260}


def test_a_slowdown_is_found_from_wall_times_alone(tmp_path):
    rows = healthy(160)
    slow = as_events(rows[100:], start=1.7e9 - 2000, pace=30)
    (tmp_path / "log").write_bytes(as_events(rows[:100], pace=10) + slow)
    (alert,) = read(tmp_path / "log").snapshot.alerts
    assert (alert.rule, alert.onset_step) == ("slowdown", 101)
