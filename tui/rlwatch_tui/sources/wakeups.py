"""File events as wake-ups. They are never the truth: some get lost, and NFS sends none."""

import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

_BATCH_MS = 50


class Wakeups:
    """Calls `wake` soon after something changes in a set of folders."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._watched: frozenset[tuple[Path, int]] = frozenset()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def watch(self, folders: Iterable[Path], retry: bool) -> None:
        """Watch just these folders. With `retry`, start again if the watcher has failed."""
        # A folder that was deleted and made again needs a new watch, hence the inode.
        wanted = frozenset(filter(None, map(_nearest_existing, folders)))
        failed = self._thread is not None and not self._thread.is_alive()
        if wanted == self._watched and not (failed and retry):
            return
        previous = self._thread
        self._stop.set()
        self._watched, self._stop = wanted, threading.Event()
        self._thread = threading.Thread(
            target=self._run,
            args=([path for path, _ in wanted], self._stop, previous),
            name="rlwatch-events",
            daemon=True,
        )
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join(timeout=2)

    def _run(
        self, folders: list[Path], stop: threading.Event, previous: threading.Thread | None
    ) -> None:
        # Imported here, off the path to the first frame.
        from watchfiles import watch

        try:
            # Not recursive: an output folder can hold thousands of folders that are not ours.
            for changes in watch(
                *folders,
                watch_filter=None,
                recursive=False,
                debounce=_BATCH_MS,
                step=_BATCH_MS,
                stop_event=stop,
                force_polling=False,
                raise_interrupt=False,
            ):
                self._wake()
                if any(
                    Path(path) in folders and change.name == "deleted" for change, path in changes
                ):
                    break
        except Exception:
            # The watch limit, a vanished folder, an undecodable name: rescans carry on regardless.
            return
        finally:
            if previous:
                previous.join()


def _nearest_existing(folder: Path) -> tuple[Path, int] | None:
    folder = Path(os.path.abspath(folder))
    for candidate in (folder, *folder.parents):
        try:
            return candidate, candidate.stat().st_ino
        except OSError:
            continue
    return None
