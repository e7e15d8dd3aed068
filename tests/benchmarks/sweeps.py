"""Many runs at once: a sweep on this machine, and runs on other hosts."""

import os
import re
import subprocess
import time
from statistics import median

from tests.benchmarks.data import save
from tests.benchmarks.terminal import LARGE, Terminal
from tests.support.cluster import Sshd
from tests.support.logs import as_console, as_csv, as_events, as_json_lines, as_wandb
from tests.support.recorded import NAMES, unpack
from tests.support.runs import changed, dead, healthy
from tests.support.tmux import RLWATCH

RUNS = 50
HOSTS = 20
RUNS_A_HOST = 10
FORMATS = {
    "events.out.tfevents.1": as_events,
    "metrics.jsonl": as_json_lines,
    "metrics.csv": as_csv,
    "train.log": lambda rows: as_console(rows, total=len(rows)),
    "run-a.wandb": as_wandb,
}


def write_mix(folder, rows):
    """Our recorded runs, a long run's first rows, and made-up ones in each format."""
    for name in NAMES:
        unpack(name, folder)
    for index in range(RUNS - len(NAMES)):
        run, length = folder / f"run-{index}", 200 + 45 * index
        if index % 6 == len(FORMATS):
            save(run, rows[:length])
            continue
        name, write = list(FORMATS.items())[index % 6]
        made_up = healthy(length, seed=index)
        run.mkdir()
        (run / name).write_bytes(write(made_up if index % 4 else dead(made_up, length // 2)))


def on_cores(folder, report):
    def seconds(cores):
        start = time.perf_counter()
        subprocess.run(
            [RLWATCH, "check", folder],
            capture_output=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        return time.perf_counter() - start

    cores = sorted(os.sched_getaffinity(0))
    rounds = [(seconds(cores[:1]), seconds(cores[:2])) for _ in range(5)]
    one, two = map(median, zip(*rounds, strict=True))
    result = f"{one:.1f} s on one core, {two:.1f} s on two: {two / one:.2f}"
    report(f"`check` on {RUNS} unlike runs", result, two <= 0.65 * one)


def on_screen(folder, report):
    status = subprocess.run([RLWATCH, "status", folder], capture_output=True).stdout
    tally = b".*".join(re.findall(rb"\d+ (?:critical|warning|ok)", status))
    with Terminal([RLWATCH, folder], LARGE) as terminal:
        first = terminal.until(rb"CRITICAL") - terminal.started
        loaded = terminal.until(tally) - terminal.started
        terminal.settle(2)
        delays = []
        for _ in range(20):
            start = time.perf_counter()
            terminal.send(b"j")
            delays.append(terminal.settle() - start)
        cpu, _ = terminal.watch(10, tick=1)
    result = f"read in {loaded:.1f} s; a key {median(delays) * 1000:.0f} ms; idle {cpu:.1%}"
    report("Their table", f"first row in {first:.1f} s, {result}", median(delays) < 0.1)


def measure(folder, rows, report):
    write_mix(folder, rows)
    on_cores(folder, report)
    on_screen(folder, report)


def remote(folder, report):
    """The hosts are names for one sshd on this machine, so its cores also run their side."""
    rows = healthy(103)
    for host in range(HOSTS):
        for run in range(RUNS_A_HOST):
            (folder / f"{host}/run-{run}").mkdir(parents=True)
            (folder / f"{host}/run-{run}/metrics.jsonl").write_bytes(as_json_lines(rows[:100]))
    addresses = [f"ssh://node{host}{folder}/{host}" for host in range(HOSTS)]
    sshd = Sshd()
    try:
        with Terminal([RLWATCH, *addresses], LARGE, sshd.env) as terminal:
            terminal.until(b"%d ok" % (HOSTS * RUNS_A_HOST))
            terminal.watch(10, tick=1)
            cpu, _ = terminal.watch(30, tick=1)
            delays = []
            for host in range(5):
                start = time.perf_counter()
                with (folder / f"{host}/run-0/metrics.jsonl").open("ab") as log:
                    log.write(as_json_lines(changed(rows, 101, grad_norm=float("nan"))[100:]))
                delays.append(terminal.until(b"%d critical" % (host + 1)) - start)
                terminal.watch(1, tick=1)
    finally:
        sshd.close()
    report(f"{HOSTS} hosts of {RUNS_A_HOST} quiet runs", f"{cpu:.1%} of a core here", cpu < 0.03)
    result = f"median {median(delays):.2f} s, at most {max(delays):.2f} s"
    report("An alert there, to the table here", result, max(delays) < 2)
