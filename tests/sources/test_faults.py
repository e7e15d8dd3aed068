"""Whatever happens to the files, what was read stays, and watching recovers by itself."""

import os
import time

import pytest
import watchfiles

from rlwatch_tui.runs import reader
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources import limits
from rlwatch_tui.sources.formats import growing, state_json
from rlwatch_tui.sources.formats.json_lines import JsonLinesSource
from tests.support.logs import WRITERS, as_json_lines
from tests.support.runs import DirectRun, column, healthy, read, save_checkpoint, state_text
from tests.support.waiting import wait_until

ROWS = healthy(60)
FORMATS = {**WRITERS, "state": lambda rows: state_text(rows).encode()}
every_format = pytest.mark.parametrize("kind", FORMATS)


def rows_of(run):
    return dict(run.data.store.rows())


@pytest.mark.thorough
@every_format
def test_a_writer_killed_at_any_byte(kind, tmp_path):
    small = [{key: row[key] for key in ("step", "loss", "reward")} for row in ROWS[:3]]
    data, path = FORMATS[kind](small), tmp_path / "log"
    path.write_bytes(data)
    whole = rows_of(read(path))
    path.write_bytes(b"")
    watching, held = read(path), 0
    for length in range(1, len(data) + 1):
        with path.open("ab") as file:
            file.write(data[length - 1 : length])
        watching.refresh(time.time())
        attaching = read(path)
        for run in (watching, attaching):
            sound = all(row.items() <= whole[step].items() for step, row in rows_of(run).items())
            # Nothing tells a torn last number in a CSV from a whole one, so that gets a notice.
            assert sound or (kind == "csv" and "cut short" in str(run.snapshot.problems)), length
        assert len(rows_of(watching)) >= held
        held = len(rows_of(watching))
    assert rows_of(watching) == whole


@every_format
@pytest.mark.parametrize("mishap", ["deleted", "rotated", "replaced", "emptied"])
def test_a_mishap_in_the_middle_of_a_read(kind, mishap, tmp_path, monkeypatch):
    for module in (growing, state_json):
        monkeypatch.setattr(module, "PIECE_BYTES", 2000)
    path, other = tmp_path / "log", tmp_path / "other"
    path.write_bytes(FORMATS[kind](ROWS))
    other.write_bytes(FORMATS[kind](ROWS[:30]))
    mishaps = [
        {
            "deleted": path.unlink,
            "rotated": lambda: path.rename(tmp_path / "log.1"),
            "replaced": lambda: other.replace(path),
            "emptied": lambda: os.truncate(path, 0),
        }[mishap]
    ]
    run = DirectRun(path)
    run.refresh(time.time(), lambda _: mishaps and mishaps.pop()())
    run.refresh(time.time())
    assert (mishaps, column(run)[0][0]) == ([], 1)
    path.write_bytes(FORMATS[kind](healthy(70, seed=5)))
    run.refresh(time.time())
    assert (rows_of(run), run.snapshot.problems) == (rows_of(read(path)), ())


@every_format
def test_a_file_made_unreadable(kind, tmp_path, forbid):
    path = tmp_path / "log"
    path.write_bytes(FORMATS[kind](ROWS[:30]))
    run = read(path)
    path.write_bytes(FORMATS[kind](ROWS))
    forbid(path)
    run.refresh(time.time())
    assert (len(column(run)), run.snapshot.problems[0].cause) == (30, "permission denied")
    wait_until(lambda: (path.chmod(0o644), run.refresh(time.time()), len(column(run)))[-1] == 60)


def test_a_folder_full_of_weights_other_files_and_loops(tmp_path):
    checkpoint = save_checkpoint(tmp_path, ROWS).parent
    for folder in (tmp_path, checkpoint):
        with (folder / "model.safetensors").open("wb") as weights:
            weights.truncate(1 << 33)
    for index in range(1000):
        for suffix in ("png", "json", "txt"):
            (tmp_path / f"sample-{index}.{suffix}").write_text("{}")
    (tmp_path / "train.log").write_bytes(FORMATS["log"]([*ROWS, *healthy(70)[60:]]))
    (tmp_path / "logs").symlink_to(tmp_path)
    (tmp_path / "a.log").symlink_to(tmp_path / "a.log")
    (tmp_path / "checkpoint-99").symlink_to(tmp_path / "checkpoint-99")
    assert read(tmp_path).snapshot.step == 70


def test_when_the_watch_limit_is_reached_rescans_carry_on_and_watching_is_tried_again(
    tmp_path, monkeypatch
):
    tries = []

    def refuse(*_, **__):
        tries.append(1)
        raise OSError(28, "OS file watch limit reached")

    monkeypatch.setattr(watchfiles, "watch", refuse)
    monkeypatch.setattr(reader, "RESCAN_SECONDS", 0.1)
    with Monitor(RunSet([tmp_path], watching=True)) as monitor:
        wait_until(lambda: len(tries) > 1)
        save_checkpoint(tmp_path, ROWS)
        wait_until(lambda: monitor.snapshots[0].step == 60)


def test_a_reader_that_fails_is_shown_and_the_others_go_on(tmp_path, monkeypatch):
    (tmp_path / "metrics.jsonl").write_bytes(as_json_lines(ROWS[:20]))
    run = read(tmp_path)
    monkeypatch.setattr(JsonLinesSource, "consume", lambda *_, **__: 1 / 0)
    (tmp_path / "metrics.jsonl").write_bytes(as_json_lines(ROWS[:30]))
    save_checkpoint(tmp_path, ROWS)
    run.refresh(time.time())
    assert run.snapshot.step == 60
    assert "the jsonl reader failed: ZeroDivisionError" in run.snapshot.problems[0].cause


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (
            lambda: as_json_lines([{"step": 61, **{f"m{n}": 1 for n in range(5001)}}]),
            "5,000 metrics",
        ),
        (lambda: b'{"step": 61, "text": "' + b"x" * (17 << 20), "longer than 16 MB"),
        (lambda: b'{"a": ' * 100_000 + b"\n", "invalid JSON (line 61)"),
        (lambda: as_json_lines(healthy(99)[60:]), "more than 80 rows"),
    ],
    ids=["metrics", "line", "nesting", "rows"],
)
def test_past_a_limit_it_says_so_and_keeps_the_rows(tail, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 80)
    (tmp_path / "log").write_bytes(as_json_lines(ROWS) + tail())
    run = read(tmp_path / "log")
    assert len(column(run)) >= 60
    assert cause in run.snapshot.problems[0].cause
