import signal
import subprocess
import sys

import psutil
import pytest

from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.runs.control import plan_stop
from rlwatch_tui.runs.snapshot import LivenessStatus, Logs, Snapshot
from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.search import JobSearch
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.run_data import StopRequest
from tests.support.runs import dead, healthy, save_checkpoint
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until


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


def test_a_shell_is_never_signalled(tmp_path):
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE) as shell:
        run = Snapshot("a", tmp_path, job=JobSearch().job_of(shell.pid).status())
        assert not plan_stop(run).signals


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
        job=JobStatus(1, 0.0, "python train.py"),
        logs=Logs(stop_request=StopRequest(tmp_path / "rlwatch.stop", "mark")),
    )
    plan = plan_stop(run)
    assert (plan.asks_callback, plan.signals) == (asks, not asks)


def test_a_job_that_only_may_be_the_runs_is_not_signalled(trainer, tmp_path):
    job = Job(psutil.Process(trainer().start().pid))
    assert not plan_stop(Snapshot("a", tmp_path, job=job.status(is_certain=False))).signals


def test_a_process_that_has_become_another_program_is_not_signalled():
    code = "import os; input(); os.execvp('cat', ['cat'])"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as process:
        job = Job(psutil.Process(process.pid))
        process.stdin.write(b"\n")
        process.stdin.flush()
        wait_until(lambda: job.root.cmdline() == ["cat"])
        assert "has become another program" in job.terminate()
    assert process.returncode == 0
