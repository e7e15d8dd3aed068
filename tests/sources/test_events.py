import struct

import pytest

from tests.support.logs import as_events, event
from tests.support.runs import column, healthy, read


@pytest.mark.parametrize(
    "tensor",
    [
        {"dtype": 1, "floats": [1.5]},
        {"dtype": 2, "doubles": [1.5]},
        {"dtype": 1, "content": struct.pack("<f", 1.5)},
        {"dtype": 2, "content": struct.pack("<d", 1.5)},
        {"dtype": 19, "halves": [0x3E00]},
        {"dtype": 14, "halves": [0x3FC0]},
    ],
)
def test_scalars_in_tensors(tensor, tmp_path):
    histogram = event(1, 0, "weights", tensor={"dtype": 1, "floats": [1, 2]})
    (tmp_path / "log").write_bytes(event(1, 0, "eval/reward", tensor=tensor) + histogram)
    assert dict(read(tmp_path / "log").data.store.rows()) == {1: {"eval_reward": 1.5}}


def test_the_trainers_settings_and_pace(recorded):
    run = read(recorded("with-eval") / "runs")
    facts = run.data.facts
    assert (facts.max_steps, facts.save_steps, facts.eval_steps) == (200, 50, 25)
    assert facts.checkpoints_kept == 3
    assert 0.05 < run.snapshot.progress.seconds_per_step < 0.3


def test_damage_keeps_the_rows_before_it(tmp_path):
    rows = healthy(9)
    (tmp_path / "log").write_bytes(as_events(rows[:5]) + b"\xff" * 40 + as_events(rows[5:]))
    run = read(tmp_path / "log")
    assert run.snapshot.step == 5
    assert run.data.error.cause == "the event file is damaged after step 5"


def test_a_tag_with_its_own_counter_is_no_restart(tmp_path):
    (tmp_path / "log").write_bytes(as_events(healthy(9)) + event(1, 0, "by_epoch", simple=2))
    assert len(column(read(tmp_path / "log"))) == 9
