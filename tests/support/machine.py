"""Scripted processes in one folder, and a watcher that stops a run among them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from rlwatch_tui.runs.control import plan_stop
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources.jobs.provider import Wanted
from tests.support.waiting import wait_until

SCRIPT = Path(__file__).with_name("scripted_job.py")


def part(name, *command, **fields):
    """See `scripted_job.py` for the fields."""
    return {"name": name, "command": list(command or ["train.py"]), **fields}


def trains(out, **how):
    return [{"out": out, **how}]


def _all_parts(top):
    return [top, *(each for child in top.get("children", ()) for each in _all_parts(child))]


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self._processes = []

    def start(self, top, console=None, under=(), through=None):
        """`under` are words to put before the command, and `through` is a pipeline's rest."""
        for each in _all_parts(top):
            if not (script := self.folder / each["command"][0]).exists():
                shutil.copy(SCRIPT, script)
        command = [*under, sys.executable, *top["command"]]
        if through:
            command = ["sh", "-c", f'"$@" 2>&1 | {through}', "sh", *command]
        env = {**os.environ, "PART": json.dumps(top), "TESTS_ROOT": str(SCRIPT.parents[2])}
        with open(self.folder / (console or os.devnull), "ab") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(
                command, cwd=self.folder, env=env, start_new_session=True, **options
            )
        self._processes.append(process)
        for each in _all_parts(top):
            self.pid(each["name"])
        return process

    def pid(self, name):
        path = self.folder / f"{name}.pid"
        return int(wait_until(lambda: path.exists() and path.read_text()))

    def signalled(self):
        return {path.stem for path in self.folder.glob("*.signalled")}

    def touch(self, name):
        (self.folder / name).touch()

    @contextmanager
    def watching(self, run, **options):
        run_set = RunSet([self.folder / run], watching=True, wanted=Wanted(attach=True), **options)
        with Monitor(run_set) as monitor:
            wait_until(lambda: monitor.knows_jobs)
            yield Watch(monitor)
        assert monitor.failures == ()

    def close(self):
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Watch:
    def __init__(self, monitor):
        self.monitor = monitor

    @property
    def run(self):
        return self.monitor.snapshots[0]

    def until(self, condition):
        wait_until(lambda: condition(self.run), describe=lambda: (self.run.job, self.run.verdict))

    def until_stoppable(self):
        self.until(lambda run: plan_stop(run).means)

    def see_steps(self, count):
        """The processes are looked at a few times meanwhile."""
        first = self.run.step or 0
        self.until(lambda run: (run.step or 0) >= first + count)

    def stop(self):
        return [(news.stage.value, news.text) for news in self.monitor.control.stop(self.run)]
