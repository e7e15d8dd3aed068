"""Following `trainer_state.json` from one save to the next."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rlwatch_tui.sources.facts import Facts
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.opening import open_log
from rlwatch_tui.sources.formats.state_json import Bookmark, StateFile
from rlwatch_tui.sources.limits import check_store
from rlwatch_tui.sources.problem import EMPTY_FILE, BadInputError, Problem
from rlwatch_tui.sources.rows import add_records, as_step
from rlwatch_tui.sources.source import LONGEST_COPY_SECONDS, Progress, Source, Stamp
from rlwatch_tui.store.store import Store
from rlwatch_tui.text.patterns import pattern

STATE_NAME = "trainer_state.json"
# `[INFO]`, `[2026-…` and `{'loss'` open console logs; Kaggle wraps one in a JSON array.
_OPENS_JSON = pattern(
    rb'(?:\xef\xbb\xbf)?[\s|]*(?:\{[\s|]*(?:["}]|\Z)'
    rb'|\[[\s|]*(?:\{(?!\s*"stream_name")|[\["\]]|[0-9.]+\s*,|\Z))'
)
_ENDING_BYTES = 4096
_SETTINGS = (
    "max_steps",
    "logging_steps",
    "save_steps",
    "eval_steps",
    "train_batch_size",
    "num_train_epochs",
)


class StateSource(Source):
    """The history in the newest of a run's state files.

    The newest is the one last written, not the one with the highest number: after a resume
    from an earlier checkpoint, higher ones linger.
    """

    format = Format(
        "checkpoint",
        Exactness.FULL,
        file_names=r".+\.(?:json|txt)",
        trainer_file_names=re.escape(STATE_NAME),
        delay=5,
        has_settings=True,
        is_general=True,
        only_at_saves=True,
    )

    @staticmethod
    def recognises(head: bytes) -> bool:
        return bool(_OPENS_JSON.match(head))

    @staticmethod
    def holds_a_whole_run(head: bytes) -> bool:
        opening = head[:8192]
        is_array = b'"step"' in opening and opening.lstrip().startswith(b"[")
        return is_array or b'"log_history"' in opening

    def __init__(self, path: Path, candidates: Callable[[], Sequence[Path]] | None = None) -> None:
        """`candidates` lists the run's state files in order of step; by default, just `path`."""
        super().__init__(path)
        self._candidates = candidates or (lambda: [path])
        self._bookmark = Bookmark()
        self._seen: dict[Path, Stamp] = {}
        # The size of each file, and a hash of its last bytes.
        self._endings: dict[Path, tuple[int, int]] = {}
        self._whole = False
        self.found_whole = False

    def poll(self, progress: Progress) -> bool:
        before = self.problem
        stamps = self._stamps()
        first_look = not self._seen
        self._endings = {path: each for path, each in self._endings.items() if path in stamps}
        changed = [path for path, stamp in stamps.items() if self._has_changed(path, stamp)]
        self._seen = stamps
        if not changed:
            if self.problem and self.problem.cut_short and self.problem.path not in stamps:
                self.problem = None
            return self.problem != before
        held = stamps.get(self.path)
        if held and self.path not in changed and self._whole and not _is_future(held.modified):
            changed = [path for path in changed if stamps[path].modified_ns >= held.modified_ns]
        # Of files written in the same instant, the higher step goes first.
        changed.sort(key=lambda p: (not _is_future(stamps[p].modified), stamps[p].modified_ns))
        changed.reverse()
        problems = []
        for path in changed:
            problem = self._read(path, progress, only_if_continued=False)
            if problem is None:
                break
            problems.append(problem)
        if changed:
            self.problem = problems[0] if problems else None
        if first_look:
            self._catch_up(list(stamps), progress)
        return True

    def _has_changed(self, path: Path, stamp: Stamp) -> bool:
        """A file that was only touched, or copied over itself, is no newer than it was."""
        if self._seen.get(path) == stamp:
            return False
        before = self._endings.pop(path, None)
        with suppress(OSError), path.open("rb") as file:
            file.seek(max(stamp.size - _ENDING_BYTES, 0))
            self._endings[path] = (stamp.size, hash(file.read()))
        return before is None or before != self._endings.get(path) or self.problem is not None

    def _stamps(self) -> dict[Path, Stamp]:
        stamps = {}
        for path in self._candidates():
            try:
                stamps[path] = Stamp.of(path.stat())
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self.problem = Problem.of(path, error)
        return stamps

    def _catch_up(self, paths: list[Path], progress: Progress) -> None:
        """Copying a run scrambles its times; a higher save with the same history is not stale."""
        if self.path in paths:
            for path in paths[paths.index(self.path) + 1 :]:
                written_at = self.written_at or 0
                copied = self._seen[path].modified > written_at - LONGEST_COPY_SECONDS
                if copied or _is_future(written_at):
                    self._read(path, progress, only_if_continued=True)

    def _read(self, path: Path, progress: Progress, only_if_continued: bool) -> Problem | None:
        try:
            with open_log(path) as file:
                state = StateFile(file)
                if state.has_history and state.resume(self._bookmark):
                    self._continue(path, state, progress)
                elif state.has_history and not only_if_continued:
                    self._start_over(path, state, progress)
        except (OSError, BadInputError) as error:
            return Problem.of(path, error)
        if state.complete:
            self.found_whole = True
            return None
        if not self._seen[path].size:
            return Problem(path, EMPTY_FILE, cut_short=True)
        where = "before its first row"
        if path == self.path and self.store:
            where = self.place
        elif state.has_history and self.store:
            where = "in its history"
        return Problem(path, f"the file is cut short {where}", cut_short=True)

    def _continue(self, path: Path, state: StateFile, progress: Progress) -> None:
        try:
            _fill(self.store, state, progress)
        finally:
            # Rows before a cut or damage are kept.
            if self.store and state.bookmark().length > self._bookmark.length:
                self._adopt(path, state)
        if state.complete:
            self._adopt(path, state)

    def _start_over(self, path: Path, state: StateFile, progress: Progress) -> None:
        """Another history, as after a resume. Until it is whole, the one held stays."""
        fresh = Store()
        _fill(fresh, state, progress)
        if state.complete and (self._whole or not self._extends(fresh)):
            self.store.replace(fresh)
            self.rereads += 1
            self._adopt(path, state)
        elif state.complete:
            self.facts = replace(_facts_in(state, self.facts), step=self.facts.step)

    def _extends(self, other: Store) -> bool:
        """Whether the rows held, from a file cut short, reach further than another's."""
        return (self.store.last_step or 0) > (other.last_step or 0) and self.path in self._seen

    def _adopt(self, path: Path, state: StateFile) -> None:
        self.path, self._bookmark, self._whole = path, state.bookmark(), state.complete
        self.written_at = self._seen[path].modified
        # The fields after the history are lost in a cut, so those of the last save stand in.
        self.facts = _facts_in(state, Facts() if state.complete else self.facts)


def _is_future(modified: float) -> bool:
    """Such a time is wrong by more than clocks usually are, and so says nothing."""
    return modified > time.time() + LONGEST_COPY_SECONDS


def _facts_in(state: StateFile, known: Facts) -> Facts:
    def field(name: str) -> int | None:
        return as_step(state.header.get(name)) or None

    return Facts(
        step=field("global_step"),
        max_steps=field("max_steps") or known.max_steps,
        save_steps=field("save_steps") or known.save_steps,
        logging_steps=field("logging_steps") or known.logging_steps,
        settings={**known.settings, **{k: state.header[k] for k in _SETTINGS if k in state.header}},
    )


def _fill(store: Store, state: StateFile, progress: Progress) -> None:
    if not store:
        state.check_rows_ahead()
    for records in state.records(progress):
        if add_records(store, records) and not store:
            raise BadInputError("JSON of another shape: its rows have no step")
        check_store(store)
