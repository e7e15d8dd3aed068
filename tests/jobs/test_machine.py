import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources.jobs.provider import Wanted
from tests.support.logs import as_wandb, wandb_record
from tests.support.runs import healthy
from tests.support.screen import watching
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until

pytestmark = pytest.mark.thorough


def build_driver(folder):
    """Returns the environment in which it stands in for the real one."""
    library, source = folder / "libnvidia-ml.so.1", Path(__file__).with_name("nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_LIBRARY_PATH": str(folder)}


def on_gpus(job, gpus="bibx"):
    """The environment that sets the stand-in's GPUs and their process. nvml.c has the letters."""
    return {"NVML_GPUS": gpus, "NVML_PID": str(job.pid)}


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler for the stand-in driver")
    return build_driver(tmp_path_factory.mktemp("driver"))


def sample(driver, gpus, before="", **environment):
    """In a process of its own, since a library is loaded only once. The job is PID 7."""
    script = f"""
import json
from rlwatch_tui.sources.jobs.gpus import open_driver, sample_gpus
nvml = open_driver()
{before}
print(json.dumps(sample_gpus(nvml, {{7}})._asdict()))
"""
    environment = {**os.environ, **driver, "NVML_GPUS": gpus, "NVML_PID": "7", **environment}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    return SimpleNamespace(**json.loads(output))


@pytest.mark.parametrize(
    ("gpus", "shown", "job_gpus", "notice"),
    [
        ("obon", [1], [1], None),
        ("ono", [0, 2], [], None),
        ("bxor", [0, 1, 3], [0], "GPU 1 does not answer; GPU 3 needs a reset"),
        ("uxx", [0, 1, 2], [0], "GPU 0 gives errors; each of GPUs 1 and 2 does not answer"),
    ],
)
def test_whose_gpus_are_shown_and_which_have_a_fault(driver, gpus, shown, job_gpus, notice):
    found = sample(driver, gpus)
    assert (found.gpus, found.job_gpus, found.notice) == (shown, job_gpus, notice)


def test_under_mig_memory_is_that_of_the_jobs_instance_counted_once(driver):
    found = sample(driver, "om")
    assert (found.job_gpus, found.partitioned_gpus, found.notice) == ([1], [1], None)
    assert found.values == {
        "gpu.1.memoryAllocatedBytes": 5 * 2**30,
        "gpu.1.memoryAllocated": 25,
        "gpu.1.powerWatts": 412,
        "gpu.1.temp": 63,
    }


def test_memory_leaves_out_the_reserve_unless_the_driver_is_old(driver):
    new = sample(driver, "b").values
    old = sample(driver, "b", NVML_IS_OLD="1").values
    assert (new["gpu.0.memoryAllocatedBytes"], new["gpu.0.temp"]) == (60 * 2**30, 63)
    assert (old["gpu.0.memoryAllocatedBytes"], old["gpu.0.temp"]) == (61 * 2**30, 63)


def test_bindings_without_the_old_temperature_call_lose_no_other_reading(driver):
    found = sample(driver, "b", before="del nvml.nvmlDeviceGetTemperature")
    assert (found.values["gpu.0.gpu"], found.notice) == (97, None)


def test_gpus_with_missing_readings_and_a_lost_one(trainer, pane, driver):
    job = trainer().start()
    screen = pane([RLWATCH, "--pid", job.pid], env=driver | on_gpus(job, "bisxo"))
    screen.wait_for(f"GPU 3 does not answer pid {job.pid} 3 GPUs 0–97% 75% full")
    screen.press("m")
    screen.wait_for("GPU 0 97% 60 GiB 75% 412 W 63°C")
    assert "412 W" not in next(line for line in screen.text().splitlines() if "GPU 2" in line)
    assert ("GPU 4" in screen.words(), "machine's" in screen.words()) == (False, False)


def test_a_narrow_pane_has_room_for_the_notice_of_faults(trainer, pane, driver):
    job = trainer().start()
    screen = pane([RLWATCH, "--pid", job.pid], (50, 12), env=driver | on_gpus(job, "bxr"))
    screen.wait_for("GPU 1 does not answer; GPU 2 needs a reset")


def test_the_screens_say_when_the_gpus_may_not_be_the_jobs(trainer, pane, driver):
    environment = driver | {"NVML_GPUS": "bm", "NVML_PID": "0"}
    screen = pane([RLWATCH, "--pid", trainer().start().pid], env=environment)
    screen.wait_for("whole machine: 1 GPU 97%")
    screen.press("m")
    screen.wait_for("All the machine's GPUs are shown")
    screen.wait_for("MIG on GPU 1: it reports no load")


def test_without_a_driver_the_rest_works(trainer, pane):
    screen = pane([RLWATCH, "--pid", trainer().start().pid])
    screen.wait_for("MiB")
    assert ("GPU " in screen.words(), "!" in screen.words()) == (False, False)


@pytest.mark.parametrize(
    ("change", "evidence"),
    [
        ({}, ". GPU 1 is idle beside 2 others at work: likely they wait for that rank."),
        pytest.param(
            {"NVML_GPUS": "oi"}, ", and all its GPUs are idle", marks=pytest.mark.thorough
        ),
        pytest.param({"NVML_GPUS": "im"}, ".", marks=pytest.mark.thorough),
        ({"NVML_PID": "0"}, "."),
        ({"NVML_HANGS": "1"}, "."),
    ],
)
def test_a_stall_uses_only_the_jobs_gpus_and_a_hung_driver_does_not_block_it(
    trainer, follow, driver, tmp_path, monkeypatch, change, evidence
):
    (tmp_path / "config").write_text("[rules.stall]\nleast_seconds = 1\ngaps = 0.01\n")
    job = trainer().start()
    for name, value in (driver | on_gpus(job) | change).items():
        monkeypatch.setenv(name, value)
    watcher = follow("--pid", job.pid, "--json", "--config", tmp_path / "config")
    # It must see the steps arrive. It loads the driver once it has found the job.
    wait_until(lambda: "libnvidia-ml" in Path(f"/proc/{watcher.pid}/maps").read_text())
    for step in range(61, 70):
        time.sleep(0.2)
        job.go_to(step)
    alert = json.loads(wait_until(watcher.output).splitlines()[0])["alert"]
    assert f"still there{evidence}" in alert["message"]
    assert ("GPU" in alert["message"]) == ("GPU" in evidence)
    assert f"--pid {job.pid}" in alert["advice"]


def test_a_disk_that_will_not_hold_the_next_checkpoint(trainer, monkeypatch):
    monkeypatch.setattr("rlwatch_tui.sources.jobs.host.SAMPLE_SECONDS", 0.1)
    job = trainer().start("--output_dir", "out")
    # It is sparse, and takes no room.
    with (job.out / "checkpoint-50/model.safetensors").open("wb") as weights:
        weights.truncate(2 * shutil.disk_usage(job.out).free)
    run_set = RunSet([], watching=True, wanted=Wanted(listed=True, pid=job.pid))
    with Monitor(run_set) as monitor:
        wait_until(lambda: monitor.snapshots[0].alerts)
    (run,) = monitor.snapshots
    assert (run.health.word, run.verdict.cause.rule) == ("warning", "disk-space")


async def test_a_finished_wandb_run_shows_its_recorded_samples(tmp_path):
    def sample(second):
        items = {"keys": [b"gpu.0.gpu", b"gpu.0.temp/l:a"], "values": [b"88", b"71"]}
        return wandb_record(stats={"time": {"number": 1_700_000_000 + second}, "items": items})

    ending = (*map(sample, range(0, 900, 15)), wandb_record(exit={"code": 0}))
    (tmp_path / "run.wandb").write_bytes(as_wandb(healthy(30), *ending))
    async with watching(tmp_path / "run.wandb") as screen:
        await screen.press("m")
        assert all(text in screen.words() for text in ("recorded over 14m", "GPU 0 88% 71°C"))
