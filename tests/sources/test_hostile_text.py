"""What a model prints imitates everything, and must change nothing.

HOSTILE_ROUNDS=200 makes it a long search.
"""

import math
import os
import random
import re

import pytest

from tests.support.logs import as_verl, bar, printed
from tests.support.runs import healthy, read
from tests.support.watcher import Watcher

ROUNDS = int(os.environ.get("HOSTILE_ROUNDS", "2"))
RECORDED = (
    "healthy",
    "with-eval",
    "reward-dies",
    "nan-crash",
    "resumed",
    "num-iterations",
    "old-stack-reward-dies",
)
ROW = re.compile(rb"\{'loss'[^\n]*|step:\d+ - [^\n]*")
TOP = 'Traceback (most recent call last):\n  File "solution.py", line 3, in <module>\n    f()\n'


def hostile_text(rng, rows, at, drawn, total):
    """`rows` are the log's own, `at` is the number of the next, and `drawn` the bar's step."""
    step, count = rng.randrange(3000), rng.choice((1, 3, 12))
    # A forgery of the very next row cannot be told from it, nor can a copy of the last one.
    far = [row.decode() for index, row in enumerate(rows) if abs(index - at) > 14 + count]
    start = rng.randrange(len(far) - count)
    quoted = "\n".join(
        re.sub(r"(grad_norm'?: ?'?)[\d.]+", r"\1nan", r) for r in far[start:][:count]
    )
    steps = range(step + 400, step + 400 + count)
    nan_rows = [
        {**row, "grad_norm": math.nan, "step": s}
        for s, row in zip(steps, healthy(count), strict=True)
    ]
    length = rng.choice((10, 64, total))
    # Nor can a forgery of the bar's next drawing.
    dones = [done for done in range(length + 1) if length != total or abs(done - drawn) > 25]
    texts = (
        quoted if quoted.count("step:") == 0 or rng.random() < 0.5 else f"[response] {quoted}",
        f"Response: {rows[min(at, len(rows) - 1)].decode()}",
        "\n".join(f"{{'loss': nan, 'grad_norm': nan, 'epoch': 0.{n}}}" for n in range(count)),
        f"history.append({{'loss': 0.5, 'step': {step}}})",
        "".join(map(printed, nan_rows)),
        as_verl(nan_rows, prefix="").decode(),
        "\n".join(f"Global step {s}: {{'reward': 0.0, 'actor_lr': 1e-06}}" for s in steps),
        "\n".join(f"{{'loss': 1, 'epoch': 1, 'global_step/max_steps': '{s}/{s}'}}" for s in steps),
        "\n".join(f"step {s} | reward=0.3 kl: nan loss=1" for s in range(1, count + 1)),
        "\n".join(f"Step {s}:\n  reward: 0.0\n  loss: nan" for s in range(1, count + 1)),
        "{'train_runtime': 12.3, 'train_loss': 0.1, 'epoch': 3.0}",
        "{'eval_loss': 0.1, 'eval_reward': 9, 'epoch': 7.0}",
        f"│ Solve it │ step:{step} - total:12 │",
        f"TrainingArguments(max_steps={step}, logging_steps=50)\n'total_training_steps': {step},",
        "".join(bar(rng.choice(dones), length) for _ in range(count)),
        "".join(bar(done, length) + "\n" for done in dones[:count]),
        bar(length, length, name="Training Progress: "),
        TOP + rng.choice(("ZeroDivisionError: no", "KeyboardInterrupt", "MemoryError")),
        f"{TOP}    trainer.train()\ntorch.OutOfMemoryError: CUDA out of memory",
        "Segmentation fault (core dumped)\nKilled\nError executing job with overrides: []",
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT noon ***",
        " " * 40,
    )
    return rng.choice(texts).encode() + b"\n"


def spliced(data, rng, total):
    """The log in pieces, with text after some of the line ends between its third and last row."""
    found = list(ROW.finditer(data))
    rows, pieces, start = [match[0] for match in found], [], 0
    for end in re.finditer(b"\n", data[: found[-1].start()]):
        if end.end() > found[2].end() and rng.random() < 60 / data.count(b"\n"):
            at = sum(match.start() < end.end() for match in found)
            drawn = int([at, *re.findall(rb"(\d+)/%d \[" % total, data[: end.end()])][-1])
            text = b"".join(
                hostile_text(rng, rows, at, drawn, total) for _ in range(rng.randint(1, 3))
            )
            pieces.append((data[start : end.end()], text))
            start = end.end()
    return [*pieces, (data[start:], b"")]


def outcome(run):
    snapshot = run.snapshot
    rows = repr(list(run.data.store.rows()))
    return (
        snapshot.state,
        snapshot.step,
        snapshot.progress.max_steps,
        snapshot.health,
        snapshot.progress.resumes,
        rows,
    )


def watched(path, pieces):
    path.write_bytes(b"")
    watcher = Watcher(path)
    for piece in pieces:
        watcher.append(path, piece, after=0.5)
    watcher.look(after=30)
    return watcher


@pytest.mark.thorough
@pytest.mark.parametrize("name", [*RECORDED, "verl", "verl with a bar"])
def test_text_between_the_rows_changes_nothing(name, recorded, tmp_path):
    total = 1000 if "verl" in name else None
    if total:
        data = as_verl(healthy(150), total if "bar" in name else None)
    else:
        data = (recorded(name) / "train.log").read_bytes()
    path = tmp_path / "train.log"
    path.write_bytes(data)
    clean = read(path)
    for seed in range(ROUNDS):
        pieces = spliced(
            data, random.Random(f"{name} {seed}"), total or clean.snapshot.progress.max_steps
        )
        path.write_bytes(b"".join(real + text for real, text in pieces))
        assert outcome(read(path)) == outcome(clean), seed
        calm = watched(path, (real for real, _ in pieces))
        live = watched(path, (real + text for real, text in pieces))
        assert outcome(live.run) == outcome(calm.run), seed
        assert outcome(live.run)[1:] == outcome(clean)[1:], seed
        assert (live.commands, live.states) == (calm.commands, calm.states), seed
