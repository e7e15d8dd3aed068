"""Which lines of a console are rows, and what becomes of each."""

import math
import random
import re
from itertools import pairwise

import pytest

from rlwatch_tui.alerts.verdict.verdict import Health
from tests.support.logs import as_verl
from tests.support.printing import Job
from tests.support.runs import changed, column, expected, healthy, read
from tests.support.watcher import Watcher

ROWS = [{key: round(value, 4) for key, value in row.items()} for row in healthy(60)]
DIED = 'Traceback (most recent call last):\n  File "a.py", line 3, in fit\nRuntimeError: CUDA\n'


def log_of(tmp_path, *parts):
    path = tmp_path / "train.log"
    path.write_bytes(b"".join(part if isinstance(part, bytes) else part.encode() for part in parts))
    return read(path)


def causes(run):
    return [problem.cause for problem in run.snapshot.problems]


@pytest.mark.parametrize("between", [DIED, ""])
@pytest.mark.parametrize("last", [39, 40, 41, 60])
def test_a_resume_into_the_same_log_replaces_the_abandoned_rows(tmp_path, last, between):
    abandoned = changed(healthy(40, seed=3), 31, grad_norm=math.nan)
    run = log_of(tmp_path, as_verl(abandoned), between, as_verl(ROWS[20:last]))
    pairs = column(run, "actor/grad_norm")
    assert pairs[20:] == expected(ROWS[20:last], "grad_norm")
    assert (len(pairs), run.snapshot.progress.resumes, causes(run)) == (last, (21,), [])


def test_a_resume_that_is_followed_live_keeps_its_rows(tmp_path):
    path = tmp_path / "train.log"
    path.write_bytes(as_verl(healthy(40, seed=3)))
    watcher = Watcher(path)
    for row in ROWS[20:]:
        watcher.append(path, as_verl([row]))
    assert column(watcher.run, "critic/score/mean")[20:] == expected(ROWS[20:])


@pytest.mark.parametrize("launcher", ["", "srun", "srun -l"])
@pytest.mark.parametrize("logging_steps", [1, 5])
def test_a_resume_of_rows_with_no_step(tmp_path, launcher, logging_steps):
    first = Job(steps=80, launcher=launcher, logging_steps=logging_steps)
    second = first._replace(steps=120, resumed_from=50, seed=1)
    run = log_of(tmp_path, first.console(), "\n", second.console())
    kept = [row for row in first.rows() if row["step"] <= 50]
    rounded = [(step, float(f"{value:.4g}")) for step, value in expected(kept + second.rows())]
    assert (column(run), causes(run)) == (rounded, [])


@pytest.mark.parametrize(
    ("text", "value"), [("1,050", 1050), ("-12,345.5", -12345.5), ("2.1k", 2100), ("1e3", 1000)]
)
def test_numbers_as_people_print_them(tmp_path, text, value):
    lines = (f"Step {step} | reward: 0.5 | length: {text} | kl: 0.1\n" for step in range(1, 9))
    assert column(log_of(tmp_path, *lines), "length")[-1] == (8, value)


def test_a_decimal_comma_is_not_guessed_at(tmp_path):
    run = log_of(tmp_path, *(f"Step {step} | reward: 0,52 | kl: 0.1\n" for step in range(1, 9)))
    assert list(run.data.store.series) == ["kl"]
    assert causes(run) == ["left out values of reward that are not plain numbers"]


def test_steps_with_thousands(tmp_path):
    steps = range(10, 2001, 10)
    run = log_of(tmp_path, *(f"Step {step:,}/5,000 | reward: 0.5 | loss: 1\n" for step in steps))
    assert column(run) == [(step, 0.5) for step in steps]
    assert run.snapshot.progress.max_steps == 5000


@pytest.mark.parametrize(
    "layout",
    [
        "[grpo] {step}/100 | loss={loss} | reward={reward}\n",
        "2025/01/02 10:00:00 [ {step} / 100] loss: {loss}, reward: {reward}\n",
        "Epoch:[1/1]({step}/900), loss: {loss}, reward: {reward}\n",
        "Epoch: 0 | Step: {step} | loss: {loss} | kl: 0.1\nreward: {reward}\n------\n",
        "iter {step}: loss {loss}\nreward {reward}\n",
        "10:00:07 - INFO - step={step} loss={loss}\n10:00:08 - INFO - → reward={reward}\n",
        "Step {step}: lr=0.001\n  loss={loss}, reward={reward}\n",
    ],
)
def test_rows_that_begin_with_a_count_or_go_on_in_the_next_line(tmp_path, layout):
    run = log_of(tmp_path, *(layout.format(**row) for row in ROWS))
    assert (column(run), column(run, "loss")) == (expected(ROWS), expected(ROWS, "loss"))
    assert causes(run) == []


def test_a_count_that_begins_again_in_each_epoch_is_no_resume(tmp_path):
    lines = (
        f"Epoch:[{index // 20 + 1}/5]({index % 20 + 1}/20), loss: 1, reward: {row['reward']}\n"
        for index, row in enumerate(ROWS)
    )
    run = log_of(tmp_path, *lines)
    assert (column(run), run.snapshot.progress.max_steps) == (expected(ROWS), 100)


def test_rows_that_do_not_fit_are_counted(tmp_path):
    strays = [{**ROWS[0], "step": step} for step in (900, 3, 700)]
    run = log_of(tmp_path, as_verl([*ROWS[:30], *strays, *ROWS[30:]]))
    assert column(run, "critic/score/mean") == expected(ROWS)
    assert causes(run) == ["left out 3 rows unlike the trainer's own, or out of order"]
    assert run.snapshot.health is Health.OK


def test_a_run_is_not_ok_while_it_ends_in_a_row_that_is_held_back(tmp_path):
    run = log_of(tmp_path, as_verl([*ROWS, {**ROWS[0], "step": 900}]))
    assert (run.snapshot.step, run.snapshot.health) == (60, Health.UNKNOWN)


def test_copies_of_a_row_are_one_and_other_values_for_its_step_are_counted(tmp_path):
    other = healthy(60, seed=1)
    copies = log_of(tmp_path, *(as_verl([row, row]) for row in ROWS))
    assert (column(copies, "critic/score/mean"), causes(copies)) == (expected(ROWS), [])
    ranks = log_of(tmp_path, *map(as_verl, zip(ROWS, other, strict=True)))
    assert column(ranks, "critic/score/mean") == expected(ROWS)
    assert causes(ranks) == [
        "left out 60 rows with other values for a step that was already printed"
    ]


def test_the_rows_before_a_fresh_start_are_counted(tmp_path):
    attempts = (as_verl(healthy(steps, seed=steps)) + DIED.encode() for steps in (25, 30))
    run = log_of(tmp_path, *attempts, as_verl(ROWS))
    assert column(run, "critic/score/mean") == expected(ROWS)
    (cause,) = causes(run)
    assert cause.startswith("left out 55 rows from before the steps began again")


@pytest.mark.parametrize("seed", range(20))
def test_every_row_is_shown_or_counted_or_replaced_by_a_resume(tmp_path, seed):
    rng = random.Random(seed)
    rows = []
    step = 0
    for number in range(60):
        step = max(step + (1 if rng.random() < 0.9 else rng.choice((0, -1, -5, 3, 40))), 1)
        rows.append({"step": step, "reward": number, "loss": 0.1, "grad_norm": 1})
    run = log_of(tmp_path, as_verl(rows))
    shown = dict(column(run, "critic/score/mean"))
    missing = [row for row in rows if shown.get(row["step"]) != row["reward"]]

    def is_replaced(row):
        resumes = run.snapshot.progress.resumes
        if any(at <= row["step"] and shown[at] > row["reward"] for at in resumes):
            return True
        # The resumes of an attempt that a fresh start has replaced are not listed.
        steps = [each["step"] for each in rows[row["reward"] : int(min(shown.values()))]]
        return any(1 < new < old and new <= row["step"] for old, new in pairwise(steps))

    counted = sum(int(re.match(r"left out (\d+)", cause)[1]) for cause in causes(run))
    assert len([row for row in missing if not is_replaced(row)]) <= counted <= len(missing)


def test_a_resume_with_no_bar_and_coarse_epochs_keeps_all_its_rows(tmp_path):
    first = Job(steps=60, version=4)
    second = Job(steps=120, resumed_from=40, version=4, seed=1)
    run = log_of(tmp_path, re.sub(rb"\r[^\r{]*", b"", first.console() + second.console()))
    assert [true for _, true in column(run, "num_tokens")][-80:] == list(range(41, 121))
    (cause,) = causes(run)
    assert cause.startswith("steps are estimated")
