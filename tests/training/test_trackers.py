"""A real GRPOTrainer that logs to a tracker, followed from its `output_dir` alone."""

import json
import time

import pytest

from tests.support.runs import read
from tests.support.tmux import RLWATCH

pytestmark = pytest.mark.training


@pytest.mark.parametrize("tracker", ["wandb", "trackio"])
def test_it_is_followed_live_and_equals_the_state_file(tracker, train, pane, tmp_path, monkeypatch):
    out, gate = tmp_path / "out", tmp_path / "gate"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("TRACKIO_DIR", str(tmp_path / "trackio"))
    gate.write_text("5")
    screen = pane(["env", f"TRACKIO_DIR={tmp_path / 'trackio'}", RLWATCH, out])
    options = ("--steps", 30, "--save-steps", 30, "--warm-up", 20, "--gate", gate)
    trainer = train(*options, "--report-to", tracker)
    screen.wait_for("step 5 / 30", seconds=300)
    screen.wait_for(f"{tracker} <1m old")
    assert not list(out.glob("checkpoint-*"))
    run = read(out)
    gate.write_text("30")
    assert trainer.wait(300) == 0
    screen.wait_for("finished")
    run.refresh(time.time())
    (source,) = (each for each in run.plan if each.format.name == tracker)
    rows = dict(source.store.view().rows())
    for row in json.loads((out / "checkpoint-30/trainer_state.json").read_text())["log_history"]:
        logged = rows[row.pop("step")]
        assert {key: logged[key] for key in row} == row
    assert source.facts.settings["beta"] == 0.04
    assert (run.snapshot.problems, run.snapshot.progress.resumes) == ((), ())


def test_the_callback_and_the_pickle_give_the_same_settings(train, tmp_path, monkeypatch):
    options = ("--steps", 2, "--save-steps", 2, "--warm-up", 1, "--report-to", "none", "--live-log")
    assert train(*options).wait(300) == 0
    written = read(tmp_path / "out/rlwatch.jsonl").snapshot.settings.values
    (tmp_path / "out/rlwatch.jsonl").unlink()
    pickled = read(tmp_path / "out").snapshot.settings.values
    wanted = {"beta": 0.04, "num_generations": 8, "loss_type": "dapo", "save_strategy": "steps"}
    assert written.items() >= wanted.items() <= pickled.items()
    assert len(written) > 100
    # The state file has a default for `eval_steps` where the arguments have None, and the
    # epochs that `max_steps` comes to where they have an unused default.
    differing = {name for name, value in written.items() if pickled.get(name, value) != value}
    assert differing <= {"eval_steps", "num_train_epochs"}
    assert (pickled["num_train_epochs"], written["max_steps"]) == (1, 2)
