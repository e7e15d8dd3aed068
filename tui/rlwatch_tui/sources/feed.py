"""Reads what is new in a run's logs, merges them, and gives the result as frozen data."""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS
from rlwatch_tui.sources.combine.abandoned import abandoned_attempts
from rlwatch_tui.sources.combine.attempts import Plan, is_side_file, training_rows
from rlwatch_tui.sources.combine.changed_settings import ChangedSettings
from rlwatch_tui.sources.combine.console_steps import cadence_for, take_stated_steps
from rlwatch_tui.sources.combine.identity import Identity
from rlwatch_tui.sources.combine.job_console import shows_another_run
from rlwatch_tui.sources.combine.merge import Merger
from rlwatch_tui.sources.combine.summary import (
    current,
    gather_facts,
    just_begun,
    last_news,
    proven_silence,
    resume_steps,
)
from rlwatch_tui.sources.due_keys import due_through
from rlwatch_tui.sources.facts import RunFacts
from rlwatch_tui.sources.find.checkpoints import Checkpoint
from rlwatch_tui.sources.find.logs import job_number
from rlwatch_tui.sources.find.rollouts import holds_rollouts
from rlwatch_tui.sources.formats.console.source import ConsoleSource
from rlwatch_tui.sources.log_file import LogFile
from rlwatch_tui.sources.log_set import LogSet
from rlwatch_tui.sources.notices import error_of, problems_of
from rlwatch_tui.sources.resumed_from import ResumedFrom
from rlwatch_tui.sources.run_data import Console, LogInfo, RunData, StopRequest
from rlwatch_tui.sources.server_logs import with_server_error
from rlwatch_tui.sources.source import ReadOptions, Source
from rlwatch_tui.sources.stop_record import find_record
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.trainers.choice import choose
from rlwatch_tui.trainers.roles import Role

# Is told which file a read now waits for (None while it only computes), and the share of that file
# that is done. It may raise, to abandon the read.
ReadProgress = Callable[[Path | None, float], None]

_STOP_REQUEST_NAME = "rlwatch.stop"


class JobLogs(NamedTuple):
    """The consoles of the job that seems to be behind a run."""

    paths: tuple[Path, ...] = ()
    # When the job began.
    started: float = 0.0


class Feed:
    """One thread at a time may poll it. Making one touches no file."""

    def __init__(
        self,
        path: Path,
        log: Path | None = None,
        is_part: bool = False,
        options: ReadOptions = ReadOptions(),  # noqa: B008
    ) -> None:
        """`is_part` is set for one of a folder's several logs, as opposed to a named file."""
        self._log_set = LogSet(path, log, is_part, options)
        self._identity = Identity()
        self._resumed_from = ResumedFrom()
        # Stands in for a log, while the logs give no reward.
        self._rollouts: Source | None = None
        # The logs whose rows are shown: the run's own, and the checkpoint that it resumed from.
        self._plan: Plan = {}
        self._merger = Merger()
        self._changed_settings = ChangedSettings()
        self._trainer = choose(()).trainer
        # The logs with no rows that show this run's trainer at work.
        self._begun: list[Source] = []
        # The job's consoles that have turned out to show another run.
        self._of_other_runs: list[Source] = []
        self._facts = RunFacts()
        self._data = RunData(path, path)
        # Stays set if a poll fails, which may leave rows that were read but not merged.
        self._is_mid_poll = False

    def poll(self, progress: ReadProgress, job_logs: JobLogs = JobLogs()) -> RunData:  # noqa: B008
        """If nothing has changed, the result is the same object as last time."""
        log_set = self._log_set
        last_poll_failed = self._is_mid_poll
        self._is_mid_poll = True
        if last_poll_failed:
            self._merger = Merger()
        progress(log_set.path, 0)
        has_news = log_set.scan(self._identity.plan, job_logs.paths) or last_poll_failed
        logs: list[Source | LogFile] = [log_set.state, *log_set.files.values()]
        for log in logs:
            progress(log.path, 0)
            has_news |= log.poll(partial(progress, log.path))
        if has_news:
            self._inform_consoles(progress)
            progress(None, 0)
            self._merge(job_logs.started)
        progress(log_set.path, 0)
        if self._poll_rollouts(progress):
            self._merge(job_logs.started)
            has_news = True
        if log_set.scan_for(self._trainer, self._facts.settings):
            self._gather_facts()
            has_news = True
        if has_news:
            self._follow_resume()
        problems = problems_of(log_set, self._identity, self._facts, self._of_other_runs)
        others = (self._resumed_from.notice, self._rollouts.problem if self._rollouts else None)
        problems += tuple(filter(None, others))
        folders = log_set.folders_to_watch(self._active)
        active_paths = [log.path for log in self._active if not log.format.only_at_saves]
        stop_record = find_record(log_set.path, log_set.is_folder, active_paths)
        before = self._data
        if has_news or (problems, folders, stop_record) != (
            before.problems,
            before.folders,
            before.stop_record,
        ):
            data = self._describe()
            error = error_of(log_set, self._own_plan, problems, data.has_log)
            self._data = data._replace(
                problems=problems, error=error, folders=folders, stop_record=stop_record
            )
        self._is_mid_poll = False
        return self._data

    @property
    def _active(self) -> list[Source]:
        return [*current(self._own_plan), *self._begun]

    @property
    def _own_plan(self) -> Plan:
        if self._rollouts and self._rollouts.store:
            return {**self._identity.plan, self._rollouts: math.inf}
        return self._identity.plan

    def _poll_rollouts(self, progress: ReadProgress) -> bool:
        """Returns whether their rows have changed."""
        log_set = self._log_set
        if not (log_set.is_folder and self._lacks_reward() and holds_rollouts(log_set.path)):
            was_in_use = self._rollouts is not None
            self._rollouts = None
            return was_in_use
        # Most runs log their reward, and need not wait for this import.
        from rlwatch_tui.sources.rollout_rewards import RolloutRewards

        if not isinstance(self._rollouts, RolloutRewards):
            self._rollouts = RolloutRewards(log_set.path)
        self._rollouts.settings = self._facts.settings
        return self._rollouts.poll(partial(progress, log_set.path))

    def _lacks_reward(self) -> bool:
        """A log that has only just begun may yet give one."""
        logs = [log for log in self._identity.plan if training_rows(log)]
        if not logs:
            return not (self._identity.plan or self._begun)
        choices = (choose(log.store.series) for log in logs)
        return not any(Role.REWARD in (*each.keys, *each.guesses) for each in choices)

    def _inform_consoles(self, progress: ReadProgress) -> None:
        """A console whose rows state no step takes what the other logs know of its steps."""
        files = self._log_set.files.values()
        sources = [self._log_set.state, *(file.source for file in files if file.source)]
        for source in sources:
            if isinstance(source, ConsoleSource):
                if source.inform(cadence_for(source, sources)):
                    source.poll(partial(progress, source.path))
                take_stated_steps(source, sources)

    @property
    def _logs(self) -> list[Source]:
        return [log for log in self._log_set.logs if log not in self._of_other_runs]

    def _merge(self, job_started: float) -> None:
        log_set = self._log_set
        borrowed = [log for log in log_set.logs if log.path in log_set.borrowed]
        own = [log for log in (log_set.state, *log_set.logs) if log not in borrowed]
        self._of_other_runs = [log for log in borrowed if shows_another_run(log, own, job_started)]
        self._identity.update(log_set.state, self._logs, log_set.is_surely_one_run)
        self._plan = self._complete_plan()
        self._merger.update(self._plan)
        self._trainer = choose(self._merger.store.series).trainer
        self._begun = just_begun(self._identity.plan, self._logs)
        self._gather_facts()

    def _complete_plan(self) -> Plan:
        settings = self._facts.settings
        return self._resumed_from.complete(
            self._own_plan, settings, self._log_set.folder, self._trainer
        )

    def _follow_resume(self) -> None:
        """The settings that name the checkpoint are known only once the logs have been merged."""
        plan = self._complete_plan()
        if plan != self._plan:
            self._plan = plan
            self._merger.update(plan)

    def _gather_facts(self) -> None:
        saved_settings = self._log_set.settings_files.settings
        self._facts = gather_facts(
            self._own_plan, self._merger.store, self._logs, self._begun, saved_settings
        )
        if ending := self._facts.ending:
            own = [log.path for log in self._logs if log.store or log.facts.ending == ending]
            ending = with_server_error(ending, self._log_set.folder, own)
            self._facts = self._facts._replace(ending=ending)

    def _describe(self) -> RunData:
        log_set = self._log_set
        plan = self._own_plan
        store = self._merger.store
        sources = [*plan, *log_set.logs]
        if log_set.state.store:
            sources.append(log_set.state)
        with_samples = [source for source in current(plan) if source.samples]
        resumes = resume_steps(self._plan, self._facts)
        return RunData(
            path=log_set.path,
            real_path=log_set.real_path,
            is_folder=log_set.is_folder,
            store=store.view(due_through(self._plan, store, resumes)),
            clock=self._clock(),
            facts=self._facts,
            logs=tuple(map(self._describe_log, dict.fromkeys(sources))),
            named_logs=tuple(file.real_path for file in log_set.files.values() if file.named),
            consoles=self._consoles(),
            checkpoints=self._checkpoints(),
            kept_copies=self._kept_copies(),
            resumes=resumes,
            abandoned=abandoned_attempts(self._plan),
            changed_settings=self._changed_settings.of(plan),
            written_at=last_news(plan, store),
            proven_silence=proven_silence(self._active),
            samples=with_samples[0].samples.view().series if with_samples else {},
            stop_request=self._stop_request(),
            holds_several_runs=self._identity.several_runs or self._holds_several_jobs(),
        )

    def _holds_several_jobs(self) -> bool:
        """In a folder of a scheduler's outputs, whether some job does not resume another."""
        if self._log_set.is_surely_one_run:
            return False
        jobs = {log: number for log in self._logs if (number := job_number(log.path))}
        begun = {jobs[log] for log in jobs if log.store or log.facts.ending}
        shown = {jobs[log] for log in jobs if log.store and log in self._identity.plan}
        starts = {(rows.steps[0], jobs[log]) for log in jobs if (rows := training_rows(log))}
        first_step = min((step for step, _ in starts), default=0)
        fresh_starts = [job for step, job in starts if step == first_step]
        return len(fresh_starts) > 1 or (len(begun) > 1 and begun != shown)

    def _describe_log(self, source: Source) -> LogInfo:
        file = self._log_set.files.get(source.path)
        try:
            folder_changed_at = os.stat(source.path.parent).st_mtime
            status = os.stat(source.path)
            keeps_date = status.st_ctime - status.st_mtime > CLOCK_SLACK_SECONDS
        except OSError:
            folder_changed_at = None
            keeps_date = False
        return LogInfo(
            serial=source.serial,
            path=source.path,
            real_path=file.real_path if file else Path(os.path.realpath(source.path)),
            format=source.format,
            used_until=self._own_plan.get(source),
            shows_start=source in self._begun,
            last_step=source.store.last_step,
            has_training_rows=bool(training_rows(source)),
            is_side_file=is_side_file(source),
            rows=max(map(len, source.store.series.values()), default=0),
            times=source.times.view(),
            has_clock=source.has_clock,
            clock_has_zone=source.clock_has_zone,
            written_at=source.written_at,
            alive_at=source.alive_at,
            started_at=source.started_at,
            starting=source.starting,
            signs_of_life=source.signs_of_life,
            rereads=source.rereads,
            is_confirmed=source.is_confirmed,
            folder_changed_at=folder_changed_at,
            keeps_date=keeps_date,
        )

    def _clock(self) -> SeriesView:
        """When each step was logged, from the log that has the most such times."""
        timed = [source for source in current(self._identity.plan) if source.has_clock]
        timed.sort(key=lambda source: str(source.path))
        return max((source.times for source in timed), key=len, default=EMPTY).view()

    def _checkpoints(self) -> tuple[Checkpoint, ...]:
        """Those on disk, less the ones left over from an abandoned attempt."""
        state = self._log_set.state
        until = self._identity.plan.get(state, 0 if state.store else math.inf)
        last = state.facts.step or state.store.last_step or math.inf
        own = tuple(
            each
            for each in self._log_set.checkpoints
            if each.step < until and (each.step <= last or not each.saved_at)
        )
        origin = self._resumed_from.checkpoint
        if origin and all(each.step > origin.step for each in own):
            return (origin._replace(is_borrowed=True), *own)
        return own

    def _kept_copies(self) -> tuple[Checkpoint, ...]:
        """Those of this attempt."""
        logged = self._merger.store.series
        return tuple(
            copy.checkpoint
            for copy in self._log_set.kept_copies
            if copy.checkpoint.step <= (self._facts.step or 0) and copy.is_of_attempt(logged)
        )

    def _consoles(self) -> tuple[Console, ...]:
        """The one that ends in an error comes first, or else the one with the rows."""
        sources = []
        for file in self._log_set.files.values():
            source = file.source
            if not (source and source.format.shows_crashes):
                continue
            is_ours = file.named or file.is_log or file.path in self._log_set.job_logs
            if is_ours and (source in self._identity.plan or not source.store):
                sources.append(source)
        sources.sort(key=lambda log: (not log.facts.ending, log.format.is_binary, not log.store))
        return tuple(Console(log.path, log.console_lines) for log in sources)

    def _stop_request(self) -> StopRequest | None:
        attempt = self._facts.attempt
        for log in self._active:
            if attempt and log.facts.attempt == attempt:
                path = log.path.parent / _STOP_REQUEST_NAME
                is_writable = os.access(path if os.path.exists(path) else path.parent, os.W_OK)
                return StopRequest(path, attempt, is_writable)
        return None
