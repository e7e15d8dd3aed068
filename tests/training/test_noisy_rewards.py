"""A real trainer whose reward function prints tracebacks and metric dicts at every step."""

import json
import time

import pytest

from tests.support.runs import column, read
from tests.support.waiting import wait_until

pytestmark = pytest.mark.training


@pytest.mark.parametrize("unbuffered", [True, False])
def test_only_the_real_exception_acts(unbuffered, train, follow, tmp_path):
    log, ran = tmp_path / "console", tmp_path / "ran"
    command = 'echo "$RLWATCH_RULE $RLWATCH_STEP $RLWATCH_MESSAGE" >> ran'
    watching = follow(tmp_path / "out", "--log", log, "--json", "--on-alert", command, cwd=tmp_path)
    options = ("--scenario", "noisy-then-crash", "--onset", 61, "--report-to", "none")
    trainer = train(*options, "--save-steps", 0, log=log, unbuffered=unbuffered)
    assert trainer.wait(300) == 1
    wait_until(lambda: '"event": "command"' in watching.output(), 120, watching.output)
    print(f"delay: {time.time() - log.stat().st_mtime:.1f} s")
    (line,) = ran.read_text().splitlines()
    assert line.startswith("crash 60 ")
    assert "ValueError: the real fault (tiny_grpo.py line" in line
    events = [json.loads(each) for each in watching.output().splitlines() if each.startswith("{")]
    critical = [
        e for e in events if e["event"] == "raised" and e["alert"]["severity"] == "critical"
    ]
    assert [event["alert"]["rule"] for event in critical] == ["crash"]
    assert [step for step, _ in column(read(log))] == list(range(1, 61))
