"""Prints as transformers does, as far as the step in the file `gate`, and writes checkpoints.

It needs no torch, and so starts at once.
"""

import argparse
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.support.logs import bar, printed
from tests.support.runs import dead, healthy, save_checkpoint

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", type=Path)
parser.add_argument("--gate", type=Path)
parser.add_argument("--saves-to", type=Path)
parser.add_argument("--every", type=int, default=1)
parser.add_argument("--dies-at", type=int, default=10**6)
parser.add_argument("--raises-at", type=int)
parser.add_argument("--wandb_key")
parser.add_argument("--one-stream", action="store_true")
options = parser.parse_args()
if options.one_stream:
    sys.stderr = sys.stdout
folder = options.output_dir or (options.saves_to and Path(options.saves_to.read_text()))
rows = dead(healthy(200 // options.every, every=options.every), options.dies_at)
if folder:
    folder.mkdir(parents=True, exist_ok=True)
print(f"Namespace(wandb_key='{options.wandb_key}')", flush=True)
print(bar(0, 200), end="", file=sys.stderr, flush=True)
for step in range(1, 201):
    while step > int(options.gate.read_text() or 0):
        time.sleep(0.01)
    if step == options.raises_at:
        print(file=sys.stderr)
        raise ValueError("the real fault")
    print(bar(step, 200), end="", file=sys.stderr, flush=True)
    if step % options.every == 0:
        print(f"\r{' ' * 50}\r", end="", file=sys.stderr, flush=True)
        print(printed(rows[step // options.every - 1]), end="", flush=True)
        print(bar(step, 200), end="", file=sys.stderr, flush=True)
    if folder and step in (50, 200):
        saved = rows[: step // options.every]
        save_checkpoint(folder, saved, max_steps=200, logging_steps=options.every)
