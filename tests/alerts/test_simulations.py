"""A quick part of `tests/benchmarks/alerts.py`."""

import pytest

from rlwatch_tui.alerts.alert import Severity
from tests.support.recorded import unpack
from tests.support.runs import Judge
from tests.support.simulation import (
    FAULTS,
    FORMS,
    delay,
    noise_of,
    rescaled,
    simulate,
    with_evaluations,
)

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    return noise_of(unpack("healthy", tmp_path_factory.mktemp("noise")))


@pytest.mark.parametrize("form", FORMS)
def test_healthy_runs_raise_no_critical(noise, form):
    for seed in range(3):
        alerts = Judge().add(with_evaluations(FORMS[form](simulate(noise, 5000, seed), seed), seed))
        assert [alert for alert in alerts if alert.severity is Severity.CRITICAL] == []


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rule", FAULTS)
def test_each_fault_is_found_in_each_form(noise, rule, form):
    rows = FAULTS[rule][1](simulate(noise, 1000, seed=1), 701)
    assert 0 <= delay(Judge().add(FORMS[form](rows, 1)), rule, 701) <= 200


@pytest.mark.parametrize("rule", ["zero-std", "reward-collapse", "kl-explosion", "length-shift"])
@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (0.001, 0), (1, -50), (20, 100)])
def test_the_scale_and_offset_of_reward_change_nothing(noise, rule, factor, offset):
    def episodes(rows):
        return [(a.rule, a.raised, a.onset_step, a.resolved_step) for a in Judge().add(rows)]

    rows = FAULTS[rule][1](simulate(noise, 500, seed=2), 301)
    assert episodes(rescaled(rows, factor, offset)) == episodes(rows)
