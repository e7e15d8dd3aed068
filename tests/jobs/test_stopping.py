import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.config.config import Delivery
from rlwatch_tui.notify.dispatcher import Dispatcher
from rlwatch_tui.runs import control
from rlwatch_tui.runs.control import StopMeans, plan_stop
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.runs.snapshot import LivenessStatus, Logs, RunSettings, Snapshot
from rlwatch_tui.sources.jobs.provider import Wanted
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.run_data import StopRequest
from tests.support.logs import as_json_lines
from tests.support.machine import Machine, part, trains
from tests.support.runs import dead, healthy, read, save_checkpoint
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until

pytestmark = pytest.mark.thorough


def test_only_the_job_that_fails_gets_sigterm_and_one_push_says_so(trainer, follow, webhook):
    bad, good = (
        trainer().start("--output_dir", "out", "--dies-at", 70),
        trainer().start("--output_dir", "out"),
    )
    watcher = follow(bad.out, good.out, "--stop-on", "zero-std", "--notify", webhook.url)
    wait_until(
        lambda: watcher.output().count("nothing will be saved") == 2, describe=watcher.output
    )
    for step in range(61, 90):
        bad.go_to(step), good.go_to(step)
    assert bad.process.wait(20) == -signal.SIGTERM
    wait_until(lambda: f"sent SIGTERM to PID {bad.pid}" in watcher.output())
    good.go_to(200)
    wait_until(lambda: len(webhook.messages) == 2, describe=lambda: str(webhook.messages))
    assert (good.process.wait(20), "crash" in watcher.output()) == (0, False)
    assert ["sent SIGTERM" in body["message"] for body in webhook.messages] == [True, False]


def test_a_job_that_had_failed_before_we_came_is_left_alone(trainer, follow):
    job = trainer().start("--output_dir", "out", "--dies-at", 30)
    watcher = follow(job.out, "--stop-on", "zero-std", "--exit-on", "finish")
    wait_until(lambda: "SIGTERM" in watcher.output())
    job.go_to(200)
    assert (job.process.wait(20), watcher.wait(20)) == (0, 1)


def test_it_says_at_the_start_if_it_cannot(follow, tmp_path):
    save_checkpoint(tmp_path / "out", dead(healthy(50), 99))
    watcher = follow(tmp_path / "out", "--stop-on", "zero-std")
    wait_until(lambda: "out cannot be stopped: no process of yours" in watcher.output())


@pytest.mark.parametrize(
    ("rule", "why"), [("plateau", "never turns critical"), ("zero-st", "zero-std")]
)
def test_a_rule_that_cannot_stop_a_job_is_refused(rlwatch, tmp_path, rule, why):
    result = rlwatch("follow", tmp_path, "--stop-on", rule)
    assert (result.returncode, why in result.stderr) == (2, True)


def test_a_shell_is_never_signalled():
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE) as shell:
        run_set = RunSet([], watching=True, wanted=Wanted(True, True, shell.pid))
        with Monitor(run_set) as monitor:
            run = wait_until(lambda: monitor.snapshots[0].job and monitor.snapshots[0])
            (news,) = monitor.control.stop(run)
        assert ("is no Python program" in news.text, shell.poll()) == (True, None)


def test_a_screen_that_keeps_failing_still_stops_the_job(trainer, pane):
    job = trainer().start("--output_dir", "out", "--dies-at", 70)
    script = (
        "import sys; from rlwatch_tui.cli import main; "
        "from rlwatch_tui.ui.screens.overview import OverviewScreen; "
        "OverviewScreen._show_metrics = lambda *_: 1 / 0; sys.exit(main())"
    )
    screen = pane([sys.executable, "-c", script, "--pid", job.pid, "--stop-on", "zero-std"])
    screen.wait_for("! updating this screen failed: ZeroDivisionError")
    screen.wait_for("SIGTERM")
    for step in range(61, 90):
        job.go_to(step)
    assert job.process.wait(20) == -signal.SIGTERM
    screen.wait_for("CRITICAL")


def test_the_key_asks_first_and_names_the_job(trainer, pane):
    job = trainer().start("--output_dir", "out", "--dies-at", 40)
    screen = pane([RLWATCH, "--pid", job.pid])
    screen.wait_for("CRITICAL")
    screen.press("X")
    screen.wait_for(f"PID {job.pid} will get SIGTERM")
    screen.press("Enter", "Escape")
    screen.wait_for("metrics")
    assert job.process.poll() is None
    screen.press("X", "y")
    assert job.process.wait(20) == -signal.SIGTERM
    screen.press("Escape")
    screen.wait_for("stopped by rlwatch")
    screen.wait_for("No learning signal")


@pytest.mark.parametrize(
    ("state", "asks"), [(State.RUNNING, True), (State.STALLED, False), (State.CRASHED, False)]
)
def test_a_trainer_that_is_stuck_is_signalled_and_not_asked(tmp_path, state, asks):
    run = Snapshot(
        "a",
        tmp_path,
        liveness=LivenessStatus(state),
        job=JobStatus(1, 0.0, "python train.py", is_proven=True),
        logs=Logs(stop_request=StopRequest(tmp_path / "rlwatch.stop", "mark")),
    )
    assert plan_stop(run).means is (StopMeans.CALLBACK if asks else StopMeans.SIGNAL)


def test_a_job_that_only_may_be_the_runs_is_told_what_would_prove_it(machine, follow):
    top = part("a", "train.py", "--output_dir", "a", trains=trains("a", log="reopened"))
    machine.start(top)
    watcher = follow(machine.folder / "a", "--stop-on", "non-finite")
    wait_until(lambda: "a cannot be stopped: nothing proves" in watcher.output())
    assert "a console log of its own" in watcher.output()
    machine.touch("a.bad")
    wait_until(lambda: "could not stop the job" in watcher.output())
    assert (machine.signalled(), watcher.output().count("--stop-on")) == (set(), 1)


def test_a_notebook_that_writes_the_run_is_never_signalled(machine):
    machine.start(part("a", "ipykernel_launcher.py", "--output_dir", "a", trains=trains("a")))
    with machine.watching("a") as watch:
        wait_until(lambda: watch.run.job and watch.run.job.is_proven)
        (news,) = watch.monitor.control.stop(watch.run)
    assert ("notebook" in news.text, machine.signalled()) == (True, set())


def test_a_job_that_has_taken_the_judged_ones_place_is_not_signalled(machine):
    machine.start(part("a", trains=trains("a")))
    with machine.watching("a") as watch:
        watch.until_stoppable()
        earlier = watch.run.job._replace(started=watch.run.job.started - 60)
        (news,) = watch.monitor.control.stop(watch.run._replace(job=earlier))
    assert ("no longer writes this run" in news.text, machine.signalled()) == (True, set())


def test_a_process_that_has_become_another_program_is_not_signalled(tmp_path):
    code = (
        "import os; log = open('logging.jsonl', 'a'); os.set_inheritable(log.fileno(), True)\n"
        """print('{"step": 1, "reward": 0.5}', file=log, flush=True)\n"""
        "input(); os.execvp('cat', ['cat'])"
    )
    command = [sys.executable, "-c", code]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, cwd=tmp_path) as process,
        Machine(tmp_path).watching(".") as watch,
    ):
        watch.until_stoppable()
        judged = watch.run
        process.stdin.write(b"\n")
        process.stdin.flush()
        wait_until(lambda: psutil.Process(process.pid).cmdline() == ["cat"])
        assert [news.stage.value for news in watch.monitor.control.stop(judged)] == ["failed"]
    assert process.returncode == 0


@pytest.mark.parametrize("then", ["trains on", "is silent"])
def test_a_stop_that_does_not_take_is_pushed_and_judging_goes_on(
    machine, webhook, monkeypatch, then
):
    monkeypatch.setattr(control, "GRACE_SECONDS", 1)
    monkeypatch.setattr(control, "PATIENCE_SECONDS", 30 if then == "trains on" else 0.5)
    process = machine.start(part("a", ignores_sigterm=True, trains=trains("a")))
    with machine.watching("a") as watch:
        dispatcher = Dispatcher(watch.monitor, Delivery(urls=(webhook.url,)))
        watch.until_stoppable()
        if then == "is silent":
            machine.touch("a.hung")
        dispatcher.stop(watch.run, lambda _: None)
        wait_until(lambda: webhook.messages)
        assert (webhook.titles(), process.poll()) == (["Stop failed"], None)
        assert (machine.folder / "a/rlwatch.stopped").exists() == (then == "is silent")
        process.kill()
        watch.until(lambda run: run.state.has_ended)
    # One that was silent may only have been saving.
    assert watch.run.state.value == ("crashed" if then == "trains on" else "stopped")


@pytest.mark.parametrize("stopped_as", ["a", "a/logging.jsonl"])
def test_every_watcher_agrees_about_a_stop(machine, follow, rlwatch, monkeypatch, stopped_as):
    machine.start(part("a", trains=trains("a")))
    paths = [machine.folder / "a", machine.folder / "a/logging.jsonl"]
    others = [follow(path, "--exit-on", "finish", "--stop-on", "stall") for path in paths]
    for other in others:
        wait_until(lambda other=other: "will get SIGTERM" in other.output())
    with machine.watching(stopped_as) as watch:
        watch.until_stoppable()
        watch.stop()
    for path, other in zip(paths, others, strict=True):
        assert (other.wait(20), "crash" in other.output()) == (0, False)
        assert "stopped by rlwatch" in rlwatch("check", path).stdout


def test_a_record_of_a_stop_says_nothing_of_the_next_attempt(tmp_path):
    log = tmp_path / "metrics.jsonl"
    log.write_bytes(as_json_lines(healthy(60)))
    shutil.copy(Path(__file__).parents[1] / "fixtures/released/rlwatch.stopped", tmp_path)
    run = read(tmp_path).snapshot
    assert (run.liveness.stopped_by_us, run.health.word) == (True, "unknown")
    assert run.verdict.summary.startswith("rlwatch stopped it for zero-std at step 74, but")
    os.utime(tmp_path / "rlwatch.stopped", (time.time() - 60,) * 2)
    assert read(tmp_path).snapshot.state.value == "running"


def test_a_stop_is_carried_out_although_follow_exits_at_the_critical(machine, follow):
    machine.start(part("a", trains=trains("a")))
    options = ("--stop-on", "non-finite", "--exit-on", "critical", "--json")
    watcher = follow(machine.folder / "a", *options)
    wait_until(lambda: "will get SIGTERM" in watcher.output())
    machine.touch("a.bad")
    assert (watcher.wait(30), machine.signalled()) == (1, {"a"})
    events = [json.loads(line) for line in watcher.output().splitlines() if line.startswith("{")]
    assert [each["event"] for each in events][-2:] == ["stop", "stopped"]


def test_the_plan_is_told_once_as_a_job_starts(machine, follow):
    watcher = follow(machine.folder / "a", "--stop-on", "non-finite")
    wait_until(lambda: "waiting for it" in watcher.output())
    top = part("a", "train.py", "--output_dir", "a", trains=trains("a", prints=True))
    machine.start(top, console="train.log")
    wait_until(lambda: "'step': 60" in (machine.folder / "train.log").read_text())
    wait_until(lambda: "will get SIGTERM" in watcher.output())
    assert watcher.output().count("--stop-on") == 1


@pytest.mark.parametrize(("is_proven", "means"), [(True, StopMeans.SIGNAL), (False, None)])
def test_a_callback_that_cannot_be_asked_is_known_beforehand(
    tmp_path, monkeypatch, is_proven, means
):
    start = {"rlwatch": 1, "event": "start", "step": 0, "time": time.time(), "stoppable": "mark"}
    (tmp_path / "rlwatch.jsonl").write_bytes(as_json_lines([start]))
    assert plan_stop(read(tmp_path).snapshot).means is StopMeans.CALLBACK
    # Root may write anywhere.
    monkeypatch.setattr(os, "access", lambda *_: False)
    job = JobStatus(1, 0.0, "python train.py", is_proven=True) if is_proven else None
    plan = plan_stop(read(tmp_path).snapshot._replace(job=job))
    assert (plan.means, "rlwatch.stop is not writable" in plan.text) == (means, not is_proven)


@pytest.mark.parametrize(
    ("settings", "handles", "words"),
    [
        ({}, False, "nothing will be saved"),
        ({}, True, "unless its own handler"),
        ({"enable_jit_checkpoint": True}, True, "may rotate away an older checkpoint"),
    ],
)
def test_the_plan_promises_only_what_is_known(tmp_path, settings, handles, words):
    job = JobStatus(1, 0.0, "python train.py", is_proven=True, handles_sigterm=handles)
    run = Snapshot("a", tmp_path, job=job, settings=RunSettings(values=settings))
    assert words in plan_stop(run).text
