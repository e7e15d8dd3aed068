import math

import pytest

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.rules.non_finite import NonFinite
from tests.support.runs import alerts_of, changed, healthy

ROWS = healthy(150)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize(
    "keys", [["grad_norm"], ["loss", "grad_norm"], ["reward", "loss", "grad_norm"]]
)
def test_persistence_is_critical(keys, value):
    (alert,) = alerts_of(NonFinite, changed(ROWS, 112, **dict.fromkeys(keys, value)))
    assert (alert.onset_step, alert.raised[Severity.CRITICAL]) == (112, 114)


@pytest.mark.parametrize("key", ["loss", "reward"])
@pytest.mark.parametrize(
    ("lacking", "later", "severity"),
    [
        ({}, {}, Severity.WARNING),
        ({"grad_norm": None}, {}, Severity.WARNING),
        ({}, {"grad_norm": 0.0}, Severity.CRITICAL),
        ({"grad_norm": None}, {"kl": math.nan}, Severity.CRITICAL),
        ({"grad_norm": None, "kl": None, "entropy": None}, {}, Severity.CRITICAL),
    ],
)
def test_a_nan_mean_is_critical_unless_the_model_is_seen_to_work(key, lacking, later, severity):
    rows = changed(changed(ROWS, 1, **lacking), 112, **{key: math.nan}, **later)
    (alert,) = alerts_of(NonFinite, rows)
    assert (alert.severity, alert.onset_step) == (severity, 112)


def test_a_loss_that_is_often_nan_in_a_working_model_is_info():
    def loss(row):
        return math.nan if row["step"] in (3, 6) or row["step"] % 40 > 12 else 0.1

    alerts = alerts_of(NonFinite, changed(ROWS, 1, grad_norm=None, loss=loss))
    assert {alert.severity for alert in alerts} == {Severity.INFO}
    assert "KL is finite" in alerts[-1].wording.message


def test_a_loss_that_reads_zero_is_explained():
    (alert,) = alerts_of(NonFinite, changed(ROWS, 112, grad_norm=math.nan, loss=0.0, kl=None))
    assert "hides a NaN" in alert.wording.message


def test_one_skipped_step_is_info_and_resolves():
    (alert,) = alerts_of(NonFinite, changed(ROWS, 67, 67, grad_norm=math.nan))
    assert (alert.severity, alert.resolved_step) == (Severity.INFO, 72)


def test_nan_kl_with_a_finite_gradient_is_info():
    (alert,) = alerts_of(NonFinite, changed(ROWS, 67, kl=math.nan))
    assert alert.severity is Severity.INFO


def test_overflows_while_the_loss_scale_settles_are_info():
    (alert,) = alerts_of(NonFinite, changed(ROWS, 1, 7, grad_norm=math.inf))
    assert alert.severity is Severity.INFO


def test_frequent_overflows_are_a_warning():
    rows = changed(ROWS, 60, grad_norm=lambda row: math.nan if row["step"] % 2 else 1.0)
    (alert,) = alerts_of(NonFinite, rows)
    assert alert.current is Severity.WARNING


def test_one_nan_in_a_sparse_metric_counts_once():
    rows = changed(ROWS, 1, reward=lambda row: None if row["step"] % 5 else row["reward"])
    (alert,) = alerts_of(NonFinite, changed(rows, 50, 50, reward=math.nan))
    assert alert.severity is Severity.INFO
