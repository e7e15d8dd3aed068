import json
import math

import pytest

from tests.support.logs import WRITERS, as_console, as_json_lines
from tests.support.runs import changed, healthy, write_state

GOOD = healthy(120)
BAD = changed(GOOD, 100, grad_norm=math.nan)


def healths(result):
    return {run["name"]: run["health"] for run in json.loads(result.stdout)["runs"]}


@pytest.mark.parametrize(
    "name", ["train.txt", "m.ndjson", "job.o123", "train.err", "stdout", "a.log.1", "M.TSV"]
)
def test_a_log_that_is_read_in_a_run_is_found_in_a_sweep(rlwatch, tmp_path, name):
    write = WRITERS[{"m.ndjson": "jsonl", "M.TSV": "csv"}.get(name, "log")]
    for folder, file, data in (("good", "a.log", as_console(GOOD)), ("dead", name, write(BAD))):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / file).write_bytes(data)
    result = rlwatch("check", tmp_path, "--json")
    assert (result.returncode, healths(result)) == (1, {"good": "ok", "dead": "critical"})


def test_a_collection_of_histories_is_several_runs_at_any_depth(rlwatch, tmp_path):
    write_state(tmp_path / "old" / "bad.json", BAD, age=5000)
    write_state(tmp_path / "old" / "good.json", GOOD)
    found = healths(rlwatch("check", tmp_path, "--json"))
    assert found == {"old/bad.json": "critical", "old/good.json": "ok"}


def test_a_key_from_the_config_makes_a_file_a_log(rlwatch, tmp_path):
    (tmp_path / "c.toml").write_text('[roles]\nreward = "my/thing"')
    (folder := tmp_path / "out").mkdir()
    rows = [{"step": row["step"], "my/thing": row["reward"]} for row in GOOD]
    (folder / "m.jsonl").write_bytes(as_json_lines(rows))
    for path in (folder, folder / "m.jsonl"):
        result = rlwatch("check", path, "--config", tmp_path / "c.toml")
        assert (result.returncode, "Learning: reward rose" in result.stdout) == (0, True)
