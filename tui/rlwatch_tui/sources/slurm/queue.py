"""This user's jobs, asked for on a thread of its own, and no more often than is polite."""

import math
import threading
import time
from contextlib import suppress

from rlwatch_tui.sources.slurm import commands
from rlwatch_tui.sources.slurm.commands import Record, SlurmError
from rlwatch_tui.sources.slurm.script import script_on_disk
from rlwatch_tui.store.slurm import GONE, Stage
from rlwatch_tui.text.debug_log import failure

QUERY_SECONDS = 30.0
# Each array or job whose script is no longer on disk costs one more call, once.
_MOST_SCRIPTS_A_QUERY = 20


class Queue:
    """Its attributes are replaced whole, so any thread may read them."""

    def __init__(self, with_ended: bool) -> None:
        """`with_ended` also asks the accounting for the jobs that ended before we began."""
        # By the job's id. None until Slurm has answered.
        self.records: dict[str, Record] | None = None
        # As they were submitted, by the number of the array or the job.
        self.scripts: dict[str, str] = {}
        self.problem: str | None = None
        self._wants_accounting = with_ended
        self._asked_at = -math.inf
        self._thread: threading.Thread | None = None

    def refresh(self, wait_seconds: float = 0.0, at_once: bool = False) -> bool:
        """Ask if it is time to. Returns whether an answer has come within the wait.

        Only a stop that the user asked for may ask `at_once`.
        """
        if not (self._thread and self._thread.is_alive()):
            if not at_once and time.monotonic() - self._asked_at < QUERY_SECONDS:
                return False
            self._asked_at = time.monotonic()
            self._thread = threading.Thread(target=self._ask, name="rlwatch-slurm", daemon=True)
            self._thread.start()
        elif not at_once:
            return False
        self._thread.join(wait_seconds)
        return not (self._thread.is_alive() or self.problem)

    def include_ended(self) -> None:
        self._wants_accounting = True

    def _ask(self) -> None:
        try:
            queued = {record.job.id: record for record in commands.queue()}
            self._fetch_scripts(list(queued.values()))
            self.records = {**self._ended(queued), **queued}
            self.problem = None
        except SlurmError as error:
            self.problem = str(error)
        except Exception as error:
            self.problem = failure("asking Slurm", error)

    def _fetch_scripts(self, records: list[Record]) -> None:
        wanted = {
            record.array_number: record
            for record in records
            if record.is_batch and record.array_number not in self.scripts
        }
        scripts = dict(self.scripts)
        calls = 0
        for number, record in wanted.items():
            if (text := script_on_disk(record)) is not None:
                scripts[number] = text
            elif calls < _MOST_SCRIPTS_A_QUERY:
                calls += 1
                try:
                    scripts[number] = commands.batch_script(record.number)
                except SlurmError:
                    scripts[number] = ""
        self.scripts = scripts

    def _ended(self, queued: dict[str, Record]) -> dict[str, Record]:
        """Those that have left the queue. An array's waiting tasks leave it by starting."""
        left = {
            name: record
            for name, record in (self.records or {}).items()
            if name not in queued and "[" not in name
        }
        unseen = [name for name, record in left.items() if record.job.stage is not Stage.ENDED]
        accounted = {}
        if unseen or self._wants_accounting:
            with suppress(SlurmError):
                records = commands.accounted()
                accounted = {each.job.id: each for each in records if each.job.stage is Stage.ENDED}
        for name in unseen:
            job = accounted[name].job if name in accounted else left[name].job._replace(state=GONE)
            left[name] = left[name]._replace(
                job=job._replace(ends=min(job.ends or math.inf, time.time()))
            )
        earlier = accounted if self._wants_accounting else {}
        self._wants_accounting = False
        return {**earlier, **left}
