"""Files as the first release wrote or read them. They must never be edited to make a test pass."""

import json
from pathlib import Path

import pytest

RELEASED = Path(__file__).parent / "fixtures" / "released"
# Prose may be reworded, and a rule may learn to run on fewer metrics.
FREE = {"summary", "message", "advice", "way_back", "cost", "unavailable"}


@pytest.fixture(autouse=True)
def _among_the_files(monkeypatch):
    monkeypatch.chdir(RELEASED)


def assert_holds(now, then):
    assert type(now) is type(then)
    if isinstance(then, dict):
        assert now.keys() >= then.keys()
        for key in then:
            assert_holds(*(type(each[key]) if key in FREE else each[key] for each in (now, then)))
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then


def test_schema_1_holds_under_a_config_with_every_key(rlwatch):
    result = rlwatch("check", "rlwatch.jsonl", "--json", "--config", "rlwatch.toml")
    assert (result.returncode, result.stderr) == (1, "")
    then = json.loads((RELEASED / "check.json").read_text())
    assert [alert["rule"] for alert in then["runs"][0]["alerts"]] == ["instability", "non-finite"]
    assert_holds(json.loads(result.stdout), then)


def test_the_callbacks_format_1_opens_whole(rlwatch):
    records = map(json.loads, (RELEASED / "rlwatch.jsonl").read_text().splitlines())
    rows = [{"step": each["step"], **each["metrics"]} for each in records if "metrics" in each]
    exported = rlwatch("export", "rlwatch.jsonl", "--format", "jsonl").stdout.splitlines()
    assert list(map(json.loads, exported)) == rows
