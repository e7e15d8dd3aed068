"""Real pushes to a server on loopback, and real commands."""

import json
import os
import pty
import shlex
import socket
import subprocess
import termios
import time

import pytest

from rlwatch_tui.config.config import Delivery
from rlwatch_tui.notify import channels
from rlwatch_tui.notify.dispatcher import Dispatcher
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from tests.support.logs import as_json_lines
from tests.support.runs import changed, dead, healthy, save_checkpoint
from tests.support.tmux import RLWATCH
from tests.support.waiting import wait_until
from tests.support.webhook import TOKEN

pytestmark = pytest.mark.thorough

ROWS = healthy(300)
DYING = dead(ROWS, 137)
NASTY = "a $(touch pwned) `touch pwned`; #(touch pwned) #{pid} '\" run"


def attached(follow, folder, *words, **options):
    """Follows a folder that does not exist yet, and returns once that has been noticed."""
    process = follow(folder, *words, **options)
    wait_until(lambda: "waiting for it" in process.output(), describe=process.output)
    return process


def test_one_push_and_one_command_for_a_run_with_a_nasty_name(follow, webhook, tmp_path):
    folder = tmp_path / NASTY
    command = 'cat >>event; printf "%s|%s" "$RLWATCH_RUN" "$RLWATCH_RULE" >>env'
    options = ("--notify", webhook.url, "--on-alert", command, "--exit-on", "finish", "--json")
    process = attached(follow, folder, *options, cwd=tmp_path)
    save_checkpoint(folder, DYING[:100], max_steps=200)
    # A folder that appears with all its checkpoints within an instant is taken for a copy.
    time.sleep(2)
    save_checkpoint(folder, DYING[:150], max_steps=200)
    wait_until(lambda: webhook.messages)
    save_checkpoint(folder, DYING[:200], max_steps=200)
    assert process.wait(60) == 1
    assert webhook.titles() == ["CRITICAL zero-std", "Finished (critical)"]
    first = webhook.messages[0]
    assert first["title"].endswith(f"{NASTY} on {socket.gethostname()}")
    for words in ("since step 137: 100% of groups", "Go back to checkpoint-100", "- Check what"):
        assert words in first["message"]
    event = json.loads((tmp_path / "event").read_text())
    assert (event["schema"], event["event"], event["alert"]["id"]) == (1, "raised", "zero-std@141")
    assert (tmp_path / "env").read_text() == f"{NASTY}|zero-std"
    assert not list(tmp_path.rglob("pwned"))
    lines = [json.loads(line) for line in process.output().splitlines() if line.startswith("{")]
    assert [line["command"]["exit_code"] for line in lines if line["event"] == "command"] == [0]
    assert (lines[0]["alert"]["id"], lines[-1]["event"], lines[-1]["alert"]) == (
        "zero-std@141",
        "finished",
        None,
    )


def test_attaching_sends_what_fires_now_and_runs_nothing(follow, webhook, tmp_path):
    save_checkpoint(tmp_path / "out", changed(DYING, 50, 60, grad_norm=float("nan")))
    options = ("--notify", webhook.url, "--on-alert", "touch ran", "--exit-on", "critical")
    process = follow(tmp_path / "out", *options, cwd=tmp_path)
    assert process.wait(60) == 1
    assert (webhook.titles(), (tmp_path / "ran").exists()) == (["CRITICAL zero-std"], False)
    assert "raised CRITICAL zero-std: No learning signal" in process.output()
    assert "non-finite" not in process.output()


def test_an_old_run_that_is_moved_in_runs_nothing(follow, tmp_path):
    save_checkpoint(tmp_path / "old", DYING, age=3600)
    process = attached(
        follow, tmp_path / "out", "--on-alert", "touch ran", "--exit-on", "critical", cwd=tmp_path
    )
    (tmp_path / "old").rename(tmp_path / "out")
    assert (process.wait(60), (tmp_path / "ran").exists()) == (1, False)


def test_exit_codes(follow, tmp_path):
    save_checkpoint(tmp_path / "fine", ROWS, max_steps=300)
    (tmp_path / "binary").write_bytes(bytes(99) + bytes(range(32)))
    assert follow(tmp_path / "fine", "--exit-on", "critical").wait(60) == 0
    assert follow(tmp_path / "binary", "--exit-on", "finish").wait(60) == 2


@pytest.fixture
def deliver(tmp_path, monkeypatch):
    """Watches a run die with some delivery, and gives the dispatcher and the monitor."""
    monkeypatch.setattr(channels, "RETRY_SECONDS", (0, 0))
    save_checkpoint(tmp_path / "out", DYING[:100], age=2)
    monitor = Monitor(RunSet([tmp_path / "out"], watching=True))

    def start(**settings):
        dispatcher = Dispatcher(monitor, Delivery(**settings))
        monitor.__enter__()
        wait_until(lambda: monitor.ready)
        save_checkpoint(tmp_path / "out", DYING[:150])
        return dispatcher, monitor

    yield start
    monitor.__exit__()


def test_a_failed_push_is_tried_again(deliver, webhook):
    webhook.script = [500]
    deliver(urls=(webhook.url,))
    wait_until(lambda: [message["answer"] for message in webhook.messages] == [500, 200])


def test_a_push_that_keeps_failing_is_shown_without_its_token(deliver, webhook):
    webhook.script = [500] * 3
    dispatcher, _ = deliver(urls=(webhook.url,))
    assert wait_until(lambda: dispatcher.notices) == ("the push to http://… failed: HTTP 500",)
    assert len(webhook.messages) == 3


def test_an_endpoint_that_hangs_delays_nothing_else(deliver, webhook, tmp_path):
    webhook.script = ["hang"]
    _, monitor = deliver(urls=(webhook.url,), command=f"touch {shlex.quote(str(tmp_path))}/ran")
    wait_until(lambda: webhook.messages)
    save_checkpoint(tmp_path / "out", DYING[:200])
    wait_until(lambda: monitor.snapshots[0].step == 200 and (tmp_path / "ran").exists())


def test_a_webhook_that_does_not_answer_gets_one_copy(deliver, webhook):
    webhook.script = ["hang"]
    dispatcher, _ = deliver(urls=(webhook.url,), timeout=1)
    assert "had no answer in 1 s" in wait_until(lambda: dispatcher.notices)[0]
    assert len(webhook.messages) == 1


def test_a_webhook_keeps_its_query_string_and_its_login(deliver, webhook):
    deliver(urls=(webhook.url.replace("://", "://me:p%40ss@") + "?token=abc&sig=x%2By",))
    (message,) = wait_until(lambda: webhook.messages)
    assert (message["path"], message["login"]) == (
        f"/{TOKEN}?token=abc&sig=x%2By",
        "Basic bWU6cEBzcw==",
    )


def test_the_push_says_how_the_command_ended(deliver, webhook):
    deliver(urls=(webhook.url,), command="echo no such job; exit 3")
    (message,) = wait_until(lambda: webhook.messages)
    assert "The --on-alert command ran, and exited with 3: no such job." in message["message"]


def test_output_on_a_full_disk_stops_nothing(tmp_path):
    log = tmp_path / "out" / "metrics.jsonl"
    log.parent.mkdir()
    log.write_bytes(as_json_lines(changed(ROWS[:100], 100, grad_norm=float("nan"))))
    command = [RLWATCH, "follow", log.parent, "--on-alert", "touch ran", "--exit-on", "critical"]
    with open("/dev/full", "w") as full:
        process = subprocess.Popen(command, stdout=full, stderr=subprocess.PIPE, cwd=tmp_path)
    with process:
        assert b"no space left on device; still watching" in process.stderr.readline()
        with log.open("ab") as file:
            file.write(as_json_lines(changed(ROWS[100:110], 1, grad_norm=float("nan"))))
        assert (process.wait(60), (tmp_path / "ran").exists()) == (1, True)


def test_a_command_that_hangs_is_killed_with_its_children(deliver, tmp_path):
    script = f"sleep 600 & echo $! >{shlex.quote(str(tmp_path))}/pid; wait"
    dispatcher, _ = deliver(command=script, timeout=1)
    assert wait_until(lambda: dispatcher.notices) == (
        "the --on-alert command was killed after 1 s",
    )
    look = ["ps", "-o", "stat=", "-p", (tmp_path / "pid").read_text().strip()]
    wait_until(lambda: subprocess.run(look, capture_output=True).stdout.strip()[:1] in (b"", b"Z"))


def test_delivery_goes_on_while_the_terminal_is_not_read(webhook, tmp_path):
    save_checkpoint(tmp_path, DYING[:100])
    ours, theirs = pty.openpty()
    command = [RLWATCH, tmp_path, "--notify", webhook.url]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    try:
        shown = b""
        while b"Learning" not in shown:
            shown += os.read(ours, 65536)
        termios.tcflow(theirs, termios.TCOOFF)
        # Enough repaints to fill every buffer between the screen and the terminal.
        os.write(ours, b"jk" * 100)
        save_checkpoint(tmp_path, DYING[:150])
        wait_until(lambda: webhook.titles() == ["CRITICAL zero-std"])
        process.terminate()
        assert process.wait(30) == 143
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_a_test_message(rlwatch, webhook, monkeypatch):
    monkeypatch.setenv("RLWATCH_NOTIFY", webhook.url)
    assert rlwatch("follow", "--test-notify").returncode == 0
    assert "This is a test" in webhook.messages[0]["message"]


@pytest.mark.parametrize(
    "words",
    [
        ("follow", "--test-notify", "--notify", f"nonsense://{TOKEN}"),
        ("follow", "--test-notify", "--notify", TOKEN),
        ("check", f"--notify=slack://{TOKEN}"),
        ("follow", "--notify", "nonsense://a", f"slack://{TOKEN}"),
    ],
)
def test_tokens_are_never_printed(rlwatch, words):
    result = rlwatch(*words)
    assert (result.returncode, TOKEN in result.stdout + result.stderr) == (2, False)


def test_a_file_that_merely_lies_here_cannot_send_or_run(rlwatch, webhook, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rlwatch.toml").write_text(f'[notify]\nurls = ["{webhook.url}"]\ncommand = "true"')
    result = rlwatch("follow", "--test-notify")
    assert (result.returncode, webhook.messages) == (2, [])
    assert "[notify] is ignored here" in result.stderr
    assert rlwatch("follow", "--test-notify", "--config", "rlwatch.toml").returncode == 0


def test_a_hidden_window_is_flagged_and_the_status_bar_is_safe(pane, tmp_path):
    folder = tmp_path / NASTY
    save_checkpoint(folder, DYING[:100])
    screen = pane([RLWATCH, folder], cwd=tmp_path)
    screen.wait_for("OK Learning")
    screen.tmux("new-window", "sleep 600")

    def first_window(name):
        return screen.tmux("display-message", "-p", "-t", ":0", f"#{{{name}}}").strip()

    assert first_window("window_bell_flag") == "0"
    save_checkpoint(folder, DYING[:150])
    wait_until(lambda: first_window("window_bell_flag") == "1")
    assert first_window("pane_title").startswith("CRITICAL zero-std - a $(touch pwned)")
    # A second tmux is the client, and shows the first one's status bar.
    status = shlex.join([RLWATCH, "status", str(tmp_path), "--tmux"])
    screen.tmux("set", "-g", "status", "on", ";", "set", "-g", "status-right-length", "70")
    screen.tmux("set", "-g", "status-right", f"#({status})")
    pane(screen.attach_command(), size=(120, 20)).wait_for("150/1000 CRITICAL zero-std since 137")
    assert not list(tmp_path.rglob("pwned"))
