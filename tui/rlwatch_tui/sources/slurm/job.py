"""One Slurm job, with the clues to where it writes, and whether it may be cancelled for a run."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS, LONGEST_WRITE_LAG_SECONDS
from rlwatch_tui.sources.jobs.provider import RunFiles
from rlwatch_tui.sources.slurm import places
from rlwatch_tui.sources.slurm.commands import Record
from rlwatch_tui.sources.slurm.script import Launch, launches
from rlwatch_tui.store.slurm import Stage
from rlwatch_tui.text.formatting import plain

# A search of the working folder is slow on a shared file system.
_SEARCH_SECONDS = 30


class QueuedJob:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.consoles: list[Path] = []
        self.launches: list[Launch] = []
        self.folders: list[Path] = []
        # When Slurm first said that it had ended.
        self.ended_at: float | None = None
        self._has_script = False
        self._looked_with: object = None
        self._searched_at = -math.inf

    @property
    def stage(self) -> Stage:
        return self.record.job.stage

    @property
    def has_run(self) -> bool:
        """A job that waits for its first start is only given an estimate of when."""
        job = self.record.job
        return bool(job.restarts or job.nodes) or self.stage is Stage.RUNNING

    @property
    def trains(self) -> bool:
        return bool(self.launches or self.folders)

    def look_around(
        self, record: Record, script: str | None, others: Sequence["QueuedJob"]
    ) -> None:
        self.record = record
        self.ended_at = (
            (self.ended_at or record.job.asked_at) if self.stage is Stage.ENDED else None
        )
        inputs = (record.job.state, record.job.started, script)
        if inputs == self._looked_with and self.stage is not Stage.RUNNING:
            return
        if inputs != self._looked_with:
            self._looked_with = inputs
            self._has_script = bool(script)
            self.launches = launches(script or "", record)
            self.consoles = places.consoles_of(record)
        if not self.has_run:
            return
        if named := places.named_in_script(self.launches, record):
            self.folders = named
        elif not self.folders and time.monotonic() - self._searched_at > _SEARCH_SECONDS:
            self._searched_at = time.monotonic()
            self.folders = self._search(others)

    def _search(self, others: Sequence["QueuedJob"]) -> list[Path]:
        if not self.consoles:
            return []
        if named := places.named_in_log(self.consoles[0], self.record):
            return named
        rivals = [each for each in others if each.launches and not each.folders and each.has_run]
        if not self.launches or any(each.record.folder == self.record.folder for each in rivals):
            return []
        written = self._unclaimed_runs(others)
        return written if len(written) == 1 else []

    def _unclaimed_runs(self, others: Sequence["QueuedJob"]) -> list[Path]:
        tops = [self.record.folder, *(launch.folder for launch in self.launches)]
        claimed = {folder for each in others for folder in each.folders}
        return [run for run in places.written_nearby(tops, self.record) if run not in claimed]

    def leads_to(self, run: RunFiles) -> bool:
        return not {*self.folders, *self.consoles}.isdisjoint({run.real_path, *run.logs})

    def accounts_for(self, run: RunFiles) -> bool:
        """Whether Slurm's word on this job is one on the run."""
        job = self.record.job
        if run.written_at is None or not run.logs | run.live_logs:
            return self.trains
        if (
            self.stage is Stage.ENDED
            and run.written_at > (job.ends or 0) + LONGEST_WRITE_LAG_SECONDS
        ):
            return False
        return self.trains or not run.live_logs.isdisjoint(self.consoles)

    def refusal(self, run: RunFiles, others: Sequence["QueuedJob"], afresh: bool) -> str | None:
        """Why it must not be cancelled for this run, if so. `afresh` adds a slow search."""
        job = self.record.job
        subject = f"job {job.id}"
        if not self.record.is_batch:
            return f"{subject} is an interactive allocation"
        if self.stage is not Stage.RUNNING:
            return f"{subject} is {job.state_words}"
        if not self._has_script:
            return f"the script of {subject} cannot be read, so it may train other runs too"
        is_repeated = any(launch.is_repeated for launch in self.launches)
        if is_repeated or len(self.launches) > 1 or len(self.folders) > 1 or "+" in job.id:
            return f"{subject} may train other runs too"
        is_this_attempt = (run.written_at or 0) >= (job.started or 0) - CLOCK_SLACK_SECONDS
        if run.live_logs.isdisjoint(self.consoles) or not is_this_attempt:
            return (
                f"nothing proves that {subject} writes it, since its output does not show the rows"
            )
        for other in others:
            if other.stage is Stage.RUNNING and not set(other.consoles).isdisjoint(self.consoles):
                return f"{subject} shares its output file with job {other.record.job.id}"
        unclaimed = self._unclaimed_runs(others) if afresh else []
        if other_runs := [each for each in unclaimed if each not in (run.real_path, *self.folders)]:
            return f"{subject} may also train {plain(str(other_runs[0]))}"
        return None
