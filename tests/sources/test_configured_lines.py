"""[[lines]] in the config, and the entry that is offered for a log with numbers but no rows."""

import json

import pytest

from tests.support.logs import as_console
from tests.support.runs import healthy

ROWS = [{key: round(value, 4) for key, value in row.items()} for row in healthy(40, every=50)]
REWARDS = [(row["step"], row["reward"]) for row in ROWS]


@pytest.fixture
def export(rlwatch, tmp_path):
    def run(config, text):
        (tmp_path / "my.toml").write_text(config)
        (tmp_path / "train.log").write_text(text)
        words = ("--format", "jsonl", "--config", tmp_path / "my.toml")
        result = rlwatch("export", tmp_path / "train.log", *words)
        result.rows = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run


def entries(*expressions):
    return "".join(f"[[lines]]\nregex = '{each}'\n" for each in expressions)


def lines_of(layout):
    return "".join(layout.format(**row) for row in ROWS)


def pairs(result, key="reward"):
    return [(row["step"], row[key]) for row in result.rows if key in row]


def test_each_named_group_is_a_metric(export):
    config = entries(r"#(?P<step>[\d,]+) got (?P<reward>\S+) of (?P<best>\S+)")
    result = export(config, lines_of("#{step:,} got {reward} of 1\nthe answer is 4\n"))
    assert (pairs(result), result.rows[0]["best"], result.stderr) == (REWARDS, 1, "")


def test_a_line_with_no_step_belongs_to_the_step_before_it(export):
    config = entries(r"^== (?P<step>\d+)", r"^got (?P<reward>\S+)", r"^paid (?P<loss>\S+)")
    result = export(config, lines_of("== {step}\nsampling\ngot {reward}\npaid {loss}\n"))
    assert pairs(result) == REWARDS
    assert pairs(result, "loss") == [(row["step"], row["loss"]) for row in ROWS]


def test_with_no_step_rows_are_counted_and_called_estimated(export):
    result = export(entries(r"got (?P<reward>\S+)"), lines_of("got {reward}\n"))
    assert pairs(result) == [(step // 50, reward) for step, reward in REWARDS]
    assert "steps are estimated" in result.stderr


def test_a_line_of_ones_own_adds_to_a_trainers_rows(export):
    text = as_console(ROWS, total=5000).decode().replace("}\n", "}\nsolved 7\n")
    result = export(entries(r"solved (?P<solved>\d+)"), text)
    assert pairs(result, "solved") == [(step, 7) for step, _ in pairs(result)]
    assert len(result.rows) == len(ROWS)


def test_a_group_that_is_no_number_gets_a_notice(export):
    config = entries(r"#(?P<step>\d+) (?P<reward>\S+) (?P<mood>\w+)")
    result = export(config, lines_of("#{step} {reward} fine\n"))
    assert pairs(result) == REWARDS
    assert "left out values of mood that are not plain numbers" in result.stderr


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (entries("(?P<reward>"), "lines.regex of entry 1 is no regular expression"),
        (entries("(?P<a>1)", r"got (\S+)"), "lines.regex of entry 2 has no named group"),
        (entries(r"(?P<step>\d+)"), "names only the step"),
        ('[[lines]]\nregex = "(?P<a>\\d)"', "needs single quotes"),
        ("[[lines]]\nregexp = 'a'", "unknown key lines.regexp; did you mean regex?"),
        ("[[lines]]", "lines.regex is missing"),
        ("[[lines]]\nregex = 1", "lines.regex must be text"),
        ("lines = ['a']", "lines must be written as [[lines]]"),
    ],
)
def test_a_bad_entry_gets_one_line(export, config, words):
    result = export(config, "")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert words in result.stderr


@pytest.mark.parametrize(
    ("layout", "key"),
    [
        ("it {step} R {reward} L {loss}\n", "R"),
        ("2025-01-02 10:00:07,123 INFO round {step:,} → reward ≈ {reward} (kl {kl})\n", "reward"),
        ("[{step:>5}] policy's reward -> {reward:9} ; f1_score -> {loss:9}\n", "reward"),
        ("after {step} batches: {reward} reward, {loss} loss\nsaving 3 files\n", "reward"),
        ("{step} games, {reward} reward, {loss} loss\n", "reward"),
        ("(Worker pid=7) \x1b[32mep{step}\x1b[0m train/ret~{reward}\n", "train_ret"),
        ("<{step}> {reward} {loss}\n", "value_2"),
    ],
)
def test_the_entry_that_is_offered_works_when_pasted(export, layout, key):
    text = "loading 3 shards\n" + lines_of(layout)
    refused = export("", text)
    complaint, _, entry = refused.stderr.partition("\n")
    assert (refused.returncode, "[[lines]]" in complaint) == (2, True)
    result = export(entry, text)
    assert (pairs(result, key), result.stderr) == (REWARDS, "")


def test_an_entry_is_offered_for_a_log_in_a_folder(rlwatch, tmp_path):
    (tmp_path / "train.log").write_text(lines_of("it {step} ~ reward ~ {reward}\n"))
    complaint, _, entry = rlwatch("check", tmp_path).stderr.partition("\n")
    assert complaint.endswith("a [[lines]] entry can read train.log")
    (tmp_path / "my.toml").write_text(entry)
    assert "Learning" in rlwatch("check", tmp_path, "--config", tmp_path / "my.toml").stdout


def test_no_entry_is_offered_for_text_with_no_measurements(export):
    result = export("", "".join(f"loading shard {number} of 9\n" for number in range(9)))
    assert (result.returncode, "[[lines]]" in result.stderr) == (2, False)
