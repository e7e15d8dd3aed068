import math
import time
from pathlib import Path

import pytest

from rlwatch_tui.runs.blocking import BlockingReader
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.views.labels import freshness_hint
from tests.support.logs import as_wandb, framed, wandb_history, wandb_record, wandb_run
from tests.support.runs import changed, column, dead, expected, healthy, read, save_checkpoint

ROWS = healthy(60)
REAL_FILES = sorted((Path(__file__).parents[1] / "fixtures/wandb").glob("*.wandb"))
TRACEBACK = b'Traceback (most recent call last):\n  File "a.py", line 3, in f\nKeyError: 7\n'


def write_run(project, data, run_id="abc", at="20260101_120000"):
    path = project / f"wandb/offline-run-{at}-{run_id}/run-{run_id}.wandb"
    path.parent.mkdir(parents=True)
    path.write_bytes(data)
    return path


def runs_under(path):
    run_set = RunSet([path])
    BlockingReader(run_set).read()
    return {run.snapshot.name: run.snapshot.health.word for run in run_set.shown}


def test_there_are_files_of_an_old_release_and_a_new_one():
    assert len(REAL_FILES) == 2


@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.stem)
def test_a_file_that_wandb_wrote(path):
    run = read(path)
    assert column(run) == [(step, step / 32) for step in range(1, 31)]
    assert column(run, "length/mean")[-1] == (30, 7)
    assert math.isnan(column(run, "grad_norm")[-1][1])
    assert run.snapshot.settings.values == {"beta": 0.04, "max_steps": 40, "sampling.top_p": 0.9}
    assert run.snapshot.state.value == "crashed"
    assert "ValueError: no answer" in run.snapshot.verdict.summary


@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: path.stem)
def test_a_cut_at_any_byte_gives_the_rows_before_it(path, tmp_path):
    data, counts = path.read_bytes(), []
    for size in [*range(7, 40), *range(40, len(data), 211)]:
        (tmp_path / "cut").write_bytes(data[:size])
        rewards = read(tmp_path / "cut").data.store.series.get("reward")
        values = list(rewards.values) if rewards else []
        assert values == [step / 32 for step in range(1, len(values) + 1)]
        counts.append(len(values))
    assert (counts == sorted(counts), counts[-1]) == (True, 30)


def test_damage_is_named_and_the_rows_before_it_stay(tmp_path):
    data = bytearray(as_wandb(ROWS))
    data[len(as_wandb(ROWS[:40])) + 20] ^= 1
    run = read(path := write_run(tmp_path, data))
    assert str(run.data.error) == f"{path}: the W&B file is damaged after step 40"
    assert column(run) == expected(ROWS[:40])


@pytest.mark.parametrize(
    ("code", "output", "total", "state"),
    [
        (0, b"", 60, "finished"),
        (0, TRACEBACK, 60, "finished"),
        (0, b"", 500, "stopped"),
        (255, b"", 500, "stopped"),
        (1, b"", 500, "crashed"),
        (1, TRACEBACK, 500, "crashed"),
    ],
)
def test_the_exit_code_gives_the_state_at_once(tmp_path, code, output, total, state):
    writes = [wandb_record(output={"text": output[at : at + 9]}) for at in range(0, 99, 9)]
    ending = (*writes, wandb_record(exit={"code": code}))
    data = as_wandb(ROWS, *ending, start=time.time() - 60, config={"max_steps": total})
    snapshot = read(write_run(tmp_path, data), watching=True).snapshot
    assert snapshot.state.value == state
    assert ("KeyError: 7" in snapshot.verdict.summary) == bool(code and output)


@pytest.mark.parametrize(
    ("version", "sampled_for", "state"),
    [("0.32.0", 0, "stalled"), ("0.22.3", 0, "unknown"), ("0.22.3", 3000, "stalled")],
)
def test_buffering_is_no_stall_but_samples_without_rows_are(tmp_path, version, sampled_for, state):
    start = time.time() - 3600
    items = {"keys": [b"gpu.0.gpu"], "values": [b"3"]}
    sample = wandb_record(stats={"time": {"number": int(start + 60 + sampled_for)}, "items": items})
    run = read(write_run(tmp_path, as_wandb(ROWS, sample, start=start, version=version)))
    assert run.snapshot.state.value == state
    assert bool(freshness_hint(run.snapshot)) == (state == "unknown")
    assert run.data.samples["gpu.0.gpu"].last_value == 3


def test_where_the_trainer_logs_no_counter_the_trackers_is_the_step(tmp_path):
    rows = [{"_step": 0, "val/score": 0.1}, *({"_step": s, "reward": s} for s in (5, 10, 15))]
    run = read(write_run(tmp_path, framed([wandb_run(), *map(wandb_history, rows)])))
    assert column(run) == [(5, 5), (10, 10), (15, 15)]


@pytest.mark.parametrize("output_dir", ["outputs/a", "./outputs/a/", "ABSOLUTE"])
def test_an_output_folder_finds_its_runs_and_their_resumes(tmp_path, output_dir):
    out = tmp_path / "outputs/a"
    out.mkdir(parents=True)
    config = {"output_dir": output_dir.replace("ABSOLUTE", str(out))}
    write_run(tmp_path, as_wandb(ROWS[:45], config=config))
    resumed = healthy(60, seed=1)[40:]
    write_run(tmp_path, as_wandb(resumed, config=config, start=1.71e9), "def", "20260102_120000")
    other = as_wandb(dead(ROWS, 1), config={"output_dir": "outputs/b"}, start=1.72e9)
    write_run(tmp_path, other, "xyz", "20260103_120000")
    run = read(out)
    assert (column(run), run.snapshot.progress.resumes) == (expected(ROWS[:40] + resumed), (41,))


def test_a_wandb_folder_is_a_sweep_under_display_names(tmp_path):
    write_run(tmp_path, as_wandb(ROWS[:30], name="good"))
    write_run(tmp_path, as_wandb(ROWS[30:], name="good", start=1.71e9), at="20260102_120000")
    write_run(tmp_path, as_wandb(dead(ROWS, 20), name="bad"), "def")
    write_run(tmp_path, as_wandb(ROWS, name="good"), "ghi", "20260103_120000")
    (tmp_path / "wandb/latest-run").symlink_to("offline-run-20260102_120000-abc")
    listed = {"good": "ok", "bad": "critical", "good (ghi)": "ok"}
    assert runs_under(tmp_path / "wandb") == runs_under(tmp_path) == listed
    assert column(read(tmp_path / "wandb/latest-run")) == expected(ROWS)


def test_a_run_with_checkpoints_and_a_wandb_file_is_listed_once(tmp_path):
    save_checkpoint(tmp_path / "out", ROWS[:20])
    write_run(tmp_path, as_wandb(dead(ROWS, 30), name="bad", config={"output_dir": "out"}))
    assert runs_under(tmp_path) == {"out": "critical"}


def test_rows_taken_as_columns_are_those_taken_one_by_one(tmp_path, monkeypatch):
    rows = changed(changed(healthy(900), 300, 340, kl=None), 500, 500, loss="text")
    path = write_run(tmp_path, as_wandb([*rows[:700], *dead(rows, 600)[599:850], *rows[860:]]))

    def outcome():
        data = read(path).data
        return list(data.store.rows()), data.clock, data.resumes, data.problems

    quickly = outcome()
    monkeypatch.setattr("rlwatch_tui.sources.formats.wandb_run._ROWS_TO_SETTLE", -1)
    assert quickly == outcome()
