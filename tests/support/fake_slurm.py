"""Stand-ins for Slurm's commands, for the states that a test cluster cannot be brought into."""

import json
import os
import sys
import time

PROGRAM = """#!{python} -S
import json, os, sys, time
folder = os.path.dirname(sys.argv[0])
name = os.path.basename(sys.argv[0])
with open(folder + "/calls", "a") as calls:
    print(name, *sys.argv[1:], file=calls)
state = json.load(open(folder + "/state"))
time.sleep(state["delay"])
if state.get(name) is None:
    sys.exit(name + ": error: Unable to contact slurm controller")
if name in ("squeue", "sacct"):
    fields = [each.partition(":")[0] for each in sys.argv[-1].partition("=")[2].split(",")]
    for job in state[name]:
        print("".join(str(job.get(field, "N/A")).ljust(9) + chr(31) for field in fields))
"""


class FakeSlurm:
    def __init__(self, folder, monkeypatch):
        self.folder = folder / "work"
        self._bin = folder / "bin"
        for each in (self.folder, self._bin):
            each.mkdir()
        for name in ("squeue", "sacct", "scancel", "scontrol"):
            (self._bin / name).write_text(PROGRAM.format(python=sys.executable))
            (self._bin / name).chmod(0o755)
        (self._bin / "calls").touch()
        self._state = {"delay": 0, "squeue": [], "scancel": []}
        self.set()
        monkeypatch.setenv("PATH", f"{self._bin}:{os.environ['PATH']}")

    def set(self, **answers):
        """None makes a command fail."""
        self._state.update(answers)
        (self._bin / "next").write_text(json.dumps(self._state))
        (self._bin / "next").replace(self._bin / "state")

    def job(self, number=7, script="python train.py --output_dir out", **fields):
        path = self.folder / f"job-{number}.sh"
        path.write_text(script)
        now = int(time.time())
        return {
            **dict.fromkeys(("JobID", "JobIDRaw", "JobArrayID", "ArrayJobID"), number),
            **dict.fromkeys(("Name", "JobName"), "grpo"),
            **dict.fromkeys(("StartTime", "Start"), now - 600),
            **dict.fromkeys(("EndTime", "End"), now),
            "State": "RUNNING",
            "NodeList": "n1",
            "BatchFlag": 1,
            "SubmitTime": now + 1,
            "WorkDir": str(self.folder),
            "Command": str(path),
            "StdOut": "slurm-%j.out",
            **fields,
        }

    def calls(self, name):
        lines = (self._bin / "calls").read_text().splitlines()
        return [line for line in lines if line.startswith(name)]
