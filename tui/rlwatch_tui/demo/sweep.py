"""Real GRPO runs of SmolLM2-135M-Instruct.

One adds, and finds a flaw in its reward. Three learn to give opposites, and differ only in their
learning rate. The first, and the one that warms up to far too high a rate, are replayed as jobs.
"""

import subprocess
import sys
from pathlib import Path

from rlwatch_tui.demo import replay
from rlwatch_tui.demo.replay import HEAD_START_STEPS, Replay, write_whole

_FINISHED = ("lr-4e-5", "lr-1e-4")
_LIVE = ("sums", "lr-3e-3")


class Demo:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.first_run = folder / _LIVE[0]
        self._jobs: list[subprocess.Popen[bytes]] = []

    def write_all(self) -> None:
        self._write_whole(*_FINISHED, *_LIVE)

    def start(self) -> None:
        self._write_whole(*_FINISHED)
        for name in _LIVE:
            Replay(self._folder / name).write(0, HEAD_START_STEPS)
            job = subprocess.Popen(
                [sys.executable, "-I", "replay.py", "--output_dir", self._folder / name],
                cwd=Path(replay.__file__).parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            self._jobs.append(job)

    def stop(self) -> None:
        for job in self._jobs:
            job.kill()
            job.communicate()

    def _write_whole(self, *names: str) -> None:
        for name in names:
            write_whole(self._folder / name)
