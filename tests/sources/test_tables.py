import json
import math

import pytest

from tests.support.logs import as_csv, as_json_lines
from tests.support.recorded import last_state
from tests.support.runs import column, healthy, read

ROWS = healthy(6, every=500)
CSV, LINES = as_csv(ROWS).decode(), as_json_lines(ROWS).decode()
HEADER, _, BODY = CSV.partition("\n")

VARIANTS = {
    "csv mark": "\ufeff" + CSV,
    "csv crlf": CSV.replace("\n", "\r\n"),
    "csv blank lines": "\n" + CSV.replace("\n", "\n\n,,\n"),
    "csv no last newline": CSV.rstrip(),
    "csv decimal commas": CSV.replace(",", ";").replace(".", ","),
    "csv thousands points": CSV.replace(",", ";").replace(".", ",").replace("\n1000", "\n1.000"),
    "csv tabs": CSV.replace(",", "\t"),
    "csv spaces": CSV.replace(",", ", "),
    "csv title": "My run, second try\n\n" + CSV,
    "csv capitals": f"{HEADER.upper()}\n{BODY}",
    "csv title case": f"{HEADER.title()}\n{BODY}",
    "csv quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
    "csv pandas index": "".join(
        f"{i - 1 if i else ''},{x}\n" for i, x in enumerate(CSV.splitlines())
    ),
    "csv grouped steps": CSV.replace("\n1000,", '\n"1,000",'),
    "csv text over lines": HEADER + ",text\n" + BODY.replace("\n", ',"a ""b""\n\nc"\n'),
    "jsonl two counters": LINES.replace('"step"', '"step": 1, "global_step"'),
    "jsonl mark": "\ufeff" + LINES,
    "jsonl crlf": LINES.replace("\n", "\r\n"),
    "jsonl blank lines": "\n" + LINES.replace("\n", "\n \n"),
    "jsonl no last newline": LINES.rstrip(),
    "jsonl text numbers": as_json_lines([{k: str(v) for k, v in r.items()} for r in ROWS]).decode(),
    "jsonl global_step": LINES.replace('"step"', '"global_step"'),
    "jsonl sections": LINES.replace('"reward"', '"train/reward"'),
}


def rows_in(tmp_path, text):
    (tmp_path / "log").write_bytes(text.encode())
    return read(tmp_path / "log")


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_ordinary_variant_gives_the_same_rows(variant, tmp_path):
    run = rows_in(tmp_path, VARIANTS[variant])
    assert [{"step": step, **row} for step, row in run.data.store.rows()] == ROWS
    assert len(run.snapshot.problems) == (variant == "csv no last newline")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("reward,kl\n0.5,0.1\n", "no step column"),
        ("step,reward,reward\n1,2,3\n", "two columns named reward"),
        ('{"name": "x", "size": 3}\n', "holds no metrics"),
        (as_csv(healthy(9)[::-1]).decode(), "not in order of step"),
        (json.dumps(healthy(9)[::-1]), "not in order of step"),
        ("hello\n", "holds no metrics"),
        ('{"rlwatch": 2, "event": "start"}\n', "upgrade rlwatch"),
    ],
)
def test_what_cannot_be_read_says_why(text, cause, tmp_path):
    assert cause in rows_in(tmp_path, text).data.error.cause


@pytest.mark.parametrize("cell", ["1,234", "0.5-", "#DIV/0!", "about 3"])
def test_a_cell_that_is_no_plain_number_is_named(cell, tmp_path):
    run = rows_in(tmp_path, f'step,reward\n1,0.5\n2,"{cell}"\n3,0.7\n')
    assert column(run) == [(1, 0.5), (3, 0.7)]
    assert run.snapshot.problems[0].cause.startswith(f"line 3 has {cell} for reward")


def test_a_bad_line_is_skipped_with_a_notice(tmp_path):
    run = rows_in(tmp_path, LINES.replace("\n", '\n{"step": 7, "rew\n', 1))
    assert (len(column(run)), run.data.error) == (6, None)
    assert run.snapshot.problems[0].cause == "left out 1 row of invalid JSON (line 2)"


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_our_own_export_reads_back_the_same(form, rlwatch, recorded, tmp_path):
    exported = rlwatch("export", last_state(recorded("nan")), "--format", form).stdout
    (tmp_path / "copy").write_text(exported)
    assert rlwatch("export", tmp_path / "copy", "--format", form).stdout == exported


def test_ms_swift(tmp_path):
    rows = [
        {"reward": 0.5, "global_step/max_steps": "10/438", "elapsed_time": "50s"},
        {"reward": 0.6, "global_step/max_steps": "20/438", "elapsed_time": "1m 40s"},
        {"global_step": 20, "best_metric": 3.0, "log_history": [{"step": 1, "reward": 9}]},
    ]
    run = rows_in(tmp_path, as_json_lines(rows).decode())
    assert dict(run.data.store.rows()) == {10: {"reward": 0.5}, 20: {"reward": 0.6}}
    assert (run.snapshot.progress.max_steps, run.snapshot.progress.seconds_per_step) == (438, 5)


def test_verl_writes_nan_as_null(tmp_path):
    row = {"step": 3, "data": {"critic/score/mean": 0.5, "actor/grad_norm": None}}
    run = rows_in(tmp_path, json.dumps(row))
    assert (run.snapshot.settings.trainer, column(run, "critic/score/mean")) == ("verl", [(3, 0.5)])
    assert math.isnan(column(run, "actor/grad_norm")[0][1])


def test_rows_of_another_kind_are_left_out(tmp_path):
    samples = [{"step": None, "score": 1}, {"step": 0, "score": 1, "source": "policy"}]
    run = rows_in(tmp_path, as_json_lines([x for row in ROWS for x in (row, *samples)]).decode())
    assert [{"step": step, **row} for step, row in run.data.store.rows()] == ROWS


def test_callback_format_1(tmp_path):
    run = rows_in(
        tmp_path,
        '{"rlwatch": 1, "event": "start", "step": 0, "time": 1.8e9, "settings": {"max_steps": 9}}\n'
        '{"step": 1, "time": 1800000002, "metrics": {"reward": 0.5, "kl": "Infinity"}}\n'
        '{"step": 2, "time": 1800000004, "metrics": {"reward": 0.75}}\n'
        '{"rlwatch": 1, "event": "end", "step": 2, "time": 1800000005}\n',
    )
    assert dict(run.data.store.rows()) == {1: {"reward": 0.5, "kl": math.inf}, 2: {"reward": 0.75}}
    snapshot = run.snapshot
    assert (
        snapshot.state.value,
        snapshot.progress.max_steps,
        snapshot.progress.seconds_per_step,
    ) == (
        "finished",
        9,
        2,
    )
