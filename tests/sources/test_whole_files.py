"""A good file is read whole, and one trouble does not hide another."""

import fcntl
import gzip
import json
import math
import os
import signal
import time

import pytest

from rlwatch_tui.runs import reader
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources import limits
from rlwatch_tui.sources.formats import growing, state_json
from tests.support.logs import WRITERS, as_console, as_json_lines, as_verl
from tests.support.runs import changed, column, expected, healthy, read, save_checkpoint, state_text
from tests.support.waiting import wait_until

ROWS = healthy(300)
FORMATS = {**WRITERS, "state": lambda rows: state_text(rows).encode()}


def read_bytes(tmp_path, data, name="log"):
    (tmp_path / name).write_bytes(data)
    return read(tmp_path / name)


@pytest.mark.parametrize("kind", FORMATS)
def test_gzip(kind, tmp_path):
    packed = gzip.compress(FORMATS[kind](ROWS))
    (tmp_path / "train.log.gz").write_bytes(packed)
    assert (len(column(read(tmp_path))), read(tmp_path).snapshot.problems) == (300, ())
    cut = read_bytes(tmp_path, packed[: len(packed) // 2])
    assert (len(column(cut)) > 50, "gzip file is cut short" in cut.data.error.cause) == (True, True)


@pytest.mark.parametrize("kind", ["jsonl", "csv", "log"])
@pytest.mark.parametrize(("line", "size"), [(0, 200_000), (20, 4096), (20, 20_000_000)])
def test_a_hole(kind, line, size, tmp_path):
    lines = WRITERS[kind](ROWS).split(b"\n")
    lines[line] = bytes(size) + lines[line]
    run = read_bytes(tmp_path, b"\n".join(lines))
    assert (len(column(run)), run.data.error) == (300, None)


@pytest.mark.parametrize(
    "extra", [{"text": "x" * 70_000}, {f"layer/{n}": 0.5 for n in range(4500)}]
)
@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_long_rows(kind, extra, tmp_path):
    rows = [{**row, **extra} for row in ROWS[:5]]
    assert column(read_bytes(tmp_path, WRITERS[kind](rows))) == expected(rows)


@pytest.mark.parametrize(
    "data", [as_verl(ROWS).rstrip(), as_console(ROWS).rpartition(b"\n")[0]], ids=["verl", "TRL"]
)
def test_a_last_row_with_no_newline(data, tmp_path, monkeypatch):
    assert read_bytes(tmp_path, data).data.store.last_step == 300
    monkeypatch.setattr(growing, "_IDLE_SECONDS", 0)
    run = read_bytes(tmp_path, data[:9000])
    with (tmp_path / "log").open("ab") as file:
        file.write(data[9000:])
    wait_until(lambda: run.refresh(time.time()) and run.data.store.last_step == 300)


@pytest.mark.parametrize("kind", [kind for kind in FORMATS if kind != "wandb"])
def test_a_file_past_the_row_limit_is_refused_without_being_read(kind, tmp_path, monkeypatch):
    for module in (growing, state_json):
        monkeypatch.setattr(module, "PIECE_BYTES", 2000)
    monkeypatch.setattr(limits, "MOST_ROWS", 300)
    assert read_bytes(tmp_path, FORMATS[kind](ROWS)).data.error is None
    run = read_bytes(tmp_path, FORMATS[kind](healthy(302)))
    assert ("more than 300 rows" in run.data.error.cause, (run.snapshot.step or 0) < 20) == (
        True,
        True,
    )


@pytest.mark.parametrize("first_stray", [1, 150, 9000])
@pytest.mark.parametrize("burst", [1, 11])
@pytest.mark.parametrize("live", [False, True])
def test_a_few_stray_rows_do_not_spoil_a_file(tmp_path, first_stray, burst, live):
    strays = [{**row, "step": first_stray + n} for n, row in enumerate(healthy(11, seed=5))]
    run = read_bytes(tmp_path, as_json_lines(ROWS[:200]))
    for turn, row in enumerate(ROWS[200:]):
        for rows in (strays[turn * burst :][:burst], [row]):
            with (tmp_path / "log").open("ab") as file:
                file.write(as_json_lines(rows))
            if live:
                run.refresh(time.time())
    run.refresh(time.time())
    assert column(run) == expected(ROWS)
    assert "does a second job write to this file?" in run.snapshot.problems[0].cause


@pytest.mark.parametrize("back_to", [1, 18, 19])
def test_a_resume_that_passes_the_old_rows_is_no_stray(tmp_path, back_to):
    first, second = healthy(20, every=10), healthy(30, seed=1, every=10)[back_to - 1 :]
    run = read_bytes(tmp_path, as_json_lines(first + second))
    assert column(run) == expected(first[: back_to - 1] + second)
    assert "out of order" not in str(run.snapshot.problems)


def test_a_file_that_blocks_is_reported_and_the_other_runs_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "PATIENCE_SECONDS", 0.3)
    logs = [tmp_path / name / "m.jsonl" for name in "ab"]
    for log in logs:
        log.parent.mkdir()
        log.write_bytes(as_json_lines(ROWS[:99]))
    with Monitor(RunSet([tmp_path], watching=True)) as monitor:
        wait_until(lambda: monitor.ready)
        # Whoever opens a leased file waits, as on a dead mount. This signal is ignored.
        with logs[0].open("ab", buffering=0) as leased:
            fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            leased.write(as_json_lines(ROWS[99:100]))
            wait_until(lambda: "does not answer" in str(monitor.snapshots[0].problems))
            logs[1].write_bytes(as_json_lines(changed(ROWS[:110], 100, grad_norm=math.nan)))
            wait_until(lambda: monitor.snapshots[1].health.word == "critical")
            assert monitor.snapshots[0].health.word == "unknown"
        wait_until(lambda: (monitor.snapshots[0].step, monitor.snapshots[0].problems) == (100, ()))


def test_a_run_folder_that_cannot_be_listed_is_named(rlwatch, tmp_path, monkeypatch):
    for name in ("first", "second", "off-limits"):
        save_checkpoint(tmp_path / name, ROWS[:50])

    def guarded(real):
        def listing(path):
            if str(path).endswith("off-limits"):
                raise PermissionError(13, "Permission denied")
            return real(path)

        return listing

    # Root can list any folder, so this is simulated.
    for name in ("listdir", "scandir"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    report = json.loads(rlwatch("check", tmp_path, "--json").stdout)
    assert len(report["runs"]) == 2
    assert report["errors"] == [
        {"path": str(tmp_path / "off-limits"), "message": "permission denied"}
    ]
