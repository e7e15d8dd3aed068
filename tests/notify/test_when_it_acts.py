"""When the user's command runs, and when it never does."""

import json
import math
import os
import shutil
import time

import pytest

from tests.support.logs import as_console, as_json_lines, as_verl, bar, printed
from tests.support.runs import changed, healthy, read, save_checkpoint
from tests.support.waiting import wait_until
from tests.support.watcher import Watcher

ROWS = healthy(400)
NAN = changed(ROWS, 101, grad_norm=math.nan)
FRAMES = 'Traceback (most recent call last):\n  File "{}", line 3, in <module>\n    {}\n'
CRASH = "\n" + FRAMES.format("train.py", "trainer.train()") + "RuntimeError: boom\n"
SANDBOX = "\n" + FRAMES.format("jobs/42/solution.py", "f()") + "ZeroDivisionError: no\n"
SEGFAULT = "\nsh: line 1: 48213 Segmentation fault      (core dumped) ./a.out\n"
CAUGHT = SANDBOX.replace("<module>", "score")


def step_text(row):
    return f"{bar(row['step'])}\r{' ' * 40}\r{printed(row)}{bar(row['step'])}"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "train.log").write_bytes(as_console(ROWS[:97]))
    return tmp_path / "train.log"


@pytest.fixture
def watcher(log):
    """It has seen a healthy run reach step 100, at a step a second."""
    watcher = Watcher(log.parent)
    for row in ROWS[97:100]:
        watcher.append(log, step_text(row))
    return watcher


def test_live_nan_acts_once_and_the_jobs_death_is_no_second_incident(watcher, log):
    for row in NAN[100:110]:
        watcher.append(log, step_text(row))
    watcher.append(log, "\nslurmstepd: error: *** JOB 7 ON n1 CANCELLED AT noon ***\n")
    run = watcher.look(after=60)
    assert (watcher.commands, watcher.pushes) == (["non-finite"], [("raised", "non-finite")])
    assert (run.state.value, run.verdict.cause.rule) == ("crashed", "non-finite")
    assert "bf16" in " ".join(run.verdict.advice)


@pytest.mark.parametrize(
    ("text", "harmless", "fatal"), [(CRASH, 10, 20), (SANDBOX, 10, 20), (CAUGHT, 50, 70)]
)
def test_a_crash_is_an_error_and_then_silence(watcher, log, text, harmless, fatal):
    watcher.append(log, text, after=0)
    assert (watcher.look(after=harmless).state.value, watcher.commands) == ("running", [])
    assert watcher.look(after=fatal - harmless).state.value == "crashed"
    watcher.look(after=5000)
    assert (watcher.commands, len(watcher.pushes)) == (["crash"], 1)


def test_while_it_waits_it_does_not_say_ok(watcher, log):
    verdict = watcher.append(log, CRASH).verdict
    assert (verdict.health.word, "RuntimeError: boom" in verdict.summary) == ("unknown", True)


@pytest.mark.parametrize("text", [SANDBOX, SEGFAULT])
def test_an_error_that_it_has_survived_is_given_far_longer(watcher, log, text):
    for row, pause in zip(ROWS[100:], (5, 200, 600), strict=False):
        watcher.append(log, text)
        assert watcher.look(after=pause).state.value == "running"
        watcher.append(log, step_text(row))
    assert read(watcher.append(log, text).path).snapshot.state.value == "running"
    watcher.append(log, CRASH)
    assert "RuntimeError: boom" in watcher.look(after=400).verdict.summary
    assert watcher.commands == ["crash"]


def test_before_the_first_step_it_waits_longer(tmp_path):
    watcher = Watcher(tmp_path, log=(log := tmp_path / "slurm.out"))
    watcher.append(log, "Loading the model\n")
    watcher.append(log, CRASH)
    assert [watcher.look(after=s).state.value for s in (100, 30)] == ["waiting", "crashed"]


@pytest.mark.parametrize("text", ["", "\nheartbeat\n", bar(0, 64, "Processed prompts: "), bar(100)])
def test_text_and_redrawn_bars_are_no_progress(watcher, log, text):
    for _ in range(10):
        watcher.append(log, text, after=100)
    assert (watcher.run.snapshot.state.value, watcher.commands) == ("stalled", ["stall"])


def test_an_evaluations_bar_is_progress(watcher, log):
    for done in range(20):
        watcher.append(log, bar(done, 64) + "\x1b[A", after=100)
    assert watcher.states == {"running"}


@pytest.mark.parametrize("error", [-420, 420])
def test_a_file_servers_clock_does_not_matter(log, error):
    os.utime(log, (time.time() + error,) * 2)
    watcher = Watcher(log.parent)
    for row in ROWS[97:110]:
        watcher.append(log, step_text(row), clock_error=error)
    assert watcher.states == {"running"}
    watcher.look(after=950)
    assert watcher.pushes == [("raised", "stall")]


def test_a_stall_of_a_run_that_we_never_saw_alive_is_pushed_but_does_not_act(tmp_path):
    save_checkpoint(tmp_path, ROWS[:50], age=60)
    save_checkpoint(tmp_path, ROWS[:100])
    watcher = Watcher(tmp_path)
    watcher.look(after=5000)
    assert (watcher.pushes, watcher.commands) == ([("raised", "stall")], [])


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize(("age", "code"), [(600, 0), (6 * 3600, 1)])
def test_a_hang_before_or_after_the_first_row(rlwatch, tmp_path, rows, age, code):
    then = time.time() - age
    start = {"rlwatch": 1, "event": "start", "step": 0, "time": then}
    (log := tmp_path / "rlwatch.jsonl").write_bytes(
        as_json_lines([start, *[{**ROWS[0], "time": then}] * rows])
    )
    os.utime(log, (then, then))
    assert rlwatch("check", tmp_path).returncode == code


def test_a_requeued_job_gets_time_to_start(watcher, log):
    watcher.append(log, "\nLoading the model\n" + bar(0), after=800)
    assert [watcher.look(after=s).state.value for s in (3000, 1000)] == ["running", "stalled"]


def test_times_with_no_zone_do_not_date_a_run(tmp_path):
    def an_hour_off(row):
        return time.strftime("%FT%T", time.localtime(time.time() - 3600 - (50 - row["step"]) * 10))

    (tmp_path / "m.jsonl").write_bytes(as_json_lines(changed(ROWS[:50], 1, timestamp=an_hour_off)))
    run = read(tmp_path).snapshot
    assert (run.state.value, run.progress.seconds_per_step) == (
        "running",
        pytest.approx(10, rel=0.01),
    )


def test_a_checkpoint_from_the_future_hides_no_later_one(tmp_path):
    save_checkpoint(tmp_path, NAN[:50], age=-3600)
    save_checkpoint(tmp_path, NAN[:150], age=7200)
    assert read(tmp_path).snapshot.step == 150


def test_touching_an_abandoned_checkpoint_changes_nothing(tmp_path):
    save_checkpoint(tmp_path, ROWS[:100], age=9000)
    abandoned = save_checkpoint(tmp_path, changed(NAN[:200], 101, reward=0.0), age=8000)
    (tmp_path / "train.log").write_bytes(as_console(ROWS[100:139]))
    watcher = Watcher(tmp_path)
    abandoned.touch()
    assert (watcher.look(after=1).step, watcher.pushes) == (139, [])


@pytest.mark.parametrize("piece", [7, 51])
@pytest.mark.parametrize("recovers", [True, False])
def test_a_log_that_is_copied_over_itself_never_acts(tmp_path, piece, recovers):
    rows = changed(ROWS, 97, 104, grad_norm=math.nan) if recovers else NAN
    (log := tmp_path / "m.jsonl").write_bytes(as_json_lines(rows[:380]))
    watcher = Watcher(tmp_path)
    log.write_bytes(b"")
    for start in range(0, len(rows), piece):
        watcher.append(log, as_json_lines(rows[start : start + piece]), after=3)
    assert (watcher.run.snapshot.step, watcher.commands) == (400, [])


def test_a_dead_run_that_is_copied_in_acts_only_once_it_goes_on(tmp_path):
    (tmp_path / "old").write_bytes(as_json_lines(NAN[:150]))
    (folder := tmp_path / "out").mkdir()
    watcher = Watcher(folder)
    shutil.copy(tmp_path / "old", folder / "m.jsonl")
    assert (watcher.look(after=1).health.word, watcher.commands) == ("critical", [])
    watcher.append(folder / "m.jsonl", as_json_lines(NAN[150:151]))
    assert watcher.commands == ["non-finite"]


def test_a_resume_that_fails_in_its_own_way_acts(watcher, log):
    watcher.append(log, "\n" + bar(0))
    for row in changed(healthy(400, seed=1), 60, grad_norm=math.nan)[50:70]:
        watcher.append(log, step_text(row))
    assert (watcher.run.snapshot.progress.resumes, watcher.commands) == ((51,), ["non-finite"])


def test_a_quotation_before_the_first_row_neither_acts_nor_stays(tmp_path):
    watcher = Watcher(tmp_path)
    watcher.append(log := tmp_path / "train.log", bar(0) + "\n")
    quoted = "".join(f"{{'loss': nan, 'grad_norm': nan, 'epoch': 0.{n}}}\n" for n in range(1, 6))
    watcher.append(log, quoted, after=100)
    for row in ROWS[:3]:
        watcher.append(log, step_text(row))
    assert (watcher.run.snapshot.step, watcher.run.snapshot.alerts, watcher.commands) == (3, (), [])
    assert (
        len(watcher.run.data.store.series["loss"]) == len(read(log).data.store.series["loss"]) == 3
    )


def test_errors_in_teardown_are_no_crash(rlwatch, tmp_path):
    teardown = "(WorkerDict pid=7) Fatal Python error: Segmentation fault\n" + CRASH
    (tmp_path / "train.log").write_bytes(as_verl(ROWS[:100], total=100) + teardown.encode())
    (run,) = json.loads(rlwatch("check", tmp_path, "--json").stdout)["runs"]
    assert (run["state"], run["health"]) == ("finished", "ok")


def test_a_log_that_is_replaced_by_a_longer_copy_sets_off_no_command(watcher, log):
    copy = log.with_name("copy")
    copy.write_bytes(as_console(changed(healthy(400, seed=1), 101, grad_norm=math.nan)[:110]))
    copy.replace(log)
    assert watcher.look(after=1).health.word == "critical"
    assert (watcher.pushes, watcher.commands) == ([("raised", "non-finite")], [])


def test_rows_appended_with_an_old_date_set_off_no_command(watcher, log):
    for row in NAN[100:110]:
        watcher.append(log, step_text(row), clock_error=-7200)
    assert (watcher.pushes, watcher.commands) == ([("raised", "non-finite")], [])


def test_a_job_that_vanishes_is_pushed_but_sets_off_no_command(trainer, follow, webhook, tmp_path):
    job = trainer().start("--output_dir", "out")
    options = ("--notify", webhook.url, "--on-alert", f"touch {tmp_path}/ran", "--stop-on", "stall")
    process = follow(job.out, *options, "--exit-on", "finish")
    wait_until(lambda: "SIGTERM" in process.output(), describe=process.output)
    for step in range(61, 66):
        job.go_to(step)
        time.sleep(0.2)
    job.process.kill()
    assert process.wait(30) == 1
    assert (webhook.titles(), (tmp_path / "ran").exists()) == (["CRITICAL crash"], False)


def test_an_earlier_attempts_log_that_takes_the_lead_again_sets_off_no_command(tmp_path):
    save_checkpoint(tmp_path, ROWS[:10], age=3000)
    old, new = tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    old.write_bytes(as_json_lines(NAN[:110]))
    os.utime(old, (time.time() - 2000,) * 2)
    new.write_bytes(as_json_lines(healthy(50, seed=1)))
    watcher = Watcher(tmp_path)
    assert watcher.run.snapshot.step == 50
    new.write_bytes(as_json_lines(NAN[:105:104]))
    os.utime(new, (time.time() - 2500,) * 2)
    assert watcher.look(after=1).step == 110
    assert (watcher.pushes, watcher.commands) == ([("raised", "non-finite")], [])
