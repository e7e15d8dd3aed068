import json
import random

import pytest

from tests.sources.test_wandb import runs_under
from tests.support.logs import as_csv, as_events, as_json_lines, event
from tests.support.runs import changed, column, dead, expected, healthy, read

ROWS = healthy(60)


def read_bytes(tmp_path, data, name="log"):
    (tmp_path / name).write_bytes(data)
    return read(tmp_path / name)


@pytest.mark.parametrize("counter", ["grpo_step", "batch_index", "train_step", "Update", "round"])
def test_a_counter_of_ones_own(tmp_path, counter):
    rows = [{counter: n, "avg_steps": 99, "reward": n / 8} for n in (1, 2, 3)]
    assert column(read_bytes(tmp_path, as_json_lines(rows))) == [(n, n / 8) for n in (1, 2, 3)]


@pytest.mark.parametrize("write", [as_json_lines, as_csv])
def test_several_counters_are_no_resume(tmp_path, write):
    rows = [{"_step": 0, "setup_seconds": 9}]
    for rollout in range(20):
        rows.append({"_step": len(rows), "rollout/step": rollout, "rollout/raw_reward": rollout})
        for update in range(4 * rollout, 4 * rollout + 4):
            rows.append({"_step": len(rows), "train/step": update, "train/grad_norm": update})
    run = read_bytes(tmp_path, write(rows))
    assert column(run, "grad_norm") == [(rollout, 4 * rollout + 1.5) for rollout in range(20)]
    assert (run.snapshot.step, run.snapshot.progress.resumes, run.snapshot.problems) == (19, (), ())


def test_several_counters_in_an_event_file(tmp_path):
    data = b""
    for rollout in range(20):
        for tag in ("rollout/raw_reward", "rollout/truncated_ratio", "perf/step_time"):
            data += event(rollout, 1.7e9, tag, simple=0.5)
        for update in (2 * rollout, 2 * rollout + 1):
            data += event(update, 1.7e9, "train/grad_norm", simple=update)
    run = read_bytes(tmp_path, data)
    assert column(run, "grad_norm") == [(rollout, 2 * rollout + 0.5) for rollout in range(20)]


def test_two_processes_that_log_at_their_own_pace(tmp_path):
    rows = []
    for step in range(1, 30):
        rows.append({"step": step + 1, "reward": step, "time/step": 5})
        rows.append({"step": step, "optim/grad_norm": step, "optim/lr": 0.1, "time/step": 2})
    run = read_bytes(tmp_path, as_json_lines(rows))
    assert (len(column(run)), len(column(run, "optim/grad_norm"))) == (29, 29)


def test_a_closing_row_of_zeros_is_no_collapse(tmp_path):
    zeros = {**dict.fromkeys(ROWS[-1], 0), "step": 60}
    assert column(read_bytes(tmp_path, as_json_lines([*ROWS, zeros]))) == expected(ROWS)


def wandb_export(axis="Step", **runs):
    ends = ("", "__MIN", "__MAX")
    rows = [{axis: row["step"]} for row in ROWS]
    for name, run in runs.items():
        for cells, row in zip(rows, run, strict=False):
            for key in ("reward", "reward_std"):
                cells.update({f"{name} - x - train/{key}{end}": row[key] for end in ends})
    return as_csv(rows)


@pytest.mark.parametrize("axis", ["Step", "train/global_step"])
def test_a_wandb_export_of_one_run(tmp_path, axis):
    run = read_bytes(tmp_path, wandb_export(axis, Mine=ROWS), "export.csv")
    assert (column(run), list(run.data.store.series)) == (expected(ROWS), ["reward", "reward_std"])


def test_a_wandb_export_that_went_through_a_spreadsheet(tmp_path):
    data = b"Mine - reward,Notes,STEP,Mine - reward__max,Mine - kl\n0.5,,1,9,0\n0.25,,2,9,0\n"
    run = read_bytes(tmp_path, data, "export.csv")
    assert column(run) == [(1, 0.5), (2, 0.25)]
    assert list(run.data.store.series) == ["reward", "kl"]


def test_a_wandb_export_of_several_runs(tmp_path):
    (tmp_path / "export.csv").write_bytes(wandb_export(good=ROWS[:40], bad=dead(ROWS, 20)))
    assert runs_under(tmp_path / "export.csv") == {"good - x": "ok", "bad - x": "critical"}
    assert sorted(runs_under(tmp_path).values()) == ["critical", "ok"]


@pytest.mark.parametrize(
    ("name", "key"),
    [("run-Jan01-tag-train_reward.csv", "reward"), ("kl (1).csv", "kl"), ("Jan01.csv", "value")],
)
def test_a_tensorboard_export_is_named_by_its_file(tmp_path, name, key):
    run = read_bytes(tmp_path, b"Wall time,Step,Value\n1.7e9,1,0.5\n1.8e9,2,0.25\n", name)
    assert column(run, key) == [(1, 0.5), (2, 0.25)]


def test_decoding_many_steps_at_once_gives_what_one_at_a_time_does(tmp_path, monkeypatch):
    rng, rows = random.Random(0), healthy(900, every=20)
    for step in rng.sample(range(20, 18000, 20), 9):
        rows = changed(rows, step, step + rng.choice((0, 200)), eval_reward=0.5, kl=None)
    data = as_events(rows[:700]) + as_events(changed(rows[600:], 1, loss=float("nan")))

    def outcome():
        run = read_bytes(tmp_path, data)
        return json.dumps([*run.data.store.rows(), list(run.data.clock.values), run.data.resumes])

    quickly = outcome()
    monkeypatch.setattr("rlwatch_tui.sources.formats.events._MIN_BULK_BYTES", 1 << 40)
    assert quickly == outcome()
