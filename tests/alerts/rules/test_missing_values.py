"""Writers that put null in place of NaN, or leave it out."""

import pytest

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.rules.non_finite import NonFinite
from tests.support.formats import FORMATS, write_log
from tests.support.logs import as_json_lines
from tests.support.runs import Judge, alerts_of, changed, healthy, read, save_checkpoint

ROWS = healthy(100)


def non_finite_alerts(path):
    return [alert for alert in read(path).snapshot.alerts if alert.rule == NonFinite.name]


@pytest.mark.parametrize("kind", [kind for kind in FORMATS if kind != "log"])
@pytest.mark.parametrize("keys", [["loss", "grad_norm"], ["grad_norm"], ["reward"]], ids="+".join)
def test_a_value_that_stops_for_good_is_a_warning(tmp_path, kind, keys):
    gone = dict.fromkeys(keys)
    rows = changed(ROWS, 61, **gone)
    if kind not in ("csv", "events"):
        rows = [{**gone, **row} for row in rows]
    (alert,) = non_finite_alerts(write_log(tmp_path, kind, rows))
    assert (alert.onset_step, alert.raised, alert.current) == (
        61,
        {Severity.WARNING: 65},
        Severity.WARNING,
    )


def test_it_is_the_same_row_by_row_and_resolves():
    rows = changed(ROWS, 41, 60, loss=None)
    judge = Judge([NonFinite()])
    for row in rows:
        alerts = judge.add([row])
    assert alerts == alerts_of(NonFinite, rows)
    assert (alerts[0].onset_step, alerts[0].resolved_step) == (41, 65)


@pytest.mark.parametrize(
    "rows",
    [
        [row if row["step"] % 10 == 1 else changed([row], 1, loss=None)[0] for row in ROWS],
        changed(ROWS, 97, loss=None),
        changed(ROWS, 2, grad_norm=None),
        changed(ROWS, 1, 50, grad_norm=None),
        changed(ROWS, 61, loss=None, policy_loss=0.1),
    ],
    ids=["sparse", "four rows", "only at first", "only later", "renamed"],
)
def test_look_alikes_are_quiet(rows):
    assert alerts_of(NonFinite, rows) == ()


def test_a_value_that_stops_after_three_rows_is_found_later():
    (alert,) = alerts_of(NonFinite, changed(ROWS, 4, loss=None))
    assert (alert.onset_step, alert.raised) == (4, {Severity.WARNING: 53})


def test_a_sparse_value_that_stops_is_found():
    rows = [row if row["step"] % 5 == 0 else changed([row], 1, loss=None)[0] for row in ROWS]
    (alert,) = alerts_of(NonFinite, changed(rows, 51, loss=None))
    assert alert.raised == {Severity.WARNING: 65}


def test_a_key_that_is_dropped_at_a_resume_is_quiet_unless_it_is_null(tmp_path):
    resumed = changed(ROWS[50:], 1, grad_norm=None)
    assert non_finite_alerts(write_log(tmp_path, "jsonl", ROWS[:60] + resumed)) == []
    nulls = [{**row, "grad_norm": None} for row in resumed]
    assert non_finite_alerts(write_log(tmp_path, "jsonl", ROWS[:60] + nulls))


def test_a_key_that_only_a_slower_log_holds_is_not_missing(tmp_path):
    save_checkpoint(tmp_path, ROWS[:50])
    write_log(tmp_path, "jsonl", changed(ROWS, 1, loss=None, grad_norm=None))
    assert non_finite_alerts(tmp_path) == []


def prime_rl_log(path, lag=0, nan_from=999):
    rows = []
    for step in range(1, 61):
        sampled = {"train/agg/all/agent/reward/mean": step / 100, "time/wait_for_policy": 1}
        rows.append({"step": step, **sampled, "time/step": 50})
        trained = {"optim/lr": 1e-6, "time/wait_for_batch": 1, "time/step": 20}
        if step - lag < nan_from:
            trained |= {"loss/mean": 0.1, "optim/grad_norm": 1.0}
        if step > lag:
            rows.append({"step": step - lag, **trained})
    path.write_bytes(as_json_lines(rows))
    return path


@pytest.mark.parametrize("lag", [0, 8])
def test_prime_rl_is_known_to_leave_nan_out(tmp_path, lag):
    assert non_finite_alerts(prime_rl_log(tmp_path / "healthy", lag)) == []
    (alert,) = non_finite_alerts(prime_rl_log(tmp_path / "nan", lag, nan_from=40))
    assert (alert.onset_step, alert.current) == (40, Severity.CRITICAL)


def test_prime_rls_two_step_times_are_kept_apart(tmp_path):
    series = read(prime_rl_log(tmp_path / "log", lag=2)).data.store.series
    times = [set(series[key].values) for key in ("time/step", "time/orchestrator/step")]
    assert times == [{20}, {50}]
