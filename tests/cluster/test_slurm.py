"""Real jobs under a real Slurm, watched as from a login node."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import trainer
from tests.support.cluster import LOGIN_NODE, Slurm, python
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until

pytestmark = pytest.mark.cluster
TINY_GRPO = python(Path(__file__).parents[1] / "training/tiny_grpo.py")
# It goes as far as the step in the file `gate`. With two streams, srun would cut rows at random.
GATED = f"{python(trainer.SCRIPT)} --gate gate --one-stream"


@pytest.fixture
def slurm(monkeypatch):
    slurm = Slurm()
    monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
    yield slurm
    slurm.close()


@pytest.fixture
def watch(tmp_path_factory):
    """Starts `follow --json`, with `events()` for what it has printed."""
    processes = []

    def start(*words):
        path = tmp_path_factory.mktemp("follow") / "output"
        with path.open("wb") as output:
            command = [*LOGIN_NODE, RLWATCH, "follow", "--json", *map(str, words)]
            process = subprocess.Popen(command, stdout=output, stderr=output)
        processes.append(process)
        process.output = path.read_text
        process.events = lambda: [
            (event["event"], event["alert"] and event["alert"]["rule"])
            for event in (
                json.loads(line) for line in path.read_text().split("\n")[:-1] if line[0] == "{"
            )
        ]
        process.wait_for = lambda text: wait_until(
            lambda: text in path.read_text(), 150, path.read_text
        )
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()


def check(*words):
    command = [*LOGIN_NODE, RLWATCH, "check", "--json", *map(str, words)]
    report = json.loads(subprocess.run(command, capture_output=True, check=False, cwd="/").stdout)
    assert report["errors"] == []
    return report["runs"]


def go_to(folder, step, *consoles):
    (folder / "gate").write_text(str(step))
    for console in map(folder.joinpath, consoles):
        wait_until(
            lambda path=console: path.exists() and b" %d/200" % step in path.read_bytes(), 120
        )


def test_a_real_trainer_under_srun_is_found_judged_and_cancelled(slurm, watch, tmp_path):
    options = "--scenario reward-dies --onset 200 --steps 100000"
    job = slurm.submit(
        tmp_path, f"OUT=runs/$SLURM_JOB_NAME\nsrun {TINY_GRPO} {options} --out $OUT", "-J", "grpo"
    )
    bystander = slurm.run("sbatch", "--parsable", "--wrap", "sleep 600", cwd=tmp_path)
    follow = watch("--slurm", "--stop-on", "zero-std")
    follow.wait_for(f"job {job} ended")
    assert f"rlwatch cancelled job {job}" in follow.output()
    assert (slurm.state(job), slurm.state(bystander)) == ("CANCELLED", "RUNNING")
    assert "crash" not in follow.output()

    run, other = check("--slurm")
    assert (run["path"], run["state"], run["cause"]) == (
        str(tmp_path / "runs/grpo"),
        "stopped",
        "zero-std",
    )
    assert next(each["onset_step"] for each in run["alerts"] if each["rule"] == "zero-std") in (
        199,
        200,
    )
    assert (other["health"], other["slurm"]["job"], other["slurm"]["node"]) == (
        "unknown",
        bystander,
        "node1",
    )


def test_an_array_is_a_sweep_and_a_stop_cancels_one_task(slurm, watch, tmp_path):
    script = "DIES=(999 999 70)\nTASK=$SLURM_ARRAY_TASK_ID\n"
    script += f'srun -u {GATED} --dies-at ${{DIES[$TASK]}} --output_dir "out/$TASK"'
    go_to(tmp_path, 60)
    job = slurm.submit(tmp_path, script, "--array=0-2", "-J", "lr", "-o", "%x-%A_%2a.out", "-t", 60)
    held = slurm.submit(tmp_path, script, "--hold", "--array=0-1")
    consoles = [f"lr-{job}_0{task}.out" for task in range(3)]
    go_to(tmp_path, 60, *consoles)
    runs = check("--job", job)
    assert sorted((run["name"], run["step"], run["health"]) for run in runs) == [
        (name, 60, "ok") for name in "012"
    ], runs
    assert all(3000 < run["slurm"]["seconds_left"] <= 3600 for run in runs)
    (waiting,) = check("--job", held)
    assert (waiting["state"], waiting["slurm"]["reason"]) == ("waiting", "JobHeldUser")

    follow = watch("--job", job, "--stop-on", "zero-std")
    # The last task has the array's own number, which would cancel them all.
    follow.wait_for(f"job {job}_2 will be cancelled")
    for step in range(61, 100):
        go_to(tmp_path, step, consoles[0])
    follow.wait_for(f"job {job}_2 ended")
    assert [slurm.state(f"{job}_{task}") for task in (0, 1)] == ["RUNNING", "RUNNING"]


def test_a_job_that_trains_several_runs_is_never_cancelled(slurm, watch, tmp_path):
    go_to(tmp_path, 60)
    job = slurm.submit(tmp_path, f"for seed in 1 2; do\n{GATED} --output_dir out/$seed\ndone")
    go_to(tmp_path, 60, f"slurm-{job}.out")
    follow = watch(tmp_path / "out/1", "--stop-on", "zero-std")
    follow.wait_for(f"cannot be stopped: job {job} may train other runs too")


def test_a_requeue_is_no_crash_and_the_next_attempt_is_the_same_run(slurm, watch, tmp_path):
    go_to(tmp_path, 60)
    job = slurm.submit(
        tmp_path, f"srun -u {GATED} --output_dir out", "--requeue", "--open-mode=truncate"
    )
    go_to(tmp_path, 60, f"slurm-{job}.out")
    follow = watch("--job", job)
    slurm.run("scontrol", "requeuehold", job)
    slurm.wait_for(job, "PENDING")
    (run,) = check("--job", job)
    assert (run["state"], run["step"], run["alerts"]) == ("waiting", 60, [])
    assert run["summary"].startswith(f"Slurm job {job}: pending")

    slurm.run("scontrol", "release", job)
    slurm.wait_for(job, "RUNNING")
    go_to(tmp_path, 200)
    follow.wait_for('"finished"')
    assert follow.events() == [("finished", None)]
    slurm.wait_for(job, "COMPLETED")
    (run,) = check("--job", job)
    assert (run["path"], run["state"], run["step"]) == (str(tmp_path / "out"), "finished", 200)


def test_scancel_is_stopped_and_no_crash(slurm, watch, tmp_path):
    go_to(tmp_path, 60)
    job = slurm.run(
        "sbatch", "--parsable", "--wrap", f"srun -u {GATED} --output_dir out", cwd=tmp_path
    )
    go_to(tmp_path, 60, f"slurm-{job}.out")
    follow = watch(tmp_path / "out", "--exit-on", "finish", "--stop-on", "stall")
    follow.wait_for("will be cancelled")
    slurm.run("scancel", job)
    assert (follow.wait(120), follow.events()) == (0, [])
    (run,) = check("--job", job)
    assert (run["state"], run["health"], run["slurm"]["state"]) == ("stopped", "ok", "CANCELLED")


def test_the_time_limit_is_warned_of_and_then_named(slurm, watch, tmp_path):
    options = "--steps 1000000 --save-steps 100000 --out out"
    job = slurm.submit(tmp_path, f"srun {TINY_GRPO} {options}", "-t", 2)
    follow = watch("--job", job)
    follow.wait_for("Slurm's time limit will end the job near step")
    slurm.run("scontrol", "update", f"job={job}", "EndTime=now+1")
    follow.wait_for("Slurm's time limit ended the job")
    slurm.wait_for(job, "TIMEOUT")
    (run,) = check("--job", job)
    assert (run["state"], run["cause"]) == ("crashed", "crash")
    assert "a longer --time" in run["advice"][0]


def test_a_bare_rlwatch_with_nothing_here_lists_the_queue(slurm, pane, tmp_path):
    go_to(tmp_path, 60)
    job = slurm.submit(tmp_path, f"srun -u {GATED} --output_dir out", "-t", 90)
    slurm.submit(tmp_path, "sleep 1", "--hold")
    go_to(tmp_path, 60, f"slurm-{job}.out")
    (tmp_path / "home").mkdir()
    env = {"SLURM_CONF": os.environ["SLURM_CONF"]}
    screen = pane([*LOGIN_NODE, RLWATCH], (120, 24), env=env, cwd=tmp_path / "home")
    screen.wait_for("pending (JobHeldUser)")
    screen.wait_for(f"ok out {job} node1 1h2")
