"""Every row that is read is shown, merged by a stated rule, or counted in a notice."""

import random
import re
import time
from itertools import pairwise
from statistics import fmean

import pytest

from rlwatch_tui.alerts.verdict.verdict import Health
from tests.sources.test_wandb import runs_under
from tests.support.formats import FORMATS, TABLES, write_log
from tests.support.logs import WRITERS, as_json_lines
from tests.support.runs import column, expected, healthy, read

ROWS = healthy(80)
BROKEN = b'{"step": 61, "reward": tensor(0.5)}\n'
LEFT_OUT = {
    "stray": {**ROWS[0], "step": 3},
    "sample": {"step": 0, "score": 1.0, "type": "sample"},
    "no step": {"reward": 9.0, "kl": 9.0},
}


def causes(run):
    return [problem.cause for problem in run.snapshot.problems]


def append(run, path, data):
    with path.open("ab") as file:
        file.write(data)
    run.refresh(time.time())


def test_a_run_is_not_ok_while_its_latest_rows_are_left_out(tmp_path):
    path = tmp_path / "metrics.jsonl"
    path.write_bytes(as_json_lines(ROWS[:60]) + BROKEN * 3)
    run = read(path)
    assert causes(run) == ["left out 3 rows of invalid JSON (the first at line 61)"]
    assert run.snapshot.health is Health.UNKNOWN
    assert "left out 3 rows" in run.snapshot.verdict.summary
    append(run, path, as_json_lines(ROWS[63:]))
    assert (run.snapshot.health, len(causes(run))) == (Health.OK, 1)


def test_a_growing_count_is_stated_again_only_when_it_doubles(tmp_path):
    path = tmp_path / "metrics.jsonl"
    path.write_bytes(as_json_lines(ROWS[:60]) + BROKEN * 3)
    run = read(path)
    told = {}
    for _ in range(20):
        append(run, path, BROKEN)
        told[causes(run)[0].partition(" rows")[0]] = True
    assert list(told) == [f"left out at least {rows}" for rows in (3, 6, 12)]
    path.write_bytes(as_json_lines(ROWS))
    run.refresh(time.time())
    assert causes(run) == []


def mishaps_of(kind):
    """Those that the format can hold."""
    mishaps = ["none", "resume", "fresh start"]
    if kind == "printed steps":
        mishaps += ["repeat", "stray"]
    elif kind != "log":
        mishaps += ["repeat", "evaluation"]
    if kind in TABLES:
        mishaps += ["stray", "marked evaluation", "sample"]
    if kind in ("jsonl", "csv", "json"):
        mishaps += ["no step"]
    return mishaps


def troubled(rng, kind):
    """A log with mishaps at random, the reward that it should show, and the rows to be counted.

    Each mishap is far enough from the next to be told apart.
    """
    rows, shown, counted, step = [], {}, 0, 0
    # A resume from the very end of an abandoned attempt looks like a second job going on.
    abandoned_at = 0

    def log(step):
        (row,) = healthy(1, seed=rng.random())
        rows.append({**row, "step": step})
        shown.setdefault(step, []).append(row["reward"])

    for mishap in [*rng.choices(mishaps_of(kind), k=6), "none"]:
        for _ in range(rng.randrange(30, 50)):
            log(step := step + 1)
        if mishap == "resume":
            checkpoints = [
                each for each in range(step - 19, step - 4) if abandoned_at - each not in (0, 1)
            ]
            abandoned_at = step
            step = rng.choice(checkpoints)
        elif mishap == "fresh start":
            counted += step
            abandoned_at = step
            step = 0
        elif mishap == "repeat" and kind == "printed steps":
            # In a console, a step's first values stay.
            rows.append({**rows[-1], "reward": 9.0})
            counted += 1
        elif mishap == "repeat":
            for _ in range(rng.randrange(1, 4)):
                log(step)
        elif mishap == "evaluation":
            rows.append({"step": step - rng.randrange(3), "eval_reward": 9.0})
        elif mishap == "marked evaluation":
            rows.append({"step": step, "split": "eval", "reward": 9.0})
        elif mishap != "none":
            rows.append(LEFT_OUT[mishap])
            counted += 1
        shown = {each: values for each, values in shown.items() if each <= step}
    return rows, {step: fmean(values) for step, values in shown.items()}, counted


def rows_counted(run):
    counts = (re.match(r"left out ([\d,]+) row", cause) for cause in causes(run))
    return sum(int(match[1].replace(",", "")) for match in counts if match)


def write_troubled(folder, kind, rows):
    if kind != "printed steps":
        return write_log(folder, kind, rows)
    folder.mkdir()
    lines = (" | ".join(f"{key}={value}" for key, value in row.items()) for row in rows)
    (folder / "train.log").write_text("\n".join(lines) + "\n")
    return folder / "train.log"


@pytest.mark.parametrize("kind", [*FORMATS, "printed steps"])
@pytest.mark.parametrize(
    "seeds",
    [range(6), pytest.param(range(6, 150), marks=pytest.mark.thorough)],
    ids=["few", "many"],
)
def test_every_row_is_shown_merged_or_counted(tmp_path, kind, seeds):
    for seed in seeds:
        rows, shown, counted = troubled(random.Random(seed), kind)
        run = read(write_troubled(tmp_path / str(seed), kind, rows))
        assert dict(column(run)) == pytest.approx(shown, rel=1e-3), seed
        assert rows_counted(run) == counted, (seed, causes(run))


@pytest.mark.parametrize("kind", ["jsonl", "csv", "events", "wandb"])
def test_a_log_that_is_followed_ends_as_one_that_is_read_at_once(tmp_path, kind):
    for seed in range(4):
        rng = random.Random(seed)
        rows, shown, _ = troubled(rng, kind)
        data, path = WRITERS[kind](rows), tmp_path / str(seed)
        path.touch()
        run = read(path)
        for start, end in pairwise([0, *sorted(rng.sample(range(len(data)), 25)), len(data)]):
            append(run, path, data[start:end])
        assert dict(column(run)) == pytest.approx(shown, rel=1e-3), seed
        assert len(causes(run)) == len(causes(read(path))), seed


@pytest.mark.parametrize("kind", [*WRITERS, "json", "state"])
def test_every_run_of_a_sweep_is_shown(tmp_path, kind):
    rng, names = random.Random(kind), set()
    for number in range(8):
        name = "/".join([*rng.sample(["a", "b", "c"], rng.randrange(3)), f"run{number}"])
        write_log(tmp_path / name, kind, healthy(20, seed=number))
        names.add(name)
    assert set(runs_under(tmp_path)) == names


@pytest.mark.parametrize(
    ("kind", "tail"),
    [
        ("events", b"\xff" * 40),
        ("wandb", b"\xff" * 40),
        ("jsonl", as_json_lines([{**ROWS[0], "step": None}])),
        ("jsonl", as_json_lines(ROWS[4:5])),
        ("jsonl", as_json_lines({**dict.fromkeys(ROWS[0]), "step": s} for s in range(81, 90))),
        ("csv", b"81" + b",0.5" * 12 + b"\n"),
        ("csv", b"81,,,\n82,,,\n83,,,\n"),
        ("csv", b'81,"0.5\n82,0.5\n'),
    ],
    ids=["events", "wandb", "no step", "back", "nulls", "too wide", "empty cells", "open quote"],
)
@pytest.mark.parametrize("given", ["file", "folder"])
def test_a_log_that_is_not_shown_to_its_end_is_not_ok(tmp_path, kind, tail, given):
    path = write_log(tmp_path, kind, ROWS)
    given = path if given == "file" else tmp_path
    assert read(given).snapshot.verdict.summary.startswith("Learning")
    path.write_bytes(path.read_bytes() + tail)
    run = read(given)
    assert (len(column(run)), bool(causes(run))) == (80, True)
    assert run.snapshot.verdict.summary.startswith("The latest rows may be missing")


@pytest.mark.parametrize("kind", ["state", "json"])
def test_a_document_that_is_cut_short_is_not_ok(tmp_path, kind):
    path = write_log(tmp_path, kind, ROWS)
    path.write_bytes(path.read_bytes()[:-900])
    run = read(path)
    assert (len(column(run)) > 70, run.snapshot.health) == (True, Health.UNKNOWN)


@pytest.mark.parametrize(
    ("kind", "tail"),
    [
        ("jsonl", b'{"final_reward": 0.8, "hours": 3}\n'),
        ("jsonl", b"Training is done\n"),
        ("csv", b"mean" + b",0.5" * 10 + b"\n"),
    ],
)
def test_a_closing_summary_is_counted_but_hides_nothing(tmp_path, kind, tail):
    path = write_log(tmp_path, kind, ROWS)
    path.write_bytes(path.read_bytes() + tail)
    run = read(path)
    assert (run.snapshot.health, rows_counted(run)) == (Health.OK, 1)


def test_a_second_resume_from_just_past_the_first_crash(tmp_path):
    first, second, third = (healthy(80, seed=seed) for seed in range(3))
    run = read(write_log(tmp_path, "jsonl", first[:43] + second[25:65] + third[50:]))
    assert (column(run), causes(run)) == (expected(first[:25] + second[25:50] + third[50:]), [])


def test_a_stray_row_in_a_console_takes_no_rows_from_a_new_attempt(tmp_path):
    rows = healthy(90, seed=1) + ROWS[:40] + [LEFT_OUT["stray"]] + ROWS[40:]
    assert column(read(write_troubled(tmp_path / "run", "printed steps", rows))) == expected(ROWS)
