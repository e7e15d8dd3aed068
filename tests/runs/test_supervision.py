"""A fault of our own is shown and survived."""

import math
import time

import pytest

from rlwatch_tui.alerts.rules.non_finite import NonFinite
from rlwatch_tui.runs import monitor as monitor_module
from rlwatch_tui.runs import run as run_module
from rlwatch_tui.runs import run_set
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from tests.support.runs import changed, healthy, read, save_checkpoint
from tests.support.screen import watching
from tests.support.waiting import wait_until

ROWS = changed(healthy(150), 101, grad_norm=math.nan)


def broken(*_, **__):
    raise RuntimeError("bug near https://host/s3cr3t")


@pytest.mark.parametrize("where", ["discovery", "listener", "the loop"])
def test_watching_goes_on(where, tmp_path, monkeypatch):
    monkeypatch.setattr(monitor_module, "RESCAN_SECONDS", 0.05)
    save_checkpoint(tmp_path, ROWS[:100], age=5)
    if where == "discovery":
        monkeypatch.setattr(run_set, "find_runs", broken)
    monitor, told, seen = Monitor(RunSet([tmp_path], watching=True)), [], []
    if where == "listener":
        monitor.subscribe(broken)
    if where == "the loop":
        monkeypatch.setattr(monitor._wakeups, "watch", broken)
    monitor.on_failure = told.append
    monitor.subscribe(lambda runs: seen.append(runs[0].health.word))
    with monitor:
        wait_until(lambda: monitor.ready and told)
        save_checkpoint(tmp_path, ROWS)
        wait_until(lambda: "critical" in seen)
    assert len(told) == 1
    assert "failed: RuntimeError('bug near https://…" in told[0]


def test_follow_says_so_and_still_exits_on_the_critical(rlwatch, tmp_path, monkeypatch):
    save_checkpoint(tmp_path, ROWS)
    monkeypatch.setattr(run_set, "find_runs", broken)
    monkeypatch.setattr("rlwatch_tui.cli.follow.alert_events", broken)
    result = rlwatch("follow", tmp_path, "--exit-on", "critical")
    assert (result.returncode, result.stderr.count("failed: RuntimeError")) == (1, 2)


async def test_the_screen_shows_it(tmp_path, monkeypatch):
    save_checkpoint(tmp_path, ROWS[:100])
    monkeypatch.setattr(run_set, "find_runs", broken)
    async with watching(tmp_path, size=(160, 40)) as screen:
        await screen.sees("the search for runs failed")


def test_an_alert_that_cannot_be_worded_stays(tmp_path, monkeypatch):
    save_checkpoint(tmp_path, ROWS[:120], age=5)
    run = read(tmp_path)
    before = run.snapshot.verdict.cause.id
    monkeypatch.setattr(NonFinite, "explain", broken)
    save_checkpoint(tmp_path, ROWS)
    run.refresh(time.time())
    verdict = run.snapshot.verdict
    assert (verdict.health.word, verdict.cause.id) == ("critical", before)
    assert verdict.summary == "Values turned NaN at step 101."
    assert "the wording of the non-finite alert failed" in run.snapshot.problems[0].cause


@pytest.mark.parametrize(("rows", "health"), [(ROWS, "critical"), (ROWS[:100], "unknown")])
def test_a_verdict_that_fails_is_never_ok(tmp_path, monkeypatch, rows, health):
    monkeypatch.setattr(run_module, "reach_verdict", broken)
    assert read(save_checkpoint(tmp_path, rows)).snapshot.health.word == health


def test_a_rule_that_fails_is_never_ok(tmp_path, monkeypatch):
    monkeypatch.setattr(NonFinite, "judge", broken)
    assert read(save_checkpoint(tmp_path, ROWS)).snapshot.health.word == "unknown"


def test_the_debug_file_has_decisions_and_tracebacks(rlwatch, tmp_path, monkeypatch):
    save_checkpoint(tmp_path / "out", changed(ROWS, 1, only_in_this_test=1.0))
    monkeypatch.setenv("RLWATCH_DEBUG", str(tmp_path / "debug"))
    monkeypatch.setattr(run_module, "list_metrics", broken)
    result = rlwatch("check", tmp_path / "out")
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    text = (tmp_path / "debug").read_text()
    for words in ("trainer_state.json: in use", "trainer: TRL.", "Traceback", "in broken"):
        assert words in text
    assert "s3cr3t" not in text
