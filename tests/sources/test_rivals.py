"""A folder with one log for each run, against one with a log for each attempt."""

import json
import os
import time

import pytest

from rlwatch_tui.fleet import Fleet
from tests.support.logs import WRITERS, as_console, as_json_lines, bar, printed
from tests.support.runs import dead, healthy
from tests.support.waiting import wait_until

GOOD, BAD = healthy(200), dead(healthy(200, seed=1), 101)
CRASH = b'\nTraceback (most recent call last):\n  File "t.py", line 1, in <module>\nKeyError: 1\n'


def write(path, data, age=0):
    with path.open("ab") as file:
        file.write(data)
    os.utime(path, (time.time() - age,) * 2)


def checked(rlwatch, folder):
    runs = json.loads(rlwatch("check", folder, "--json").stdout)["runs"]
    return {run["name"]: run for run in runs}


@pytest.mark.parametrize("kind", ["jsonl", "csv", "log"])
def test_logs_written_side_by_side_are_runs_of_their_own(rlwatch, tmp_path, kind):
    write(tmp_path / f"bad.{kind}", WRITERS[kind](BAD), age=20)
    write(tmp_path / f"good.{kind}", WRITERS[kind](GOOD))
    write(tmp_path / "prompts.jsonl", b'{"step": 1, "answer": 4}\n')
    healths = {name: run["health"] for name, run in checked(rlwatch, tmp_path).items()}
    assert healths == {f"bad.{kind}": "critical", f"good.{kind}": "ok"}


@pytest.mark.parametrize("kind", ["jsonl", "csv", "log"])
def test_a_log_that_ended_before_the_next_began_is_left_out_and_named(rlwatch, tmp_path, kind):
    write(tmp_path / f"first.{kind}", WRITERS[kind](BAD), age=300)
    write(tmp_path / f"second.{kind}", WRITERS[kind](GOOD))
    (run,) = checked(rlwatch, tmp_path).values()
    assert run["health"] == "ok"
    assert f"left out first.{kind}, as older" in run["notices"][0]


def test_two_logs_of_one_run_stay_one(rlwatch, tmp_path):
    write(tmp_path / "train.log", as_console(GOOD))
    write(tmp_path / "metrics.jsonl", as_json_lines(GOOD))
    (run,) = checked(rlwatch, tmp_path).values()
    assert (run["sources"], run["notices"]) == (["jsonl", "log"], [])


def test_each_job_keeps_its_error_log(rlwatch, tmp_path):
    write(tmp_path / "job-1.out", "".join(map(printed, healthy(200, seed=1))).encode())
    write(tmp_path / "job-1.err", bar(200).encode() + CRASH)
    write(tmp_path / "job-2.out", as_console(GOOD))
    causes = {name: run["cause"] for name, run in checked(rlwatch, tmp_path).items()}
    assert causes == {"job-1.out": "crash", "job-2.out": None}


def test_the_logs_of_two_trainers_are_never_mixed(rlwatch, tmp_path):
    write(tmp_path / "trl.log", as_console(GOOD[:20], total=20), age=30)
    lines = (f"step:{step} - critic/score/mean:0.5\n" for step in range(1, 40))
    write(tmp_path / "verl.log", "".join(lines).encode())
    ends = {name: (r["step"], r["max_steps"]) for name, r in checked(rlwatch, tmp_path).items()}
    assert ends == {"trl.log": (20, 20), "verl.log": (39, None)}


def test_a_quick_restart_is_one_run_until_the_older_log_goes_on(tmp_path):
    fleet = Fleet([tmp_path])

    def names_after(name, rows, age):
        write(tmp_path / name, as_json_lines(rows), age)
        for run in fleet.in_turn(fleet.candidates):
            run.refresh(time.time())
        return [run.snapshot.name for run in fleet.runs]

    assert names_after("a.jsonl", BAD[:50], age=4) == [tmp_path.name]
    assert names_after("b.jsonl", GOOD[:5], age=3) == [tmp_path.name]
    assert names_after("b.jsonl", GOOD[5:9], age=2) == [tmp_path.name]
    assert names_after("a.jsonl", BAD[50:51], age=1) == ["a.jsonl", "b.jsonl"]


def test_a_dead_run_beside_a_healthy_one_is_one_incident(follow, tmp_path):
    (folder := tmp_path / "sweep").mkdir()
    write(folder / "bad.jsonl", as_json_lines(BAD[:100]), age=600)
    write(folder / "good.jsonl", as_json_lines(GOOD[:100]))
    process = follow(folder)
    wait_until(lambda: "left out" in process.output(), describe=process.output)
    for row in range(100, 130):
        write(folder / "bad.jsonl", as_json_lines([BAD[row]]))
        write(folder / "good.jsonl", as_json_lines([GOOD[row]]))
    write(folder / "bad.jsonl", as_json_lines(BAD[130:]))
    wait_until(lambda: "bad.jsonl raised CRITICAL zero-std" in process.output(), 30, process.output)
    assert "resolved" not in process.output()
