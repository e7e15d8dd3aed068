"""A real blow-up whose last good checkpoint is kept, rotated away, and resumed from."""

import ast
import json

import pytest

from tests.support.waiting import wait_until

pytestmark = pytest.mark.training
MINUTES = 300


def test_a_blow_up_is_resumed_by_what_follow_printed(train, follow, rlwatch, tmp_path):
    out = tmp_path / "out"
    gate = tmp_path / "gate"
    # A real step takes minutes. The gate gives rlwatch the time of a few, well before rotation.
    gate.write_text("135")
    watcher = follow(out, "--keep-good", "--exit-on", "finish")
    steps = ("--steps", 200, "--save-steps", 25)
    trainer = train("--scenario", "kl-blowup", "--onset", 120, "--gate", gate, "--live-log", *steps)
    wait_until(lambda: "kept checkpoint-100" in watcher.output(), MINUTES, watcher.output)
    gate.write_text("200")
    assert (trainer.wait(MINUTES), watcher.wait(MINUTES)) == (0, 1)
    saved = sorted(path.name for path in out.glob("checkpoint-*"))
    assert saved == ["checkpoint-150", "checkpoint-175", "checkpoint-200"]

    (line,) = [each for each in watcher.output().splitlines() if "kept checkpoint-100" in each]
    printed = line.partition("To resume: ")[2]
    (failed,) = json.loads(rlwatch("check", "--json", out).stdout)["runs"]
    assert failed["resume"] == printed
    (argument,) = ast.parse(printed, mode="eval").body.keywords
    assert argument.arg == "resume_from_checkpoint"

    assert train("--resume", argument.value.value, "--live-log", *steps).wait(MINUTES) == 0
    (resumed,) = json.loads(rlwatch("check", "--json", out).stdout)["runs"]
    assert (resumed["step"], resumed["health"], resumed["notices"]) == (200, "ok", [])
    earlier = {alert["rule"]: alert["resumed_at"] for alert in resumed["earlier_alerts"]}
    assert earlier["kl-explosion"] == 101
    assert [each["step"] for each in resumed["checkpoints"]] == [100, 150, 175, 200]
