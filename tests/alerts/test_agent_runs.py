"""Whole runs: environments in the rollouts, crashes with a cause elsewhere, and silent consoles."""

import json
import os
import time

import pytest

from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.cli import main
from rlwatch_tui.sources.completions.batch import Batch, Completion, Group
from rlwatch_tui.sources.completions.turns import Turn
from rlwatch_tui.sources.jobs import proc
from rlwatch_tui.sources.text.rollout_counts import count_rollouts
from tests.support.agents import write_agent_run
from tests.support.runs import read


def check(path, capsys):
    main(["check", str(path), "--json"])
    return json.loads(capsys.readouterr().out)["runs"][0]


def test_a_dead_sandbox_is_found_in_the_rollouts_and_its_error_is_quoted(tmp_path, capsys):
    run = check(write_agent_run(tmp_path), capsys)
    assert run["cause"] == "environment-failure"
    assert "At step 30 the reward of swe dropped" in run["summary"]
    assert "`Error: connection refused by node 7`" in run["summary"]
    by_name = {each["name"]: each for each in run["environments"]}
    assert {name: each["tool_errors"] for name, each in by_name.items()} == {
        "math": 0,
        "search": 0,
        "swe": 1,
    }
    assert (by_name["swe"]["reward"], by_name["swe"]["tied"], by_name["swe"]["turns"]) == (0, 1, 2)


def test_a_run_whose_tools_work_is_quiet(tmp_path, capsys):
    assert check(write_agent_run(tmp_path, dies_at=99), capsys)["alerts"] == []


def test_a_tools_error_stays_text(tmp_path, capsys):
    token = "hf_" + "aB3" * 12
    run = check(write_agent_run(tmp_path, error=f"Error: \x1b[2J bad token {token}"), capsys)
    assert "\x1b" not in run["summary"]
    assert token not in json.dumps(run)


@pytest.mark.parametrize(
    ("result", "has_failed"),
    [
        ("Error: no such file", True),
        ('{"error": "division by zero"}', True),
        ("Traceback (most recent call last):\n  File x\nKeyError: 3", True),
        ("requests.exceptions.ReadTimeoutError: 30 s", True),
        ("The request to the sandbox timed out", True),
        ('{"error": null, "result": 4}', False),
        ('{"error": "", "result": 4}', False),
        ("Doc 1: A type I error is a false positive.", False),
        ("4", False),
    ],
)
def test_a_failed_call_is_told_by_how_its_result_opens(result, has_failed):
    turns = (Turn("assistant", "call"), Turn("tool", result), Turn("assistant", "done"))
    batch = Batch(1, groups=(Group("task", (Completion("", (), None, 1.0, turns),)),))
    assert count_rollouts(batch).values["text/tool_errors"] == has_failed


def console(path, ending="", steps=30, age=0, **extra):
    row = "critic/score/mean:{:.2f} - actor/grad_norm:0.3 - timing_s/step:219.0 - actor/lr:1e-6"
    more = "".join(f" - {key}:{value}" for key, value in extra.items())
    lines = (
        f"step:{n} - {row.format(n / 100)}{more * (n % 10 == 0)}\n" for n in range(1, steps + 1)
    )
    path.write_text("".join(lines) + ending)
    if age:
        os.utime(path, (time.time() - age,) * 2)
    return path


def traceback(error):
    return f'Traceback (most recent call last):\n  File "main.py", line 4, in <module>\n{error}\n'


@pytest.mark.parametrize(
    ("ending", "said", "unsaid"),
    [
        (
            traceback(
                "ray.exceptions.OutOfMemoryError: Task was killed: node running low on memory."
            ),
            "The host's RAM ran out",
            "gpu_memory_utilization",
        ),
        (
            traceback("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"),
            "gpu_memory_utilization",
            "host",
        ),
        (
            "error: *** JOB 8 ON n1 CANCELLED AT 2026-03-02T13:00:09 DUE TO TIME LIMIT ***\n",
            "a longer --time",
            "fix the error",
        ),
    ],
    ids=["host", "gpu", "time limit"],
)
def test_a_crash_gets_the_advice_of_its_kind(tmp_path, ending, said, unsaid):
    advice = " ".join(read(console(tmp_path / "train.log", ending)).snapshot.verdict.advice)
    assert said in advice
    assert unsaid not in advice


SERVED = 'INFO: 127.0.0.1:5 - "POST /generate/ HTTP/1.1" 200 OK\n'


@pytest.mark.parametrize("named", ["", "train.log"])
def test_a_trainer_that_died_waiting_is_given_the_servers_first_error(tmp_path, named):
    console(tmp_path / "train.log", traceback("requests.ConnectionError: Connection aborted"))
    errors = "ERROR [core.py:9] ValueError: prompt too long\nRuntimeError: engine is dead\n"
    (tmp_path / "gen.out").write_text(f"KeyError: survived\n{SERVED}{errors}")
    (tmp_path / "notes.txt").write_text("TypeError: of some other program\n")
    summary = read(tmp_path / named).snapshot.verdict.summary
    assert summary.endswith("in gen.out, beside its log, is: ValueError: prompt too long.")


def test_a_servers_error_is_not_blamed_for_a_crash_that_was_no_wait(tmp_path):
    console(tmp_path / "train.log", traceback("KeyError: 'answer'"))
    (tmp_path / "vllm.log").write_text(f"{SERVED}ValueError: prompt too long\n")
    assert "vllm.log" not in read(tmp_path).snapshot.verdict.summary


@pytest.mark.parametrize(
    ("minutes", "extra", "state"),
    [
        (20, {}, State.RUNNING),
        (51, {}, State.STALLED),
        (51, {"timing_s/testing": 3000}, State.RUNNING),
        (3000, {}, State.STOPPED),
    ],
)
def test_a_console_that_times_its_steps_stalls(tmp_path, minutes, extra, state):
    assert read(console(tmp_path / "log", age=60 * minutes, **extra)).snapshot.state is state


def test_a_copy_of_such_a_console_does_not_stall(tmp_path):
    run = read(console(tmp_path / "log"))
    run.refresh(time.time() + 3600)
    assert run.snapshot.state is State.UNKNOWN


def test_nemos_generation_kl_error_is_the_samplers_gap(tmp_path):
    block = (
        "===== Step {0}/200 =====\n📊 Training Results:\n  • Loss: 0.01\n"
        "  • Generation KL Error: {1}\n  • Avg Reward: 0.4\n  • Mean Generation Length: 900\n\n"
    )
    text = "".join(block.format(step, 3.5 if step > 5 else 0.0007) for step in range(1, 14))
    (tmp_path / "log").write_text(text, "utf-8")
    (alert,) = read(tmp_path / "log").snapshot.alerts
    assert (alert.rule, alert.onset_step) == ("sampler-mismatch", 6)


def test_the_memory_limit_is_the_lowest_of_the_control_groups(tmp_path):
    assert proc.memory_limit(os.getpid(), tmp_path) is None
    (tmp_path / "memory.max").write_text("4096\n")
    assert proc.memory_limit(os.getpid(), tmp_path) == 4096
