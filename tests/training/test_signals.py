"""A real GRPOTrainer with no callback is stopped by a signal, however it was started."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import wait_until

pytestmark = pytest.mark.training
SCRIPT = Path(__file__).with_name("tiny_grpo.py")
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1")
WRAPPER = """
import subprocess, sys, time, torch
subprocess.run([sys.executable, "-u", *sys.argv[1:]])
time.sleep(600)
"""
RAY_DRIVER = """
import runpy, sys, ray

@ray.remote
class TaskRunner:
    def run(self, words):
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")

ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1",
         object_store_memory=80 * 2**20)
runner = TaskRunner.remote()
ray.get(runner.run.remote(sys.argv[1:]))
"""
# How it is started, what it reports to, and whether its console is kept.
WAYS = {
    "event files": ((), "tensorboard", False),
    "a console": (("-u",), "none", True),
    "wandb": ((), "wandb", False),
    "torchrun": ((*TORCHRUN, "--nproc-per-node", "2"), "none", True),
    "a wrapper": (("run_grpo.py",), "none", True),
    "ray": (("main_ppo.py",), "tensorboard", True),
}


def is_gone(process):
    with suppress(psutil.Error):
        return process.status() == psutil.STATUS_ZOMBIE or not process.is_running()
    return True


@pytest.fixture(scope="module")
def healthy_job(tmp_path_factory):
    """It shares the machine with every stop below, and must then run to its end."""
    folder = tmp_path_factory.mktemp("healthy")
    (gate := folder / "gate").write_text("22")
    options = ["--out", folder / "out", "--warm-up", 20, "--steps", 60, "--gate", gate]
    with (folder / "train.log").open("wb") as log:
        job = subprocess.Popen(map(str, [sys.executable, SCRIPT, *options]), stdout=log, stderr=log)
    yield job, folder / "out"
    gate.write_text("999")
    assert job.wait(300) == 0


@pytest.mark.parametrize("way", WAYS)
def test_every_rank_ends_and_a_healthy_job_goes_on(way, healthy_job, follow, rlwatch, tmp_path):
    start, tracker, has_console = WAYS[way]
    good, good_out = healthy_job
    (tmp_path / "run_grpo.py").write_text(WRAPPER)
    (tmp_path / "main_ppo.py").write_text(RAY_DRIVER)
    (gate := tmp_path / "gate").write_text("22")
    out = tmp_path / "out"
    options = ["--out", out, "--warm-up", 20, "--save-steps", 10, "--report-to", tracker]
    options += ["--scenario", "reward-dies", "--onset", 25, "--gate", gate]
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    env = {**os.environ, **offline, "RAY_USAGE_STATS_ENABLED": "0"}
    with open(tmp_path / "train.log" if has_console else os.devnull, "wb") as log:
        command = map(str, [sys.executable, *start, SCRIPT, *options])
        top = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=tmp_path, env=env, start_new_session=True
        )
    family = []
    try:
        wait_until((out / "checkpoint-20/trainer_state.json").exists, 400)
        family = [psutil.Process(top.pid), *psutil.Process(top.pid).children(recursive=True)]
        watcher = follow(out, good_out, "--stop-on", "zero-std")
        wait_until(lambda: watcher.output().count("will get SIGTERM") == 2, 200, watcher.output)
        for step in range(23, 80):
            if "sent SIGTERM" not in watcher.output():
                time.sleep(0.5)
                gate.write_text(str(step))
        wait_until(lambda: " ended" in watcher.output(), 60, watcher.output)
        trainers = family[1:] if way == "a wrapper" else family
        wait_until(lambda: all(map(is_gone, trainers)), 60, lambda: str(trainers))
        if way != "a wrapper":
            # A process shows as a zombie a moment before its last thread has ended.
            top.wait(60)
        assert (good.poll(), top.poll() is None) == (None, way == "a wrapper")
    finally:
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        with suppress(ProcessLookupError):
            os.killpg(top.pid, signal.SIGKILL)
        top.wait()
    print(watcher.output())
    assert ("crash" in watcher.output(), watcher.output().count("--stop-on")) == (False, 2)
    assert "stopped by rlwatch" in rlwatch("check", out).stdout
