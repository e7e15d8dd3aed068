import json
import math
import pickle
import runpy
import shutil
from importlib.resources import files
from types import SimpleNamespace

import pytest

from tests.support.runs import column, read

pytestmark = pytest.mark.training


@pytest.fixture
def live_log(tmp_path):
    """The callback, from a copy of its file."""
    copy = shutil.copy(str(files("rlwatch_tui") / "callback.py"), tmp_path / "copied.py")
    return runpy.run_path(str(copy))["LiveLog"]


def drive(callback, folder, steps, main=True, **logs):
    args = SimpleNamespace(output_dir=str(folder), logging_steps=1)
    state = SimpleNamespace(is_world_process_zero=main, global_step=steps[0] - 1, max_steps=99)
    callback.on_train_begin(args, state, None)
    for state.global_step in steps:
        callback.on_log(args, state, None, logs={"reward": state.global_step / 10, **logs})


def test_rows_are_strict_json_with_their_time(live_log, tmp_path):
    import torch

    drive(live_log(), tmp_path, [1], kl=None, grad_norm=math.nan, loss=torch.tensor(0.5), x=[1])
    text = (tmp_path / "rlwatch.jsonl").read_text()
    start, row = (json.loads(line, parse_constant=pytest.fail) for line in text.splitlines())
    assert (start["rlwatch"], start["settings"]["max_steps"]) == (1, 99)
    assert row["metrics"] == {"reward": 0.1, "grad_norm": "NaN", "loss": 0.5}
    assert row["time"] >= start["time"]


def test_other_ranks_write_nothing(live_log, tmp_path):
    drive(live_log(), tmp_path / "out", [1, 2], main=False)
    assert not (tmp_path / "out").exists()


def test_a_resume_after_a_torn_line(live_log, tmp_path):
    drive(live_log(), tmp_path, [1, 2, 3, 4])
    with (tmp_path / "rlwatch.jsonl").open("a") as file:
        file.write('{"step": 5, "ti')
    drive(live_log(), tmp_path, [3], reward=9.0)
    assert column(read(tmp_path / "rlwatch.jsonl")) == [(1, 0.1), (2, 0.2), (3, 9.0)]


def test_a_full_disk_is_one_warning_and_writing_resumes(live_log, tmp_path, caplog):
    callback, path = live_log(), tmp_path / "rlwatch.jsonl"
    path.symlink_to("/dev/full")
    drive(callback, tmp_path, [1, 2, 3])
    assert ["No space left" in message for message in caplog.messages] == [True]
    path.unlink()
    drive(callback, tmp_path, [4])
    assert column(read(path)) == [(4, 0.4)]


def test_it_can_be_sent_to_another_process(tmp_path):
    from rlwatch_tui.callback import LiveLog

    drive(callback := LiveLog(), tmp_path, [1])
    drive(pickle.loads(pickle.dumps(callback)), tmp_path, [2])
    assert column(read(tmp_path)) == [(1, 0.1), (2, 0.2)]


def test_a_real_run_gives_the_rows_of_its_state_file(train, tmp_path):
    options = ("--scenario", "with-eval", "--steps", 30, "--warm-up", 20, "--live-log")
    assert train(*options).wait(600) == 0
    ours = read(tmp_path / "out/rlwatch.jsonl")
    theirs = read(tmp_path / "out/checkpoint-30/trainer_state.json")
    assert all(column(ours, key) == column(theirs, key) for key in theirs.data.store.series)
    assert (ours.snapshot.state.value, ours.snapshot.logs.formats) == ("finished", ("callback",))


def test_a_stop_is_not_followed_by_the_epochs_evaluation(tmp_path):
    from transformers import DefaultFlowCallback, TrainerControl, TrainerState, TrainingArguments

    from rlwatch_tui.callback import LiveLog

    args = TrainingArguments(str(tmp_path), eval_strategy="epoch", use_cpu=True)
    state, control = TrainerState(epoch=0.5, global_step=5, max_steps=10), TrainerControl()
    callback = LiveLog(stoppable=True)
    callback.on_train_begin(args, state, control)
    mark = json.loads((tmp_path / "rlwatch.jsonl").read_text())["stoppable"]
    (tmp_path / "rlwatch.stop").write_text(json.dumps({"rlwatch": 1, "attempt": mark}))
    callback.on_step_end(args, state, control)
    DefaultFlowCallback().on_epoch_end(args, state, control)
    assert control.should_evaluate
    callback.on_epoch_end(args, state, control)
    assert (control.should_training_stop, control.should_evaluate) == (True, False)
