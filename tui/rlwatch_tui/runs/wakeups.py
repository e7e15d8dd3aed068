"""File events as wake-ups. They are never the truth: some get lost, and NFS sends none."""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

from rlwatch_tui.sources.run_data import WatchedFolder

# watchfiles wakes this often, even when nothing happens, and reports a change two wakes later.
_BATCH_MS = 100


class Wakeups:
    """Calls `wake` soon after something changes in a watched folder. No method touches a file."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._folders: frozenset[WatchedFolder] = frozenset()
        self._changed: SimpleQueue[WatchedFolder] = SimpleQueue()
        self._stop = threading.Event()
        # The last one watches. The others have been told to stop.
        self._threads: list[threading.Thread] = []

    def watch(self, folders: frozenset[WatchedFolder]) -> None:
        """Watch just these. If they are watched already and the watcher has failed, try again."""
        is_running = bool(self._threads) and self._threads[-1].is_alive()
        if folders == self._folders and (is_running or not folders):
            return
        self._stop.set()
        self._stop = threading.Event()
        self._folders = folders
        thread = threading.Thread(
            target=self._run, args=(folders, self._stop), name="rlwatch-events", daemon=True
        )
        thread.start()
        self._threads = [*(each for each in self._threads if each.is_alive()), thread]

    def take(self) -> set[WatchedFolder]:
        """The folders in which something has changed since the last call."""
        changed = set()
        while not self._changed.empty():
            changed.add(self._changed.get())
        return changed

    def close(self) -> None:
        self._stop.set()
        # A thread that is inside watchfiles when Python exits can abort the process.
        for thread in self._threads:
            thread.join(timeout=1)

    def _run(self, folders: frozenset[WatchedFolder], stop: threading.Event) -> None:
        # Imported here, off the path to the first frame.
        from watchfiles import watch

        # watchfiles holds the GIL while it adds a folder, so a hung one must be met here first.
        paths = {folder.path for folder in folders if os.path.exists(folder.path)}
        if stop.is_set() or not paths:
            return
        try:
            # Not recursive: an output folder can hold thousands of folders that are not ours.
            for changes in watch(
                *paths,
                watch_filter=None,
                recursive=False,
                debounce=_BATCH_MS,
                step=_BATCH_MS,
                stop_event=stop,
                force_polling=False,
                raise_interrupt=False,
            ):
                touched = {each for _, path in changes for each in (path, os.path.dirname(path))}
                for folder in folders:
                    if folder.path in touched:
                        self._changed.put(folder)
                self._wake()
                if any(path in paths and change.name == "deleted" for change, path in changes):
                    break
        except Exception:
            # The watch limit, a vanished folder, an undecodable name: rescans carry on regardless.
            return
