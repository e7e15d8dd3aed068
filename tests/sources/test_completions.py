"""Each trainer's completions, and the index of prompts over them."""

import csv
import io
import json

import pytest

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.sources.completions.batch import Scoring, grouped
from rlwatch_tui.sources.completions.prompts import PromptIndex
from rlwatch_tui.sources.completions.reader import Completions
from rlwatch_tui.views import prompts
from tests.support.completions import (
    write_log,
    write_parquet,
    write_swift,
    write_verl,
    write_wandb,
)
from tests.support.logs import as_console
from tests.support.recorded import FIXTURES, unpack
from tests.support.runs import changed, healthy, read

BATCH = {"mixed": [0, 1, 0, 1], "hard": [0] * 4, "easy": [1] * 4, "half": [0.5] * 4}
ROWS = changed(healthy(8), 1, rewards__accuracy__mean=0.5)


def indexed(folder):
    clues = clues_of(read(folder).snapshot)
    return PromptIndex(clues).update(clues)


def rows_of(table):
    return {row.excerpt: row for row in map(table.row, range(len(table.order)))}


@pytest.mark.parametrize("write", [write_parquet, write_swift, write_verl, write_wandb])
def test_every_layout_gives_the_same_table(write, tmp_path):
    write_log(tmp_path, ROWS)
    for step in (1, 2, 3):
        write(tmp_path, step, {**BATCH, f"new {step}": [0] * 4})
    table = indexed(tmp_path)
    rows = rows_of(table)
    assert (table.groups, table.tied, table.tied_at_floor, table.tied_at_ceiling) == (15, 12, 6, 3)
    assert set(list(rows)[:3]) == {"hard", "easy", "half"}
    kinds = {name: prompts.kind(row) for name, row in rows.items() if row.always_tied}
    assert kinds == {"hard": "too hard", "easy": "too easy", "half": "all tied"}
    assert (rows["mixed"].mean_reward, rows["new 2"].first_step, table.problems) == (0.5, 2, ())
    assert prompts.share(rows["new 2"].tied, rows["new 2"]) == "once"


def test_in_a_real_run_exactly_the_planted_prompts_lead(tmp_path):
    unpack("completions/planted-prompts", tmp_path)
    table = indexed(tmp_path / "planted-prompts")
    kinds = [(name[-1], prompts.kind(row)) for name, row in rows_of(table).items()]
    assert dict(kinds[:5]) == dict.fromkeys("chm", "too hard") | dict.fromkeys("ek", "too easy")
    assert (table.always_tied, table.evaluations_left_out, table.ceiling) == (5, 4, 1)


def test_wandbs_tables_are_found_beside_its_log(tmp_path):
    folder = tmp_path / "wandb/run-20260101_000000-abc"
    write_wandb(folder, 1, BATCH)
    write_wandb(folder, 1, {"held out": [1, 1]})
    (folder / "run-abc.wandb").write_bytes((FIXTURES / "wandb/0.32.0.wandb").read_bytes())
    assert set(rows_of(indexed(folder / "run-abc.wandb"))) == set(BATCH)


def test_verls_wide_table_is_read_from_its_newest_file_as_evaluations(tmp_path):
    tables = write_log(tmp_path, ROWS) / "files/media/table/val"
    tables.mkdir(parents=True)
    names = ["step", *(f"{word}_{n}" for n in (1, 2) for word in ("input", "output", "score"))]
    data = [[step, "p", "a", step / 10, "q", "b", -1] for step in (0, 10, 20)]
    for number, rows in ((9, data[:2]), (19, data)):
        table = json.dumps({"columns": names, "data": rows})
        (tables / f"generations_{number}_ab.table.json").write_text(table)
    table = indexed(tmp_path)
    row = rows_of(table)["p"]
    assert (table.is_of_evaluations, row.seen, row.groups, row.mean_reward) == (True, 3, 0, 1)


def test_verls_dumps_are_found_by_its_setting_and_validation_is_kept_apart(tmp_path):
    folder = write_log(tmp_path / "run", ROWS, trainer={"rollout_data_dir": str(tmp_path / "far")})
    write_verl(folder, 1, {"held out": [1, 1]}, inside="val_dumps")
    assert indexed(folder).is_of_evaluations
    write_verl(tmp_path, 1, BATCH, inside="far")
    assert set(rows_of(indexed(folder))) == set(BATCH)


def test_a_folder_of_dumps_is_no_run_of_its_own(rlwatch, tmp_path):
    (tmp_path / "train.log").write_bytes(as_console(ROWS))
    for step in range(1, 9):
        write_verl(tmp_path, step, BATCH)
    assert len(json.loads(rlwatch("check", tmp_path, "--json").stdout)["runs"]) == 1


def test_evaluations_that_overwrote_training_batches_are_left_out(tmp_path):
    write_log(tmp_path, changed(ROWS, 4, 4, eval_reward=0.5), eval_strategy="steps", eval_steps=4)
    # The log has not reached step 12 yet.
    for step in (3, 4, 5, 12):
        write_parquet(tmp_path, step, BATCH if step % 4 else {"held out": [0, 0]})
    table = indexed(tmp_path)
    assert (set(rows_of(table)), table.evaluations_left_out) == (set(BATCH), 2)


def test_with_no_log_an_evaluation_shows_by_recurring(tmp_path):
    for step in range(1, 7):
        write_parquet(tmp_path, step, {f"p{step}": [0, 1]} if step % 3 else BATCH)
    assert set(rows_of(indexed(tmp_path))) == {"p1", "p2", "p4", "p5"}


def test_extra_columns_are_no_rewards_and_weights_apply(tmp_path):
    write_parquet(write_log(tmp_path / "a", ROWS), 1, BATCH, tokens=list(range(16)))
    assert (indexed(tmp_path / "a").ceiling, indexed(tmp_path / "a").tied) == (1, 3)
    write_log(tmp_path / "b", ROWS, reward_weights=[2.0, 0.5])
    write_parquet(tmp_path / "b", 1, BATCH, style=[1.0] * 16, tokens=list(range(16)))
    assert rows_of(indexed(tmp_path / "b"))["easy"].mean_reward == 2.5


def test_a_prompt_drawn_twice_is_two_groups_and_a_reused_batch_counts_once(tmp_path):
    write_log(tmp_path, ROWS, num_generations=2)
    for step in (1, 2):
        write_parquet(tmp_path, step, {"p": [0, 0, 1, 1]}, completion=list("abcd"))
    row = rows_of(indexed(tmp_path))["p"]
    assert (row.groups, row.tied_at_floor, row.tied_at_ceiling, row.always_tied) == (2, 1, 1, False)


def test_a_rising_prompt_has_a_trend_and_a_noisy_one_has_none(tmp_path):
    write_log(tmp_path, ROWS)
    for step in range(1, 9):
        write_parquet(tmp_path, step, {"up": [0, step / 4], "noisy": [0, step % 2]})
    rows = rows_of(indexed(tmp_path))
    assert (prompts.trend(rows["up"]), prompts.trend(rows["noisy"])) == ("↗ +0.88", "level")


def test_a_new_step_reads_only_its_own_file_and_gives_what_a_fresh_index_would(
    tmp_path, monkeypatch
):
    write_log(tmp_path, ROWS)
    for step in (1, 2, 3):
        write_parquet(tmp_path, step, BATCH)
    clues = clues_of(read(tmp_path).snapshot)
    index, steps_read, really_read = PromptIndex(clues), [], Completions.read
    assert index.update(clues, lambda done: done < 0.5) is None
    monkeypatch.setattr(Completions, "read", lambda c, n: steps_read.append(n) or really_read(c, n))
    index.update(clues)
    for step, batch in ((4, {"hard": [0, 2], "low": [-1, -1]}), (2, {"other": [0, 1]})):
        write_parquet(tmp_path, step, batch)
        table = index.update(clues)
    assert steps_read == [3, 4, 2]
    assert rows_of(table) == rows_of(indexed(tmp_path))
    assert (table.tied_at_floor, table.tied_at_ceiling, table.always_tied) == (1, 0, 0)


@pytest.mark.parametrize("write", [write_parquet, write_verl, write_wandb])
@pytest.mark.parametrize(
    "damage", [b"", b"PAR1\xff", b"[1]\n", b'{"a": 1}\n', b"[" * 100_000, None]
)
def test_a_damaged_file_is_named_and_skipped(write, damage, tmp_path):
    write(write_log(tmp_path, ROWS), 1, BATCH)
    path = write(tmp_path, 2, BATCH)
    path.write_bytes(path.read_bytes()[:-30] if damage is None else damage)
    table = indexed(tmp_path)
    assert (table.groups, [path.name in problem for problem in table.problems]) == (4, [True])


def test_export_gives_each_prompt_whole_and_as_text(rlwatch, tmp_path):
    long, token = "system\nbe brief\nuser\n" + "word " * 200, "ghp_" + "a1" * 18
    write_parquet(tmp_path, 7, {long: [0, 0], "=cmd()\x1b[2J": [1, 1], f"use {token}": [0, 1]})
    result = rlwatch("export", "--prompts", tmp_path)
    assert result.returncode == 0
    assert list(csv.reader(io.StringIO(result.stdout))) == [
        "prompt groups tied tied_at_floor tied_at_ceiling mean_reward first_step last_step".split(),
        [long, "1", "1", "1", "0", "0.0", "7", "7"],
        ["'=cmd()\\x1b[2J", "1", "1", "0", "1", "1.0", "7", "7"],
        ["use [masked]", "1", "0", "0", "0", "0.5", "7", "7"],
    ]
    lines = rlwatch("export", "--prompts", tmp_path, "--format", "jsonl").stdout.splitlines()
    assert json.loads(lines[1])["prompt"] == "=cmd()\x1b[2J"


def test_export_says_how_to_log_completions(rlwatch, tmp_path):
    result = rlwatch("export", "--prompts", write_log(tmp_path / "a", ROWS))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "log_completions=True" in result.stderr
    write_parquet(write_log(tmp_path / "b", ROWS), 1, BATCH)
    result = rlwatch("export", "--prompts", tmp_path)
    assert (result.returncode, result.stdout.splitlines()[1][:8]) == (0, "b,mixed,")


def test_a_half_written_table_is_forgotten_once_another_layout_is_read(tmp_path):
    tables = write_log(tmp_path, ROWS) / "files/media/table"
    tables.mkdir(parents=True)
    torn = tables / "completions_0_ab.table.json"
    torn.write_text('{"columns": ["st')
    clues = clues_of(read(tmp_path).snapshot)
    reader = Completions(clues)
    reader.look(clues)
    assert len(reader.problems) == 1
    torn.unlink()
    write_swift(tmp_path, 1, BATCH)
    reader.look(clues)
    assert (reader.steps, reader.problems) == ((1,), [])


def test_who_speaks_is_named_only_in_a_completion_of_several_messages():
    reply, tool = {"role": "assistant", "content": "cold"}, {"role": "tool", "content": "4"}
    columns = {"prompt": ["hot?"] * 2, "completion": [[reply], [reply, tool]], "reward": [1, 0]}
    _, (group,) = grouped(columns, Scoring())
    assert [each.text for each in group.completions] == ["cold", "assistant: cold\ntool: 4"]
