"""The one place that tells new data from history, and says how long a run has been silent.

Only steps seen arriving live may trigger `--on-alert` or `--stop-on`.
"""

from collections.abc import Mapping
from typing import NamedTuple

from rlwatch_tui.runs.pace import save_times
from rlwatch_tui.sources import clocks
from rlwatch_tui.sources.facts import Ending
from rlwatch_tui.sources.run_data import LogInfo, RunData
from rlwatch_tui.store.series import Series, SeriesView

# A copy under way brings many rows at a time, and a trainer few.
_MOST_ROWS_OF_A_YOUNG_LOG = 20


class LastProgress(NamedTuple):
    """When the trainer last made progress; by our own clock once we have seen it make some."""

    at: float
    # It rests on a file's date alone, which another machine's clock may have set.
    from_mtime_only: bool
    # The files' times are those of the run, and not of a copy.
    is_trusted: bool


class _Sighting(NamedTuple):
    """One log as we last saw it."""

    # When it appeared, or was last rewritten.
    since: float
    rereads: int
    rows: int
    signs_of_life: int


class ArrivalTracker:
    def __init__(self, watching: bool, was_there_before: bool) -> None:
        """`was_there_before` says that the run's logs were not made just before the first look."""
        self.last_progress: LastProgress | None = None
        # When we saw each new step arrive.
        self.step_times = Series()
        # How often we have seen the head of the run move on.
        self.count = 0
        # Whether the latest change was progress that we saw the trainer make.
        self.seen_alive = False
        self._watching = watching
        self._logs_are_established = was_there_before
        self._first_seen_at: float | None = None
        self._amounts: tuple[int | None, int, int] | None = None
        self._sightings: dict[int, _Sighting] = {}
        self._head: int | None = None
        # The furthest that the run has been, to tell a replay of the same rows from a resume.
        self._furthest: Mapping[str, SeriesView] = {}
        self._furthest_step = -1
        self._ending: Ending | None = None
        self._ending_seen_at = 0.0

    def observe(self, data: RunData, now: float) -> None:
        if self._first_seen_at is None and data.has_log:
            self._first_seen_at = now
        if data.facts.ending != self._ending:
            self._ending = data.facts.ending
            self._ending_seen_at = now
        self._note_progress(data, now)
        if self._watching:
            self._count_live_steps(data, now)

    def silence(self, now: float) -> float:
        """The seconds since the trainer last made progress."""
        if self.last_progress is None:
            return 0.0
        if self.last_progress.from_mtime_only:
            return self._age_of_file(self.last_progress.at, now)
        return now - self.last_progress.at

    def error_age(self, now: float) -> float:
        """The seconds for which nothing has followed the error that the log ends with."""
        if self._ending is None:
            return 0.0
        age = now - self._ending_seen_at
        if not self._ending.seen_live:
            age = max(age, self._age_of_file(self._ending.written_at, now))
        return min(age, self.silence(now)) if self.last_progress else age

    def predates(self, moment: float) -> bool:
        """Whether the last progress was surely made before some moment."""
        return bool(
            self.last_progress and self.last_progress.at < moment - clocks.CLOCK_SLACK_SECONDS
        )

    def _age_of_file(self, date: float, now: float) -> float:
        """While watching, a file's date counts only beyond what a wrong clock could explain."""
        if not self._watching:
            return now - date
        watched_for = now - (self._first_seen_at or now)
        return max(now - date - clocks.LARGEST_CLOCK_ERROR_SECONDS, watched_for)

    def _note_progress(self, data: RunData, now: float) -> None:
        if not data.active_logs:
            return
        step = data.facts.step
        numbers = sum(map(len, data.store.series.values()))
        amounts = (step, numbers, sum(log.signs_of_life for log in data.active_logs))
        if self.last_progress is None:
            self.last_progress = _progress_on_attaching(data, now)
        elif amounts != self._amounts:
            self.last_progress = LastProgress(now, from_mtime_only=False, is_trusted=True)
        self._amounts = amounts
        if step is not None and not (self.step_times and step == self.step_times.last_step):
            self.step_times.put(step, self.last_progress.at)

    def _count_live_steps(self, data: RunData, now: float) -> None:
        before = self._sightings
        self._sightings = {log.serial: self._sight(log, now) for log in data.logs}
        self._logs_are_established = False
        live = [
            log
            for log in data.active_logs
            if log.serial in before and self._grew_live(log, before[log.serial], now)
        ]
        head = data.store.last_step
        if head != self._head:
            went_on = head is not None and (self._head is None or head > self._head)
            is_live = any(log.last_step == head for log in live)
            self.seen_alive = went_on and is_live and not self._is_replay(data)
            if self.seen_alive:
                self.count += 1
        elif any(log.signs_of_life > before[log.serial].signs_of_life for log in live):
            self.seen_alive = True
        self._head = head
        if head is not None and head > self._furthest_step:
            self._furthest = data.store.series
            self._furthest_step = head

    def _sight(self, log: LogInfo, now: float) -> _Sighting:
        known = self._sightings.get(log.serial)
        if known and known.rereads == log.rereads:
            since = known.since
        elif self._logs_are_established:
            since = now - clocks.YOUNG_LOG_SECONDS
        else:
            since = now
        return _Sighting(since, log.rereads, log.rows, log.signs_of_life)

    def _grew_live(self, log: LogInfo, before: _Sighting, now: float) -> bool:
        seen = self._sightings[log.serial]
        if seen == before or not log.is_confirmed:
            return False
        if now - log.active_at > clocks.SURELY_OLD_SECONDS:
            return False
        age = now - seen.since
        if age >= clocks.YOUNG_LOG_SECONDS:
            return True
        # A log that has just appeared or been rewritten may be a copy that is still being made.
        are_few = log.format.only_at_saves or seen.rows - before.rows <= _MOST_ROWS_OF_A_YOUNG_LOG
        is_dated = log.is_timed and log.clock_has_zone
        are_old = is_dated and now - log.times.last_value > clocks.SURELY_OLD_SECONDS
        return are_few and not are_old and age >= clocks.INSTANT_COPY_SECONDS

    def _is_replay(self, data: RunData) -> bool:
        """Whether the newest row is one that the run has had before, value for value."""
        head = data.store.last_step or 0
        are_same = []
        for key, series in data.store.series.items():
            earlier = self._furthest[key].at(head) if key in self._furthest else None
            if earlier is not None:
                # As text, so that NaN equals NaN.
                are_same.append(repr(earlier) == repr(series.at(head)))
        return bool(are_same) and all(are_same)


def live_logs(data: RunData) -> list[LogInfo]:
    """Those that keep up with the run, so that whoever writes one of them trains it."""
    logs = [log for log in data.active_logs if not log.format.only_at_saves]
    with_rows = [log for log in logs if log.has_training_rows]
    if not all(log.is_side_file for log in data.used_logs):
        with_rows = [log for log in with_rows if not log.is_side_file]
    news_at = max([data.written_at or 0, *(log.written_at or 0 for log in with_rows)])
    live = []
    for log in with_rows:
        ahead = [each for each in with_rows if (each.last_step or 0) > (log.last_step or 0)]
        # A tracker writes in bursts, so its file can be minutes behind a console.
        lag = (
            clocks.LONGEST_WRITE_LAG_SECONDS if log.format.is_binary else clocks.CLOCK_SLACK_SECONDS
        )
        keeps_up = log.last_step == data.store.last_step or news_at - log.active_at <= lag
        if keeps_up and not any(each.format == log.format for each in ahead):
            live.append(log)
    for log in logs:
        # An evaluation opens an empty event file too, so that counts only before any row.
        is_trainers = not (data.store and log.format.is_binary)
        if log.shows_start and is_trainers and (log.started_at or log.active_at) >= news_at:
            live.append(log)
    return live


def _progress_on_attaching(data: RunData, now: float) -> LastProgress:
    """All that there is to go by is the files' dates and the times in their rows."""
    logs = data.active_logs
    dates = [data.written_at, *(log.alive_at for log in logs)]
    date = max(filter(None, dates), default=now)
    # Each is a time that a log states, and whether it is known to be in our time zone.
    stated = [(log.started_at, True) for log in logs if log.starting and log.started_at]
    for log in logs:
        if log.is_timed and log.last_step == data.facts.step:
            stated.append((log.times.last_value, log.clock_has_zone))
    if not stated:
        is_trusted = len(save_times(data)) > 1 or any(map(_grew_in_place, logs))
        return LastProgress(min(date, now), from_mtime_only=True, is_trusted=is_trusted)
    time, has_zone = max(stated)
    if not has_zone and abs(date - time) < clocks.WIDEST_ZONE_SECONDS:
        return LastProgress(min(date, now), from_mtime_only=True, is_trusted=True)
    if abs(date - time) <= clocks.LONGEST_WRITE_LAG_SECONDS:
        return LastProgress(min(max(date, time), now), from_mtime_only=False, is_trusted=True)
    # Copying makes a file look fresh, and a file server's clock can lag. Its rows know better.
    return LastProgress(min(time, now), from_mtime_only=True, is_trusted=True)


def _grew_in_place(log: LogInfo) -> bool:
    """A copy is written in the instant it is made, which is when its folder last changed."""
    if log.format.only_at_saves or log.folder_changed_at is None:
        return False
    written_at = log.written_at or log.alive_at or 0
    return written_at - log.folder_changed_at > clocks.YOUNG_LOG_SECONDS
