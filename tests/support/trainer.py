"""The made-up trainer as a process that a test steers."""

import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.waiting import wait_until

SCRIPT = Path(__file__).with_name("made_up_trainer.py")


class Trainer:
    """The made-up trainer in a folder of its own, and the gate that lets it go on."""

    def __init__(self, folder):
        self.folder, self.gate, self.out = folder, folder / "gate", folder / "out"
        self.log, self.process = folder / "nohup.out", None
        folder.mkdir()
        self.gate.write_text("0")

    def command(self, *options):
        return [sys.executable, str(SCRIPT), "--gate", str(self.gate), *map(str, options)]

    def start(self, *options, step=60):
        with self.log.open("ab") as output:
            command = self.command(*options)
            self.process = subprocess.Popen(command, stdout=output, stderr=output, cwd=self.folder)
        self.pid = self.process.pid
        self.go_to(step)
        return self

    def start_in(self, pane, *options, step=60):
        pane.press("-l", f"cd {self.folder}; {' '.join(self.command(*options))}\n")
        shell = psutil.Process(int(pane.ask("pane_pid")))
        self.pid = wait_until(shell.children)[0].pid
        self.gate.write_text(str(step))
        pane.wait_for(f" {step}/200")
        return self

    def go_to(self, step):
        self.gate.write_text(str(step))
        wait_until(
            lambda: f" {step}/200" in self.log.read_text() or self.process.poll() is not None
        )
