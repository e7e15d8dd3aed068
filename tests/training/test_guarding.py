"""A real trainer, a real webhook server, and `rlwatch follow` between them."""

import signal
import time

import pytest

from tests.support.runs import read
from tests.support.waiting import wait_until

pytestmark = pytest.mark.training
MINUTES = 300


@pytest.fixture
def impatient(tmp_path):
    (tmp_path / "quick.toml").write_text("[rules.stall]\nleast_seconds = 4")
    return "--config", tmp_path / "quick.toml"


def test_a_blow_up_is_one_message_and_one_command(train, follow, webhook, tmp_path):
    options = (
        "--notify",
        webhook.url,
        "--on-alert",
        "echo $RLWATCH_RULE >>ran",
        "--exit-on",
        "finish",
    )
    watcher = follow(tmp_path / "out", *options, cwd=tmp_path)
    train("--scenario", "kl-blowup", "--onset", 120, "--steps", 200)
    assert watcher.wait(MINUTES) == 1
    assert webhook.titles() == ["CRITICAL kl-explosion", "Finished (critical)"]
    assert "The learning rate rose 300x" in webhook.messages[0]["message"]
    assert follow(tmp_path / "out", *options, cwd=tmp_path).wait(MINUTES) == 1
    assert (tmp_path / "ran").read_text() == "kl-explosion\n"


def test_a_healthy_run_with_slow_evaluations_sends_no_alert(
    train, follow, webhook, impatient, tmp_path
):
    watcher = follow(tmp_path / "out", "--notify", webhook.url, "--exit-on", "finish", *impatient)
    train("--scenario", "with-eval", "--steps", 70, "--eval-seconds", 8)
    assert watcher.wait(MINUTES) == 0
    assert (webhook.titles(), "stall" in watcher.output()) == (["Finished (ok)"], False)


def test_freezing_is_a_stall_and_killing_a_crash(train, follow, impatient, tmp_path):
    out = tmp_path / "out"
    watcher = follow(out, *impatient)
    trainer = train("--steps", 5000, "--save-steps", 0, "--warm-up", 20)
    wait_until(lambda: time.sleep(0.5) or (read(out).snapshot.step or 0) > 20, MINUTES)
    for number, words, times in (
        (signal.SIGSTOP, "raised CRITICAL stall", 1),
        (signal.SIGCONT, "resolved stall", 1),
        (signal.SIGKILL, "raised CRITICAL crash", 1),
    ):
        trainer.send_signal(number)
        wait_until(lambda w=words, n=times: watcher.output().count(w) >= n, 60, watcher.output)
