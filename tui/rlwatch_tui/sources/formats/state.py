"""Following `trainer_state.json` from one save to the next."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rlwatch_tui.sources.clocks import LONGEST_COPY_SECONDS
from rlwatch_tui.sources.facts import Facts
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.opening import open_log
from rlwatch_tui.sources.formats.state_json import Bookmark, StateFile
from rlwatch_tui.sources.left_out import BEFORE_FRESH_START, NO_STEP
from rlwatch_tui.sources.limits import check_store
from rlwatch_tui.sources.problem import EMPTY_FILE, BadInputError, Problem
from rlwatch_tui.sources.rows import add_records, as_step
from rlwatch_tui.sources.source import Progress, Source, Stamp
from rlwatch_tui.store.store import Store
from rlwatch_tui.text.patterns import pattern

STATE_NAME = "trainer_state.json"
# `[INFO]`, `[2026-…` and `{'loss'` open console logs; Kaggle wraps one in a JSON array.
_OPENS_JSON = pattern(
    rb'(?:\xef\xbb\xbf)?[\s|]*(?:\{[\s|]*(?:["}]|\Z)'
    rb'|\[[\s|]*(?:\{(?!\s*"stream_name")|[\["\]]|[0-9.]+\s*,|\Z))'
)
_FINGERPRINT_BYTES = 4096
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
        self._run_folder = path
        self._bookmark = Bookmark()
        self._stamps_seen: dict[Path, Stamp] = {}
        # The size of each file, and a hash of its last bytes.
        self._fingerprints: dict[Path, tuple[int, int]] = {}
        self._stepless_rows = 0
        # The rows held are from a file that was read to its end.
        self._is_complete = False
        # Some state file has been read to its end, whether or not its rows were kept.
        self.found_whole = False

    def poll(self, progress: Progress) -> bool:
        problem_before = self.problem
        stamps = self._current_stamps()
        is_first_poll = not self._stamps_seen
        for path in self._fingerprints.keys() - stamps.keys():
            del self._fingerprints[path]
        changed = [path for path, stamp in stamps.items() if self._has_changed(path, stamp)]
        self._stamps_seen = stamps
        if not changed:
            if self.problem and self.problem.cut_short and self.problem.path not in stamps:
                self.problem = None
            return self.problem != problem_before
        if paths := self._newest_first(changed):
            self.problem = self._read_first_whole(paths, progress)
        if is_first_poll:
            self._read_higher_saves(list(stamps), progress)
            self._read_abandoned_save(list(stamps), progress)
        return True

    def _newest_first(self, changed: list[Path]) -> list[Path]:
        """The changed files, without those that are older than the one whose rows are held."""
        stamps = self._stamps_seen
        held = stamps.get(self.path)
        if (
            held
            and self.path not in changed
            and self._is_complete
            and not _is_future(held.modified)
        ):
            changed = [path for path in changed if stamps[path].modified_ns >= held.modified_ns]

        def recency(path: Path) -> tuple[bool, int]:
            return not _is_future(stamps[path].modified), stamps[path].modified_ns

        # Of files written in the same instant, the higher step goes first.
        return sorted(changed, key=recency)[::-1]

    def _read_first_whole(self, paths: list[Path], progress: Progress) -> Problem | None:
        """Try the files in turn until one reads to its end. Returns the first problem met."""
        first_problem = None
        for path in paths:
            problem = self._read(path, progress, only_if_continued=False)
            if problem is None:
                break
            first_problem = first_problem or problem
        return first_problem

    def _has_changed(self, path: Path, stamp: Stamp) -> bool:
        """A file that was only touched, or copied over itself, is no newer than it was."""
        if self._stamps_seen.get(path) == stamp:
            return False
        before = self._fingerprints.pop(path, None)
        if not stamp.size:
            # It may be filled before it is read, so its being empty now says nothing next time.
            return True
        with suppress(OSError), path.open("rb") as file:
            file.seek(max(stamp.size - _FINGERPRINT_BYTES, 0))
            self._fingerprints[path] = (stamp.size, hash(file.read()))
        return before is None or before != self._fingerprints.get(path) or self.problem is not None

    def _current_stamps(self) -> dict[Path, Stamp]:
        stamps = {}
        for path in self._candidates():
            try:
                stamps[path] = Stamp.of(path.stat())
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self.problem = Problem.of(path, error)
        return stamps

    def _read_higher_saves(self, paths: list[Path], progress: Progress) -> None:
        """Copying a run scrambles its times; a higher save with the same history is not stale."""
        if self.path not in paths:
            return
        for path in paths[paths.index(self.path) + 1 :]:
            written_at = self.written_at or 0
            may_be_same_copy = self._stamps_seen[path].modified > written_at - LONGEST_COPY_SECONDS
            if may_be_same_copy or _is_future(written_at):
                self._read(path, progress, only_if_continued=True)

    def _read_abandoned_save(self, paths: list[Path], progress: Progress) -> None:
        """A higher save that lingers holds the rows which a resume threw away."""
        higher = [path for path in paths if path.parent != self._run_folder]
        if self.path not in higher[:-1]:
            return
        lingering = Store()
        with suppress(OSError, BadInputError), open_log(higher[-1]) as file:
            state = StateFile(file)
            if state.has_history:
                _fill(lingering, state, progress)
        lingering.replace(self.store)
        self.store.abandoned = lingering.abandoned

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
        if state.is_complete:
            self.found_whole = True
            return None
        if not self._stamps_seen[path].size:
            return Problem(path, EMPTY_FILE, cut_short=True)
        where = "before its first row"
        if path == self.path and self.store:
            where = self.place
        elif state.has_history and self.store:
            where = "in its history"
        return Problem(path, f"the file is cut short {where}", cut_short=True)

    def _continue(self, path: Path, state: StateFile, progress: Progress) -> None:
        try:
            self._stepless_rows += _fill(self.store, state, progress)
        finally:
            # Rows before a cut or damage are kept.
            if self.store and state.bookmark().length > self._bookmark.length:
                self._adopt(path, state)
        if state.is_complete:
            self._adopt(path, state)

    def _start_over(self, path: Path, state: StateFile, progress: Progress) -> None:
        """Another history, as after a resume. Until it is whole, the one held stays."""
        fresh = Store()
        stepless_rows = _fill(fresh, state, progress)
        if not state.is_complete:
            return
        if self._is_complete or not self._reaches_past(fresh):
            self.store.replace(fresh)
            self._stepless_rows = stepless_rows
            self.rereads += 1
            self._adopt(path, state)
        else:
            self.facts = replace(_facts_in(state, self.facts), step=self.facts.step)

    def _reaches_past(self, other: Store) -> bool:
        """Whether the rows held, from a file cut short, reach further than another's."""
        if self.path not in self._stamps_seen:
            return False
        return (self.store.last_step or 0) > (other.last_step or 0)

    def _adopt(self, path: Path, state: StateFile) -> None:
        bookmark = state.bookmark()
        self.path = path
        self._bookmark = bookmark
        self._is_complete = state.is_complete
        self.written_at = self._stamps_seen[path].modified
        # The fields after the history are lost in a cut, so those of the last save stand in.
        known = Facts() if state.is_complete else self.facts
        self.facts = _facts_in(state, known)
        self.left_out.clear()
        self.leave_out(NO_STEP, self._stepless_rows)
        self.leave_out(BEFORE_FRESH_START, self.store.rows_before_fresh_start)


def _is_future(modified: float) -> bool:
    """Such a time is wrong by more than clocks usually are, and so says nothing."""
    return modified > time.time() + LONGEST_COPY_SECONDS


def _facts_in(state: StateFile, known: Facts) -> Facts:
    def field(name: str) -> int | None:
        return as_step(state.header.get(name)) or None

    settings = {name: state.header[name] for name in _SETTINGS if name in state.header}
    return Facts(
        step=field("global_step"),
        max_steps=field("max_steps") or known.max_steps,
        save_steps=field("save_steps") or known.save_steps,
        logging_steps=field("logging_steps") or known.logging_steps,
        settings={**known.settings, **settings},
    )


def _fill(store: Store, state: StateFile, progress: Progress) -> int:
    """Returns how many rows had no step."""
    if not store:
        state.check_rows_ahead()
    skipped = 0
    for records in state.records(progress):
        skipped += add_records(store, records)
        if skipped and not store:
            raise BadInputError("JSON of another shape: its rows have no step")
        check_store(store)
    return skipped
