"""Seeded mutations of each format. FUZZ_ROUNDS=20000 makes it a long search."""

import json
import math
import os
import random

import pytest

from rlwatch_tui.views.json_report import run_as_json
from rlwatch_tui.views.text_report import write_reports
from tests.support.logs import WRITERS
from tests.support.runs import changed, healthy, read, state_text, write_state

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
ROWS = [{**row, "epoch": row["step"] / 9, "time": 1.8e9 + row["step"]} for row in healthy(6)]
SEEDS = {
    **{kind: write(ROWS) for kind, write in WRITERS.items()},
    "state": state_text(ROWS, logging_steps=1).encode(),
    "mixed": b"logging_steps=2 save_steps=0.5 max_steps=9 eval_steps=1\n"
    b"(A pid=1) step:1 - critic/score/mean:np.float64(0.5) - actor/lr(1e-4):0.1\n"
    b"Global step 2: {'reward': 1, 'actor_lr': 1e-6}\n"
    b"{'loss': 1, 'epoch': 0.5}\n{'loss': 1, 'epoch': 0.1}\n"
    b'Traceback (most recent call last):\n  File "a", line 1, in <module>\nKeyError: 1\n',
    "callback": b'{"rlwatch": 1, "event": "start", "step": 0, '
    b'"settings": {"max_steps": 9, "save_steps": 2}}\n'
    b'{"step": 1, "time": 1800000002, "metrics": {"reward": 0.5}, "elapsed_time": "1m 2s"}\n'
    b'{"step": 2, "time": 1800000009, "metrics": {"reward": 0.5}}\n',
}
TOKENS = [
    *(
        b"NaN",
        b"nan",
        b"inf",
        b"-Infinity",
        b"1e308",
        b"-1e308",
        b"1e-320",
        b"9" * 400,
        b"9" * 5000,
    ),
    *(b"0", b"-1", b"null", b"true", b"[]", b"{}", b'""', b"[", b"]", b"{", b"}", b'"', b"'", b","),
    *(b"\n", b"\r", b"\0", b"\xff", b"\\ud800", b"\x1b[A", b"|", b"%|", "²٣".encode()),
]


def mutated(data, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        end = at + rng.choice((0, 1, 3, 30))
        if rng.random() < 0.5:
            # Replace a whole number, so that the file still parses.
            while at and data[at - 1 : at] in b"0123456789.e-":
                at -= 1
            end = at
            while data[end : end + 1] and data[end : end + 1] in b"0123456789.e-":
                end += 1
        piece = rng.choice(
            (rng.choice(TOKENS), rng.choice(TOKENS[:12]), rng.randbytes(2), data[at // 2 : at])
        )
        data = data[:at] + piece + data[end:]
    return data


def assert_sound(run, context):
    snapshot = run.snapshot
    assert [p.cause for p in snapshot.problems if " failed: " in p.cause] == [], context
    assert json.dumps(run_as_json(snapshot), allow_nan=False)
    assert write_reports([snapshot], 1.9e9, 80, ()).replace("\n", "").isprintable(), context


@pytest.mark.thorough
@pytest.mark.parametrize("kind", SEEDS)
def test_no_mutation_breaks_a_reader(kind, tmp_path):
    rng = random.Random(kind)
    for _ in range(ROUNDS):
        (tmp_path / "log").write_bytes(data := mutated(SEEDS[kind], rng))
        assert_sound(read(tmp_path / "log"), data[:3000])


@pytest.mark.thorough
def test_no_values_break_a_rule(tmp_path):
    rng = random.Random(0)
    extremes = (0.0, -1.0, 1.0, 5e-324, 1e-200, 1e200, 1.7e308, -1.7e308, math.inf, math.nan, None)
    base = changed(healthy(260), 1, step_time=1.0, rewards__a=0.5, rewards__b=0.1, eval_reward=0.3)
    base = changed(base, 1, sampling__importance_sampling_ratio__mean=1.0)
    for _ in range(ROUNDS // 4):
        rows, edits = base, []
        for _ in range(rng.randint(1, 5)):
            first, key = (
                rng.choice((1, rng.randint(1, 250))),
                rng.choice(sorted(base[0].keys() - {"step"})),
            )
            edits.append((first, first + rng.choice((0, 3, 40, 300)), key, rng.choice(extremes)))
            rows = changed(rows, *edits[-1][:2], **{key: edits[-1][3]})
        assert_sound(read(write_state(tmp_path / "log", rows)), edits)
