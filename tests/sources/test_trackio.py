import random
import sqlite3
import time

import pytest

from tests.sources.test_fuzz import assert_sound, mutated
from tests.sources.test_wandb import runs_under
from tests.support.formats import Inbox
from tests.support.logs import Trackio
from tests.support.runs import column, dead, expected, healthy, read, save_checkpoint

ROWS = healthy(60)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKIO_DIR", str(tmp_path / "trackio"))
    (tmp_path / "out").mkdir()
    return tmp_path / "trackio"


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_run_is_followed_from_its_output_folder(tmp_path, home, journal):
    writer = Trackio(home / "project.db", journal)
    writer.start("mine", output_dir=str(tmp_path / "out"), beta=0.04, hub_token="hf_secret")
    writer.start("other", output_dir="/elsewhere/out")
    run = read(tmp_path / "out")
    for first in range(0, 60, 20):
        writer.log("mine", ROWS[first : first + 20])
        writer.log("other", dead(ROWS, 1)[first : first + 20])
        run.refresh(time.time())
        assert column(run) == expected(ROWS[: first + 20])
    assert run.snapshot.settings.values == {"output_dir": str(tmp_path / "out"), "beta": 0.04}


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_the_writer_is_never_locked_out(home, journal):
    writer = Trackio(home / "project.db", journal)
    writer.log("a", healthy(5000))
    run, writes = read(home / "missing"), []

    def write_during_the_read(_):
        if not writes:
            writes.append(writer.log("a", [{"step": 5001, "reward": 1}]))

    run = type(run)(home / "project.db")
    run.refresh(time.time(), write_during_the_read)
    run.refresh(time.time())
    assert (len(writes), len(column(run))) == (1, 5001)


@pytest.mark.parametrize("closed", [True, False])
def test_reading_writes_nothing(home, closed):
    writer = Trackio(home / "project.db")
    writer.log("a", ROWS)
    if closed:
        writer.database.close()
    before = {path: path.stat().st_mtime_ns for path in (home, *home.iterdir())}
    assert column(read(home / "project.db")) == expected(ROWS)
    assert {path: path.stat().st_mtime_ns for path in (home, *home.iterdir())} == before


def test_a_database_is_a_sweep(home):
    writer = Trackio(home / "project.db")
    writer.log("good", ROWS)
    writer.log("a/b", dead(ROWS, 20))
    writer.log("good", ROWS, run_id="second")
    assert runs_under(home / "project.db") == {"good": "ok", "a_b": "critical", "good (2)": "ok"}
    assert len(runs_under(home)) == 3
    assert "no run named nope" in read(home / "project.db/nope").data.error.cause


def test_a_relative_output_folder_never_overrules_the_folders_own_logs(tmp_path, home):
    save_checkpoint(tmp_path / "out", ROWS, age=5000)
    writer = Trackio(home / "project.db")
    writer.start("from elsewhere", output_dir="out")
    writer.log("from elsewhere", dead(healthy(90, seed=4), 1), start=time.time() - 90)
    assert column(read(tmp_path / "out")) == expected(ROWS)


def test_another_programs_database_is_named_as_such(tmp_path):
    sqlite3.connect(tmp_path / "mlflow.db").executescript("CREATE TABLE metrics (key, value)")
    assert "not one with trackio's metrics" in read(tmp_path / "mlflow.db").data.error.cause


def test_no_cut_or_mutation_breaks_the_reader(home, tmp_path):
    writer, rng = Trackio(home / "project.db", "DELETE"), random.Random(0)
    writer.start("a", beta=1)
    writer.log("a", ROWS)
    data = (home / "project.db").read_bytes()
    for size in range(16, len(data), 997):
        (tmp_path / "cut").write_bytes(data[:size])
        run = read(tmp_path / "cut")
        assert run.data.error or column(run) == expected(ROWS)[: len(column(run))]
        at = rng.randrange(len(data) - 200)
        piece = mutated(data[at : at + 100], rng)[:100].ljust(100)
        (tmp_path / "cut").write_bytes(data[:at] + piece + data[at + 100 :])
        assert_sound(read(tmp_path / "cut"), at)


def test_the_inbox_is_followed_and_no_row_is_lost_when_it_is_moved(tmp_path, home):
    inbox = Inbox(home, output_dir=str(tmp_path / "out"), beta=0.04)
    Inbox(home, "other", "f" * 16, output_dir="/elsewhere").log(dead(ROWS, 20))
    run = read(tmp_path / "out")
    inbox.log(ROWS[:10])
    run.refresh(time.time())
    assert (column(run), run.snapshot.settings.values["beta"]) == (expected(ROWS[:10]), 0.04)
    inbox.log(ROWS[10:20])
    inbox.move_to(database := Trackio(home / "project.db"))
    inbox.log(ROWS[20:30])
    stored = read(home / "project.db")
    for first in (30, 40, 50):
        inbox.log(ROWS[first : first + 10])
        if first == 40:
            inbox.move_to(database)
        for each in (run, stored):
            each.refresh(time.time())
            assert column(each) == expected(ROWS[: first + 10])
            assert (each.snapshot.problems, each.data.resumes) == ((), ())
    assert runs_under(home) == {"project.db/mine": "ok", "other": "critical"}


def test_an_inbox_is_a_sweep(home):
    Inbox(home, "good").log(ROWS)
    Inbox(home, "bad", "f" * 16).log(dead(ROWS, 20))
    assert runs_under(home) == runs_under(home / "inbox") == {"good": "ok", "bad": "critical"}
    assert runs_under(home / "inbox" / ("f" * 16)) == {"bad": "critical"}


def test_an_earlier_run_in_the_same_output_folder_is_named(tmp_path, home):
    writer = Trackio(home / "project.db")
    for name, rows, start in (("old", dead(ROWS, 20), 1.7e9), ("new", ROWS, 1.71e9)):
        writer.start(name, output_dir=str(tmp_path / "out"))
        writer.log(name, rows, start=start)
    run = read(tmp_path / "out")
    assert (column(run), "left out old" in run.snapshot.problems[0].cause) == (expected(ROWS), True)
