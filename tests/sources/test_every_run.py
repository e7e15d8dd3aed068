"""Every run is shown, or a notice says that it is not."""

import json
import math
import shutil

import pytest

from rlwatch_tui.cli import main
from rlwatch_tui.runs import search
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources.find import logs, runs, trackers, wandb_folder
from tests.sources.test_parallel_runs import CRASH, write
from tests.sources.test_wandb import runs_under, write_run
from tests.support.formats import write_log
from tests.support.logs import as_console, as_json_lines, as_wandb
from tests.support.runs import changed, column, dead, expected, healthy, read, save_checkpoint
from tests.support.waiting import wait_until

ROWS = healthy(60)
SAVES_TO_OUT = {"output_dir": "out"}


def three_wandb_runs(project):
    (project / "out").mkdir()
    for day, name in enumerate(["first", "second", "third"], 1):
        rows = dead(ROWS, 20) if name == "second" else healthy(60, seed=day)
        data = as_wandb(rows, name=name, config=SAVES_TO_OUT, start=1.7e9 + day * 1e5)
        write_run(project, data, name, f"2026010{day}_120000")


def test_wandb_runs_that_share_an_output_folder_are_each_shown(tmp_path):
    three_wandb_runs(tmp_path)
    assert runs_under(tmp_path) == {"first": "ok", "second": "critical", "third": "ok"}
    save_checkpoint(tmp_path / "out", healthy(60, seed=3)[:50])
    assert runs_under(tmp_path) == {"first": "ok", "second": "critical", "out": "ok"}
    run = read(tmp_path / "out")
    assert column(run) == expected(healthy(60, seed=3))
    assert "left out 2 earlier W&B runs" in run.snapshot.problems[0].cause


def test_a_wandb_run_that_resumes_another_is_shown_with_it(tmp_path):
    (tmp_path / "out").mkdir()
    write_run(tmp_path, as_wandb(ROWS[:40], config=SAVES_TO_OUT))
    resumed = as_wandb(ROWS[30:], config=SAVES_TO_OUT, start=1.71e9)
    write_run(tmp_path, resumed, "def", "20260102_120000")
    assert runs_under(tmp_path) == {"out": "ok"}


def test_a_hidden_wandb_folder(tmp_path):
    three_wandb_runs(tmp_path)
    (tmp_path / "wandb").rename(tmp_path / ".wandb")
    assert len(runs_under(tmp_path)) == len(runs_under(tmp_path / ".wandb")) == 3
    assert column(read(tmp_path / "out")) == expected(healthy(60, seed=3))


@pytest.mark.parametrize("name", ["slurm-{}.out", "grpo_8123{}.out", "train.sh.o{}"])
def test_each_job_of_a_scheduler_is_shown_however_long_ago_it_ran(tmp_path, name):
    jobs = [as_console(dead(ROWS, 20)), CRASH, as_console(healthy(60, seed=1)), as_console(ROWS)]
    for number, data in enumerate(jobs):
        write(tmp_path / name.format(number), data, age=9000 - 3000 * number)
    healths = runs_under(tmp_path)
    assert list(healths) == [name.format(number) for number in range(4)]
    assert (healths[name.format(0)], healths[name.format(3)]) == ("critical", "ok")


def test_a_job_that_resumes_another_is_shown_with_it(tmp_path):
    write(tmp_path / "slurm-1.out", as_console(ROWS[:40]), age=3000)
    write(tmp_path / "slurm-2.out", as_console(ROWS[30:]))
    assert runs_under(tmp_path) == {tmp_path.name: "ok"}


def test_jobs_with_the_same_seed_are_each_shown(tmp_path):
    for number in range(3):
        write(tmp_path / f"slurm-{number}.out", as_console(ROWS), age=30 - number)
    assert len(runs_under(tmp_path)) == 3


@pytest.mark.parametrize(
    "logs_of_runs",
    [
        [[{"step": s, "reward": run + s / 100} for s in range(1, 30)] for run in range(3)],
        [changed(ROWS, 1, reward=run) for run in range(3)],
        [ROWS, changed(ROWS, 30, grad_norm=math.nan)],
    ],
    ids=["one key", "one key differs", "one turns NaN"],
)
def test_logs_side_by_side_are_runs_however_little_they_differ(tmp_path, logs_of_runs):
    for number, rows in enumerate(logs_of_runs):
        write(tmp_path / f"lr{number}.jsonl", as_json_lines(rows), age=10 - number)
    assert len(runs_under(tmp_path)) == len(logs_of_runs)


def test_a_run_whose_only_log_is_in_its_log_folder(tmp_path):
    for name in "ab":
        write_log(tmp_path / name / "logs", "jsonl", ROWS)
    assert runs_under(tmp_path) == {"a": "ok", "b": "ok"}


def test_a_run_that_lies_too_deep_is_named(tmp_path, capsys):
    sweep(tmp_path, 2)
    write_log(tmp_path / "a/b/c/data", "jsonl", [{"prompt": "2 + 2"}])
    assert checked(tmp_path) == 0
    save_checkpoint(tmp_path / "a/b/c/d/e", ROWS)
    assert checked(tmp_path) == 2
    assert "left out a/b/c/d/e" in capsys.readouterr().out


def sweep(folder, count):
    for number in range(count):
        write_log(folder / f"r{number}", "jsonl", ROWS)
    return folder


def checked(folder):
    """As `check` does, but in this process, where the limits can be lowered."""
    return main(["check", str(folder), "--json"])


def test_the_last_run_within_the_limit_is_kept(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(search, "MOST_RUNS", 4)
    assert checked(sweep(tmp_path, 4)) == 0
    assert len(json.loads(capsys.readouterr().out)["runs"]) == 4


@pytest.mark.parametrize(
    ("module", "limit", "words"),
    [(search, "MOST_RUNS", "first 4 runs"), (runs, "_MAX_FOLDERS", "first 4 folders")],
)
def test_a_search_that_reaches_a_limit_says_so(tmp_path, monkeypatch, capsys, module, limit, words):
    monkeypatch.setattr(module, limit, 4)
    assert checked(sweep(tmp_path, 5)) == 2
    report = json.loads(capsys.readouterr().out)
    assert (len(report["runs"]), words in report["errors"][0]["message"]) == (4, True)
    with Monitor(RunSet([tmp_path], watching=True)) as monitor:
        wait_until(lambda: any(words in str(run.problems) for run in monitor.snapshots))


def test_too_many_wandb_runs_are_an_error(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(wandb_folder, "MOST_WANDB_RUNS", 2)
    three_wandb_runs(tmp_path)
    assert checked(tmp_path / "wandb") == 2
    assert {run["name"] for run in json.loads(capsys.readouterr().out)["runs"]} == {
        "second",
        "third",
    }
    write_log(tmp_path / "other", "jsonl", ROWS)
    assert "looked at only the newest" in read(tmp_path / "other").snapshot.problems[0].cause


def test_too_many_files_or_attempts_get_a_notice(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_MAX_FILES", 2)
    monkeypatch.setattr(trackers, "_MAX_ATTEMPTS", 2)
    (tmp_path / "out").mkdir()
    for day in range(3):
        (tmp_path / "out" / f"notes{day}.txt").write_text("To do\n")
        data = as_wandb(ROWS[20 * day :][:20], config=SAVES_TO_OUT)
        write_run(tmp_path, data, at=f"2026010{day}_120000")
    files, attempts = sorted(each.cause for each in read(tmp_path / "out").snapshot.problems)[::-1]
    assert ("likeliest 2 of its files" in files, "last 2 attempts" in attempts) == (True, True)


def resumed_in_a_new_folder(output, checkpoint):
    """As ms-swift does it."""
    save_checkpoint(output / "v0", ROWS[:30], age=900, max_steps=45)
    save_checkpoint(output / "v0", dead(ROWS, 31)[:45], age=600, max_steps=45)
    (output / "v1").mkdir()
    settings = {"resume_from_checkpoint": str(checkpoint), "max_steps": 500, "save_steps": 10}
    (output / "v1/args.json").write_text(json.dumps(settings))
    rows = [{**row, "memory(GiB)": 9, "train_speed(s/it)": 1} for row in ROWS[30:]]
    (output / "v1/logging.jsonl").write_bytes(as_json_lines(changed(rows, 33, grad_norm=math.nan)))
    return output / "v1"


@pytest.mark.parametrize("is_relative", [False, True])
def test_a_resume_into_a_new_folder_keeps_its_history(tmp_path, is_relative):
    checkpoint = tmp_path / "output/v0/checkpoint-30"
    named = checkpoint.relative_to(tmp_path) if is_relative else checkpoint
    folder = resumed_in_a_new_folder(tmp_path / "output", named)
    run = read(folder)
    assert (column(run), run.data.resumes) == (expected(ROWS), (31,))
    assert (run.snapshot.progress.max_steps, run.snapshot.problems) == (500, ())
    assert run.snapshot.verdict.last_good_checkpoint == checkpoint
    assert run.snapshot.verdict.way_back == "Go back to checkpoint-30."
    shutil.rmtree(checkpoint)
    run = read(folder)
    assert (column(run), run.snapshot.verdict.last_good_checkpoint) == (expected(ROWS), None)
    shutil.rmtree(checkpoint.parent)
    assert "steps up to 30 are missing" in read(folder).snapshot.problems[0].cause


@pytest.mark.parametrize("named", ["{}/v0/last", "/moved/output/v0/checkpoint-30"])
def test_a_resume_from_a_link_or_a_moved_folder(tmp_path, named):
    folder = resumed_in_a_new_folder(tmp_path, named.format(tmp_path))
    (tmp_path / "v0/last").symlink_to("checkpoint-30")
    (folder / "logging.jsonl").write_bytes(as_json_lines(ROWS[30:]))
    assert column(read(folder)) == expected(ROWS)
