"""The job behind one run: by proof if there is any, and else by clues."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.jobs import proc
from rlwatch_tui.sources.jobs.command_line import host_kind, is_python, shown_command
from rlwatch_tui.sources.jobs.host import HostWatch
from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.proof import Doubt, Proof, Prover
from rlwatch_tui.sources.jobs.provider import RunFiles
from rlwatch_tui.sources.jobs.search import JobSearch
from rlwatch_tui.sources.jobs.signalling import SignalledJob, was_signalled_by_a_watcher
from rlwatch_tui.sources.jobs.status import JobStatus

# Proof is taken again this often, and whenever the run's logs or the processes change.
_PROOF_SECONDS = 20
# A trainer closes its logs on its way out, so its end counts for this long after the last proof.
_EXIT_SECONDS = 15


class Match:
    def __init__(self, search: JobSearch, watching: bool) -> None:
        self.job: Job | None = None
        self._search = search
        self._watching = watching
        self._prover = Prover(search.table)
        # The run was made for this job, so it stays the run's job without any further clue.
        self._is_listed = False
        self._proof: Proof | None = None
        # Set while the latest attempt at a proof has failed, with the time of the first that did.
        self._doubt: tuple[Doubt, float] | None = (Doubt(), time.monotonic())
        # The jobs that clues point to, and whose consoles have been read as the run's.
        self._tried: set[Job] = set()
        self._proved_with: object = None
        self._proved_at = 0.0
        self._signalled: SignalledJob | None = None
        self._host_watch: HostWatch | None = None
        self._status: JobStatus | None = None

    @property
    def has_ended(self) -> bool:
        return self._status is not None and not self._status.alive

    def take_listed(self, job: Job) -> None:
        self._take(job)
        self._is_listed = True
        self._describe()

    def update(
        self, run: RunFiles, jobs: Sequence[Job], terminals: Mapping[Path, str], at_once: bool
    ) -> None:
        """Call after a search. With `at_once`, the proof is taken again in any case."""
        self._notice_end()
        if self.job and not (self._is_listed or _seems_to_write(self.job, run)):
            # A console is read as the run's only on the strength of a clue, which is gone.
            run = run._replace(live_logs=run.live_logs & run.logs)
        inputs = (run.live_logs, run.halted_since, self._search.table.trainers)
        is_old = time.monotonic() - self._proved_at > _PROOF_SECONDS
        if at_once or is_old or inputs != self._proved_with or self._doubt:
            self._proved_with = inputs
            self._proved_at = time.monotonic()
            self._take_result(self._prover.prove(run, terminals))
        if self._proof is None or self.has_ended:
            self._follow_clues(run, jobs)
        if not self.has_ended:
            self._describe()

    def sample(self) -> None:
        if not self.has_ended:
            self._prover.sample()
            self._notice_end()

    def status(self, run: RunFiles | None) -> JobStatus | None:
        # What a pane shows after the job's end is not the job's, so the end is noticed at once.
        if self.job and not self.has_ended and self.job.copy_pane():
            self._notice_end()
        if self._status is None or self._host_watch is None:
            return self._status
        self._host_watch.note_checkpoint(run.last_checkpoint if run else None)
        return self._status._replace(host=self._host_watch.host)

    def signal(self, asked: JobStatus) -> SignalledJob | str:
        """Call straight after `update`. Returns why nothing was signalled, if so."""
        status = self._status
        if status is None or not status.alive or status.identity != asked.identity:
            return f"PID {asked.pid} has ended, or no longer writes this run"
        if status.refusal or self._proof is None:
            return status.refusal or "there is no proof"
        if status.logs != asked.logs:
            return f"the rows that were judged may not all be PID {asked.pid}'s"
        self._signalled = SignalledJob(self._proof)
        if not self._signalled.send():
            return f"PID {asked.pid} has ended, or may not be signalled"
        return self._signalled

    def close(self) -> None:
        if self._host_watch:
            self._host_watch.close()

    def _take(self, job: Job | None) -> None:
        if job is self.job and not self.has_ended:
            return
        self.close()
        self._host_watch = HostWatch(job) if job and self._watching else None
        self._is_listed = self._is_listed and job is self.job
        self.job = job
        self._proof = None
        self._signalled = None
        self._status = None

    def _take_result(self, result: Proof | Doubt) -> None:
        if isinstance(result, Proof):
            writer = result.trainers[0]
            # A run's job may be the script that started its writer, and own the copy of the pane.
            line = {writer, *self._search.table.ancestors(writer)}
            is_same = self.job is not None and self.job.root in line and self._is_listed
            self._take(self.job if is_same else self._search.job_with(writer))
            self._proof = result
            self._doubt = None
            return
        since = self._doubt[1] if self._doubt else time.monotonic()
        self._doubt = (result, since)
        if result.reason or time.monotonic() - since > _EXIT_SECONDS:
            self._proof = None

    def _follow_clues(self, run: RunFiles, jobs: Sequence[Job]) -> None:
        likely = [job for job in jobs if _seems_to_write(job, run)]
        if self._status and self.has_ended:
            # Only a new attempt takes the place of one that ended, and not what started it.
            likely = [job for job in likely if job.started > self._status.started]
            if not likely:
                return
        elif self._is_listed:
            return
        elif self.job and _seems_to_write(self.job, run):
            likely.append(self.job)
        # Of equally likely ones the oldest wins, since what reads a run starts after its trainer.
        likely.sort(key=lambda job: (-job.likelihood, job.started))
        # Only reading a job's console shows whether it is the run's, so each has a turn.
        untried = [job for job in likely if job.logs and job not in self._tried]
        self._tried = {job for job in likely if job not in untried[1:]}
        self._take(next(iter(untried or likely), None))

    def _notice_end(self) -> None:
        status = self._status
        if status is None or self.job is None or not status.alive:
            return
        proof = self._proof
        is_alive = any(p.is_running for p in proof.processes) if proof else self.job.is_alive()
        if is_alive:
            return
        if self.job.pane:
            self.job.pane.copy()
        self.close()
        was_signalled = bool(self._signalled and self._signalled.explains_an_end)
        was_signalled |= was_signalled_by_a_watcher(proof.processes[0] if proof else self.job.root)
        self._status = status._replace(ended_at=steady_time(), was_signalled=was_signalled)

    def _describe(self) -> None:
        job = self.job
        if job is None:
            return
        job.copy_pane()
        proof = self._proof
        root = proof.processes[0] if proof else job.root
        notice = None
        logs = tuple(job.logs)
        if job.shares_console_with and logs:
            name = "its pane" if job.pane else logs[0]
            notice = f"left out {name}, which the job shares with PID {job.shares_console_with}"
            logs = ()
        known = self._status if self._status and self._status.pid == root.pid else None
        self._status = JobStatus(
            pid=root.pid,
            started=known.started if known else root.started,
            command=shown_command(root.command),
            places=_places(job),
            logs=logs,
            notice=notice if job.folder else None,
            is_proven=proof is not None,
            refusal=self._refusal(job),
            handles_sigterm=bool(
                proof and any(proc.handles_sigterm(p.pid) for p in proof.trainers)
            ),
        )

    def _refusal(self, job: Job) -> str | None:
        root = self._proof.trainers[0] if self._proof else job.root
        if kind := host_kind(root.command):
            return f"PID {root.pid} is {kind}"
        if not is_python(root.command):
            return f"PID {root.pid} is no Python program"
        if self._doubt is None:
            return None
        if reason := self._doubt[0].reason:
            return reason
        if job.shares_console_with:
            return f"PID {job.pid} shares its console with PID {job.shares_console_with}"
        return f"nothing proves that PID {job.pid} writes it"


def _seems_to_write(job: Job, run: RunFiles) -> bool:
    places = {job.folder, *job.consoles, *job.open_logs}
    return not places.isdisjoint({run.real_path, *run.logs})


def _places(job: Job) -> tuple[str, ...]:
    places = []
    if job.folder:
        places.append(f"its output folder, {job.folder}")
    places += map(str, job.consoles)
    if job.pane:
        places.append(f"tmux pane {job.pane.pane.name}")
    return (*places, "its open files")
