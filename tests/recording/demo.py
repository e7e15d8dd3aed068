"""Records the demo's runs: `python -m tests.recording.demo FOLDER`, in half an hour of one core.

It needs the `training` dependency group, and downloads the model. A run that is already in FOLDER,
with its console beside it in `NAME.log`, is only packed.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pyarrow import parquet

from rlwatch_tui.demo.replay import ARCHIVE
from tests.recording.packing import library_versions, without_paths, write_archive

TRAINER = Path(__file__).with_name("opposites_grpo.py")
RUNS = {
    "lr-4e-5": {"learning_rate": 4e-5, "max_steps": 60},
    "lr-1e-4": {"learning_rate": 1e-4, "max_steps": 60},
    "lr-3e-3": {"learning_rate": 3e-3, "warmup_steps": 60, "max_steps": 60},
}


def train(name, folder):
    with (folder / f"{name}.log").open("wb") as log:
        command = [sys.executable, "-u", TRAINER, name, json.dumps(RUNS[name])]
        env = {**os.environ, "OMP_NUM_THREADS": "1", "COLUMNS": "78"}
        subprocess.run(command, cwd=folder, stdout=log, stderr=log, env=env, check=True)


def gather(run, into):
    """Completions become JSON Lines, so that the demo needs no pyarrow."""
    into.mkdir()
    for name in ("trainer_state.json", "training_args.bin"):
        shutil.copy(run / f"checkpoint-{RUNS[run.name]['max_steps']}" / name, into)
    console = (run.parent / f"{run.name}.log").read_bytes()
    (into / "train.log").write_bytes(without_paths(console, TRAINER.parent))
    tables = (parquet.read_table(file) for file in sorted(run.glob("completions/*.parquet")))
    lines = (json.dumps(table.to_pydict()) + "\n" for table in tables)
    (into / "completions.jsonl").write_text("".join(lines))


def main():
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for run in RUNS:
            if not (folder / run).exists():
                train(run, folder)
            gather(folder / run, scratch / run)
        (scratch / "versions.txt").write_text(library_versions() + "\n")
        write_archive(ARCHIVE, scratch, sorted(p for p in scratch.rglob("*") if p.is_file()))


if __name__ == "__main__":
    main()
