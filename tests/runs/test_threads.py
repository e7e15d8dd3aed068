"""Reading, looking at jobs and judging are apart, so that none can hold up another."""

import builtins
import io
import math
import os
import pickle
import posix
import sys
import threading
import time
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path

import pytest

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.alerts.rules.non_finite import NonFinite
from rlwatch_tui.config.config import Config, Delivery
from rlwatch_tui.notify.dispatcher import Dispatcher
from rlwatch_tui.runs import reader
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources.formats.json_lines import JsonLinesSource
from rlwatch_tui.sources.jobs.provider import Wanted
from rlwatch_tui.store.series import SeriesView
from tests.support.logs import as_json_lines
from tests.support.recorded import NAMES
from tests.support.runs import changed, healthy, read
from tests.support.waiting import wait_until

pytestmark = pytest.mark.thorough

ROWS = changed(healthy(150), 101, grad_norm=math.nan)
QUICK_STALL = Config(thresholds={"stall": {"least_seconds": 1, "gaps": 0.01}})


@pytest.fixture(autouse=True)
def _quick_reader(monkeypatch):
    monkeypatch.setattr(reader, "RESCAN_SECONDS", 0.1)
    monkeypatch.setattr(reader, "PATIENCE_SECONDS", 0.5)


def append(folder, rows):
    folder.mkdir(exist_ok=True)
    with (folder / "metrics.jsonl").open("ab") as log:
        log.write(as_json_lines(rows))


def run_in(monitor, folder):
    return next(run for run in monitor.snapshots if run.path == folder)


@pytest.fixture
def hang(monkeypatch):
    """Makes every look at a folder or its files block, as on a hung mount, until it is released."""
    hung, released = [], threading.Event()

    def hanging(call):
        def guarded(path=".", *arguments, **options):
            if any(str(path).startswith(str(folder)) for folder in hung):
                released.wait()
            return call(path, *arguments, **options)

        return guarded

    for name in ("stat", "lstat", "listdir", "scandir"):
        monkeypatch.setattr(os, name, hanging(getattr(os, name)))

    def start(folder):
        hung.append(folder)
        return released.set

    yield start
    released.set()


def test_a_hung_mount_holds_up_no_other_run(tmp_path, hang):
    stuck, other = tmp_path / "stuck", tmp_path / "other"
    append(stuck, ROWS[:50])
    append(other, ROWS[:100])
    with Monitor(RunSet([stuck, other], watching=True, wanted=Wanted(attach=True))) as monitor:
        wait_until(lambda: monitor.ready)
        release = hang(stuck)
        wait_until(lambda: "does not answer" in str(run_in(monitor, stuck).problems))
        assert run_in(monitor, stuck).health.word == "unknown"
        append(other, ROWS[100:])
        wait_until(lambda: run_in(monitor, other).health.word == "critical")
        release()
        wait_until(lambda: run_in(monitor, stuck).health.word == "ok")


def test_a_mount_that_hangs_from_the_start_holds_up_no_other_run(tmp_path, hang):
    stuck = [tmp_path / f"stuck-{number}" for number in range(5)]
    append(tmp_path / "other", ROWS)
    hang(tmp_path / "stuck")
    with Monitor(RunSet([*stuck, tmp_path / "other"], watching=True)) as monitor:
        wait_until(lambda: monitor.ready)
    assert [run.health.word for run in monitor.snapshots] == [*["unknown"] * 5, "critical"]


def test_a_run_whose_read_hangs_stalls_but_sets_off_no_command(tmp_path, hang, webhook):
    append(folder := tmp_path / "run", ROWS[:50])
    monitor = Monitor(RunSet([folder], config=QUICK_STALL, watching=True))
    delivery = Delivery(urls=(webhook.url,), command=f"touch {tmp_path}/ran")
    with monitor:
        wait_until(lambda: monitor.ready)
        for step in (51, 52, 53):
            append(folder, [ROWS[step - 1]])
            wait_until(lambda step=step: monitor.snapshots[0].step == step)
        dispatcher = Dispatcher(monitor, delivery)
        hang(folder)
        wait_until(lambda: webhook.messages)
        dispatcher.finish(10)
    (run,) = monitor.snapshots
    assert (run.state.value, run.verdict.cause.current) == ("stalled", Severity.CRITICAL)
    assert "Its log cannot be read" in webhook.messages[0]["message"]
    assert not (tmp_path / "ran").exists()


def test_a_long_first_read_holds_up_no_other_runs_alert(tmp_path, monkeypatch):
    long, other = tmp_path / "long", tmp_path / "other"
    append(long, ROWS[:100])
    append(other, ROWS[:100])
    may_end, poll = threading.Event(), JsonLinesSource.poll

    def slow_poll(source, progress):
        while source.path.parent == long and not may_end.wait(0.01):
            progress(0.5)
        return poll(source, progress)

    monkeypatch.setattr(JsonLinesSource, "poll", slow_poll)
    with Monitor(RunSet([long, other], watching=True)) as monitor:
        wait_until(lambda: run_in(monitor, other).health.word == "ok")
        append(other, ROWS[100:])
        wait_until(lambda: run_in(monitor, other).health.word == "critical")
        assert (run_in(monitor, long).logs.loading, monitor.ready) == (0.5, False)
        may_end.set()
        wait_until(lambda: monitor.ready)
    assert run_in(monitor, long).health.word == "ok"


def test_judging_a_long_run_holds_up_no_other_runs_alert(tmp_path, monkeypatch):
    monkeypatch.setattr("rlwatch_tui.alerts.engine._ROWS_BETWEEN_PAUSES", 5)
    long, other = tmp_path / "long", tmp_path / "other"
    append(long, healthy(5000))
    append(other, ROWS)
    may_end, judge = threading.Event(), NonFinite.judge

    def slow_judge(rule, past):
        if past.step > len(ROWS):
            may_end.wait(0.01)
        return judge(rule, past)

    monkeypatch.setattr(NonFinite, "judge", slow_judge)
    with Monitor(RunSet([long, other], watching=True)) as monitor:
        wait_until(lambda: run_in(monitor, other).health.word == "critical")
        assert run_in(monitor, long).logs.loading is not None
        may_end.set()
        wait_until(lambda: run_in(monitor, long).step == 5000)


def test_the_monitor_thread_makes_no_file_or_process_call(tmp_path, trainer, recorded):
    job = trainer().start("--output_dir", "out", "--dies-at", 70)
    paths = [job.out, recorded("kl-blowup").parent, tmp_path / "missing"]
    modules = ("posix", "_io", "io", "_posixsubprocess", "_socket", "psutil._psutil_linux")
    harmless = {os.fspath, os.getpid, io.StringIO}
    # Newer Pythons take a path's text apart in C.
    harmless |= {getattr(posix, name, None) for name in ("_path_splitroot_ex", "_path_normpath")}
    calls = []

    def note(frame, event, function):
        is_outside = function is builtins.open or getattr(function, "__module__", "") in modules
        if event == "c_call" and is_outside and function not in harmless:
            calls.append(f"{function.__name__} from {frame.f_code.co_filename}")

    monitor = Monitor(RunSet(paths, watching=True, wanted=Wanted(attach=True)))
    Dispatcher(monitor, Delivery(command="true", stop_rules=("non-finite",)))
    watch = monitor._watch
    monitor._thread._target = lambda: (sys.setprofile(note), watch())
    with monitor:
        wait_until(lambda: run_in(monitor, job.out).job)
        job.go_to(100)
        wait_until(lambda: run_in(monitor, job.out).health.word == "critical")
        job.process.kill()
        job.process.wait()
        wait_until(lambda: not run_in(monitor, job.out).job.alive)
    assert (calls, monitor.failures) == ([], ())
    assert_plain(run_in(monitor, job.out))


def assert_plain(value, where="value"):
    """Only data is inside, and no callable or object of a reader's or a rule's."""
    if isinstance(value, dict):
        parts = [*value.items(), *((key, key) for key in value)]
    elif hasattr(value, "_asdict"):
        parts = value._asdict().items()
    elif is_dataclass(value):
        assert type(value).__dataclass_params__.frozen, where
        parts = [(each.name, getattr(value, each.name)) for each in fields(value)]
    elif isinstance(value, (tuple, list, frozenset)):
        parts = enumerate(value)
    else:
        is_plain = isinstance(value, (str, bytes, int, float, Path, Enum, type(None)))
        assert is_plain or type(value) is SeriesView, f"{where} is a {type(value)}"
        parts = ()
    for name, part in parts:
        assert_plain(part, f"{where}.{name}")


def assert_pickles(path):
    run = read(path)
    for value in (run.data, run.snapshot):
        assert_plain(value)
        copy = pickle.loads(pickle.dumps(value))
        assert copy == value or "nan" in repr(value)
    assert pickle.loads(pickle.dumps(run.data)).store == run.data.store


@pytest.mark.parametrize("name", NAMES)
def test_data_and_snapshots_are_plain_and_pickle(recorded, name):
    assert_pickles(recorded(name))


@pytest.mark.parametrize("then", [ROWS[100:], healthy(80, seed=1)[50:]], ids=["rows", "resume"])
def test_data_and_snapshots_stay_as_they_were_when_the_run_goes_on(tmp_path, then):
    append(tmp_path, ROWS[:100])
    run = read(tmp_path)
    held = (run.data, run.snapshot)
    copy = pickle.loads(pickle.dumps(held))
    append(tmp_path, then)
    assert run.refresh(time.time())
    assert held == copy
