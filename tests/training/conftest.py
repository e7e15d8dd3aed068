import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def train(tmp_path):
    """Starts the tiny trainer with its output in `out`, and ends it after the test."""
    processes = []

    def start(*options, log=None, unbuffered=False):
        script = Path(__file__).with_name("tiny_grpo.py")
        command = [
            sys.executable,
            *["-u"] * unbuffered,
            script,
            "--out",
            tmp_path / "out",
            *options,
        ]
        with (log or tmp_path / "trainer-output").open("ab") as output:
            processes.append(subprocess.Popen(map(str, command), stdout=output, stderr=output))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
