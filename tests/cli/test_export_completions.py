import csv
import io
import json

import pytest

from tests.support.completions import write_log, write_parquet, write_samples, write_verl
from tests.support.runs import healthy

TOKEN = "hf_" + "Zq7" * 12


def rows_of(result):
    assert result.returncode == 0, result.stderr
    return list(map(json.loads, result.stdout.splitlines()))


@pytest.fixture
def run(tmp_path):
    write_log(tmp_path, healthy(2))
    for step in (1, 2):
        write_verl(tmp_path, step, {"a?": [0, 1], "b?": [1, 1]})
    return tmp_path


def test_a_row_for_each_completion_with_its_other_fields(rlwatch, run):
    rows = rows_of(rlwatch("export", run, "--completions", "--format", "jsonl"))
    assert [(row["step"], row["group"], row["prompt"], row["reward"]) for row in rows] == [
        (step, *rest)
        for step in (1, 2)
        for rest in ((0, "a?", 0), (0, "a?", 1), (1, "b?", 1), (1, "b?", 1))
    ]
    assert (rows[1]["completion"], rows[1]["gts"]) == ("answer 1 at 1", "4")


def test_csv_has_a_column_that_only_a_later_step_logs(rlwatch, tmp_path):
    write_parquet(tmp_path, 1, {"a?": [0, 1]})
    write_parquet(tmp_path, 2, {"a?": [0, 1]}, level=["easy", "hard"], group=["x", "y"])
    assert rlwatch("export", tmp_path, "--completions").stdout.splitlines()[::4] == [
        "step,group,prompt,completion,reward,advantage,is_evaluation,accuracy,level,logged_group",
        "2,0,a?,answer 1 at 2,1.0,0.5,False,1.0,hard,y",
    ]


def test_grep_keeps_the_numbers_of_the_groups(rlwatch, run):
    result = rlwatch("export", run, "--completions", "--grep", r"1 at [2-9]$", "--format", "jsonl")
    assert [(row["step"], row["group"]) for row in rows_of(result)] == [(2, 0), (2, 1)]


def test_grep_says_how_to_find_code_as_typed(rlwatch, run):
    unmatched = rlwatch("export", run, "--completions", "--grep", "exit(0)")
    assert (unmatched.returncode, len(unmatched.stdout.splitlines())) == (0, 1)
    assert r"write exit\(0\)" in unmatched.stderr
    broken = rlwatch("export", run, "--completions", "--grep", "exit(")
    assert broken.returncode == 2
    assert "unterminated subpattern" in broken.stderr
    assert "goes with --completions" in rlwatch("export", run, "--grep", "a").stderr


def test_text_stays_text_and_tokens_are_masked(rlwatch, tmp_path):
    texts = ["=cmd()", "\x1b[2J\rwiped", f"use {TOKEN}", "two\nlines"]
    extra = {"note": "@SUM(1)", "api_key": "Zq7" * 5, f"={TOKEN}": "1"}
    write_samples(tmp_path, 1, [("+1", text, -1) for text in texts], **extra)
    table = rlwatch("export", tmp_path, "--completions").stdout
    rows = list(csv.DictReader(io.StringIO(table)))
    shown = ["'=cmd()", "\\x1b[2J\\rwiped", "use [masked]", "two\nlines"]
    assert [row["completion"] for row in rows] == shown
    first = rows[0]
    assert (first["prompt"], first["note"], first["reward"]) == ("'+1", "'@SUM(1)", "-1.0")
    assert "'=[masked]" in first
    lines = rlwatch("export", tmp_path, "--completions", "--format", "jsonl")
    assert rows_of(lines)[1]["completion"] == texts[1]
    assert not any(part in table + lines.stdout for part in ("Zq7", "\x1b"))


def test_a_damaged_file_is_named_and_the_rest_is_written(rlwatch, run):
    (run / "rollouts/1.jsonl").write_text('{"input": ')
    result = rlwatch("export", run, "--completions", "--format", "jsonl")
    assert {row["step"] for row in rows_of(result)} == {2}
    assert "1.jsonl" in result.stderr


def test_a_run_without_completions_says_how_to_log_them(rlwatch, tmp_path):
    result = rlwatch("export", write_log(tmp_path, healthy(2)), "--completions")
    assert (result.returncode, result.stdout) == (2, "")
    assert "log_completions" in result.stderr
