"""Setting up the monitor, for the commands that stay running."""

import ctypes
import os
from argparse import Namespace
from pathlib import Path

from rlwatch_tui.cli.reading import wanted_jobs
from rlwatch_tui.config.loading import ConfigError
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources.find.checkpoints import run_folder_of
from rlwatch_tui.sources.find.runs import is_one_run

# An option of `mallopt`, from glibc's malloc.h.
_M_MMAP_THRESHOLD = -3


def live_monitor(options: Namespace) -> Monitor:
    _keep_the_heap_compact()
    return new_monitor(options)


def new_monitor(options: Namespace) -> Monitor:
    # Absolute, since the current folder may itself be deleted and made again.
    paths = [Path(os.path.abspath(run_folder_of(path))) for path in options.paths]
    log = options.log and Path(os.path.abspath(options.log))
    # In a run's own folder, a bare `rlwatch` means that run.
    listed = options.lists_jobs and not (options.is_bare and any(map(is_one_run, paths)))
    wanted = wanted_jobs(options, listed)
    if options.pid is not None:
        _require_process(options.pid)
    run_set = RunSet(paths, log, options.config, watching=True, wanted=wanted)
    if not options.remote_paths:
        return Monitor(run_set)
    from rlwatch_tui.remote.hosts import Hosts

    return Monitor(run_set, Hosts(options.remote_paths))


def _require_process(pid: int) -> None:
    from rlwatch_tui.sources.jobs.search import JobSearch

    if isinstance(refusal := JobSearch().job_of(pid), str):
        raise ConfigError(f"PID {pid}: {refusal}")


def _keep_the_heap_compact() -> None:
    """Over days, series that grow and are copied leave holes in glibc's heap as large as they are.

    Blocks above this size are mapped apart instead, and given back when freed.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 16 * 1024)
