import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from rlwatch_tui.sources.jobs.command_line import host_kind, may_train, output_arguments
from rlwatch_tui.sources.jobs.search import JobSearch
from tests.support.machine import part, trains
from tests.support.runs import healthy
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until

pytestmark = pytest.mark.thorough

TOKEN = "0123456789abcdef" * 2 + "01234567"


def report(rlwatch, *words):
    (run,) = json.loads(rlwatch("check", "--json", *words).stdout)["runs"]
    return run


def rewards_of(rlwatch, *words):
    lines = rlwatch("export", "--format", "jsonl", *words).stdout.splitlines()
    return {row["step"]: pytest.approx(row["reward"], 1e-3) for row in map(json.loads, lines)}


@pytest.mark.parametrize("how", ["argument", "recipe", "saves", "nothing"])
def test_a_job_leads_to_its_folder_and_its_redirected_output(trainer, rlwatch, how):
    job = trainer()
    (job.folder / "where").write_text("out")
    (job.folder / "recipe.yaml").write_text("beta: 0.1\noutput_dir: out  # here\n")
    options = {
        "argument": ["--output_dir", "out"],
        "recipe": ["--saves-to", "where", "--wandb_key", "recipe.yaml"],
        "saves": ["--saves-to", "where"],
    }
    job.start(*options.get(how, ()))
    run = report(rlwatch, "--pid", job.pid)
    assert run["path"] == str(job.log if how == "nothing" else job.out)
    assert (run["step"], run["state"]) == (60, "running")
    assert run["process"] == {"pid": job.pid, "alive": True}
    running = json.loads(rlwatch("check", "--json", "--running").stdout)["runs"]
    assert [each["step"] for each in running if each["process"]["pid"] == job.pid] == [60]


def test_a_path_leads_to_its_job_and_no_token_is_shown(trainer, rlwatch, tmp_path, monkeypatch):
    monkeypatch.setenv("RLWATCH_DEBUG", str(tmp_path / "debug"))
    other, job = trainer().start("--output_dir", "out"), trainer()
    job.start("--output_dir", "out", "--wandb_key", TOKEN)
    text = rlwatch("check", job.out).stdout
    assert (f"PID {job.pid}:" in text, "step 60 /" in text, str(other.pid) in text) == (
        True,
        True,
        False,
    )
    logged = (tmp_path / "debug").read_text()
    assert "--wandb_key [masked]" in logged
    assert TOKEN not in logged + text + rlwatch("check", "--json", job.out).stdout


def test_output_through_tee(trainer, pane, rlwatch):
    job, shell = trainer(), pane("exec bash --norc")
    job.start_in(shell, "2>&1", "|", "tee", "train.log")
    run = report(rlwatch, "--pid", job.pid)
    assert (run["path"], run["step"]) == (str(job.folder / "train.log"), 60)


@pytest.mark.parametrize("every", [1, 5])
def test_a_pane_gives_the_true_steps_and_is_left_as_it_was(trainer, pane, rlwatch, every):
    job, shell = trainer(), pane("exec bash --norc")
    shell.press("-l", "echo \"{'loss': 9, 'reward': 9, 'grad_norm': 9, 'epoch': 0.001}\"\n")
    job.start_in(shell, "--every", every, step=123)
    before = shell.text(), shell.ask("pane_in_mode"), shell.ask("pane_pipe")
    rows = healthy(200 // every, every=every)
    true = {row["step"]: row["reward"] for row in rows if row["step"] <= 123}
    assert rewards_of(rlwatch, "--pid", job.pid) == true
    assert (shell.text(), shell.ask("pane_in_mode"), shell.ask("pane_pipe")) == before


@pytest.mark.parametrize("starter", ["bash run.sh", "again"])
def test_what_a_pane_showed_before_the_job_is_not_the_jobs(trainer, pane, rlwatch, starter):
    job, shell = trainer(), pane("exec bash --norc")
    line = " ".join(job.command("--output_dir", "$1", "--dies-at", 10, "--raises-at", 70))
    (job.folder / "run.sh").write_text(f"{line}\nexit\n")
    job.gate.write_text("99")
    shell.press("-l", f"cd {job.folder}; alias again='bash run.sh'\n{starter} old\n")
    shell.wait_for("the real fault")
    job.gate.write_text("0")
    shell.press("-l", f"{starter} new\n")
    shell.wait_for("0/200 [00:00")
    wait_until((job.folder / "new").exists)
    (script,) = psutil.Process(int(shell.ask("pane_pid"))).children()
    run = report(rlwatch, "--pid", script.pid)
    assert (run["name"], run["step"] or 0, run["alerts"]) == ("new", 0, [])


def test_ranks_with_no_launcher_of_ours_are_one_job(machine, rlwatch):
    command = ("train.py", "--output_dir", "a")
    ranks = [part(f"rank{number}", *command) for number in range(3)]
    ranks[0]["trains"] = trains("a")
    machine.start(part("mpirun", "mpirun", children=ranks))
    pids = {machine.pid(rank["name"]) for rank in ranks}
    (job,) = (job for job in JobSearch().find() if job.pid in pids)
    assert {process.pid for process in job.processes()} == pids


def test_between_the_checkpoint_and_the_scrollback_is_a_gap(trainer, pane, rlwatch):
    job, shell = trainer(), pane("exec bash --norc")
    job.start_in(shell, "--output_dir", "out", step=120)
    shell.tmux("clear-history")
    job.gate.write_text("130")
    shell.wait_for(" 130/200")
    found = rewards_of(rlwatch, "--pid", job.pid)
    assert found == {row["step"]: row["reward"] for row in healthy(200) if row["step"] in found}
    assert (50 in found, 80 in found, max(found)) == (True, False, 130)
    screen = pane([RLWATCH, "--pid", job.pid])
    screen.wait_for("have left the pane")
    chart = [line[6:42] for line in screen.text().splitlines() if line.startswith("│")][:5]
    assert all(not line[18:26].strip() for line in chart)


@pytest.mark.parametrize("first", [0, 30])
def test_a_pane_is_followed_and_a_kill_is_a_crash(trainer, pane, rlwatch, first):
    job, shell = trainer(), pane("exec bash --norc")
    job.start_in(shell, "--every", 5, step=first)
    screen = pane([RLWATCH, "--pid", job.pid], size=(100, 30))
    screen.wait_for(f"pid {job.pid}")
    for step in (first + 5, first + 10, first + 15, first + 45):
        job.gate.write_text(str(step))
        screen.wait_for(f"step {step} / 200")
    screen.wait_for(f"steps 5–{first + 45}")
    os.kill(job.pid, signal.SIGKILL)
    screen.wait_for("its process ended with no error")


@pytest.mark.parametrize(
    ("end", "state", "commands"),
    [
        ("finish", "finished", 0),
        ("interrupt", "stopped", 0),
        ("kill", "crashed", 0),
        ("raise", "crashed", 1),
    ],
)
def test_the_state_follows_the_end_of_the_process(
    trainer, follow, webhook, tmp_path, end, state, commands
):
    job, ran = (
        trainer().start("--output_dir", "out", *["--raises-at", 70] * (end == "raise")),
        tmp_path / "ran",
    )
    options = ("--notify", webhook.url, "--on-alert", f"echo >> {ran}", "--exit-on", "finish")
    watcher = follow("--pid", job.pid, "--stop-on", "non-finite", *options)
    wait_until(lambda: "SIGTERM" in watcher.output())
    job.go_to(65)
    if end in ("finish", "raise"):
        job.go_to(200)
    else:
        job.process.send_signal(signal.SIGINT if end == "interrupt" else signal.SIGKILL)
    assert watcher.wait(20) == (state == "crashed")
    assert (ran.read_text() if ran.exists() else "") == "\n" * commands
    assert len(webhook.messages) == (state != "stopped")


def test_a_reused_pid_is_not_the_job(trainer):
    job = JobSearch().job_of(trainer().start().pid)
    assert job.is_alive()
    job.root.handle._ident = (job.pid, job.root.handle._ident[1] - 100)
    assert not job.is_alive()


def test_a_launcher_and_its_ranks_are_one_job(trainer, tmp_path):
    job, launcher = trainer(), tmp_path / "torchrun"
    launcher.write_text(
        "import subprocess, sys\n"
        "ranks = [subprocess.Popen([sys.executable, *sys.argv[1:]]) for _ in range(2)]\n"
        "try:\n    sys.stdin.read()\nfinally:\n    [rank.kill() for rank in ranks]\n"
    )
    command = [sys.executable, launcher, *job.command()[1:]]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as root:
        ranks = wait_until(lambda: (found := psutil.Process(root.pid).children())[1:] and found)
        wait_until(lambda: all("torchrun" not in str(rank.cmdline()) for rank in ranks))
        family = {root.pid, *(rank.pid for rank in ranks)}
        assert [each.pid for each in JobSearch().find() if each.pid in family] == [root.pid]
        assert JobSearch().job_of(ranks[1].pid).pid == root.pid


def test_no_environment_is_read(trainer, rlwatch, monkeypatch):
    monkeypatch.setattr(psutil.Process, "environ", lambda _: pytest.fail("it was read"))
    assert report(rlwatch, "--pid", trainer().start().pid)["notices"] == []


def test_a_pid_that_is_not_ours_or_not_there(rlwatch, monkeypatch):
    assert "no such process" in rlwatch("check", "--pid", 2**22 + 5).stderr
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    assert "another user's" in rlwatch("check", "--pid", os.getpid()).stderr
    result = rlwatch("check", "--running")
    assert (result.returncode, "no training job" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("line", "trains", "kind"),
    [
        ("python3 -u -m verl.trainer.main_ppo", True, None),
        ("python -m ipykernel_launcher -f k.json", True, "a notebook kernel"),
        ("python /bin/wandb agent me/p/1", False, "a sweep agent"),
        ("python /bin/ray start --head", False, "a Ray node"),
        ("python -m vllm.entrypoints.openai.api_server", False, None),
        ("python /v/site-packages/ray/_private/log_monitor.py", False, "a Ray node"),
        ("python PRIME-RL::Trainer", True, None),
        ("python VLLM::EngineCore", False, None),
        ("bash train.sh", False, None),
    ],
)
def test_what_may_be_a_job(line, trains, kind):
    assert (may_train(line.split()), host_kind(line.split())) == (trains, kind)


def test_output_folders_in_any_style():
    line = "python t.py --logging_dir l --output-dir=a --bf16 --save b trainer.default_local_dir=c"
    assert list(output_arguments(line.split())) == ["a", "b", "c"]


def test_the_log_screen(trainer, pane):
    job = trainer().start("--wandb_key", TOKEN, "--raises-at", 70)
    screen = pane([RLWATCH, "--pid", job.pid])
    screen.wait_for("step 60 /")
    screen.press("L")
    screen.wait_for(" 60/200 [")
    assert screen.words().count("/200 [") == 1
    screen.press("/")
    wait_until(lambda: "\n search" in screen.text())
    screen.press(*"wandb", "Enter")
    screen.wait_for("wandb_key='[masked]'")
    screen.press("f", "Escape")
    job.go_to(80)
    screen.wait_for("L shows its traceback")
    screen.press("L")
    wait_until(lambda: screen.text().splitlines()[4].startswith("│Traceback"), describe=screen.text)
