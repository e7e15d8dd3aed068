"""A real GRPOTrainer, found as a process, and stopped."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.runs import read
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until

pytestmark = pytest.mark.training
SCRIPT = str(Path(__file__).with_name("tiny_grpo.py"))


def timed(screen, text):
    start = time.monotonic()
    screen.wait_for(text)
    return time.monotonic() - start


@pytest.mark.parametrize("how", ["pane", "nohup", "wandb"])
def test_a_bare_rlwatch_finds_it_and_sees_it_killed(how, pane, tmp_path):
    gate, elsewhere = tmp_path / "gate", tmp_path / "elsewhere"
    elsewhere.mkdir()
    gate.write_text("90")
    options = ["--out", "out", "--warm-up", "20", "--gate", str(gate), "--save-steps", "50"]
    line = shlex.join(
        [sys.executable, SCRIPT, *options, "--report-to", "wandb" if how == "wandb" else "none"]
    )
    line = {"nohup": f"nohup {line}", "wandb": f"{line} >/dev/null 2>&1"}.get(how, line)
    shell = pane(
        "exec bash --norc",
        env={"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"},
        cwd=tmp_path,
    )
    shell.press("-l", f"{line}\n")
    (job,) = wait_until(psutil.Process(int(shell.ask("pane_pid"))).children)
    try:
        wait_until((tmp_path / "out/checkpoint-50/trainer_state.json").exists, 300)
        if how == "pane":
            shell.wait_for(" 90/200", 100)
        screen = pane([RLWATCH], cwd=elsewhere)
        print(how, f"history after {timed(screen, 'step 90 / 200'):.1f} s")
        screen.wait_for(f"pid {job.pid}")
        if how == "pane":
            delays = []
            # Not 100, where the bars of a save overwrite this one.
            for step in range(91, 100):
                gate.write_text(str(step))
                shell.wait_for(f" {step}/200")
                delays.append(timed(screen, f"steps 1–{step}"))
            print(f"a step after {max(delays):.2f} s at most")
            command = [RLWATCH, "export", "--pid", str(job.pid), "--format", "jsonl"]
            gate.write_text("120")
            shell.wait_for(" 120/200")
            rows = map(json.loads, subprocess.check_output(command).splitlines())
            per_step = {row["step"]: row["epoch"] / row["step"] for row in rows}
            assert list(per_step) == list(range(1, 121))
            assert all(each == pytest.approx(per_step[1], 1e-3) for each in per_step.values())
    finally:
        os.kill(job.pid, signal.SIGKILL)
    print(f"crashed after {timed(screen, 'crashed'):.1f} s")


def test_two_ranks_stop_cleanly_and_a_healthy_job_goes_on(train, follow, webhook, tmp_path):
    gate, bad = tmp_path / "gate", tmp_path / "bad"
    gate.write_text("22")
    common = ["--warm-up", "20", "--report-to", "none", "--stoppable", "--save-steps", "10"]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--nproc-per-node",
        "2",
    ]
    launch += ["--local-addr", "127.0.0.1", SCRIPT, "--out", str(bad), *common]
    good = train(*common, "--gate", gate, "--steps", 60)
    fault = ["--scenario", "reward-dies", "--onset", "25", "--gate", str(gate)]
    with (tmp_path / "bad.log").open("wb") as log:
        ranks = subprocess.Popen([*launch, *fault], stdout=log, stderr=log)
    try:
        wait_until(
            lambda: all(read(out).snapshot.step == 22 for out in (bad, tmp_path / "out")), 400
        )
        watcher = follow(bad, tmp_path / "out", "--stop-on", "zero-std", "--notify", webhook.url)
        for step in range(23, 50):
            time.sleep(0.5)
            gate.write_text(str(step))
        # The launcher exits 0 only if every rank did.
        assert ranks.wait(100) == 0
    finally:
        ranks.terminate()
    run = read(bad).snapshot
    assert (run.liveness.stopped_by_us, run.verdict.cause.rule) == (True, "zero-std")
    assert run.verdict.last_good_checkpoint == bad / "checkpoint-20"
    assert ["asked the job to save and stop" in body["message"] for body in webhook.messages] == [
        True
    ]
    assert good.poll() is None, watcher.output()
    gate.write_text("999")
    assert good.wait(100) == 0
    # The request is still there, and must not stop this attempt.
    resume = ["--resume", str(bad / f"checkpoint-{run.step}"), "--steps", str(run.step + 5)]
    subprocess.run([*launch, *resume], check=True, capture_output=True)
    after = read(bad).snapshot
    assert (after.step, after.state.value) == (run.step + 5, "finished")
