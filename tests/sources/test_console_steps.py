"""The steps of rows that state none: from the console alone, and beside a log that states them."""

import os
import random
import shutil
import time

import pytest

from rlwatch_tui.config.config import DEFAULTS
from tests.support.logs import as_json_lines, bar, printed
from tests.support.printing import WIPE, Job
from tests.support.recorded import last_state
from tests.support.runs import column, dead, expected, healthy, read, save_checkpoint
from tests.support.watcher import Watcher

ROWS = healthy(40, every=5)


def causes(run):
    return [problem.cause for problem in run.snapshot.problems]


def roughly(pairs):
    return [(step, pytest.approx(value, rel=1e-3)) for step, value in pairs]


def write(path, data, age=0):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    os.utime(path, (time.time() - age,) * 2)
    return path


def random_job(seed):
    rng = random.Random(seed)
    resumed_from = rng.choice((0, 0, 37, 50))
    return Job(
        steps=resumed_from + rng.choice((40, 100)),
        logging_steps=rng.choice((1, 1, 2, 5, 10)),
        logs_first_step=rng.random() < 0.25,
        eval_steps=rng.choice((None, 10, 12, 25)),
        steps_per_epoch=rng.choice((30, 500, 9000)),
        resumed_from=resumed_from,
        version=rng.choice((4, 5)),
        buffers_stdout=rng.random() < 0.5,
        launcher=rng.choice(("", "srun", "srun -l")),
        seed=seed,
    )


@pytest.mark.parametrize(("name", "rows"), [("plain", 83), ("labelled", 21)])
def test_a_real_job_under_srun_has_every_row_at_its_step(recorded, name, rows):
    folder = recorded(f"srun/{name}")
    console = read(folder / "slurm-1.out")
    exact = read(last_state(folder))
    assert len(column(console)) == rows
    for key in {"grad_norm", "eval_reward"} & exact.data.store.series.keys():
        assert column(console, key) == roughly(column(exact, key))
    assert causes(console) == []


def test_a_newer_console_given_apart_leaves_the_exact_logs_in_use(recorded, tmp_path):
    folder = recorded("srun/plain")
    console = shutil.move(folder / "slurm-1.out", tmp_path / "slurm-1.out")
    exact = column(read(folder))
    os.utime(console)
    run = read(folder, log=console)
    verdict = run.snapshot.verdict
    assert column(run) == exact
    assert (verdict.cause.onset_step, verdict.last_good_checkpoint.name) == (70, "checkpoint-50")


@pytest.mark.parametrize("with_callback", [False, True])
def test_followed_under_srun_an_alert_is_raised_once(recorded, tmp_path, with_callback):
    source = recorded("srun/plain")
    folder = tmp_path / "run"
    folder.mkdir()
    console = write(tmp_path / "slurm-1.out", b"")
    opening, *logged = (source / "rlwatch.jsonl").read_bytes().splitlines(keepends=True)
    if with_callback:
        write(folder / "rlwatch.jsonl", opening)
    watcher = Watcher(folder, log=console)
    for line in (source / "slurm-1.out").read_bytes().splitlines(keepends=True):
        if with_callback and b"{'loss'" in line:
            watcher.append(folder / "rlwatch.jsonl", logged.pop(0), after=0.1)
        if b"{'loss'" in line or b"%|" in line:
            watcher.append(console, line, after=0.1)
    alerts = [alert for alert in watcher.run.snapshot.alerts if alert.rule == "zero-std"]
    assert [alert.onset_step for alert in alerts] == [70]
    assert [kind for kind, _ in watcher.pushes] == ["raised"]


def check_steps(tmp_path, seed):
    job = random_job(seed)
    run = read(write(tmp_path / "train.log", job.console()))
    true_steps = expected(job.rows(), "num_tokens")
    assert [true for _, true in column(run, "num_tokens")] == [step for step, _ in true_steps], job
    if causes(run):
        # The marks can fit the interval of the evaluations as well as that of the rows.
        assert "steps are estimated" in causes(run)[0], job
        assert job.eval_steps % job.logging_steps, job
        return
    assert column(run, "num_tokens") == true_steps, job
    if job.eval_steps:
        # An epoch of two decimals can place an evaluation only between two rows.
        found = column(run, "eval_num_tokens")
        assert [true for _, true in found] == [
            step for step, _ in expected(job.rows(), "eval_loss")
        ]
        assert all(abs(step - true) < job.logging_steps for step, true in found), job


@pytest.mark.parametrize("seed", range(25))
def test_steps_are_exact_in_whatever_order_the_two_streams_come(tmp_path, seed):
    check_steps(tmp_path, seed)


@pytest.mark.thorough
def test_many_orders_of_the_two_streams(tmp_path):
    for seed in range(25, 400):
        check_steps(tmp_path, seed)


def test_a_buffered_log_has_its_final_steps_while_it_grows(tmp_path):
    job = Job(steps=300, logging_steps=5, version=4, steps_per_epoch=9000, buffers_stdout=True)
    data = job.console()
    for size in range(len(data) // 2, len(data), 2500):
        pairs = column(read(write(tmp_path / "train.log", data[:size])), "num_tokens")
        assert len(pairs) >= data[:size].count(b"}\n")
        assert all(step == true for step, true in pairs)


def test_a_bar_that_was_seen_to_start_places_the_first_row(tmp_path):
    text = f"{bar(0)}\n{bar(1)}\n"
    for row in healthy(60):
        text += printed(row)
        if row["step"] % 6 == 0:
            text += bar(row["step"] + 1) + "\n"
    steps = [step for step, _ in column(read(write(tmp_path / "train.log", text)))]
    assert steps == list(range(1, 61))


@pytest.mark.parametrize("logged", [slice(0, 25), slice(0, 40)], ids=["behind", "ahead"])
@pytest.mark.parametrize("shown", [slice(0, 35), slice(10, 35)], ids=["whole", "its end"])
def test_a_log_that_states_its_steps_corrects_a_guess(tmp_path, logged, shown):
    write(tmp_path / "metrics.jsonl", as_json_lines(ROWS[logged]), age=60)
    write(tmp_path / "train.log", "".join(map(printed, ROWS[shown])))
    pairs = column(read(tmp_path))
    assert pairs[: logged.stop] == expected(ROWS[logged])
    assert pairs == roughly(expected(ROWS[: max(logged.stop, shown.stop)]))


def test_a_log_that_states_its_steps_wins_over_a_bar(tmp_path):
    job = Job(steps=80)
    from_zero = [{**row, "step": row["step"] - 1} for row in job.rows()]
    write(tmp_path / "metrics.jsonl", as_json_lines(from_zero[:60]), age=60)
    write(tmp_path / "train.log", job.console())
    assert column(read(tmp_path)) == roughly(expected(from_zero))


def test_a_wrong_guess_does_not_make_an_alert_come_and_go(tmp_path):
    rows = dead(healthy(120, every=5), 400)
    exact = write(tmp_path / "metrics.jsonl", b"")
    console = write(tmp_path / "train.log", b"")
    watcher = Watcher(tmp_path)
    for row in rows:
        watcher.append(exact, as_json_lines([row]))
        watcher.append(console, printed(row))
    assert column(watcher.run) == expected(rows)
    assert [kind for kind, _ in watcher.pushes] == ["raised"]


def test_rows_that_are_only_counted_overrule_no_checkpoint(tmp_path):
    save_checkpoint(tmp_path, ROWS, age=60)
    write(tmp_path / "train.log", "".join(f"got {index / 100}\n" for index in range(90)))
    run = read(tmp_path, config=DEFAULTS._replace(lines=(r"got (?P<reward>\S+)",)))
    assert column(run) == expected(ROWS)
    assert [each.step for each in run.data.checkpoints] == [200]
    assert "left out train.log" in causes(run)[0]


def test_a_rerun_with_no_bar_takes_over_and_says_what_it_left_out(tmp_path):
    old = [{**row, "epoch": row["step"] / 500} for row in healthy(40, seed=5, every=5)]
    save_checkpoint(tmp_path, old, logging_steps=5, age=60)
    write(tmp_path / "train.log", "".join(map(printed, ROWS[:20])))
    run = read(tmp_path)
    assert column(run) == roughly(expected(ROWS[:20]))
    assert "steps are estimated" in causes(run)[0]
    assert "left out trainer_state.json" in causes(run)[1]


def test_an_evaluation_before_training_is_at_step_0(tmp_path):
    start = bar(0, 1000).encode()
    evaluation = b"{'eval_loss': '0.25', 'eval_runtime': '17.62', 'epoch': 0}\n"
    log = start + WIPE.encode() + evaluation + Job(steps=8).console()
    run = read(write(tmp_path / "train.log", log))
    assert (column(run, "eval_loss"), causes(run)) == ([(0, 0.25)], [])
    assert [step for step, _ in column(run)] == list(range(1, 9))
