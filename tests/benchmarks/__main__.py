"""Speed and weight, on Linux: `python -m tests.benchmarks [--source FILE] [--peers VENV]`."""

import argparse
import compileall
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import rlwatch_tui
from rlwatch_tui.sources.formats.console.source import ConsoleSource
from tests.benchmarks import peers, prompts, sweeps, text
from tests.benchmarks.data import SHORT_ROWS, save, source_rows, stretched
from tests.benchmarks.terminal import BRAILLE, LARGE, Terminal
from tests.support.logs import as_events, as_json_lines
from tests.support.recorded import NAMES, unpack
from tests.support.runs import healthy, read
from tests.support.tmux import RLWATCH, Pane
from tests.support.trainer import Trainer

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("ready")
Empty().run()
"""
# A child's peak memory starts at its parent's, so a small process stands between.
TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
JSON_LOAD = (sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))")


def report(measure, result, met):
    """`met` is whether the result is within the project's target."""
    print(f"| {measure} | {result} | {'met' if met else 'MISSED'} |", flush=True)


def side_by_side(*commands, times=5):
    """Each command's median seconds and megabytes, run in turns."""

    def once(command):
        output = subprocess.check_output([sys.executable, "-c", TIMER, *map(str, command)])
        return tuple(map(float, output.split()))

    rounds = [[once(command) for command in commands] for _ in range(times)]
    return [tuple(map(median, zip(*each, strict=True))) for each in zip(*rounds, strict=True)]


def launch(short):
    def first(command, pattern):
        with Terminal(command) as terminal:
            return terminal.until(pattern) - terminal.started

    pairs = [
        (first([RLWATCH, short], BRAILLE), first([sys.executable, "-c", EMPTY_APP], b"ready"))
        for _ in range(9)
    ]
    ours, empty = map(median, zip(*pairs, strict=True))
    report(
        "Launch to first chart",
        f"{ours:.2f} s, {ours / empty:.1f}x an empty app",
        ours <= 2.2 * empty,
    )


def reading(short, tenth, long):
    check = (RLWATCH, "check")
    ours, bare, small, least = side_by_side(
        (*check, long), (*JSON_LOAD, long), (*check, tenth), (*check, short), times=3
    )
    alerts = json.loads(subprocess.run([*check, long, "--json"], capture_output=True).stdout)
    kept = "1125" in str(alerts) and "873" in str(alerts)
    size = long.stat().st_size / 1e6
    report(
        f"`check`, {size:.0f} MB",
        f"{ours[0]:.2f} s, {ours[0] / bare[0]:.1f}x; spikes kept: {kept}",
        ours[0] <= 3 * bare[0] and kept,
    )
    numbers = sum(map(len, read(long).data.store.series.values()))
    per_number = [
        (each[1] - least[1]) * 2**20 / (numbers * share)
        for each, share in ((small, 0.0856), (ours, 0.9856))
    ]
    report(
        "Ten times the rows",
        f"{ours[0] / small[0]:.1f}x; {per_number[0]:.0f} then {per_number[1]:.0f} B a number",
        ours[0] <= 11 * small[0] and per_number[1] <= 1.1 * per_number[0],
    )
    with Terminal([RLWATCH, long]) as terminal:
        bar = terminal.until(rb"Reading") - terminal.started
        terminal.send(b"?")
        key = terminal.until(b"the mouse works") - terminal.started
        terminal.send(b"?")
        terminal.until(b"CRITICAL")
        terminal.settle()
        peak = terminal.status("VmHWM") / 1024
    report(
        "The screen on that file",
        f"bar at {bar:.2f} s, key at {key:.2f} s; {peak:.0f} MB, {peak / bare[1]:.0%}",
        key <= 1 and peak <= 0.4 * bare[1],
    )


def events(scratch, rows, long):
    path = scratch / "events.out.tfevents.1"
    path.write_bytes(as_events(rows))
    ours, bare = side_by_side((RLWATCH, "check", path), (*JSON_LOAD, long), times=3)
    ratio = ours[0] / bare[0]
    report("`check`, as an event file", f"{ours[0]:.2f} s, {ratio:.1f}x", ratio <= 2.5)


def consoles(paths, scratch):
    """In processor time, since a pass over a few logs is too short to time a whole command by."""
    paths = paths or [unpack(name, scratch / "consoles") / "train.log" for name in NAMES]

    def once(path):
        start = time.process_time()
        ConsoleSource(path).poll(lambda _: None)
        return time.process_time() - start

    seconds = sum(median(once(path) for _ in range(5)) for path in paths)
    size = sum(path.stat().st_size for path in paths) / 1e6
    speed = size / seconds
    report(f"{len(paths)} console logs, {size:.0f} MB", f"{speed:.1f} MB/s", speed >= 8)


def new_save(folder, rows):
    start = time.perf_counter()
    run = read(folder)
    first = time.perf_counter() - start
    save(folder, rows)
    start = time.perf_counter()
    run.refresh(time.time())
    again = time.perf_counter() - start
    assert run.snapshot.step == rows[-1]["step"]
    report(
        "A new save",
        f"{again * 1000:.0f} ms, {again / first:.1%} of the first read",
        again <= first / 20,
    )


def keys(thousand, long):
    def slowest(path):
        with Terminal([RLWATCH, path], LARGE) as terminal:
            terminal.until(b"CRITICAL")
            terminal.settle(1)
            delays = []
            for key in b"jjjjjjjjjjjjkkkkkkkkkkkkww\rhhhhhhjjj+++HH^k--" + b"h" * 10:
                start = time.perf_counter()
                terminal.send(bytes([key]))
                delays.append(terminal.settle(0.4) - start)
        return quantiles(delays, n=20)[-1] * 1000

    few, many = slowest(thousand), slowest(long)
    report(
        "A key to the repaint, 95th percentile",
        f"{few:.0f} ms at 1,000 rows, {many:.0f} ms at 100,000",
        max(few, many) < 100 and many < 1.3 * few,
    )


def live(folder):
    rows = iter(healthy(5000))
    folder.mkdir()
    with (folder / "metrics.jsonl").open("ab", buffering=0) as log:
        log.write(as_json_lines(itertools.islice(rows, 1000)))
        with Terminal([RLWATCH, folder]) as terminal:
            terminal.until(BRAILLE)
            terminal.settle(2)
            delays = []
            for row in itertools.islice(rows, 15):
                start = time.perf_counter()
                log.write(as_json_lines([row]))
                delays.append(terminal.until(f"step {row['step']:,}".encode()) - start)
                terminal.settle(0.93)
            report(
                "A row to the screen",
                f"median {median(delays) * 1000:.0f} ms",
                median(delays) < 0.25,
            )
            cpu, written = terminal.watch(30, tick=1)
            report(
                "A quiet live run",
                f"{cpu:.2%} of a core, {written:.0f} B/s",
                cpu <= 0.004 and written < 100,
            )
        shares = []
        for size in ((80, 24), LARGE):
            with Terminal([RLWATCH, folder], size) as terminal:
                terminal.until(BRAILLE)
                shares.append(terminal.watch(25, lambda: log.write(as_json_lines([next(rows)])))[0])
        report(
            "20 rows a second",
            f"{shares[0]:.0%} of a core at 80x24, {shares[1]:.0%} at 160x48",
            max(shares) < 0.15,
        )


def attached(folder):
    """A job in a tmux pane, among a thousand other processes."""
    others = [subprocess.Popen(["sleep", "600"]) for _ in range(1000)]
    try:
        with Pane("exec bash --norc") as shell:
            Trainer(folder).start_in(shell, "--output_dir", "out", step=150)
            with Terminal([RLWATCH, "--running"]) as terminal:
                found = terminal.until(b"step 150") - terminal.started
                terminal.settle(2)
                cpu, written = terminal.watch(60, tick=1)
    finally:
        for process in others:
            process.kill()
            process.wait()
    result = f"found in {found:.1f} s; {cpu:.2%} of a core, {written:.0f} B/s"
    report("A quiet job, among 1,000 processes", result, cpu < 0.01)


def status(short):
    (ours, _), (bare, _) = side_by_side((RLWATCH, "status", short), (*JSON_LOAD, short), times=9)
    report("`status`", f"{ours * 1000:.0f} ms, {ours / bare:.1f}x `json.load`", ours < 0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", help="the run to stretch (default: one of ours)")
    parser.add_argument("--peers", type=Path, help="an environment with wandb and terminalboard")
    parser.add_argument("--consoles", type=Path, nargs="+", help="console logs (default: ours)")
    parser.add_argument("--only", help="the parts to run, with spaces between them")
    options = parser.parse_args()
    # As an installed copy would be.
    compileall.compile_dir(rlwatch_tui.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_CACHE_HOME"] = name
        rows = stretched(source_rows(options.source, scratch), 100_100)
        counts = (1000, SHORT_ROWS, 10_000, 100_000)
        thousand, short, tenth, long = (save(scratch / str(n), rows[:n]) for n in counts)
        million = scratch / "million"
        parts = {
            "launch": lambda: launch(short),
            "reading": lambda: reading(short, tenth, long),
            "events": lambda: events(scratch, rows[:100_000], long),
            "consoles": lambda: consoles(options.consoles, scratch),
            "keys": lambda: keys(thousand, long),
            "peers": lambda: (
                options.peers and peers.compare(options.peers, scratch, rows, short, long)
            ),
            "save": lambda: new_save(long.parents[1], rows),
            "live": lambda: live(scratch / "live"),
            "attached": lambda: attached(scratch / "job"),
            "sweep": lambda: sweeps.measure(scratch / "sweep", rows, report),
            "remote": lambda: sweeps.remote(scratch / "remote", report),
            "text": lambda: text.on_a_million(prompts.a_million_in(million), side_by_side, report),
            "live-text": lambda: text.live(scratch / "live-text", report),
            "prompts": lambda: prompts.measure(prompts.a_million_in(million), report),
            "status": lambda: status(short),
        }
        for part, measure in parts.items():
            if not options.only or part in options.only.split():
                measure()


main()
