"""Replays a recorded run into a folder, as its trainer wrote it.

`kl_blowup.json` is a real GRPOTrainer run of a tiny model, whose learning rate jumps at step
163. It holds one list of values for each key, rounded to five digits.
"""

import json
import shutil
import threading
from importlib.resources import files
from pathlib import Path

from rlwatch_tui.sources.formats.state import STATE_NAME

_HEAD_START_STEPS = 50
_STEPS_A_SECOND = 9
_SAVE_STEPS = 2
_KEEP_EVERY_STEPS = 50


class Replay:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        columns = json.loads(files(__name__).joinpath("kl_blowup.json").read_text("utf-8"))
        self._rows = [
            dict(zip(columns, values, strict=True))
            for values in zip(*columns.values(), strict=True)
        ]
        self._step = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._play, name="rlwatch-demo", daemon=True)

    def advance(self, to_step: int | None = None) -> None:
        """Write the run up to a step, or to its end."""
        while self._step < min(to_step or len(self._rows), len(self._rows)):
            self._step += 1
            if self._step % _SAVE_STEPS == 0:
                self._save()

    def start(self) -> None:
        self.advance(_HEAD_START_STEPS)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()

    def _play(self) -> None:
        while self._step < len(self._rows) and not self._stop.wait(1 / _STEPS_A_SECOND):
            self.advance(self._step + 1)

    def _save(self) -> None:
        checkpoint = self._folder / f"checkpoint-{self._step}"
        checkpoint.mkdir(parents=True)
        state = {
            "global_step": self._step,
            "log_history": self._rows[: self._step],
            "logging_steps": 1,
            "max_steps": len(self._rows),
            "save_steps": _SAVE_STEPS,
        }
        (checkpoint / STATE_NAME).write_text(json.dumps(state), "utf-8")
        previous = self._step - _SAVE_STEPS
        if previous % _KEEP_EVERY_STEPS:
            shutil.rmtree(self._folder / f"checkpoint-{previous}")
