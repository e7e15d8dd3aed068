"""`wandb leet` and terminalboard on the same rows, each in its own format."""

import json
import os
import subprocess
import time
from statistics import median

from tests.benchmarks.data import SHORT_ROWS
from tests.benchmarks.terminal import BRAILLE, Terminal
from tests.support.logs import as_events
from tests.support.tmux import RLWATCH

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
TO_WANDB = """
import json, sys, wandb
with wandb.init(dir=sys.argv[1], settings=wandb.Settings(x_disable_stats=True)) as run:
    for row in json.load(sys.stdin):
        row["global_step"] = row.pop("step")
        run.log({f"train/{key}": value for key, value in row.items()})
"""


def _commands(environment, folder, rows):
    folder.mkdir()
    (folder / "events.out.tfevents.1").write_bytes(as_events(rows))
    convert = [environment / "bin/python", "-c", TO_WANDB, folder]
    subprocess.run(
        convert, input=json.dumps(rows).encode(), env={**os.environ, **OFFLINE}, check=True
    )
    (wandb_file,) = folder.glob("wandb/offline-run-*/*.wandb")
    commands = {
        "rlwatch, event file": [RLWATCH, folder / "events.out.tfevents.1"],
        "rlwatch, `.wandb` file": [RLWATCH, wandb_file],
        "`wandb leet`": [environment / "bin/wandb", "leet", wandb_file],
        "terminalboard": [environment / "bin/terminalboard", folder],
    }
    return {name: command for name, command in commands.items() if os.path.exists(command[0])}


def _first_chart(command):
    with Terminal(command, env=OFFLINE) as terminal:
        return terminal.until(BRAILLE) - terminal.started


def _loaded(command, idle_seconds):
    """When it first goes quiet, its peak memory, and what it then uses."""
    with Terminal(command, env=OFFLINE) as terminal:
        terminal.until(BRAILLE)
        while terminal.watch(0.25, tick=0.25)[0] > 0.3:
            pass
        seconds = time.perf_counter() - terminal.started - 0.25
        return seconds, terminal.status("VmHWM") / 1024, *terminal.watch(idle_seconds, tick=1)


def compare(environment, scratch, rows, short, long):
    small = {
        "rlwatch, state file": [RLWATCH, short],
        **_commands(environment, scratch / "few", rows[:SHORT_ROWS]),
    }
    large = {
        "rlwatch, state file": [RLWATCH, long],
        **_commands(environment, scratch / "many", rows[:100_000]),
    }
    print("\n| | First chart | Memory | Idle | Long run | Memory |\n|---|---|---|---|---|---|")
    rounds = [{name: _first_chart(command) for name, command in small.items()} for _ in range(9)]
    for name, command in small.items():
        first = median(each[name] for each in rounds)
        _, memory, cpu, written = _loaded(command, 15)
        seconds, peak, _, _ = _loaded(large[name], 1)
        then = f"{seconds:.1f} s | {peak:.0f} MB"
        idle = f"{cpu:.1%}, {written:.0f} B/s"
        print(
            f"| {name} | {first:.2f} s | {memory:.0f} MB | {idle} | {then} |",
            flush=True,
        )
    print()
