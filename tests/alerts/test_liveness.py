"""`stall`, on real files, with the clock as an argument."""

import time

import pytest

from tests.support.logs import as_console, as_events
from tests.support.runs import healthy, read, save_checkpoint

ROWS = healthy(300)
SETTINGS = {"max_steps": 1000, "logging_steps": 1, "save_steps": 500, "eval_steps": 100}


def logged(tmp_path, step, pace=10, settings=SETTINGS):
    path = tmp_path / "events"
    path.write_bytes(as_events(ROWS[:step], time.time() - pace * step, pace, settings))
    return read(path)


def state_after(run, seconds):
    run.refresh(time.time() + seconds)
    return run.snapshot.state.value


@pytest.mark.parametrize(("pace", "fine", "stalled"), [(10, 280, 330), (600, 2900, 3100)])
def test_the_wait_fits_the_runs_rhythm(tmp_path, pace, fine, stalled):
    run = logged(tmp_path, 57, pace)
    assert (state_after(run, fine), state_after(run, stalled)) == ("running", "stalled")
    assert run.snapshot.verdict.cause.id == "stall@57"


def test_new_data_resolves_it(tmp_path):
    run = logged(tmp_path, 57)
    assert state_after(run, 400) == "stalled"
    with (tmp_path / "events").open("ab") as file:
        file.write(as_events(ROWS[57:58], time.time() - 580, 10))
    assert state_after(run, 0) == "running"
    assert [(a.id, a.resolved_step) for a in run.snapshot.alerts] == [("stall@57", 58)]


def test_the_first_evaluation_may_take_long(tmp_path):
    run = logged(tmp_path, 100)
    assert (state_after(run, 1700), state_after(run, 1900)) == ("running", "stalled")


def test_a_later_evaluation_may_take_about_as_long_as_the_last(tmp_path):
    start = time.time() - 2000 - 400
    before, after = (
        as_events(ROWS[:100], start, 10, SETTINGS),
        as_events(ROWS[100:200], start + 400, 10),
    )
    (tmp_path / "events").write_bytes(before + after)
    run = read(tmp_path / "events")
    assert (state_after(run, 900), state_after(run, 1300)) == ("running", "stalled")


def test_the_gap_between_checkpoints_is_no_stall(tmp_path):
    save_checkpoint(tmp_path, ROWS[:50], age=7200)
    save_checkpoint(tmp_path, ROWS[:100], age=3600)
    run = read(tmp_path)
    assert (state_after(run, 3600), state_after(run, 16 * 3600)) == ("running", "stalled")


def test_a_finished_run_never_stalls(tmp_path):
    assert state_after(logged(tmp_path, 57, settings={"max_steps": 57}), 9000) == "finished"


def test_a_copied_file_never_stalls(tmp_path):
    (tmp_path / "copy.log").write_bytes(as_console(ROWS))
    run = read(tmp_path / "copy.log")
    assert (state_after(run, 9000), run.snapshot.alerts) == ("unknown", ())
    assert "stall" in dict(run.snapshot.judgement.unavailable)
