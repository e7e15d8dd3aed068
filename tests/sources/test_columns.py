"""Columns that tell rows apart, and counters that are not the run's step."""

import json
import math
import random
import time

import pytest

from tests.sources.test_wandb import runs_under
from tests.support.formats import TABLES, write_log
from tests.support.logs import WRITERS, as_csv, as_json_lines, framed, wandb_history, wandb_run
from tests.support.runs import changed, column, dead, expected, healthy, read, save_checkpoint

ROWS = healthy(120)
NAN = changed(healthy(100, seed=1), 61, grad_norm=math.nan)
every_table = pytest.mark.parametrize("kind", TABLES)
every_file = pytest.mark.parametrize("kind", ["jsonl", "csv", "json"])


def shown(tmp_path, kind, rows):
    run = read(write_log(tmp_path, kind, rows))
    assert run.snapshot.problems == ()
    return run


def named(name, rows, column="run"):
    return [{column: name, **row} for row in rows]


def alternating(*runs):
    return sorted((row for rows in runs for row in rows), key=lambda row: row["step"])


@every_table
@pytest.mark.parametrize(
    "mark", [{"split": "eval"}, {"type": "validation"}, {"Phase": "Val"}, {"set": "holdout"}]
)
def test_rows_marked_as_evaluation_keep_to_keys_of_their_own(tmp_path, kind, mark):
    training = [{**row, **dict.fromkeys(mark, "train")} for row in ROWS]
    held_out = [{"step": step, **mark, "reward": 9.0} for step in range(10, 121, 10)]
    for name, rows in (("among", alternating(training, held_out)), ("after", training + held_out)):
        run = shown(tmp_path / name, kind, rows)
        assert column(run) == expected(ROWS)
        assert column(run, "eval_reward") == expected(held_out)


@every_file
def test_an_evaluation_with_no_step_is_of_the_latest(tmp_path, kind):
    run = shown(tmp_path, kind, [*ROWS[:50], {"split": "eval", "reward": 9.0}, *ROWS[50:]])
    assert column(run, "eval_reward") == [(50, 9.0)]


def in_rounds(rows, outer, length, first):
    return [
        {**row, outer: index // length, "step": index % length + first}
        for index, row in enumerate(rows)
    ]


@pytest.mark.parametrize("kind", [*TABLES, "events"])
@pytest.mark.parametrize(("length", "first"), [(40, 1), (4, 0)])
def test_a_step_that_restarts_in_each_epoch_counts_on(tmp_path, kind, length, first):
    run = shown(tmp_path, kind, in_rounds(ROWS, "epoch", length, first))
    rewards = [pytest.approx(row["reward"]) for row in ROWS]
    assert (column(run), run.data.resumes) == (list(enumerate(rewards, first)), ())


@every_table
def test_a_step_that_restarts_in_each_iteration_counts_on(tmp_path, kind):
    assert column(shown(tmp_path, kind, in_rounds(ROWS, "iteration", 4, 1))) == expected(ROWS)


@every_table
def test_a_resume_into_an_earlier_epoch(tmp_path, kind):
    first = in_rounds(healthy(95, seed=1), "epoch", 40, 1)
    run = shown(tmp_path, kind, first + in_rounds(ROWS, "epoch", 40, 1)[60:])
    assert column(run) == expected(healthy(95, seed=1)[:60] + ROWS[60:])
    assert run.data.resumes == (61,)


QUANTITIES = {
    "constant": lambda rng: 8,
    "whole": lambda rng: rng.randrange(1, 30),
    "mean": lambda rng: rng.randrange(4, 60) / 2,
}


@pytest.mark.parametrize("quantity", QUANTITIES)
@pytest.mark.parametrize("counter", ["iteration", "episode", "_step", "epoch"])
@pytest.mark.parametrize("kind", ["jsonl", "csv", "wandb"])
def test_a_quantity_named_steps_is_no_counter(tmp_path, kind, counter, quantity):
    if (counter, quantity) == ("epoch", "mean"):
        quantity = "whole"
    rng = random.Random(0)
    rows = [
        {counter: row["step"], "steps": QUANTITIES[quantity](rng), "reward": row["reward"]}
        for row in ROWS
    ]
    if kind == "wandb":
        calls = ({"_step": number, **row} for number, row in enumerate(rows, 1))
        data = framed([wandb_run(), *map(wandb_history, calls)])
    else:
        data = WRITERS[kind](rows)
    (tmp_path / "log").write_bytes(data)
    run = read(tmp_path / "log")
    assert (column(run), run.snapshot.problems) == (expected(ROWS), ())
    assert [value for _, value in column(run, "steps")] == [row["steps"] for row in rows]


def test_steps_that_rise_are_the_counter(tmp_path):
    rows = [{"_step": n, "steps": 10 * n, "reward": n} for n in range(1, 40)]
    (tmp_path / "log").write_bytes(framed([wandb_run(), *map(wandb_history, rows)]))
    assert column(read(tmp_path / "log")) == [(10 * n, n) for n in range(1, 40)]


def test_a_counter_that_appears_late_takes_no_rows_away(tmp_path):
    note = {"global_step": 60, "save_seconds": 3.0}
    renamed = [{"global_step": row["step"], "reward": row["reward"]} for row in ROWS[60:]]
    assert column(shown(tmp_path / "a", "jsonl", [*ROWS[:60], note, *ROWS[60:]])) == expected(ROWS)
    assert column(shown(tmp_path / "b", "jsonl", ROWS[:60] + renamed)) == expected(ROWS)


@pytest.mark.parametrize("kind", [*TABLES, "events", "state"])
def test_the_samples_of_a_step_are_averaged(tmp_path, kind):
    rewards = [1.0, 0.0, 0.0, math.nan, 0.0]
    rows = [{"step": s, "reward": r, "loss": r} for s in range(1, 30) for r in rewards]
    run = shown(tmp_path, kind, rows)
    assert column(run) == [(step, pytest.approx(0.25)) for step in range(1, 30)]
    assert all(math.isnan(value) for _, value in column(run, "loss"))


@pytest.mark.parametrize("summary_first", [True, False])
def test_a_sample_with_text_gives_way_to_the_steps_own_row(tmp_path, summary_first):
    rows = []
    for row in ROWS:
        sample = {"step": row["step"], "reward": 9.0, "answer": "It is 4."}
        rows += [row, sample] if summary_first else [sample, row]
    assert column(shown(tmp_path, "jsonl", rows)) == expected(ROWS)


@every_file
@pytest.mark.parametrize("block", [1, 25, 120])
def test_ranks_are_averaged_however_far_apart_they_write(tmp_path, kind, block):
    rows = [{"step": s, "rank": r, "reward": s + r} for s in range(1, 121) for r in range(3)]
    rows.sort(key=lambda row: ((row["step"] - 1) // block, row["rank"]))
    assert column(shown(tmp_path, kind, rows)) == [(s, s + 1) for s in range(1, 121)]


def test_ranks_resume_together(tmp_path):
    def ranks(steps, reward):
        return [{"step": s, "rank": r, "reward": reward + r} for s in steps for r in range(3)]

    run = shown(tmp_path, "jsonl", ranks(range(1, 60), 0) + ranks(range(41, 50), 10))
    assert column(run) == [(s, 1 if s <= 40 else 11) for s in range(1, 50)]


@every_file
@pytest.mark.parametrize("name", ["run", "run_name"])
@pytest.mark.parametrize("order", [alternating, list.__add__])
def test_a_run_column_gives_several_runs(tmp_path, kind, name, order):
    path = write_log(tmp_path, kind, order(named("a", NAN, name), named("b", ROWS, name)))
    assert runs_under(path) == {"a": "critical", "b": "ok"}
    assert runs_under(tmp_path) == {f"{path.name}/a": "critical", f"{path.name}/b": "ok"}
    assert (column(read(path / "a")), column(read(path / "b"))) == (expected(NAN), expected(ROWS))
    assert "no run named c" in read(path / "c").data.error.cause


@every_file
def test_one_name_or_a_new_id_at_a_resume_is_one_run(tmp_path, kind):
    rows = named("x", ROWS[:70], "run_id") + named("y", ROWS[60:], "run_id")
    for folder, each in (("resumed", rows), ("one", named("a", ROWS))):
        assert column(shown(tmp_path / folder, kind, each)) == expected(ROWS)
        assert runs_under(tmp_path / folder) == {folder: "ok"}


def test_in_a_runs_own_folder_the_other_runs_of_a_file_are_counted(tmp_path):
    save_checkpoint(tmp_path, ROWS[:50], age=60)
    write_log(tmp_path, "jsonl", named("a", NAN) + named("b", ROWS))
    run = read(tmp_path)
    assert column(run) == expected(ROWS)
    assert "left out 100 rows of other runs" in run.snapshot.problems[0].cause


@pytest.mark.parametrize("write", [as_json_lines, as_csv])
def test_one_run_of_several_is_followed(tmp_path, write):
    data, path = write(alternating(named("a", NAN), named("b", ROWS))), tmp_path / "log"
    path.write_bytes(data[:3000])
    run = read(path / "b")
    for start in range(3000, len(data), 1777):
        with path.open("ab") as file:
            file.write(data[start : start + 1777])
        run.refresh(time.time())
    assert column(run) == expected(ROWS)
    path.write_bytes(write(named("b", NAN) + named("a", ROWS)))
    run.refresh(time.time())
    assert column(run) == expected(NAN)


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_our_export_of_several_runs_reads_back_as_those_runs(rlwatch, tmp_path, form):
    nulls = [{**row, "loss": None} if row["step"] > 60 else row for row in ROWS]
    runs = {"=nan": NAN, "good": ROWS, "late": dead(ROWS, 70)[40:], "null": nulls}
    for name, rows in runs.items():
        write_log(tmp_path / "sweep" / name, "jsonl", rows)

    def verdicts(path):
        report = json.loads(rlwatch("check", path, "--json").stdout)
        return {run["name"]: (run["summary"], run["notices"]) for run in report["runs"]}

    exported = rlwatch("export", tmp_path / "sweep", "--format", form).stdout
    (tmp_path / "copy").write_text(exported)
    assert verdicts(tmp_path / "copy") == verdicts(tmp_path / "sweep")
    assert rlwatch("export", tmp_path / "copy", "--format", form).stdout == exported


def test_a_second_header_gives_the_columns_from_there_on(tmp_path):
    later = [{"reward": row["reward"], "new": 1, "step": row["step"]} for row in ROWS[50:]]
    (tmp_path / "log").write_bytes(as_csv(ROWS[:50]) + as_csv(later))
    run = read(tmp_path / "log")
    assert (column(run), len(column(run, "new"))) == (expected(ROWS), 70)
    assert (run.snapshot.alerts, run.snapshot.problems) == ((), ())


@pytest.mark.parametrize("cell", ['5" wide', '"unclosed', '"', 'ends"', '"a ""b'])
@pytest.mark.parametrize("steps", [{30}, {30, 31}, {30, 90}, {120}])
def test_a_lone_quote_in_a_cell_swallows_no_rows(tmp_path, cell, steps):
    rows = [{"note": cell if row["step"] in steps else "x", **row} for row in ROWS]
    (tmp_path / "log").write_bytes(as_csv(rows))
    assert column(read(tmp_path / "log")) == expected(ROWS)


@pytest.mark.parametrize("cut", [1, 5])
def test_a_last_line_that_is_completed_counts_once(tmp_path, cut):
    rows = [{"step": row["step"], "reward": row["reward"]} for row in ROWS]
    data, path = as_csv(rows), tmp_path / "log"
    path.write_bytes(data[:-cut])
    run = read(path)
    with path.open("ab") as file:
        file.write(data[-cut:])
    run.refresh(time.time())
    assert column(run) == expected(ROWS)


@every_file
def test_a_flag_marks_an_evaluation(tmp_path, kind):
    rows = [{**row, "is_eval": False} for row in ROWS]
    run = shown(tmp_path, kind, [*rows, {"step": 120, "is_eval": True, "reward": 9.0}])
    assert (column(run), column(run, "eval_reward")) == (expected(ROWS), [(120, 9.0)])


@every_file
@pytest.mark.parametrize("order", ["step", "metric"])
def test_a_table_with_one_value_a_row(tmp_path, kind, order):
    keys = ("num_tokens", "reward", "loss", "my/own")
    rows = [
        {"step": row["step"], "metric": key, "value": row["reward"] + index}
        for row in ROWS
        for index, key in enumerate(keys, -1)
    ]
    run = shown(tmp_path, kind, sorted(rows, key=lambda row: row[order]))
    assert column(run) == expected(ROWS)
    assert {key: len(each) for key, each in run.data.store.series.items()} == dict.fromkeys(
        keys, 120
    )


@every_file
@pytest.mark.parametrize("outer", ["iteration", "epoch"])
def test_with_one_step_in_each_iteration_the_iterations_count(tmp_path, kind, outer):
    rows = [{**row, "step": 0, outer: row["step"]} for row in ROWS]
    assert column(shown(tmp_path, kind, rows)) == expected(ROWS)


def test_a_quantity_named_step_is_shown_under_another_name(tmp_path):
    rng = random.Random(0)
    rows = [{**row, "step": rng.randrange(3, 20), "episode": row["step"]} for row in ROWS]
    run = shown(tmp_path, "jsonl", rows)
    assert column(run, "logged_step") == [(row["episode"], row["step"]) for row in rows]


@every_file
@pytest.mark.parametrize("first", [950, 1050, 1050.5, 1_234_567])
def test_commas_between_thousands(tmp_path, kind, first):
    lengths = [(step * 20, first + step) for step in range(1, 101)]
    rows = [{"step": f"{s:,}", "reward": 0.5, "response_length": f"{n:,}"} for s, n in lengths]
    if kind == "csv":
        path = tmp_path / "metrics.csv"
        lines = ('"{step}",{reward},"{response_length}"\n'.format(**row) for row in rows)
        path.write_text("step,reward,response_length\n" + "".join(lines))
    else:
        path = write_log(tmp_path, kind, rows)
    run = read(path)
    assert (column(run, "response_length"), run.snapshot.problems) == (lengths, ())


def test_a_shorter_row_that_repeats_a_step_is_not_read_under_the_wrong_headings(tmp_path):
    path = write_log(tmp_path, "csv", ROWS)
    path.write_bytes(path.read_bytes() + b"120,4760.2,0.168,0.02\n")
    run = read(path)
    assert [{"step": step, **row} for step, row in run.data.store.rows()] == ROWS
    assert "left out 1 row that repeated a step with fewer" in run.snapshot.problems[0].cause
