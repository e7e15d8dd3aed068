"""A real GRPOTrainer that saves no checkpoint, and the real screen in tmux."""

import time

import pytest

from tests.support.tmux import RLWATCH

pytestmark = pytest.mark.training

ROUTES = {
    "events": ("--report-to", "tensorboard"),
    "log": ("--report-to", "none"),
    "callback": ("--report-to", "none", "--live-log"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_each_step_reaches_the_screen(route, train, pane, tmp_path):
    out, gate, log = tmp_path / "out", tmp_path / "gate", tmp_path / "console"
    gate.write_text("2")
    screen = pane([RLWATCH, out, *(("--log", log) if route == "log" else ())])
    options = ("--save-steps", 0, "--warm-up", 20, "--gate", gate, *ROUTES[route])
    train(*options, log=log, unbuffered=True)
    screen.wait_for("step 2 / 200", seconds=300)
    screen.wait_for(f"{route.replace('events', 'TensorBoard')} <1m old")
    pattern = {"events": "out/runs/*/*", "log": "console", "callback": "out/rlwatch.jsonl"}[route]
    (written,) = tmp_path.glob(pattern)
    delays = []
    for step in range(3, 10):
        gate.write_text(str(step))
        screen.wait_for(f"{step} rows of reward" if step < 8 else f"1–{step}")
        delays.append(time.time() - written.stat().st_mtime)
    assert not list(out.glob("checkpoint-*"))
    print(route, "delays:", *(f"{delay:.2f}" for delay in delays))
