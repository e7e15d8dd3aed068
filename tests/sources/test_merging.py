import os
import shutil
import time

import pytest

from tests.support.logs import as_console, as_events, as_json_lines
from tests.support.recorded import NAMES, last_state
from tests.support.runs import DirectRun, column, dead, expected, healthy, read, save_checkpoint

ROWS, OTHER = healthy(200), healthy(300, seed=9)
ATTEMPTS = ["Dec25_10-00-00_node", "Dec25_11-00-00_node"]


def write(path, data, age=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    os.utime(path, (time.time() - age,) * 2)


def write_events(folder, attempt, rows, age=0):
    data = as_events(rows, start=time.time() - age - rows[-1]["step"] * 5, pace=5)
    write(folder / "runs" / ATTEMPTS[attempt] / "events.out.tfevents.1", data, age)


def roughly(rows):
    return [(step, pytest.approx(value, rel=1e-3)) for step, value in expected(rows)]


@pytest.mark.parametrize("name", NAMES)
def test_every_format_of_a_real_run_holds_the_same_values(name, recorded):
    folder = recorded(name)
    merged = dict(read(folder).data.store.rows())
    assert list(merged) == list(range(1, len(merged) + 1))
    for path, precision in (
        (last_state(folder), 0),
        (folder / "runs", 1e-6),
        (folder / "train.log", 1e-3),
    ):
        for step, row in read(path).data.store.rows():
            want = {
                k: v
                for k, v in merged[step].items()
                if k in row or "train_runtime" not in merged[step]
            }
            rounding = 0.0051 if precision == 1e-3 and name.startswith("old") else 1e-12
            assert row == pytest.approx(want, rel=precision, abs=rounding, nan_ok=True)


def test_the_folder_gives_the_union(recorded):
    resumed, crashed = read(recorded("resumed")), read(recorded("nan-crash")).snapshot
    assert [step for step, _ in column(resumed)] == list(range(1, 251))
    assert (crashed.step, crashed.state.value) == (112, "crashed")


def test_the_most_exact_value_overtakes(tmp_path):
    write(tmp_path / "train.log", as_console(ROWS[:60]))
    run = read(tmp_path)
    assert column(run) != expected(ROWS[:60])
    save_checkpoint(tmp_path, ROWS[:50])
    run.refresh(time.time())
    assert column(run) == expected(ROWS[:50]) + roughly(ROWS[50:60])


def test_a_resume_supersedes_the_stale_checkpoint_and_event_file(tmp_path):
    abandoned, retried = dead(ROWS, 120), OTHER[100:110]
    save_checkpoint(tmp_path, abandoned[:100], age=900)
    save_checkpoint(tmp_path, abandoned[:150], age=800)
    write_events(tmp_path, 0, abandoned[:170], age=700)
    watching = read(tmp_path)
    write_events(tmp_path, 1, retried)
    watching.refresh(time.time())
    for run in (watching, read(tmp_path)):
        assert column(run) == roughly(ROWS[:100] + retried)
        assert (run.snapshot.step, run.snapshot.health.word) == (110, "ok")
        assert [each.step for each in run.data.checkpoints] == [100]


@pytest.mark.parametrize(
    "old_rows", [OTHER, OTHER[250:], ROWS], ids=["other", "later", "same seed"]
)
def test_an_older_attempt_is_not_mixed_in(tmp_path, old_rows):
    save_checkpoint(tmp_path, old_rows, age=5000, max_steps=old_rows[-1]["step"])
    write_events(tmp_path, 0, old_rows, age=5000)
    write(tmp_path / "slurm-1.out", as_console(old_rows) + b"\nKilled\n", age=5000)
    write_events(tmp_path, 1, ROWS[:40])
    run = read(tmp_path)
    assert column(run) == roughly(ROWS[:40])
    assert (run.snapshot.step, run.snapshot.state.value, tuple(run.data.checkpoints)) == (
        40,
        "running",
        (),
    )


def test_another_runs_event_file_copied_in_is_not_mixed_in(recorded):
    folder = recorded("reward-dies")
    before = column(read(folder))
    shutil.copytree(
        recorded("healthy") / "runs", folder / "runs", dirs_exist_ok=True, copy_function=shutil.copy
    )
    assert column(read(folder)) == before


def test_files_that_are_not_logs_are_passed_over_quietly(tmp_path):
    save_checkpoint(tmp_path, ROWS)
    write(tmp_path / "data.jsonl", as_json_lines([{"step": 900, "answer": 4}]))
    write(tmp_path / "notes.txt", b"Killed\n")
    write(tmp_path / "weights", bytes(range(256)))
    write(tmp_path / "broken.json", b'{\n"a": ')
    os.mkfifo(tmp_path / "pipe")
    run = read(tmp_path).snapshot
    assert (run.step, run.problems, run.logs.formats) == (200, (), ("checkpoint",))


def test_a_log_kept_elsewhere(tmp_path):
    save_checkpoint(tmp_path / "out", ROWS[:50], age=10)
    write(tmp_path / "slurm.out", as_console(ROWS[:70]))
    run = DirectRun(tmp_path / "out", log=tmp_path / "slurm.out")
    run.refresh(time.time())
    assert (run.snapshot.step, run.snapshot.progress.next_save_step) == (70, None)


def test_a_missing_log_is_an_error(rlwatch, tmp_path):
    save_checkpoint(tmp_path, ROWS)
    result = rlwatch("check", tmp_path, "--log", tmp_path / "gone")
    assert (result.returncode, "gone: no such file" in result.stderr) == (2, True)


def test_a_table_of_samples_never_overrules_the_trainer(tmp_path):
    save_checkpoint(tmp_path, ROWS, age=60)
    samples = [{"step": step, "completion": "x", "reward": 1} for step in range(1, 201)]
    write(tmp_path / "samples.jsonl", as_json_lines(samples))
    assert column(read(tmp_path)) == expected(ROWS)


def test_an_export_into_the_folder_is_no_sign_of_life(tmp_path, rlwatch):
    crash = b"\nsrun: error: node1: task 0: Killed\n"
    write(tmp_path / "train.log", as_console(ROWS) + crash, age=900)
    write(tmp_path / "history.csv", rlwatch("export", tmp_path).stdout.encode())
    assert read(tmp_path).snapshot.state.value == "crashed"


def test_a_rerun_with_the_same_values_is_told_by_its_time(tmp_path):
    save_checkpoint(tmp_path, ROWS, age=200_000, max_steps=200)
    write(tmp_path / "train.log", as_console(ROWS[:60]))
    assert read(tmp_path).snapshot.step == 60
    save_checkpoint(tmp_path, ROWS[:50])
    assert read(tmp_path).snapshot.step == 60
