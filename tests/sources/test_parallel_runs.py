"""A folder with one log for each run, against one with a log for each attempt."""

import json
import os
import time

import pytest

from rlwatch_tui.notify.events import Changes
from rlwatch_tui.runs.blocking import BlockingReader
from rlwatch_tui.runs.run_set import RunSet
from tests.support.logs import WRITERS, as_console, as_events, as_json_lines, bar, printed
from tests.support.runs import dead, healthy, read, save_checkpoint
from tests.support.waiting import wait_until

GOOD, BAD = healthy(200), dead(healthy(200, seed=1), 101)
FROM_ZERO = [{**row, "step": row["step"] - 1} for row in GOOD]
THREE_KEYS = [{key: row[key] for key in ("step", "reward", "reward_std", "kl")} for row in BAD]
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
    assert f"left out first.{kind}, unlike the latest log" in run["notices"][0]


def test_two_logs_of_one_run_stay_one(rlwatch, tmp_path):
    write(tmp_path / "train.log", as_console(GOOD))
    write(tmp_path / "metrics.jsonl", as_json_lines(GOOD))
    (run,) = checked(rlwatch, tmp_path).values()
    assert (run["sources"], run["notices"]) == (["jsonl", "log"], [])


def slurm_job(folder, name, rows, age=0, ending=b""):
    write(folder / f"{name}.out", "".join(map(printed, rows)).encode(), age)
    write(folder / f"{name}.err", bar(len(rows)).encode() + ending, age)


def test_each_job_keeps_its_error_log(rlwatch, tmp_path):
    slurm_job(tmp_path, "job-1", healthy(200, seed=1), ending=CRASH)
    slurm_job(tmp_path, "job-2", healthy(200, seed=2))
    slurm_job(tmp_path, "job-3", GOOD)
    causes = {name: run["cause"] for name, run in checked(rlwatch, tmp_path).items()}
    assert causes == {"job-1.out": "crash", "job-2.out": None, "job-3.out": None}


def test_a_crash_is_shown_if_another_job_was_running_but_not_if_they_were_copied(rlwatch, tmp_path):
    write(tmp_path / "job-1.out", as_console(BAD[:50]) + CRASH, age=100)
    write(tmp_path / "job-2.out", as_console(GOOD))
    assert checked(rlwatch, tmp_path)["job-1.out"]["cause"] == "crash"
    for name, age in (("job-1.out", 1), ("job-2.out", 0)):
        write(tmp_path / name, b"", age)
    assert list(checked(rlwatch, tmp_path)) == [tmp_path.name]


def test_a_job_that_has_just_crashed_is_an_earlier_attempt(rlwatch, tmp_path):
    slurm_job(tmp_path, "job-1", healthy(200, seed=1), age=45, ending=CRASH)
    slurm_job(tmp_path, "job-2", GOOD[:20])
    assert [run["health"] for run in checked(rlwatch, tmp_path).values()] == ["ok"]


@pytest.mark.parametrize(
    "logs",
    [
        {"rank0.jsonl": as_json_lines(GOOD), "rank1.jsonl": as_json_lines(healthy(200, seed=1))},
        {"train.log": as_console(GOOD), "metrics.jsonl": as_json_lines(FROM_ZERO)},
        {"metrics.jsonl": as_json_lines(GOOD), "debug.jsonl": as_json_lines(THREE_KEYS)},
        {
            "events.out.tfevents.1": as_events(BAD),
            "events.out.tfevents.2": as_events(GOOD, start=1.7e9 + 3600),
            "train.log": as_console(GOOD),
        },
    ],
    ids=["ranks", "counted from 0", "a side log", "attempts, copied"],
)
def test_one_runs_logs_may_disagree(rlwatch, tmp_path, logs):
    for name, data in logs.items():
        write(tmp_path / name, data)
    assert list(checked(rlwatch, tmp_path)) == [tmp_path.name]


def test_the_logs_of_two_trainers_are_never_mixed(rlwatch, tmp_path):
    write(tmp_path / "trl.log", as_console(GOOD[:20], total=20), age=30)
    lines = (f"step:{step} - critic/score/mean:0.5\n" for step in range(1, 40))
    write(tmp_path / "verl.log", "".join(lines).encode())
    ends = {name: (r["step"], r["max_steps"]) for name, r in checked(rlwatch, tmp_path).items()}
    assert ends == {"trl.log": (20, 20), "verl.log": (39, None)}


@pytest.fixture
def names_after(tmp_path):
    """Appends rows to a log in a watched folder, and gives the runs that it is then taken for."""
    run_set = RunSet([tmp_path], watching=True)
    reader = BlockingReader(run_set)

    def append(name, rows, age):
        write(tmp_path / name, as_json_lines(rows), age)
        reader.read()
        run_set.end_start()
        return [run.snapshot.name for run in run_set.shown]

    append.run_set = run_set
    return append


def test_a_quick_restart_is_one_run_until_the_older_log_goes_on(tmp_path, names_after):
    assert names_after("a.jsonl", BAD[:50], age=4) == [tmp_path.name]
    assert names_after("b.jsonl", GOOD[:5], age=3) == [tmp_path.name]
    assert names_after("b.jsonl", GOOD[5:9], age=2) == [tmp_path.name]
    assert names_after("a.jsonl", BAD[50:51], age=1) == ["a.jsonl", "b.jsonl"]
    save_checkpoint(tmp_path, GOOD[:10])
    assert names_after("b.jsonl", GOOD[9:10], age=0) == [tmp_path.name]


def test_an_older_log_that_is_written_afresh_is_a_new_attempt(tmp_path, names_after):
    names_after("a.jsonl", BAD[:3], age=900)
    names_after("b.jsonl", GOOD[:50], age=600)
    (tmp_path / "a.jsonl").write_bytes(b"")
    assert names_after("a.jsonl", healthy(20, seed=2), age=0) == [tmp_path.name]


def test_what_a_log_held_before_the_folder_was_divided_is_old_news(names_after):
    changes = Changes()
    for name, rows, age in (("a", BAD[:150], 3), ("b", GOOD[:5], 2), ("a", BAD[150:151], 1)):
        names_after(f"{name}.jsonl", rows, age)
        latest = changes.since_last([run.snapshot for run in names_after.run_set.shown])
    assert [change.on_attach for change in latest] == [True, True]


@pytest.mark.parametrize("writers", ["ranks", "jobs with one folder of checkpoints"])
@pytest.mark.parametrize("first", [BAD, GOOD], ids=["dead first", "healthy first"])
def test_logs_that_take_turns_get_a_notice_and_no_flipping_verdict(tmp_path, writers, first):
    names = ["rank0.jsonl", "rank1.jsonl"] if writers == "ranks" else ["a.jsonl", "b.jsonl"]
    logs = dict(zip(names, (first, GOOD if first is BAD else BAD), strict=True))
    if writers != "ranks":
        save_checkpoint(tmp_path, GOOD[:10], age=900)
    for name, rows in logs.items():
        write(tmp_path / name, as_json_lines(rows[:150]), age=9)
    run, healths = read(tmp_path), set()
    for turn, (name, rows) in enumerate([*logs.items()] * 4):
        write(tmp_path / name, as_json_lines([rows[150 + turn // 2]]), age=8 - turn)
        run.refresh(time.time())
        healths.add(run.snapshot.health)
    assert len(healths) == 1
    assert "a second job or rank writes this" in str(run.snapshot.problems)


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
