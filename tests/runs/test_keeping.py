"""Keeping a checkpoint from rotation, on real folders."""

import errno
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rlwatch_tui.runs import keeping
from rlwatch_tui.runs.control import RunControl
from rlwatch_tui.runs.keeping import KeepStage
from rlwatch_tui.sources.find.runs import find_runs
from rlwatch_tui.views.resume import resume_of
from tests.support.checkpoints import BLOWN_UP, ROWS, files_in, save
from tests.support.logs import as_json_lines
from tests.support.runs import healthy, read


def keep(folder, step=100):
    run = read(folder).snapshot
    return list(RunControl.keep(run, run.checkpoint_at(step)))


@pytest.fixture
def run(tmp_path):
    save(tmp_path / "run", BLOWN_UP, 100, 150, 200)
    return tmp_path / "run"


@pytest.fixture
def without_links(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)


def test_the_copy_shares_the_files_and_outlives_rotation(run):
    original, copy = run / "checkpoint-100", run / "rlwatch-kept" / "checkpoint-100"
    files, saved_at = files_in(original), original.stat().st_mtime_ns
    (news,) = keep(run)
    assert (news.stage, news.copy.path) == (KeepStage.KEPT, copy)
    assert all((copy / name).samefile(original / name) for name in files)
    # transformers rotates by this time.
    assert original.stat().st_mtime_ns == saved_at
    verdict = read(run).snapshot.verdict
    assert verdict.last_good_checkpoint == original
    assert verdict.way_back == "Go back to checkpoint-100. It is kept in rlwatch-kept/."

    shutil.rmtree(original)
    verdict = read(run).snapshot.verdict
    assert (verdict.last_good_checkpoint, files_in(copy)) == (copy, files)
    assert verdict.way_back == "Go back to rlwatch-kept/checkpoint-100."


def test_check_names_the_copy_once_the_original_is_gone(run, rlwatch):
    keep(run)
    shutil.rmtree(run / "checkpoint-100")
    copy = run / "rlwatch-kept" / "checkpoint-100"
    (report,) = json.loads(rlwatch("check", "--json", run.parent).stdout)["runs"]
    assert report["resume"] == f'trainer.train(resume_from_checkpoint="{copy}")'
    assert [each["step"] for each in report["checkpoints"]] == [100, 150, 200]
    assert report["checkpoints"][0] == {
        "path": str(copy),
        "step": 100,
        "resumable": True,
        "kept_copy": str(copy),
    }
    assert f"\nResume    {report['resume']}\n" in rlwatch("check", run).stdout
    assert f"`{report['resume']}`" in rlwatch("check", "--markdown", run).stdout
    rlwatch("check", run, "--html", run.parent / "page.html")
    assert str(copy) in (run.parent / "page.html").read_text()


def test_a_copy_is_no_run_even_when_nothing_else_is_left(run):
    keep(run)
    for step in (100, 150, 200):
        shutil.rmtree(run / f"checkpoint-{step}")
    assert not any("rlwatch-kept" in path.parts for path in find_runs(run.parent))


def test_a_copy_does_not_hide_the_rotation_of_the_others(run):
    keep(run)
    shutil.rmtree(run / "checkpoint-100")
    save(run, BLOWN_UP, 250)
    saved = read(run).snapshot.saved
    assert [saved.saves_until_deleted(step) for step in (100, 150, 250)] == [None, 1, 3]


def test_a_run_that_resumes_from_a_copy_into_a_new_folder_has_its_history(run):
    copy = keep(run)[-1].copy.path
    resumed = run.with_name("resumed")
    resumed.mkdir()
    (resumed / "args.json").write_text(json.dumps({"resume_from_checkpoint": str(copy)}))
    rows = [{**row, "train_speed(s/it)": 1, "memory(GiB)": 1} for row in BLOWN_UP[100:140]]
    (resumed / "logging.jsonl").write_bytes(as_json_lines(rows))
    snapshot = read(resumed).snapshot
    assert len(snapshot.by_key("reward").series) == 140
    assert resume_of(snapshot).lines == (f"--resume_from_checkpoint {copy}",)
    assert keep(resumed)[-1].stage is KeepStage.ALREADY_KEPT


def test_save_only_model_leaves_nothing_to_resume(run, rlwatch):
    start = {"rlwatch": 1, "event": "start", "step": 0, "settings": {"save_only_model": True}}
    (run / "rlwatch.jsonl").write_bytes(as_json_lines([start, *BLOWN_UP[:200]]))
    (report,) = json.loads(rlwatch("check", "--json", run).stdout)["runs"]
    assert report["resume"].startswith(f'model="{run}/checkpoint-100"  # weights only')
    assert [each["resumable"] for each in report["checkpoints"]] == [False] * 3


def test_several_watchers_at_once_make_one_copy(run):
    snapshot = read(run).snapshot
    start = threading.Barrier(8)

    def keep_at_once(_):
        start.wait()
        return list(RunControl.keep(snapshot, snapshot.checkpoint_at(100)))[-1].stage

    with ThreadPoolExecutor(8) as pool:
        stages = list(pool.map(keep_at_once, range(8)))
    assert (stages.count(KeepStage.KEPT), stages.count(KeepStage.ALREADY_KEPT)) == (1, 7)
    assert sorted(os.listdir(run / "rlwatch-kept")) == [".checkpoint-100.json", "checkpoint-100"]


def test_another_attempts_copy_is_neither_offered_nor_overwritten(run):
    keep(run)
    kept = files_in(run / "rlwatch-kept")
    for step in (100, 150, 200):
        shutil.rmtree(run / f"checkpoint-{step}")
    save(run, [*healthy(300, seed=1)[:136], *BLOWN_UP[136:]], 100, 150)
    assert "is from another attempt; move it away" in keep(run)[-1].text
    assert files_in(run / "rlwatch-kept") == kept
    shutil.rmtree(run / "checkpoint-100")
    assert read(run).snapshot.verdict.last_good_checkpoint is None


def test_something_else_under_its_name_is_left_alone(run):
    (run / "rlwatch-kept" / "checkpoint-100").mkdir(parents=True)
    assert "is no whole checkpoint; move it away" in keep(run)[-1].text
    assert files_in(run / "rlwatch-kept") == {}


def test_only_a_few_are_kept(tmp_path):
    steps = range(10, 70, 10)
    save(tmp_path, ROWS, *steps)
    stages = [keep(tmp_path, step)[-1].stage for step in steps]
    assert stages == [KeepStage.KEPT] * 5 + [KeepStage.FULL]


def test_without_hard_links_it_is_copied(run, without_links):
    copying, kept = keep(run)
    assert (copying.stage, kept.stage) == (KeepStage.COPYING, KeepStage.KEPT)
    assert kept.text.endswith("as a copy, since hard links failed (operation not permitted)")
    assert files_in(kept.copy.path) == files_in(run / "checkpoint-100")


def test_a_copy_never_takes_the_room_of_the_next_save(run, without_links, monkeypatch):
    size = sum(map(len, files_in(run / "checkpoint-100").values()))
    usage = shutil.disk_usage(run)._replace(free=size + 100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    (news,) = keep(run)
    assert news.has_failed
    assert "a copy and the next save need" in news.text
    assert os.listdir(run / "rlwatch-kept") == []


def test_one_that_is_rotated_during_the_copy_leaves_nothing(run, without_links):
    snapshot = read(run).snapshot
    news = RunControl.keep(snapshot, snapshot.checkpoint_at(100))
    assert next(news).stage is KeepStage.COPYING
    (run / "checkpoint-100" / "model.safetensors").unlink()
    assert "the trainer may be deleting it" in list(news)[-1].text
    assert os.listdir(run / "rlwatch-kept") == []


@pytest.mark.parametrize("deleted", ["model.safetensors", "state/rank0.pt", "trainer_state.json"])
def test_one_that_rotation_has_begun_to_delete_is_not_kept(run, deleted, monkeypatch):
    monkeypatch.setattr(keeping, "_QUIET_SECONDS", 0)
    snapshot = read(run).snapshot
    (run / "checkpoint-100" / deleted).unlink()
    (news,) = RunControl.keep(snapshot, snapshot.checkpoint_at(100))
    assert news.has_failed
    assert not (run / "rlwatch-kept").exists()


def test_it_waits_for_a_rank_that_is_still_writing(run, monkeypatch):
    late = [run / "checkpoint-200" / f"rng_state_{rank}.pth" for rank in range(3)]
    snapshot = read(run).snapshot
    late.pop().write_text("state")
    monkeypatch.setattr(time, "sleep", lambda _: late and late.pop().write_text("state"))
    (news,) = RunControl.keep(snapshot, snapshot.checkpoint_at(200))
    assert len(list(news.copy.path.glob("rng_state_*"))) == 3


def test_a_folder_that_cannot_be_made_is_named(run):
    (run / "rlwatch-kept").write_text("")
    (news,) = keep(run)
    assert news.text == f"rlwatch could not keep checkpoint-100: {run}/rlwatch-kept: file exists"
