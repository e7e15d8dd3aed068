"""After a resume, the abandoned attempt's alerts are history."""

import json
import math
import os
import time

import pytest

from tests.support.checkpoints import BLOWN_UP, ROWS
from tests.support.logs import as_console, as_events, as_json_lines, as_verl
from tests.support.runs import DirectRun, changed, dead, healthy, read, save_checkpoint
from tests.support.screen import watching

FIRST = BLOWN_UP[:200]
SECOND = [*ROWS[:100], *healthy(300, seed=1)[100:150]]


def earlier_in(run):
    found = run.snapshot.judgement.earlier_alerts
    return [(each.alert.rule, each.alert.onset_step, each.resumed_at) for each in found]


def write_events(folder):
    for number, rows in enumerate((FIRST, SECOND[100:])):
        path = folder / f"events.out.tfevents.{number}"
        path.write_bytes(as_events(rows, start=1.7e9 + 1000 * number))
        os.utime(path, (time.time() - 500 + 400 * number,) * 2)


def write_json_lines(folder):
    (folder / "logging.jsonl").write_bytes(as_json_lines([*FIRST, *SECOND[100:]]))


def write_console(folder):
    (folder / "train.log").write_bytes(as_console(FIRST) + b"\n" + as_console(SECOND[100:]))


def write_verl(folder):
    (folder / "train.log").write_bytes(as_verl([*FIRST, *SECOND[100:]]))


def write_checkpoints(folder):
    save_checkpoint(folder, FIRST, age=5000)
    save_checkpoint(folder, SECOND, age=100)


def write_several(folder):
    write_events(folder)
    write_json_lines(folder)


@pytest.mark.parametrize(
    "write",
    [write_events, write_json_lines, write_console, write_verl, write_checkpoints, write_several],
)
def test_the_incident_is_listed_once_and_counts_for_nothing(tmp_path, write, rlwatch):
    write(tmp_path)
    (run,) = json.loads(rlwatch("check", "--json", tmp_path).stdout)["runs"]
    assert (run["step"], run["alerts"], run["resume"]) == (150, [], None)
    (alert,) = run["earlier_alerts"]
    assert (alert["rule"], alert["onset_step"], alert["resumed_at"]) == ("non-finite", 137, 101)
    assert (alert["severity"], alert["current_severity"]) == ("critical", None)
    assert "Resumed at step 101, after non-finite at 137." in rlwatch("check", tmp_path).stdout


def test_a_log_that_spans_both_attempts_does_not_make_them_two_jobs(tmp_path):
    write_events(tmp_path)
    first = [{**row, "time": 1.7e9 + row["step"]} for row in FIRST]
    second = [{**row, "time": 1.7e9 + 1000 + row["step"]} for row in SECOND[100:]]
    starts = [{"rlwatch": 1, "event": "start", "step": step} for step in (0, 100)]
    (tmp_path / "rlwatch.jsonl").write_bytes(as_json_lines([starts[0], *first, starts[1], *second]))
    assert read(tmp_path).snapshot.problems == ()


def test_a_watcher_keeps_it_when_the_checkpoint_is_overwritten(tmp_path):
    save_checkpoint(tmp_path, FIRST[:150], age=100)
    run = DirectRun(tmp_path, watching=True)
    run.refresh(time.time())
    save_checkpoint(tmp_path, SECOND)
    run.refresh(time.time())
    assert (run.snapshot.alerts, earlier_in(run)) == ((), [("non-finite", 137, 101)])


def test_each_attempt_has_its_own_even_if_a_later_resume_goes_further_back(tmp_path):
    second = changed(SECOND, 120, loss=math.nan)[100:]
    (tmp_path / "log").write_bytes(as_json_lines([*FIRST, *second, *healthy(300, seed=2)[50:90]]))
    assert earlier_in(read(tmp_path / "log")) == [("non-finite", 137, 101), ("non-finite", 120, 51)]


def test_trouble_from_before_the_resumed_step_is_the_current_attempts(tmp_path):
    rows = dead(ROWS, 50)
    (tmp_path / "log").write_bytes(as_json_lines([*rows[:120], *rows[100:130]]))
    run = read(tmp_path / "log")
    assert (run.snapshot.health.word, earlier_in(run)) == ("critical", [])


def test_a_fresh_start_and_a_healthy_resume_have_none(tmp_path, recorded):
    (tmp_path / "log").write_bytes(as_json_lines([*FIRST, *SECOND]))
    assert earlier_in(read(tmp_path / "log")) == earlier_in(read(recorded("resumed"))) == []


async def test_the_alerts_screen_lists_it(tmp_path):
    write_json_lines(tmp_path)
    async with watching(tmp_path) as screen:
        await screen.sees("None now. Resumed at step 101, after non-finite at 137.")
        await screen.press("a")
        await screen.sees("earlier non-finite 137–200")
        await screen.sees("Abandoned. The run was resumed at step 101.")
        await screen.press("space", "enter")
        await screen.sees("step 101")
