"""Each figure in an alert or a verdict is true of the series, whenever one looks."""

import pytest

from rlwatch_tui.alerts.liveness.checks import HALTS
from rlwatch_tui.alerts.verdict.progress import describe_progress
from tests.support.figures import RunUntil, untrue, untrue_of_alert
from tests.support.recorded import NAMES, unpack
from tests.support.runs import Judge, changed, healthy, read
from tests.support.simulation import FAULTS, FORMS, noise_of, simulate

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def sound_rows(tmp_path_factory):
    return simulate(noise_of(unpack("healthy", tmp_path_factory.mktemp("noise"))), 900, seed=1)


def untrue_of_run(history, alerts):
    faults = untrue(describe_progress(history).sentence, RunUntil(history, history.store.last_step))
    for alert in alerts:
        if alert.rule not in HALTS:
            faults += untrue_of_alert(alert, history)
    return faults


@pytest.mark.parametrize("name", NAMES)
def test_of_recorded_runs(name, recorded):
    run = read(recorded(name))
    assert untrue_of_run(run.history, run.snapshot.alerts) == []


@pytest.mark.parametrize("form", ["as logged", "averaged tenfold", "one group a row"])
@pytest.mark.parametrize("rule", FAULTS)
def test_as_a_fault_comes_and_goes(sound_rows, rule, form):
    faulty = FAULTS[rule][1](sound_rows, 401)
    # The fault comes at step 401. From step 651 the rows are as if it never came.
    rows = FORMS[form]([*faulty[:650], *FAULTS[rule][1](sound_rows, 900)[650:890]], 1)
    judge = Judge()
    batch = len(rows) // 29
    seen = set()
    for start in range(0, len(rows), batch):
        alerts = judge.add(rows[start : start + batch])
        seen.update(alert.rule for alert in alerts)
        assert untrue_of_run(judge.history, alerts) == []
    assert seen


@pytest.mark.parametrize(
    "text",
    [
        "Reward has fallen from 0.6 to 0.35 since step 200.",
        "Reward has fallen from 0.95 to 0.1 since step 200.",
        "Reward has fallen from 0.6 to 0.1 since step 190.",
        "Reward is down by 83%.",
    ],
)
def test_the_check_rejects_stale_wrong_and_unknown_figures(text):
    judge = Judge()
    judge.add(changed(healthy(300), 200, reward=0.1)[:210])
    run = RunUntil(judge.history, 210, onset=200)
    assert untrue("Reward has fallen from 0.6 to 0.1 since step 200.", run) == []
    assert untrue(text, run)
