"""Every row that is read is shown, merged by a stated rule, or counted in a notice."""

import time

from rlwatch_tui.alerts.verdict.verdict import Health
from tests.support.logs import as_json_lines
from tests.support.runs import healthy, read

ROWS = healthy(80)
BROKEN = b'{"step": 61, "reward": tensor(0.5)}\n'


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
