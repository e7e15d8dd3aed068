"""JSON documents that hold a table."""

import json
import time

import pytest

from tests.sources.test_wandb import runs_under
from tests.support.logs import as_json_lines
from tests.support.runs import column, dead, expected, healthy, read

ROWS = healthy(60, every=2)
METRICS = [key for key in ROWS[0] if key != "step"]


def columns(rows):
    return {key: [row[key] for row in rows] for key in rows[0]}


def keyed(rows, form="{}"):
    return {form.format(row["step"]): {k: v for k, v in row.items() if k != "step"} for row in rows}


SHAPES = {
    "columns": columns(ROWS),
    "columns beside settings": {"name": "x", "lr": 0.1, "config": {"a": 1}, **columns(ROWS)},
    "columns of text": {key: list(map(str, values)) for key, values in columns(ROWS).items()},
    "keyed by step": keyed(ROWS),
    "keyed by words": keyed(ROWS, "step_{}"),
    "keyed by index": dict(enumerate(ROWS)),
    "pandas columns": {key: dict(enumerate(values)) for key, values in columns(ROWS).items()},
    "pandas split": {"columns": list(ROWS[0]), "data": [list(row.values()) for row in ROWS]},
    "points": {key: [[row["step"], row[key]] for row in ROWS] for key in METRICS},
    "named points": {
        key: [{"step": row["step"], "value": row[key]} for row in ROWS] for key in METRICS
    },
    "plural counter": {"iterations": columns(ROWS)["step"]}
    | {key: columns(ROWS)[key] for key in METRICS},
    "rows under a key": {"config": {"lr": 0.1}, "history": ROWS},
    "columns under a key": {"metrics": columns(ROWS)},
}


def written(path, document, **style):
    path.write_text(json.dumps(document, **style))
    return path


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("style", [{}, {"indent": 2, "sort_keys": True}], ids=["line", "indented"])
def test_each_shape_gives_the_same_rows(tmp_path, shape, style):
    for path in (written(tmp_path / "history.json", SHAPES[shape], **style), tmp_path):
        run = read(path)
        assert [{"step": step, **row} for step, row in run.data.store.rows()] == ROWS
        assert (run.snapshot.logs.formats, run.snapshot.problems) == (("json",), ())


def test_tables_under_keys_are_splits_or_runs(tmp_path):
    splits = {"train": columns(ROWS), "eval": {"step": [10, 20], "reward": [1, 2]}}
    run = read(written(tmp_path / "a.json", splits))
    assert (column(run), column(run, "eval_reward")) == (expected(ROWS), [(10, 1), (20, 2)])
    both = written(tmp_path / "b.json", {"grpo": columns(ROWS), "ppo": columns(dead(ROWS, 40))})
    assert runs_under(both) == {"grpo": "ok", "ppo": "critical"}


def test_columns_without_steps_are_numbered_and_say_so(tmp_path):
    run = read(written(tmp_path / "a.json", {"reward": [0.5, 0.25], "eval_reward": [1]}))
    assert column(run) == [(1, 0.5), (2, 0.25)]
    (notice,) = run.snapshot.problems
    assert "steps are estimated" in notice.cause
    assert "left out eval_reward" in notice.cause


def test_the_rows_stay_while_the_file_is_written_anew(tmp_path):
    run = read(path := written(tmp_path / "a.json", columns(ROWS[:30]), indent=1))
    text = json.dumps(columns(ROWS), indent=1)
    for length in (0, 1, 40, len(text) // 2):
        path.write_text(text[:length])
        run.refresh(time.time())
        assert column(run) == expected(ROWS[:30])
    path.write_text(text)
    run.refresh(time.time())
    assert (column(run), run.snapshot.problems, run.data.resumes) == (expected(ROWS), (), ())


def test_a_folder_of_histories_shows_its_other_logs_too(tmp_path):
    written(tmp_path / "a.json", columns(ROWS))
    written(tmp_path / "b.json", keyed(dead(ROWS, 40)))
    (tmp_path / "c.jsonl").write_bytes(as_json_lines(ROWS))
    (tmp_path / "notes.txt").write_text("To do\n")
    assert runs_under(tmp_path) == {"a.json": "ok", "b.json": "critical", "c.jsonl": "ok"}


def test_other_json_is_named_as_such(tmp_path):
    path = written(tmp_path / "a.json", {"sizes": [1, 2, 3], "names": ["a"]}, indent=1)
    assert "JSON of another shape" in read(path).data.error.cause


def test_evaluations_with_a_column_of_steps_of_their_own(tmp_path):
    document = {**columns(ROWS), "eval_steps": [10, 20], "eval_reward": [1, 2]}
    run = read(written(tmp_path / "a.json", document))
    assert (column(run), column(run, "eval_reward")) == (expected(ROWS), [(10, 1), (20, 2)])
    assert run.snapshot.problems == ()
