import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rlwatch_tui.cli import status_cache
from tests.support.logs import as_json_lines
from tests.support.runs import dead, healthy, save_checkpoint
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until

ROWS = dead(healthy(200), 137)


@pytest.fixture
def cached(rlwatch):
    """Asks until the answer is kept, which it is not while the files are brand new."""

    def ask(*words):
        words = ["status", *map(str, words)]
        wait_until(lambda: rlwatch(*words) and status_cache.recall(words))
        return rlwatch(*words).stdout

    return ask


def test_a_kept_answer_is_the_same_and_imports_next_to_nothing(tmp_path, rlwatch):
    save_checkpoint(tmp_path / "out", ROWS[:100])
    command = [sys.executable, "-X", "importtime", RLWATCH, "status", "--tmux", tmp_path / "out"]
    first = subprocess.run(command, capture_output=True, text=True)
    again = wait_until(
        lambda: (
            "cli.dispatch"
            not in (run := subprocess.run(command, capture_output=True, text=True)).stderr
            and run
        )
    )
    assert first.stdout == again.stdout == "#[fg=black,bg=green] out 100/1000 ok #[default]\n"
    assert again.stderr.count("rlwatch_tui") == 3


def _append(path, data):
    with path.open("ab") as file:
        file.write(data)


def _same_size_and_date(out):
    path, before = out / "metrics.jsonl", (out / "metrics.jsonl").stat()
    path.write_bytes(path.read_bytes().replace(b'"step": 120', b'"step": 121'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "a row": lambda out: _append(out / "metrics.jsonl", as_json_lines(ROWS[120:])),
    "a save": lambda out: save_checkpoint(out, ROWS),
    "a save in a folder that was begun": lambda out: save_checkpoint(out, ROWS[:150]),
    "a log in a log folder": lambda out: (out / "logs/m.jsonl").write_bytes(as_json_lines(ROWS)),
    "an edit that keeps size and date": _same_size_and_date,
    "a config": lambda out: Path("rlwatch.toml").write_text(
        '[[custom]]\nname = "mine"\nmetric = "kl"\nabove = 0.0'
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_gets_the_old_answer(tmp_path, monkeypatch, rlwatch, cached, change):
    save_checkpoint(out := tmp_path / "runs/out", ROWS[:100])
    (out / "metrics.jsonl").write_bytes(as_json_lines(ROWS[:120]))
    for folder in (out / "checkpoint-150", out / "logs", tmp_path / "here"):
        folder.mkdir()
    monkeypatch.chdir(tmp_path / "here")
    before = cached(out)
    CHANGES[change](out)
    assert rlwatch("status", out).stdout != before


def test_a_new_run_joins_a_sweep(tmp_path, rlwatch, cached):
    for name in "ab":
        save_checkpoint(tmp_path / "sweep/deep" / name, ROWS[:100])
    assert cached(tmp_path / "sweep") == "2 ok\n"
    save_checkpoint(tmp_path / "sweep/deep/c", ROWS)
    assert "1 critical" in rlwatch("status", tmp_path / "sweep").stdout


def test_a_run_that_goes_silent_is_a_stall_on_time(tmp_path, monkeypatch, rlwatch, cached):
    for steps, age in ((50, 20), (100, 10)):
        save_checkpoint(tmp_path / "out", ROWS[:steps], age=age)
    cached(tmp_path / "out")
    now, answers = time.time, set()
    for later in range(0, 4000, 97):
        monkeypatch.setattr(time, "time", lambda later=later: now() + later)
        kept = rlwatch("status", tmp_path / "out").stdout
        with monkeypatch.context() as patch:
            patch.setattr(status_cache, "recall", lambda _: None)
            patch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
            assert kept == rlwatch("status", tmp_path / "out").stdout
        answers.add(kept)
    assert answers == {"out 100/1000 ok\n", "out 100/1000 CRITICAL stall since 100\n"}


@pytest.mark.parametrize("text", ["", "[]", '{"question": 1}', "\x00"])
def test_a_damaged_or_unwritable_cache_changes_nothing(
    tmp_path, monkeypatch, rlwatch, cached, text
):
    state = save_checkpoint(tmp_path / "out", ROWS[:100])
    answer = cached(tmp_path / "out")
    (slot,) = Path(os.environ["XDG_CACHE_HOME"]).glob("rlwatch/*")
    slot.write_text(text)
    assert rlwatch("status", tmp_path / "out").stdout == answer
    monkeypatch.setenv("XDG_CACHE_HOME", str(state))
    result = rlwatch("status", tmp_path / "out")
    assert (result.returncode, result.stdout, result.stderr) == (0, answer, "")
