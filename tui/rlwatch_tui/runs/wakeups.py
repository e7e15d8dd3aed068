"""File events as wake-ups. They are never the truth: some get lost, and NFS sends none."""

import os
import threading
from collections.abc import Callable, Collection

# watchfiles wakes this often, even when nothing happens, and reports a change two wakes later.
_BATCH_MS = 100


class Wakeups:
    """Soon after something changes in some of a set of folders, calls `wake` with those."""

    def __init__(self, wake: Callable[[set[str]], None]) -> None:
        self._wake = wake
        # For each folder asked for, the one that is watched for it, and that one's inode.
        self._watched: dict[str, tuple[str, int]] = {}
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def watch(self, folders: Collection[str], retry: bool) -> None:
        """Watch just these absolute paths. With `retry`, start again if the watcher has failed."""
        # A folder that was deleted and made again needs a new watch, hence the inode.
        wanted = {folder: _nearest_existing(folder) for folder in folders}
        failed = self._thread is not None and not self._thread.is_alive()
        if wanted == self._watched and not (failed and retry):
            return
        previous = self._thread
        self._stop.set()
        self._watched, self._stop = wanted, threading.Event()
        self._thread = threading.Thread(
            target=self._run,
            args=(wanted, self._stop, previous),
            name="rlwatch-events",
            daemon=True,
        )
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join(timeout=2)

    def _run(
        self,
        wanted: dict[str, tuple[str, int]],
        stop: threading.Event,
        previous: threading.Thread | None,
    ) -> None:
        # Imported here, off the path to the first frame.
        from watchfiles import watch

        watched = {path for path, _ in wanted.values()}
        try:
            # Not recursive: an output folder can hold thousands of folders that are not ours.
            for changes in watch(
                *watched,
                watch_filter=None,
                recursive=False,
                debounce=_BATCH_MS,
                step=_BATCH_MS,
                stop_event=stop,
                force_polling=False,
                raise_interrupt=False,
            ):
                touched = {each for _, path in changes for each in (path, os.path.dirname(path))}
                self._wake({folder for folder, (path, _) in wanted.items() if path in touched})
                if any(path in watched and change.name == "deleted" for change, path in changes):
                    break
        except Exception:
            # The watch limit, a vanished folder, an undecodable name: rescans carry on regardless.
            return
        finally:
            if previous:
                previous.join()


def _nearest_existing(folder: str) -> tuple[str, int]:
    while True:
        try:
            # Events name the real path, whatever links led to it.
            return os.path.realpath(folder), os.stat(folder).st_ino
        except OSError:
            if folder == os.path.dirname(folder):
                return folder, 0
            folder = os.path.dirname(folder)
