"""Checkpoints with weights in them, as transformers saves them."""

import math
import os
import time

from tests.support.runs import changed, healthy, save_checkpoint

ROWS = healthy(300)
BLOWN_UP = changed(ROWS, 137, grad_norm=math.nan)


def save(folder, rows, *steps):
    """They are dated in the past, in order, so that nothing waits for them to be whole."""
    for step in steps:
        checkpoint = folder / f"checkpoint-{step}"
        (checkpoint / "state").mkdir(parents=True, exist_ok=True)
        (checkpoint / "model.safetensors").write_text(f"weights of step {step}")
        (checkpoint / "state" / "rank0.pt").write_text(f"optimizer of step {step}")
        save_checkpoint(folder, rows[:step])
        for path in (*checkpoint.rglob("*"), checkpoint):
            os.utime(path, (time.time() - 20 + step / 20,) * 2)


def files_in(folder):
    files = filter(os.path.isfile, folder.rglob("*"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
