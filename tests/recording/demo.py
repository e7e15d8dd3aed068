"""Records the demo's runs: `python -m tests.recording.demo FOLDER`, in an hour of one core.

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
from tests.support.recorded import last_state

FOLDER = Path(__file__).parent
RUNS = {
    "lr-4e-5": ("opposites", {"learning_rate": 4e-5, "max_steps": 60}),
    "lr-1e-4": ("opposites", {"learning_rate": 1e-4, "max_steps": 60}),
    "lr-3e-3": ("opposites", {"learning_rate": 3e-3, "warmup_steps": 60, "max_steps": 60}),
    "sums": ("sums", {"max_steps": 40}),
}


def train(name, folder):
    task, settings = RUNS[name]
    with (folder / f"{name}.log").open("wb") as log:
        command = [sys.executable, "-u", FOLDER / f"{task}_grpo.py", name, json.dumps(settings)]
        env = {**os.environ, "OMP_NUM_THREADS": "1", "COLUMNS": "78"}
        subprocess.run(command, cwd=folder, stdout=log, stderr=log, env=env, check=True)


def gather(run, into):
    """Completions become JSON Lines, so that the demo needs no pyarrow."""
    into.mkdir()
    state = last_state(run)
    for file in (state, state.with_name("training_args.bin")):
        shutil.copy(file, into)
    console = (run.parent / f"{run.name}.log").read_bytes()
    (into / "train.log").write_bytes(without_paths(console, FOLDER))
    rows = json.loads(state.read_text())["log_history"]
    evaluated = {row["step"] for row in rows if "eval_reward" in row}
    with (into / "completions.jsonl").open("w") as lines:
        for file in sorted(run.glob("completions/*.parquet")):
            table = parquet.read_table(file).to_pydict()
            # TRL writes an evaluation over the training batch of the same step.
            if table["step"][0] in evaluated:
                table["mode"] = "eval"
            print(json.dumps(table), file=lines)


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
