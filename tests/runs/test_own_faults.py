"""A fault of our own is shown and survived."""

import math
import time

import pytest

from rlwatch_tui.alerts.engine import Engine
from rlwatch_tui.alerts.rules.non_finite import NonFinite
from rlwatch_tui.config.config import Delivery
from rlwatch_tui.notify.dispatcher import Dispatcher
from rlwatch_tui.runs import judge, reader, search
from rlwatch_tui.runs import run as run_module
from rlwatch_tui.runs.control import plan_stop
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.runs.wakeups import Wakeups
from rlwatch_tui.sources.combine.merge import Merger
from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.provider import Wanted
from rlwatch_tui.sources.jobs.search import JobSearch
from rlwatch_tui.store.history import History
from rlwatch_tui.store.store import Store
from tests.support.logs import as_json_lines, printed
from tests.support.runs import changed, healthy, read, save_checkpoint
from tests.support.screen import watching
from tests.support.waiting import wait_until

pytestmark = pytest.mark.thorough

ROWS = changed(healthy(150), 101, grad_norm=math.nan)


def broken(*_, **__):
    raise RuntimeError("bug near https://host/s3cr3t")


@pytest.mark.parametrize("where", ["discovery", "listener", "the loop"])
def test_watching_goes_on(where, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "RESCAN_SECONDS", 0.05)
    save_checkpoint(tmp_path, ROWS[:100], age=5)
    if where == "discovery":
        monkeypatch.setattr(search, "RunSearch", broken)
    monitor, told, seen = Monitor(RunSet([tmp_path], watching=True)), [], []
    if where == "listener":
        monitor.subscribe(broken)
    if where == "the loop":
        monkeypatch.setattr(Wakeups, "watch", broken)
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
    monkeypatch.setattr(search, "RunSearch", broken)
    monkeypatch.setattr("rlwatch_tui.notify.events.alert_events", broken)
    result = rlwatch("follow", tmp_path, "--exit-on", "critical")
    assert (result.returncode, result.stderr.count("failed: RuntimeError")) == (1, 2)


async def test_the_screen_shows_it(tmp_path, monkeypatch):
    save_checkpoint(tmp_path, ROWS[:100])
    monkeypatch.setattr(search, "RunSearch", broken)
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
    monkeypatch.setattr(judge, "list_metrics", broken)
    result = rlwatch("check", tmp_path / "out")
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    text = (tmp_path / "debug").read_text()
    for words in ("trainer_state.json: in use", "trainer: TRL.", "Traceback", "in broken"):
        assert words in text
    assert "s3cr3t" not in text


def fails_once(function):
    calls = []

    def flaky(*arguments, **options):
        calls.append(1)
        return broken() if len(calls) == 1 else function(*arguments, **options)

    return flaky


@pytest.mark.parametrize(
    ("owner", "name"),
    [(History, "_assign_roles"), (Engine, "_advance"), (Merger, "update"), (Store, "view")],
)
def test_one_passing_fault_hides_no_trouble(tmp_path, monkeypatch, owner, name):
    monkeypatch.setattr(reader, "RESCAN_SECONDS", 0.05)
    save_checkpoint(tmp_path, ROWS[:50], age=5)
    (tmp_path / "metrics.jsonl").write_bytes(as_json_lines(ROWS[:100]))
    with Monitor(RunSet([tmp_path], watching=True)) as monitor:
        wait_until(lambda: monitor.ready)
        seen = []
        monitor.subscribe(lambda runs: seen.append(runs[0].health.word))
        monkeypatch.setattr(owner, name, fails_once(getattr(owner, name)))
        with (tmp_path / "metrics.jsonl").open("ab") as log:
            log.write(as_json_lines(ROWS[100:]))
        wait_until(lambda: "critical" in seen, describe=lambda: seen)
    assert seen[:2] == ["unknown", "critical"]
    assert monitor.snapshots[0].problems == ()


def test_a_failed_search_for_jobs_is_told(tmp_path, monkeypatch):
    save_checkpoint(tmp_path, ROWS[:100])
    monkeypatch.setattr(JobSearch, "find", broken)
    with Monitor(RunSet([tmp_path], watching=True, wanted=Wanted(attach=True))) as monitor:
        assert "the search for jobs failed" in wait_until(lambda: monitor.failures)[0]


def test_a_job_is_still_followed_after_a_fault_in_looking_at_it(trainer, monkeypatch):
    job = trainer().start("--output_dir", "out")
    with Monitor(RunSet([job.out], watching=True, wanted=Wanted(attach=True))) as monitor:
        wait_until(lambda: plan_stop(monitor.snapshots[0]).means)
        monkeypatch.setattr(Job, "copy_pane", fails_once(Job.copy_pane))
        wait_until(lambda: monitor.failures)
        job.process.kill()
        wait_until(lambda: monitor.snapshots[0].state.value == "crashed")


def test_a_stop_that_fails_is_pushed_as_failed(trainer, monkeypatch, webhook):
    job = trainer().start("--output_dir", "out", "--dies-at", 70)
    monkeypatch.setattr("rlwatch_tui.runs.control.plan_stop", broken)
    monitor = Monitor(RunSet([job.out], watching=True, wanted=Wanted(attach=True)))
    Dispatcher(monitor, Delivery(urls=(webhook.url,), stop_rules=("zero-std",)))
    with monitor:
        wait_until(lambda: monitor.snapshots[0].step == 60)
        for step in range(61, 90):
            job.go_to(step)
            wait_until(lambda step=step: monitor.snapshots[0].step == step)
        wait_until(lambda: webhook.messages)
    assert webhook.messages[0]["message"].startswith("rlwatch could not stop the job")


@pytest.mark.parametrize(
    ("key", "work"),
    [
        ("e", "report.write_page"),
        ("L", "log.console_lines"),
        ("c", "completions.CompletionsScreen._read"),
        ("p", "prompts.PromptsScreen._read"),
    ],
)
async def test_a_fault_in_a_screens_worker_leaves_the_app_watching(
    tmp_path, monkeypatch, key, work
):
    (tmp_path / "train.log").write_text("".join(map(printed, ROWS[:100])))
    monkeypatch.setattr(f"rlwatch_tui.ui.screens.{work}", broken)
    async with watching(tmp_path, size=(160, 40)) as screen:
        await screen.press(key)
        await screen.sees("work for a screen failed")
        with (tmp_path / "train.log").open("a") as log:
            log.write("".join(map(printed, ROWS[100:])))
        await screen.sees("CRITICAL")


@pytest.mark.parametrize(
    ("keys", "part", "notice"),
    [
        ("a", "screens.alerts.AlertsScreen.fill", "updating this screen"),
        ("a", "screens.alerts.AlertsScreen.heading", "updating this screen"),
        ("a", "screens.alerts.AlertsScreen.__init__", "handling a key"),
        ("a", "widgets.table.Table.draw", "drawing"),
        ("a", "widgets.run_header.RunHeader.draw", "drawing"),
        ("w", "screens.overview.OverviewScreen.action_swap_window", "handling a key"),
        ("enter colon 5 enter", "screens.metric.MetricScreen._jump", "handling a key"),
        ("L", "screens.log.LogScreen._show_lines", "handling an event"),
        ("L", "screens.log.LogScreen._read_if_following", "handling an event"),
    ],
)
async def test_a_fault_in_a_screen_is_shown_there_and_leaves_the_app_watching(
    tmp_path, monkeypatch, keys, part, notice
):
    (tmp_path / "train.log").write_text("".join(map(printed, ROWS[:100])))
    async with watching(tmp_path, allow_faults=True) as screen:
        monkeypatch.setattr(f"rlwatch_tui.ui.{part}", broken)
        await screen.press(*keys.split())
        await screen.sees(f"! {notice} failed: RuntimeError")
        assert "s3cr3t" not in screen.text()
        await screen.press("escape")
        with (tmp_path / "train.log").open("a") as log:
            log.write("".join(map(printed, ROWS[100:])))
        await screen.sees("CRITICAL")
