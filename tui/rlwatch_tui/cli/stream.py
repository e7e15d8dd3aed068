"""`--stream`: reporting to the rlwatch on another host, which has started this one over SSH."""

import os
import select
import sys
import threading
import time
from argparse import Namespace
from pathlib import Path

from rlwatch_tui.cli.live import live_monitor
from rlwatch_tui.cli.reading import HEALTHY, read_once
from rlwatch_tui.config.loading import ConfigError
from rlwatch_tui.remote.messages import (
    HEARTBEAT_SECONDS,
    VERSION,
    Message,
    as_line,
    for_the_table,
    without_consoles,
)
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem

# The other side may be paused for a while, but a cut cable gives no end of input.
_LONGEST_SILENCE_SECONDS = 12 * HEARTBEAT_SECONDS
# A fast run is reported no more often than this.
_REST_SECONDS = 0.5
_printing = threading.Lock()


def run(options: Namespace) -> int:
    if options.stream != VERSION:
        raise ConfigError(f"--stream {options.stream} is of a later release")
    threading.Thread(target=_leave_with_the_other_side, daemon=True).start()
    threading.Thread(target=_beat, daemon=True).start()
    if options.command == "follow":
        _follow(options)
    reading = read_once(options)
    runs = tuple(map(without_consoles, reading.snapshots))
    _send(Message(changed=runs, paths=(), errors=tuple(reading.errors)))
    return HEALTHY


def _follow(options: Namespace) -> None:
    monitor = live_monitor(options)
    has_news = threading.Event()
    monitor.subscribe(lambda _: has_news.set())
    monitor.on_failure = lambda _: has_news.set()
    sent: dict[Path, tuple[Snapshot, Snapshot]] = {}
    last = None
    with monitor:
        while has_news.wait():
            has_news.clear()
            # Half a list would look as if runs had gone.
            if not monitor.ready:
                continue
            changed = []
            for run in monitor.snapshots:
                whole, short = sent.get(run.path, (None, None))
                if run is not whole:
                    sent[run.path] = (run, for_the_table(run))
                    changed += [sent[run.path][1]] if sent[run.path][1] != short else []
            paths = tuple(run.path for run in monitor.snapshots)
            errors = tuple(Problem(Path(), each, minor=True) for each in monitor.failures)
            sent = {path: sent[path] for path in paths}
            if changed or (paths, errors) != last:
                last = (paths, errors)
                _send(Message(changed=tuple(changed), paths=paths, errors=errors))
                time.sleep(_REST_SECONDS)


def _send(message: Message) -> None:
    line = as_line(message)
    with _printing:
        try:
            print(line, flush=True)
        except OSError:
            os._exit(HEALTHY)


def _beat() -> None:
    while True:
        time.sleep(HEARTBEAT_SECONDS)
        _send(Message())


def _leave_with_the_other_side() -> None:
    """Even if a file system hangs, nothing of ours may stay behind on this host."""
    descriptor = sys.stdin.fileno()
    while select.select([descriptor], [], [], _LONGEST_SILENCE_SECONDS)[0]:
        if not os.read(descriptor, 4096):
            break
    os._exit(HEALTHY)
