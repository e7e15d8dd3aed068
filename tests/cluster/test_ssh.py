"""Runs on another host, through a real ssh and sshd."""

import json
import os
import time

import psutil
import pytest

from tests.support.cluster import Sshd
from tests.support.logs import as_json_lines
from tests.support.runs import dead, healthy
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until

pytestmark = pytest.mark.cluster
ROWS = dead(healthy(120), 80)


@pytest.fixture
def sshd(monkeypatch):
    sshd = Sshd()
    monkeypatch.setenv("RLWATCH_SSH", sshd.env["RLWATCH_SSH"])
    yield sshd
    sshd.close()


def write(folder, rows):
    folder.mkdir(exist_ok=True)
    with (folder / "metrics.jsonl").open("ab") as file:
        file.write(as_json_lines(rows))
    return folder


def watchers_of(folder):
    """The rlwatch processes that ssh has started."""
    commands = ((each, each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
    return [each for each, words in commands if "--stream=1" in words and str(folder) in words]


def test_a_path_with_spaces_and_quotes_gives_the_same_report_as_on_its_host(
    sshd, rlwatch, tmp_path
):
    folder = write(tmp_path / 'it\'s a "run" $(touch ran) `touch ran`; x', ROWS)
    here = json.loads(rlwatch("check", "--json", folder).stdout)["runs"][0]
    result = rlwatch(
        "check", "--json", f"ssh://node1{folder}", write(tmp_path / "local", ROWS[:70])
    )
    there, local = json.loads(result.stdout)["runs"]
    assert there == {**here, "host": "node1"}
    assert (result.returncode, local["host"]) == (1, None)
    assert not os.path.exists(os.path.expanduser("~/ran"))


@pytest.mark.parametrize(
    ("host", "program", "cause"),
    [
        ("stranger", "rlwatch", "Host key verification failed"),
        ("node1", "no-rlwatch", "install it there"),
    ],
)
def test_a_host_that_cannot_be_used_is_an_error(sshd, rlwatch, monkeypatch, host, program, cause):
    monkeypatch.setenv("RLWATCH_REMOTE", program)
    result = rlwatch("check", "--json", f"ssh://{host}/run")
    (error,) = json.loads(result.stdout)["errors"]
    assert (result.returncode, error["path"]) == (2, f"ssh://{host}")
    assert cause in error["message"]


def test_an_alert_is_pushed_once_from_here_across_a_cut_connection(sshd, follow, webhook, tmp_path):
    folder = write(tmp_path / "run", ROWS[:70])
    process = follow(f"ssh://node1{folder}", "--notify", webhook.url.replace("http", "json"))
    wait_until(lambda: watchers_of(folder))
    for row in ROWS[70:100]:
        write(folder, [row])
        time.sleep(0.1)
    wait_until(lambda: "CRITICAL zero-std" in webhook.titles(), describe=process.output)
    assert webhook.messages[0]["title"].endswith("run on node1")

    listener = psutil.Process(sshd.processes[-1].pid)
    for each in (listener, *listener.children(recursive=True)):
        if each.name().startswith("sshd"):
            each.kill()
    wait_until(lambda: "lost, unknown: No word from node1" in process.output())
    wait_until(lambda: not watchers_of(folder))
    wait_until(lambda: "Lost the connection to node1" in webhook.titles(), seconds=150)
    write(folder, ROWS[100:])
    sshd.listen()
    wait_until(lambda: "Connected to node1 again" in webhook.titles(), seconds=90)
    assert len(webhook.titles()) == 3
    assert (
        process.output().count("raised CRITICAL zero-std")
        + process.output().count("escalated CRITICAL zero-std")
        == 1
    )

    process.kill()
    wait_until(lambda: not watchers_of(folder))


def test_enter_opens_the_hosts_own_screens_and_leaving_returns(sshd, pane, tmp_path):
    remote = write(tmp_path / "far away", ROWS)
    local = write(tmp_path / "near", ROWS[:70])
    screen = pane([RLWATCH, f"ssh://node1{remote}", local], env=sshd.env)
    screen.wait_for("CRITICAL far away node1")
    screen.press("Enter")
    screen.wait_for("grad norm")
    screen.press("q")
    screen.wait_for("2 runs")
    screen.press("q")
    wait_until(lambda: screen.ask("pane_dead") == "1")
    wait_until(lambda: not watchers_of(remote))
