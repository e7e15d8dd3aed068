"""Rollouts as each trainer's own code writes them, and as people write their own."""

import csv
import json
import os
import time

import pytest

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.sources.completions.batch import Scoring, grouped
from rlwatch_tui.sources.completions.reader import Completions
from tests.support.completions import write_log, write_parquet, write_samples, write_verl
from tests.support.logs import as_json_lines
from tests.support.recorded import unpack
from tests.support.runs import changed, column, healthy, read

BATCH = {"mixed": [0, 1], "easy": [1, 1]}
ROWS = [
    {"step": step, "prompt": prompt, "response": f'"{reward}",\nsays {step}', "reward": reward}
    for step in (1, 2, 3)
    for prompt, rewards in BATCH.items()
    for reward in rewards
]


def looked(path, **options):
    reader = Completions(clues_of(read(path).snapshot), **options)
    reader.look(reader.clues)
    return reader


def rewards_of(batch):
    return {g.prompt: [each.total for each in g.completions] for g in batch.groups}


def recorded(name, folder):
    unpack(f"completions/{name}", folder)
    return folder / name


def write_table(path, rows):
    if path.suffix != ".csv":
        path.write_bytes(as_json_lines(rows))
        return
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, [name.title() for name in rows[0]])
        writer.writeheader()
        writer.writerows({name.title(): cell for name, cell in row.items()} for row in rows)


@pytest.mark.parametrize(
    "name", ["verl", "swift-ray", "prime-rl", "nemo-rl", "areal", "art", "skyrl"]
)
def test_a_folder_of_a_trainers_rollouts_is_one_run(name, rlwatch, tmp_path):
    folder = recorded(name, tmp_path)
    reader = looked(folder)
    assert (reader.steps, reader.problems) == ((1, 2, 3), [])
    easy, hard = sorted(reader.read(3).groups, key=lambda group: group.prompt)
    assert (easy.prompt[-7:], easy.tied, hard.tied) == ("Easy 3?", True, False)
    assert [each.total for each in hard.completions] == [0, 0.75]
    assert hard.completions[1].model_text.endswith("It is 9.")
    key = "eval_reward" if name == "skyrl" else "rollout/reward"
    assert column(read(folder), key) == [(1, 0.5625), (2, 0.625), (3, 0.6875)]
    for path in (folder, tmp_path):
        (run,) = json.loads(rlwatch("check", path, "--json").stdout)["runs"]
        assert (run["step"], run["sources"]) == (3, ["rollouts"])


@pytest.mark.parametrize("name", ["prime-rl", "nemo-rl", "areal", "art"])
def test_their_evaluations_are_kept_apart(name, tmp_path):
    reader = looked(recorded(name, tmp_path), prefers_held_out=True)
    (step,) = reader.steps
    assert (reader.read(step).is_evaluation, len(reader.read(step).groups)) == (True, 2)


@pytest.mark.parametrize("name", ["prime-rl", "art", "tools"])
def test_tool_calls_are_turns(name, tmp_path):
    reader = looked(recorded(name, tmp_path))
    call, result, _ = reader.read(1).groups[0].completions[0].turns
    assert (call.tool_calls[0].name, result.role, result.tool_name) == ("add", "tool", "add")


def test_each_folder_of_a_sweep_of_rollouts_is_a_run(rlwatch, tmp_path):
    write_verl(tmp_path, 1, BATCH, inside="a")
    write_verl(tmp_path, 2, BATCH, inside="b")
    write_verl(tmp_path / "c", 3, BATCH)
    runs = json.loads(rlwatch("check", tmp_path, "--json").stdout)["runs"]
    assert sorted((run["name"], run["step"]) for run in runs) == [("a", 1), ("b", 2), ("c", 3)]


def test_a_log_named_for_its_job_is_no_dump(tmp_path):
    (tmp_path / "8123.jsonl").write_bytes(as_json_lines(healthy(5)))
    assert len(column(read(tmp_path))) == 5


def test_rollouts_give_the_reward_until_a_log_does(tmp_path):
    write_log(tmp_path, [{"step": 1, "loss": 0.1, "grad_norm": 1.0}])
    write_verl(tmp_path, 1, BATCH)
    run = read(tmp_path)
    assert column(run, "rollout/tied_share") == [(1, 0.5)]
    write_log(tmp_path, healthy(3))
    run.refresh(time.time())
    assert "rollout/reward" not in run.data.store.series


@pytest.mark.parametrize("name", ["samples.jsonl", "samples.csv", "completions.jsonl"])
def test_one_file_with_a_row_a_sample(name, tmp_path):
    # Two ranks append to it, so a row can come a step late.
    write_table(tmp_path / name, [*ROWS[:3], ROWS[4], ROWS[3], *ROWS[5:]])
    reader = looked(tmp_path)
    assert [rewards_of(reader.read(step)) for step in reader.steps] == [BATCH] * 3
    assert reader.read(2).groups[0].completions[0].text == '"0",\nsays 2'
    assert reader.problems == []


@pytest.mark.parametrize("name", ["rollouts_step_{}.jsonl", "step-{}.csv"])
def test_a_file_a_step_with_plain_names(name, tmp_path):
    for step in (1, 2):
        write_table(tmp_path / name.format(step), ROWS[:4])
    assert column(read(tmp_path), "rollout/reward") == [(1, 0.75), (2, 0.75)]


@pytest.mark.parametrize("name", ["samples.jsonl", "samples.csv"])
def test_a_file_that_grows_byte_by_byte_gives_the_same(name, tmp_path):
    write_log(tmp_path, healthy(3))
    path = tmp_path / name
    write_table(path, ROWS)
    whole = path.read_bytes().rstrip()
    path.write_bytes(b"")
    reader = looked(tmp_path)
    for index in range(len(whole)):
        with path.open("ab") as file:
            file.write(whole[index : index + 1])
        reader.look(reader.clues)
    assert [rewards_of(reader.read(step)) for step in reader.steps] == [BATCH] * 3
    assert reader.problems == []


def test_rows_marked_as_evaluation_are_no_training(tmp_path):
    held_out = {"step": 2, "split": "val", "prompt": "new", "response": "a", "reward": 9}
    write_table(tmp_path / "samples.jsonl", [*ROWS[:8], held_out, *ROWS[8:]])
    assert rewards_of(looked(tmp_path).read(2)) == BATCH
    assert rewards_of(looked(tmp_path, prefers_held_out=True).read(2)) == {"new": [9]}


def test_a_data_set_is_no_completions(tmp_path):
    write_table(write_log(tmp_path, healthy(3)) / "train.jsonl", [{"prompt": "a", "response": "b"}])
    reader = looked(tmp_path)
    assert (reader.steps, reader.problems) == ((), [])


def test_older_ms_swift_has_messages_for_a_prompt():
    asked = [{"role": "user", "content": "hot?"}]
    table = {"messages": [asked] * 2, "completion": ["cold", "warm"], "reward": [1, 0]}
    _, (group,) = grouped(table, Scoring())
    assert (group.prompt, group.completions[0].text, group.mean) == ("user: hot?", "cold", 0.5)


def test_ms_swifts_rollouts_of_several_turns_are_grouped_by_their_order():
    table = {
        "prompt": ["a?\ncall 1\n", "a?\ncall 2\n", "b?\ncall 1\n", "b?\n"],
        "completion": ["w", "x", "y", "z"],
        "accuracy": [1, 1, 0, 1],
        "advantages": [0, 0, -1, 1],
        "num_turns": [2, 2, 2, 1],
    }
    _, (first, second) = grouped(table, Scoring(group_size=2))
    assert (first.prompt, first.tied, second.mean) == ("a?\n", True, 0.5)
    assert [each.text for each in second.completions] == ["call 1\ny", "z"]


def test_megatrons_counter_starts_again_at_a_resume(tmp_path):
    write_log(write_log(tmp_path, healthy(8)), healthy(7, seed=1)[5:])
    tables = ({"gen_step": [n], "prompt": ["p"], "completion": ["c"]} for n in (0, 1, 2, 3, 0, 1))
    (tmp_path / "completions.jsonl").write_bytes(as_json_lines(tables))
    assert looked(tmp_path).steps == (6, 7)


def test_an_evaluation_has_its_own_group_size(tmp_path):
    write_log(tmp_path, healthy(3), num_generations=2)
    write_verl(tmp_path, 1, {"p": [0, 0, 1, 1]}, inside="validation")
    assert rewards_of(looked(tmp_path).read(1)) == {"p": [0, 1, 0, 1]}


def test_an_abandoned_attempts_files_are_left_out(tmp_path):
    write_log(tmp_path, healthy(9))
    for step in range(1, 10):
        os.utime(write_parquet(tmp_path, step, BATCH), (1000 + step, 1000 + step))
    write_log(tmp_path, healthy(6, seed=1)[4:])
    # The completions are a step ahead of the log.
    for step in (5, 6, 7):
        os.utime(write_parquet(tmp_path, step, BATCH), (2000 + step, 2000 + step))
    assert looked(tmp_path).steps == (1, 2, 3, 4, 5, 6, 7)


def test_an_abandoned_attempts_lines_are_left_out(tmp_path):
    again = changed(ROWS[:4], 1, response="again")
    write_table(tmp_path / "samples.jsonl", [*ROWS, *again])
    reader = looked(tmp_path)
    texts = {each.text for group in reader.read(1).groups for each in group.completions}
    assert (reader.steps, texts) == ((1,), {"again"})


def test_a_trainer_that_writes_no_file_is_not_told_to_set_what_is_set(tmp_path):
    write_log(tmp_path, healthy(3), log_completions=True)
    assert "RLOO" in looked(tmp_path).why_none


def test_a_damaged_step_of_a_run_without_a_log_is_named(tmp_path):
    for step in (1, 2, 3):
        write_samples(tmp_path, step, [("p", "c", 1)])
    with (tmp_path / "rollouts/2.jsonl").open("a") as file:
        file.write("{broken\n")
    run = read(tmp_path)
    assert [step for step, _ in column(run, "rollout/reward")] == [1, 3]
    assert "2.jsonl" in str(run.snapshot.problems[0])


@pytest.mark.parametrize("name", ["", "rlwatch.jsonl"])
def test_a_run_does_not_take_the_completions_of_a_run_beside_its_log(name, tmp_path):
    write_log(tmp_path, healthy(3))
    write_parquet(tmp_path / "other", 1, BATCH)
    clues = clues_of(read(tmp_path / "rlwatch.jsonl").snapshot)._replace(path=tmp_path / name)
    reader = Completions(clues)
    reader.look(clues)
    assert reader.steps == ()
    write_verl(tmp_path, 2, BATCH, inside="qwen")
    reader.look(clues)
    assert reader.steps == (() if name else (2,))


@pytest.mark.parametrize("name", ["samples.csv", "step_1.csv"])
@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_samples_as_a_spreadsheet_saves_them(name, delimiter, tmp_path):
    with (tmp_path / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, ROWS[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(ROWS[:4])
    assert rewards_of(looked(tmp_path).read(1)) == BATCH


def test_a_reward_written_as_text_counts_and_one_that_is_missing_spoils_no_other(tmp_path):
    rewards = ("n/a", "1", 1, "1.0")
    rows = [{**row, "reward": each} for row, each in zip(ROWS, rewards, strict=False)]
    write_table(tmp_path / "samples.jsonl", rows)
    assert rewards_of(looked(tmp_path).read(1)) == {"mixed": [None, 1], "easy": [1, 1]}
