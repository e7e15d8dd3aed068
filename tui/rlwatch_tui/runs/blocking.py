"""Reading and judging runs once, for the commands that then exit."""

from collections.abc import Iterable, Set, Sized
from functools import partial
from pathlib import Path

from rlwatch_tui.runs.background import BackgroundCall
from rlwatch_tui.runs.job_thread import NO_ANSWER, search_failure
from rlwatch_tui.runs.reader import take_read, take_search
from rlwatch_tui.runs.run import Outcome, Run
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.runs.text_reader import TextTask
from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.feed import Feed
from rlwatch_tui.sources.jobs.proc import anything_may_train
from rlwatch_tui.sources.jobs.provider import JobReport, RunFiles
from rlwatch_tui.sources.jobs.providers import Providers
from rlwatch_tui.sources.problem import Problem

# A command that looks once gets no second chance, so it waits longer for a slow file.
PATIENCE_SECONDS = 10
_LEAST_RUNS_FOR_A_POOL = 8


class BlockingReader:
    def __init__(self, run_set: RunSet, reads_text: bool = False, may_fork: bool = False) -> None:
        self._run_set = run_set
        self._reads_text = reads_text
        self._may_fork = may_fork
        self._feeds: dict[Run, Feed] = {}
        self._provider: Providers | None = None
        self._problems: list[Problem] = []

    def read(self) -> list[Problem]:
        """Bring every snapshot up to date. Returns what went wrong in finding runs or jobs."""
        run_set = self._run_set
        if run_set.wanted.listed:
            self._look_for_jobs([])
        if run_set.wanted.falls_back and self._provider and not run_set.has_jobs:
            self._provider.list_slurm_jobs()
            self._look_for_jobs([])
        to_search = run_set.roots
        done: set[Run] = set()
        while unread := self._search_for_unread(to_search, done):
            to_search = (
                self._read_in_children(unread)
                if self._is_worth_forking(unread)
                else self._read(unread)
            )
            done.update(unread)
        files = [run.files for run in run_set.shown if run.files and run.files.wants_job]
        if run_set.wanted.attach and files:
            self._read(run for run in self._look_for_jobs(files) if not run.failure)
        for run in run_set.shown:
            # One that has no feed here was read in a child, with its text.
            if run in self._feeds:
                self._read_text(run)
        return [*self._problems, *run_set.limits.values()]

    def _read_text(self, run: Run) -> None:
        if self._reads_text and run.data.has_log and not run.failure:
            task = TextTask(run, self._run_set)
            task.start(is_last=True).wait(PATIENCE_SECONDS)
            task.collect(PATIENCE_SECONDS)
            while run.is_judging:
                run.advance(steady_time())

    def _is_worth_forking(self, runs: Sized) -> bool:
        return self._may_fork and len(runs) >= _LEAST_RUNS_FOR_A_POOL

    def _read_in_children(self, runs: list[Run]) -> list[Path]:
        from rlwatch_tui.runs.pool import in_children

        def read(index: int) -> Outcome:
            self._read([runs[index]])
            self._read_text(runs[index])
            return runs[index].outcome

        roots = []
        for run, outcome in zip(runs, in_children(read, len(runs)), strict=True):
            if outcome is None:
                roots += self._read([run])
                continue
            if outcome.reading:
                roots += self._run_set.take_reading(run, outcome.reading)
            run.take_outcome(outcome)
        return list(dict.fromkeys(roots))

    def _search_for_unread(self, roots: Iterable[Path], done: Set[Run]) -> list[Run]:
        for root in roots:
            self._search(root)
        return [run for run in self._run_set.candidates.values() if run not in done]

    def _search(self, root: Path) -> None:
        search = self._run_set.search_of(root)
        call = BackgroundCall(root, lambda _: search.run())
        if problem := call.wait(PATIENCE_SECONDS):
            self._run_set.take_found(search, None)
        else:
            problem = take_search(self._run_set, search, call)
        if problem:
            self._problems.append(problem)

    def _read(self, runs: Iterable[Run]) -> list[Path]:
        """Returns the roots to search again, since a run under them has proved to be several."""
        roots = []
        for run in list(runs):
            if run not in self._feeds:
                self._feeds[run] = run.spec.new_feed(self._run_set.config)
            call = BackgroundCall(run.path, partial(self._feeds[run].poll, job_logs=run.job_logs))
            if hang := call.wait(PATIENCE_SECONDS):
                run.take_read_failure(hang)
            else:
                roots += take_read(self._run_set, run, call)
            run.advance(steady_time())
            while run.is_judging:
                run.advance(steady_time())
        return list(dict.fromkeys(roots))

    def _look_for_jobs(self, runs: list[RunFiles]) -> list[Run]:
        """Returns the runs that were given a job."""

        def look(_: object) -> JobReport:
            wanted = self._run_set.wanted
            self._provider = self._provider or Providers(
                wanted, watching=False, may_be_local=wanted.listed or anything_may_train()
            )
            self._provider.search(runs)
            return self._provider.poll(runs)

        call = BackgroundCall(NO_ANSWER.path, look)
        if call.wait(PATIENCE_SECONDS):
            self._problems.append(NO_ANSWER)
            return []
        try:
            report = call.result()
        except Exception as error:
            self._problems.append(search_failure(error))
            return []
        if report.problem and report.problem not in self._problems:
            self._problems.append(report.problem)
        return self._run_set.take_jobs(report)
