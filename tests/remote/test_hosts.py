"""Other hosts, with a shell in place of ssh. `tests/cluster` has the real thing."""

import json
import pickle
import random
import shlex

import pytest

from rlwatch_tui.remote.address import Address
from rlwatch_tui.remote.codec import decode, encode
from rlwatch_tui.remote.messages import Message, as_line, for_the_table, read_message
from rlwatch_tui.runs.snapshot import Snapshot
from tests.support.logs import as_json_lines
from tests.support.runs import dead, healthy, read
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until


@pytest.fixture
def host(monkeypatch):
    """Sets what the remote shell runs in place of rlwatch."""
    monkeypatch.setenv("RLWATCH_SSH", """sh -c 'for last; do :; done; exec sh -c "$last"' ssh""")

    def runs(script):
        monkeypatch.setenv("RLWATCH_REMOTE", shlex.join(["sh", "-c", script, "rlwatch"]))

    runs(f'echo Welcome; exec {RLWATCH} "$@"')
    return runs


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("ssh://gpu1", ("gpu1", None)),
        ("ssh://me@gpu1:2222/data/a b", ("me@gpu1:2222", "/data/a b")),
        ("ssh://gpu1:/data", ("gpu1", "/data")),
        ("ssh://gpu1/~/runs", ("gpu1", "./runs")),
    ],
)
def test_an_address_is_read(url, address):
    assert Address.of(url) == address


@pytest.mark.parametrize("url", ["ssh://", "ssh://-oProxyCommand=x/run", "ssh://a;b/run"])
def test_a_host_is_never_an_option_or_a_command(rlwatch, url):
    result = rlwatch("check", url)
    assert (result.returncode, "expected a host" in result.stderr) == (2, True)


@pytest.mark.parametrize("name", ["kl-blowup", "with-eval", "reward-dies"])
def test_a_remote_run_reads_as_it_does_on_its_host(host, rlwatch, recorded, name):
    path = recorded(name)
    (here,) = json.loads(rlwatch("check", "--json", path).stdout)["runs"]
    (there,) = json.loads(rlwatch("check", "--json", f"ssh://gpu1{path}").stdout)["runs"]
    assert there == {**here, "host": "gpu1"}
    assert rlwatch("status", f"ssh://gpu1{path}").stdout == rlwatch("status", path).stdout


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo rlwatch: error: unrecognized arguments: --stream=1 >&2; exit 2", "upgrade it"),
        ("exit 127", "install it there"),
        ("""echo '{"rlwatch": 1, "changed": [5]}'""", "the same release"),
        (r"printf 'no route \033[2J' >&2; exit 255", r"no route \x1b[2J"),
    ],
)
def test_a_host_that_cannot_be_used_gets_one_line(host, rlwatch, script, cause):
    host(script)
    result = rlwatch("check", "ssh://gpu1/run")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, line.startswith("rlwatch: ssh://gpu1: ")) == (2, True)
    assert cause in line


def test_a_missing_remote_path_is_an_error(host, rlwatch, tmp_path):
    result = rlwatch("check", f"ssh://gpu1{tmp_path}/none")
    assert (result.returncode, f"ssh://gpu1{tmp_path}/none: no such" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "words", [("--on-alert", "true"), ("--stop-on", "stall"), ("--keep-good",)]
)
def test_nothing_acts_on_a_remote_run(rlwatch, words):
    result = rlwatch("follow", "ssh://gpu1/run", *words)
    assert (result.returncode, "do not act on ssh://" in result.stderr) == (2, True)


def test_follow_tells_of_a_remote_alert_and_runs_no_command_for_it(host, follow, tmp_path):
    rows = dead(healthy(100), 70)
    log = tmp_path / "far.jsonl"
    log.write_bytes(as_json_lines(rows[:60]))
    (tmp_path / "near.jsonl").write_bytes(as_json_lines(rows[:60]))
    command = f"touch {tmp_path}/ran"
    process = follow(
        f"ssh://gpu1{log}", tmp_path / "near.jsonl", "--on-alert", command, "--exit-on", "critical"
    )
    with log.open("ab") as file:
        file.write(as_json_lines(rows[60:]))
    wait_until(lambda: process.poll() is not None, describe=process.output)
    assert (process.returncode, (tmp_path / "ran").exists()) == (1, False)
    assert "gpu1:far.jsonl raised CRITICAL zero-std" in process.output()


def test_what_a_host_sends_stays_text(recorded):
    run = read(recorded("kl-blowup")).snapshot
    line = as_line(Message(changed=(run,), paths=())).replace("kl-blowup", r"\u001b]0;x\u0007")
    (received,) = read_message(line.encode(), "gpu1").changed
    assert b"\x1b]0" not in pickle.dumps(received)


def test_a_field_of_a_later_release_is_skipped(recorded):
    run = for_the_table(read(recorded("with-eval")).snapshot)
    data = json.loads(json.dumps(encode(run)))
    assert decode(Snapshot, {**data, "new": 1}).verdict == run.verdict


def test_a_damaged_message_is_read_or_refused(recorded):
    run = for_the_table(read(recorded("kl-blowup")).snapshot)
    line = as_line(Message(changed=(run,), paths=()))
    rng = random.Random(0)
    refused = 0
    for _ in range(60):
        place = message = json.loads(line)
        key = "changed"
        while isinstance(place[key], (dict, list)) and place[key] and rng.random() < 0.9:
            place = place[key]
            key = rng.choice(list(place) if isinstance(place, dict) else range(len(place)))
        place[key] = rng.choice([None, -1, 1e999, 10**30, "x", [], {}, [[]]])
        try:
            assert read_message(json.dumps(message).encode(), "gpu1")
        except ValueError:
            refused += 1
    assert 0 < refused < 60
