"""Many runs are read in several processes, with the same result as in one."""

import json
import os

import pytest

import rlwatch_tui
from rlwatch_tui.runs.pool import in_children
from tests.support.agents import write_agent_run
from tests.support.logs import WRITERS
from tests.support.runs import dead, healthy

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def test_a_mixed_sweep_gives_the_same_report(rlwatch, recorded, tmp_path):
    for name in ("kl-blowup", "with-eval", "nan-crash"):
        sweep = recorded(name).parent
    write_agent_run(sweep / "agents", dies_at=15, steps=25)
    for seed, kind in enumerate(("jsonl", "csv", "log", "jsonl")):
        (sweep / f"run-{seed}").mkdir()
        (sweep / f"run-{seed}/train.{kind}").write_bytes(WRITERS[kind](dead(healthy(90, seed), 60)))
    (sweep / "jobs").mkdir()
    for job in (101, 102):
        (sweep / f"jobs/slurm-{job}.out").write_bytes(WRITERS["log"](healthy(40, job)))
    paths = (sweep, tmp_path / "none")
    report = json.loads(rlwatch("check", "--json", *paths).stdout)
    assert (len(report["runs"]), len(report["errors"])) == (10, 1)
    assert report == rlwatch_tui.check(*paths)


def test_the_work_is_done_in_children():
    assert os.getpid() not in set(in_children(lambda _: os.getpid(), 8)) - {None}
    assert list(in_children(lambda index: index * index, 4)) == [0, 1, 4, 9]


def test_what_a_child_that_died_did_not_do_is_left_to_the_caller():
    results = list(in_children(lambda index: os._exit(1) if index == 2 else index, 6))
    assert (len(results), results[2]) == (6, None)
