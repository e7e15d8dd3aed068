import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources.jobs.provider import Wanted
from tests.support.logs import as_wandb, wandb_record
from tests.support.runs import healthy
from tests.support.screen import watching
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until


def build_driver(folder):
    """Returns the environment in which it stands in for the real one."""
    library, source = folder / "libnvidia-ml.so.1", Path(__file__).with_name("nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler for the stand-in driver")
    return build_driver(tmp_path_factory.mktemp("driver"))


def test_gpus_with_missing_readings_and_a_lost_one(trainer, pane, driver):
    screen = pane([RLWATCH, "--pid", trainer().start().pid], env=driver)
    screen.wait_for("GPU 3 does not answer 3 GPUs 0–97% 75% full")
    screen.press("m")
    screen.wait_for("GPU 0 97% 60 GiB 75% 412 W 63°C")
    assert "412 W" not in next(line for line in screen.text().splitlines() if "GPU 2" in line)


def test_without_a_driver_the_rest_works(trainer, pane):
    screen = pane([RLWATCH, "--pid", trainer().start().pid])
    screen.wait_for("MiB")
    assert ("GPU " in screen.words(), "!" in screen.words()) == (False, False)


@pytest.mark.parametrize(
    ("hangs", "evidence"), [("", "GPU 1 is idle beside 2 others"), ("1", "still there.")]
)
def test_a_stall_uses_the_gpus_and_a_hung_driver_does_not_block_it(
    trainer, follow, driver, tmp_path, monkeypatch, hangs, evidence
):
    (tmp_path / "config").write_text("[rules.stall]\nleast_seconds = 1\ngaps = 0.01\n")
    for name, value in {**driver, **({"NVML_HANGS": "1"} if hangs else {})}.items():
        monkeypatch.setenv(name, value)
    job = trainer().start()
    watcher = follow("--pid", job.pid, "--json", "--config", tmp_path / "config")
    for step in range(61, 70):
        time.sleep(0.2)
        job.go_to(step)
    alert = json.loads(wait_until(watcher.output).splitlines()[0])["alert"]
    assert (evidence in alert["message"], f"--pid {job.pid}" in alert["advice"]) == (True, True)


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
