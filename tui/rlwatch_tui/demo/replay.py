"""Writes a recorded run into a folder step by step, as its trainer did.

As a script, it stands in for the training job, and ends when its standard input does. It imports
nothing of ours, so that it starts at once.
"""

import json
import re
import select
import sys
import tarfile
from argparse import ArgumentParser
from pathlib import Path

ARCHIVE = Path(__file__).with_name("runs.tar.gz")
# These are written before the job starts, so that the first screen has something to show.
HEAD_START_STEPS = 8
_STEPS_PER_SECOND = 2.5
# A step's output begins with the bar that counts it, which its row follows on the same line.
_STEP_START = re.compile(rb"(?=\r *\d+%[^\r]*\r +\r\{'loss')")


class Replay:
    def __init__(self, folder: Path) -> None:
        """The folder's name says which run it is."""
        files = _recorded_files(folder.name)
        self._folder = folder
        self._settings = files["training_args.bin"]
        self._state = json.loads(files["trainer_state.json"])
        tables = files["completions.jsonl"].splitlines(keepends=True)
        self._completions = {json.loads(table)["step"][0]: table for table in tables}
        self._console = _STEP_START.split(files["train.log"])
        self.last_step: int = self._state["max_steps"]

    def write(self, first_step: int, last_step: int) -> None:
        """Step 0 is what the trainer prints as it starts."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for step in range(first_step, last_step + 1):
            if step in self._completions:
                self._append("completions.jsonl", self._completions[step])
            if step and step % self._state["save_steps"] == 0:
                self._save(step)
            self._append("train.log", self._console[step])

    def _append(self, name: str, data: bytes) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(data)

    def _save(self, step: int) -> None:
        checkpoint = self._folder / f"checkpoint-{step}"
        checkpoint.mkdir()
        rows = [row for row in self._state["log_history"] if row["step"] <= step]
        state = {
            **self._state,
            "global_step": step,
            "epoch": rows[-1]["epoch"],
            "log_history": rows,
        }
        (checkpoint / "training_args.bin").write_bytes(self._settings)
        (checkpoint / "trainer_state.json").write_text(json.dumps(state))


def write_whole(folder: Path) -> Path:
    replay = Replay(folder)
    replay.write(0, replay.last_step)
    return folder


def _recorded_files(run: str) -> dict[str, bytes]:
    files = {}
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            if member.name.startswith(f"{run}/") and (file := archive.extractfile(member)):
                files[Path(member.name).name] = file.read()
    return files


def _main() -> None:
    parser = ArgumentParser()
    parser.add_argument("--output_dir", type=Path)
    replay = Replay(parser.parse_args().output_dir)
    for step in range(HEAD_START_STEPS + 1, replay.last_step + 1):
        # This waits for one step's time, or until standard input is closed.
        closed, _, _ = select.select([sys.stdin], [], [], 1 / _STEPS_PER_SECOND)
        if closed:
            return
        replay.write(step, step)


if __name__ == "__main__":
    _main()
