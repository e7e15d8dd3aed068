"""Real GRPO runs of SmolLM2-135M-Instruct.

Three learn to give opposites, and differ only in their learning rate. The one that warms up to far
too high a rate is replayed as a live job, and fails. A fourth adds, and finds a flaw in its reward.
"""

import subprocess
import sys
from pathlib import Path

from rlwatch_tui.demo import replay
from rlwatch_tui.demo.replay import HEAD_START_STEPS, Replay, write_whole

_FINISHED = ("lr-4e-5", "lr-1e-4", "sums")
_LIVE = "lr-3e-3"


class Demo:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.live_run = folder / _LIVE
        self._job: subprocess.Popen[bytes] | None = None

    def write_all(self) -> None:
        self._write_whole(*_FINISHED, _LIVE)

    def start(self) -> None:
        self._write_whole(*_FINISHED)
        Replay(self.live_run).write(0, HEAD_START_STEPS)
        self._job = subprocess.Popen(
            [sys.executable, "-I", "replay.py", "--output_dir", self.live_run],
            cwd=Path(replay.__file__).parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def stop(self) -> None:
        if self._job:
            self._job.kill()
            self._job.communicate()

    def _write_whole(self, *names: str) -> None:
        for name in names:
            write_whole(self._folder / name)
