"""A run's hold on its job."""

import time

from rlwatch_tui.sources.feed import Feed
from rlwatch_tui.sources.jobs.host import HostWatch
from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.state import Host, ProcessState

# A job's last words and its tracker's last records can come just after its end.
_LAST_WORDS_SECONDS = 0.5


class Attachment:
    def __init__(self, job: Job, is_certain: bool, watching: bool) -> None:
        self.job, self._is_certain = job, is_certain
        self._watch = HostWatch(job) if watching else None
        self._state = job.state(is_certain)
        self._places: object = None
        self._last_step: int | None = None
        self.has_ended = False

    @property
    def host(self) -> Host:
        return self._watch.host if self._watch else Host()

    @property
    def state(self) -> ProcessState:
        places = (self.job.folder, self.job.consoles)
        if places != self._places:
            self._state, self._places = self.job.state(self._is_certain), places
        return self._state._replace(alive=not self.has_ended)

    def before_reading(self, feed: Feed) -> None:
        """The end counts only once the logs have been read after it."""
        ended_at = self.job.ended_at
        self.has_ended = ended_at is not None and time.monotonic() - ended_at > _LAST_WORDS_SECONDS
        for log in self.job.logs:
            feed.add_log(log)

    def is_outlived(self, feed: Feed) -> bool:
        """Whether the run has gone on after the job's end, so that it is now another job's."""
        if self._watch:
            saved = [each.path for each in feed.checkpoints if each.saved_at]
            self._watch.checkpoint = saved[-1] if saved else None
            self._watch.folder = saved[-1].parent if saved else self.job.folder
        before, self._last_step = self._last_step, feed.facts.step or 0 if self.has_ended else None
        return before is not None and before != self._last_step

    def close(self) -> None:
        if self._watch:
            self._watch.close()
