"""Finding this user's training jobs among the machine's processes."""

from collections.abc import Sequence

from rlwatch_tui.sources.jobs.command_line import is_worker, output_arguments
from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.processes import Process, ProcessTable, is_mine
from rlwatch_tui.sources.jobs.ranks import launchers_of, ranks_of


class JobSearch:
    def __init__(self) -> None:
        self.table = ProcessTable()
        # By the root's handle. This includes those that show no sign of training.
        self._jobs: dict[object, Job] = {}

    def find(self, afresh: bool = False) -> list[Job]:
        """Oldest first. A job that was found before is the same object.

        With `afresh`, nothing that was seen of a job a short while ago is relied on.
        """
        self.table.scan()
        before = self._jobs
        self._jobs = {}
        for root, members in self._groups().items():
            job = self._jobs[root.handle] = before.get(root.handle) or Job(root, self.table)
            job.look_around(members, afresh)
        jobs = [job for job in self._jobs.values() if job.likelihood and job.is_alive()]
        distinct = [job for job in jobs if not any(job.is_part_of(other) for other in jobs)]
        for job in distinct:
            job.look_for_folder([other for other in distinct if other is not job])
        return sorted(distinct, key=lambda job: job.started)

    def job_with(self, process: Process) -> Job | None:
        """The one that a process was a member of at the last search, however unlikely it looks."""
        return next((job for job in self._jobs.values() if process in job.members), None)

    def job_of(self, pid: int) -> Job | str:
        """The job that a process is part of or has started, or why there is none."""
        jobs = self.find()
        process = self.table.get(pid)
        if process is None:
            return "there is no such process on this machine"
        if not is_mine(process):
            return "it is another user's process"
        ancestors = self.table.ancestors
        related = [job for job in jobs if process in job.members] or [
            job for job in jobs if process in ancestors(job.root) or job.root in ancestors(process)
        ]
        if len(related) > 1:
            return f"it holds several jobs: {', '.join(str(job.pid) for job in related)}"
        job = related[0] if related else self.job_with(process)
        if job is None:
            job = Job(process, self.table)
            job.look_around([process])
        job.look_for_folder([other for other in jobs if other is not job])
        return job

    def _groups(self) -> dict[Process, list[Process]]:
        """Each root, with itself and the other members of its job."""
        groups: dict[Process, list[Process]] = {}
        for process in self.table.trainers:
            root = self._root_of(process)
            members = groups.setdefault(root, [root])
            if process != root:
                members.append(process)
        # Ranks under `srun` or `mpirun` have no process of ours above them.
        for root in list(groups):
            if root in groups:
                for rank in ranks_of(root, self.table, _names_a_folder)[1:]:
                    groups[root] += groups.pop(rank, [])
        return groups

    def _root_of(self, process: Process) -> Process:
        """The launcher above a rank, or the process that a worker was forked from."""
        for parent in self.table.ancestors(process):
            is_fork = is_worker(process.command) or parent.command == process.command
            if not (is_fork and is_mine(parent)):
                break
            process = parent
        return [process, *launchers_of(process, self.table)][-1]


def _names_a_folder(command: Sequence[str]) -> bool:
    return any(output_arguments(command))
