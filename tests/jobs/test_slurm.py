"""Slurm's scripts, states and faults. `tests/cluster` has the real thing."""

import json
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from rlwatch_tui.alerts.liveness.time_limit import Deadline, time_limit_wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.runs.control import plan_stop
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources.jobs.provider import Wanted
from rlwatch_tui.sources.slurm import queue
from rlwatch_tui.sources.slurm.commands import Record
from rlwatch_tui.sources.slurm.places import consoles_of
from rlwatch_tui.sources.slurm.script import UNKNOWN, launches
from rlwatch_tui.store.history import History
from rlwatch_tui.store.slurm import SlurmJob
from tests.support.fake_slurm import FakeSlurm
from tests.support.machine import Watch
from tests.support.runs import healthy, save_checkpoint
from tests.support.waiting import wait_until

ROWS = healthy(60)
TASK = Record(
    SlurmJob("5_2", "lr", "RUNNING"), "9", Path("/w"), "5", "2", command="j.sh 3e-6", user="u"
)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    return FakeSlurm(tmp_path, monkeypatch)


@pytest.fixture
def check(rlwatch):
    return lambda *words: json.loads(rlwatch("check", "--json", *words).stdout)


def print_rows(slurm, number=7, rows=ROWS, before="", after=""):
    text = before + "".join(f"{row}\n" for row in rows) + after
    (slurm.folder / f"slurm-{number}.out").write_text(text)


@contextmanager
def watching():
    wanted = Wanted(attach=True, listed=True, slurm=True)
    with Monitor(RunSet([], watching=True, wanted=wanted)) as monitor:
        watch = Watch(monitor)
        watch.until(lambda run: run.step and run.job and run.job.is_proven)
        yield watch


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("slurm-%j.out", "/w/slurm-9.out"),
        ("/logs/%x-%A_%3a.log", "/logs/lr-5_002.log"),
        ("%u/100%%.out", "/w/u/100%.out"),
    ],
)
def test_the_output_path_is_expanded(pattern, name):
    assert consoles_of(TASK._replace(outputs=(pattern,))) == [Path(name)]


@pytest.mark.parametrize(
    ("script", "folder", "output"),
    [
        ("srun -n 2 python train.py \\\n  --output_dir a # it's here", "/w", "a"),
        (
            'export OUT="r/$SLURM_JOB_NAME"\ncd sub && torchrun t.py --out ${OUT}_$1',
            "/w/sub",
            "r/lr_3e-6",
        ),
        ("L=(a b c)\npython t.py --out ${L[$SLURM_ARRAY_TASK_ID]} > x.log 2>&1", "/w", "c"),
        ('srun bash -c "python t.py --out ${DIR:-d}/$SLURM_JOB_ID"', "/w", "d/9"),
        ("python t.py --out r/$(date +%s)", "/w", f"r/{UNKNOWN}"),
        ("pip install trl\necho python train.py\nuv run trl grpo --out e", "/w", "e"),
    ],
)
def test_a_script_is_read_without_running_it(script, folder, output):
    (launch,) = launches(script, TASK)
    command = launch.command
    named = command[command.index("--out" if "--out" in command else "--output_dir") + 1]
    assert (launch.folder, named, launch.is_repeated) == (Path(folder), output, False)


@pytest.mark.parametrize(
    ("state", "ours", "words"),
    [
        ("CANCELLED", "stopped", "reward rose"),
        ("COMPLETED", "finished", "reward rose"),
        ("TIMEOUT", "crashed", "a longer --time"),
        ("OUT_OF_MEMORY", "crashed", "--mem"),
        ("NODE_FAIL", "crashed", "--exclude"),
        ("PREEMPTED", "crashed", "--requeue"),
        ("PENDING", "waiting", "pending"),
        ("SUSPENDED", "waiting", "suspended"),
    ],
)
def test_slurms_state_is_a_fact(slurm, check, state, ours, words):
    line = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T10:00:00 ***\n"
    print_rows(slurm, after=line * (state != "COMPLETED"))
    slurm.set(squeue=[slurm.job(State=state)])
    (run,) = check("--slurm")["runs"]
    assert (run["state"], run["slurm"]["state"], run["process"]) == (ours, state, None)
    assert words in " ".join([run["summary"], *run["advice"]])


def test_a_failed_job_is_blamed_on_its_own_error_and_other_work_comes_last(slurm, check):
    error = 'Traceback (most recent call last):\n  File "t.py", line 1, in <module>\nKeyError: 1\n'
    for number in (7, 8):
        print_rows(slurm, number, rows=(), after=error)
    jobs = [slurm.job(8, "python tokenize.py", State="FAILED", Name="a"), slurm.job(State="FAILED")]
    slurm.set(squeue=[*jobs, slurm.job(9, State="PENDING", Reason="Priority", NodeList="")])
    runs = check("--slurm")["runs"]
    assert [(run["slurm"]["job"], run["health"]) for run in runs] == [
        ("7", "critical"),
        ("9", "unknown"),
        ("8", "unknown"),
    ]
    assert "KeyError" in runs[0]["summary"]
    assert runs[1]["summary"] == "Slurm job 9: pending (Priority)."


@pytest.mark.parametrize(
    "before", ["output_dir=deep/er/a/b/c,\n", ""], ids=["log", "working folder"]
)
def test_a_folder_that_the_script_does_not_name_is_found(slurm, check, before):
    folder = slurm.folder / ("deep/er/a/b/c" if before else "c")
    save_checkpoint(folder, ROWS[:50])
    print_rows(slurm, before=before)
    slurm.set(squeue=[slurm.job(script="python train.py", EndTime=int(time.time()) + 9999)])
    (run,) = check("--slurm")["runs"]
    assert (run["path"], run["step"]) == (str(folder), 60)


def test_a_job_whose_run_a_later_one_took_up_is_no_run_of_its_own(slurm, check):
    save_checkpoint(slurm.folder / "out", ROWS)
    slurm.set(squeue=[slurm.job(6, State="TIMEOUT"), slurm.job(7)])
    (run,) = check("--slurm")["runs"]
    assert (run["slurm"]["job"], run["cause"]) == ("7", None)


def test_the_accounting_gives_jobs_that_have_left_the_queue(slurm, check):
    print_rows(slurm)
    print_rows(slurm, 77, ROWS[:9])
    slurm.set(sacct=[slurm.job(State="CANCELLED by 1000")])
    (run,) = check("--job", "7")["runs"]
    assert (run["state"], run["step"]) == ("stopped", 60)
    assert check("--job", "8")["errors"][0]["message"] == "Slurm knows no such job of yours"


def test_a_failing_slurm_is_an_error_only_if_its_jobs_were_asked_for(slurm, check):
    print_rows(slurm)
    slurm.set(squeue=None)
    assert "Unable to contact" in check("--slurm")["errors"][0]["message"]
    assert check(slurm.folder / "slurm-7.out")["errors"] == []


def test_many_jobs_take_one_query(slurm):
    for number in range(7, 12):
        print_rows(slurm, number)
    slurm.set(squeue=[slurm.job(number) for number in range(7, 12)])
    with watching() as watch:
        print_rows(slurm, rows=healthy(70))
        wait_until(lambda: any(run.step == 70 for run in watch.monitor.snapshots))
    assert [len(slurm.calls(name)) for name in ("squeue", "sacct", "scontrol")] == [1, 1, 0]


def test_a_slurm_that_hangs_or_fails_holds_up_nothing(slurm, monkeypatch):
    monkeypatch.setattr(queue, "QUERY_SECONDS", 0.2)
    print_rows(slurm)
    slurm.set(squeue=[slurm.job()])
    with watching() as watch:
        slurm.set(squeue=None)
        wait_until(lambda: "Unable to contact" in str(watch.monitor.failures))
        slurm.set(delay=8)
        print_rows(slurm, rows=[*ROWS, *({**ROWS[0], "step": n} for n in range(61, 71))])
        watch.until(lambda run: run.step == 70)
        assert watch.run.state.value == "running"


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"script": "python train.py --out a &\npython train.py --out b"}, "other runs"),
        ({"script": "seq 3 | xargs -n 1 python train.py --seed"}, "other runs"),
        ({"script": "for s in 1 2; do python train.py --seed $s; done"}, "other runs"),
        ({"Command": "(null)"}, "cannot be read"),
    ],
)
def test_a_job_that_may_train_more_is_not_cancelled(slurm, fields, why):
    print_rows(slurm)
    slurm.set(squeue=[slurm.job(**fields)])
    with watching() as watch:
        ((stage, text),) = watch.stop()
    assert (stage, why in text, slurm.calls("scancel")) == ("failed", True, [])


def test_an_interactive_allocation_is_never_the_runs_job(slurm, check):
    print_rows(slurm)
    slurm.set(squeue=[slurm.job(BatchFlag=0, Command="bash")])
    assert check(slurm.folder / "slurm-7.out")["runs"][0]["slurm"] is None


@pytest.mark.parametrize("change", ["requeued", "another run"])
def test_the_proof_is_taken_again_before_a_cancel(slurm, change):
    print_rows(slurm)
    save_checkpoint(slurm.folder / "out", ROWS[:50])
    job = slurm.job(EndTime=int(time.time()) + 9999)
    slurm.set(squeue=[job])
    with watching() as watch:
        watch.until(lambda run: plan_stop(run).means)
        if change == "requeued":
            slurm.set(squeue=[{**job, "StartTime": int(time.time()), "RestartCnt": 1}])
        else:
            save_checkpoint(slurm.folder / "second", ROWS[:50])
        assert ([stage for stage, _ in watch.stop()], slurm.calls("scancel")) == (["failed"], [])


@pytest.mark.parametrize(
    ("deadline", "said"),
    [
        (
            Deadline(36000, 86400, 1000, 400, 0),
            "loses 300 steps since the save at step 400, about 5h00m.",
        ),
        (Deadline(36000, 86400, 1000, None, 0), "That loses 700 steps with no save, about 11h40m."),
        (Deadline(36000, 86400, 1000, 10, 100), None),
        (Deadline(36000, 86400, 600, 400, 0), None),
        (Deadline(80000, 86400, 9000, None, 0), None),
    ],
)
def test_the_time_limit_warns_only_if_much_would_be_lost(deadline, said):
    wording = time_limit_wording(deadline, 60, Past(History(), 100), is_on=False)
    assert wording.message.endswith(said) if said else wording is None
