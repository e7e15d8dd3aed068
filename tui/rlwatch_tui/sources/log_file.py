"""One file of any format, which may be missing, empty, or replaced by one of another format."""

import os
from pathlib import Path

from rlwatch_tui.sources.formats.registry import reader_for
from rlwatch_tui.sources.problem import EMPTY_FILE, BadInputError, Problem
from rlwatch_tui.sources.source import Progress, ReadOptions, Source, Stamp
from rlwatch_tui.text.debug_log import debug, failure
from rlwatch_tui.trainers.keys import is_known


class LogFile:
    def __init__(
        self, path: Path, named: bool, options: ReadOptions, is_doubtful: bool = False
    ) -> None:
        """`named` is false for a file that merely lies in a run's folder.

        Such a file, in a format that data sets use too, is a log only if it has a known key.
        `is_doubtful` is set for a tracker's run that may be another folder's.
        """
        self.path = path
        self.real_path = Path(os.path.realpath(path))
        self.named = named
        self.source: Source | None = None
        self._options = options
        self._is_doubtful = is_doubtful
        # `FILE/NAME` is one of the runs in a file.
        self._part = path.name if os.path.isfile(path.parent) else None
        self._file = path.parent if self._part else path
        self._stamp: Stamp | None = None
        self._problem: Problem | None = None

    @property
    def is_log(self) -> bool:
        source = self.source
        if source is None:
            return False
        if source.written_at is None and not (source.facts.ending or source.has_begun):
            return False
        trusted = self.named or not source.format.is_general
        return trusted or any(
            is_known(k) or k in self._options.own_keys for k in source.store.series
        )

    @property
    def problem(self) -> Problem | None:
        problem = self._problem or (self.source.problem if self.source else None)
        if self.named and not self.is_log and (problem is None or problem.minor):
            return self._no_metrics(self.source)
        # Of other files in a folder, only a trainer's own must be logs.
        expected = self.is_log or (self.source and self.source.format.is_binary)
        if not self.named and problem and (problem.missing or not (expected or problem.denied)):
            return None
        return problem

    @property
    def notices(self) -> list[Problem]:
        source = self.source
        if source and (self.named or self.is_log):
            return source.notices
        if source and source.holds_several_runs and not source.store:
            cause = f"left out {self.path.name}, which holds several runs; name it to see each"
            return [Problem(self.path.parent, cause, minor=True)]
        return []

    def poll(self, progress: Progress) -> bool:
        before = self._problem
        try:
            stamp = Stamp.of(os.stat(self._file))
            if stamp != self._stamp:
                self._recognise(stamp)
        except (OSError, BadInputError) as error:
            self._problem = Problem.of(self.path, error)
            if isinstance(error, OSError):
                self._stamp = None
        if self._problem or not self.source:
            return self._problem != before
        try:
            return self.source.poll(progress) or before is not None
        except Exception as error:
            cause = failure(f"the {self.source.format.name} reader", error)
            self._problem = Problem(self.path, cause)
            return True

    def _no_metrics(self, source: Source | None) -> Problem:
        why = (source or Source).why_empty
        entry = source.config_entry if source else ()
        if entry:
            why = "its numbers are in no form that rlwatch knows; a [[lines]] entry can read them"
        return Problem(self.path, f"holds no metrics: {why}", cut_short=True, config_entry=entry)

    def _recognise(self, stamp: Stamp) -> None:
        earlier = self._stamp
        had_problem = self._problem is not None
        self._stamp = stamp
        self._problem = None
        grew = earlier and earlier.inode == stamp.inode and earlier.size < stamp.size
        if grew and not had_problem and self.source and self.source.store:
            return
        reader = reader_for(self._file)
        if reader is None:
            self._problem = Problem(self.path, EMPTY_FILE, cut_short=True)
        elif type(self.source) is not reader:
            self._try(reader)

    def _try(self, reader: type[Source]) -> None:
        """The first bytes of a file being rewritten can look like any format."""
        if self._part and not reader.format.collection_names:
            raise BadInputError("not a directory")
        source = reader(self._file)
        source.part = self._part
        source.options = self._options
        source.was_found = not self.named
        source.is_doubtful = self._is_doubtful
        if self.source and self.source.store:
            source.poll(lambda _: None)
            if not source.store:
                self._problem = source.problem or self._no_metrics(source)
                return
        debug("%s: read as %s", self.path, source.format.name)
        self.source = source
