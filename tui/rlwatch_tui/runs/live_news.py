"""Telling steps that we saw arrive at the head of a run from history. Only those may act."""

from typing import NamedTuple

from rlwatch_tui.sources.feed import Feed
from rlwatch_tui.sources.source import Source
from rlwatch_tui.store.series import SeriesView

# A log that appeared or was rewritten less than a minute ago may be a copy under way. A copy
# comes within an instant, or many rows at a time.
_YOUNG_SECONDS = 60
_INSTANT_SECONDS = 0.3
_MOST_ROWS_OF_A_YOUNG_LOG = 20
# Data that is dated this far back is history, whatever the clocks' error.
_OLD_SECONDS = 3600


class _Seen(NamedTuple):
    since: float
    rereads: int
    rows: int
    signs_of_life: int


class LiveNews:
    def __init__(self, found_at_start: bool) -> None:
        # How often we have seen the head of the run move on.
        self.arrivals = 0
        # Whether the latest change was progress that we saw the trainer make.
        self.seen_alive = False
        self._attaching = found_at_start
        self._seen: dict[Source, _Seen] = {}
        self._head: int | None = None
        # The furthest that the run has been, to tell a replay of the same rows from a resume.
        self._furthest: dict[str, SeriesView] = {}
        self._furthest_step = -1

    def observe(self, feed: Feed, now: float) -> None:
        before, head = self._seen, feed.store.last_step
        self._seen = {source: self._look_at(source, now) for source in feed.sources}
        at_work = [
            source
            for source in (*feed.current, *feed.begun)
            if source in before and self._is_live(source, before[source], now)
        ]
        if head != self._head:
            leads = any(source.store.last_step == head for source in at_work)
            went_on = head is not None and (self._head is None or head > self._head)
            self.seen_alive = leads and went_on and not self._is_replay(feed)
            self.arrivals += self.seen_alive
        elif any(source.signs_of_life > before[source].signs_of_life for source in at_work):
            self.seen_alive = True
        if head is not None and head > self._furthest_step:
            self._furthest = {key: series.view() for key, series in feed.store.series.items()}
            self._furthest_step = head
        self._head, self._attaching = head, False

    def _look_at(self, source: Source, now: float) -> _Seen:
        known = self._seen.get(source)
        since = now - _YOUNG_SECONDS * self._attaching
        if known and known.rereads == source.rereads:
            since = known.since
        rows = max(map(len, source.store.series.values()), default=0)
        return _Seen(since, source.rereads, rows, source.signs_of_life)

    def _is_live(self, source: Source, before: _Seen, now: float) -> bool:
        seen = self._seen[source]
        dated = max(source.written_at or 0, source.alive_at or 0)
        if seen == before or seen.rereads != before.rereads or now - dated > _OLD_SECONDS:
            return False
        if now - seen.since >= _YOUNG_SECONDS:
            return source.is_confirmed
        few = source.format.only_at_saves or seen.rows - before.rows <= _MOST_ROWS_OF_A_YOUNG_LOG
        timed = source.is_timed and source.clock_has_zone
        old = bool(timed) and now - source.times.last_value > _OLD_SECONDS
        return source.is_confirmed and few and not old and now - seen.since >= _INSTANT_SECONDS

    def _is_replay(self, feed: Feed) -> bool:
        head = feed.store.last_step or 0
        pairs = ((old.at(head), feed.store.series.get(key)) for key, old in self._furthest.items())
        # As text, so that NaN equals NaN.
        same = [repr(old) == repr(new.at(head)) for old, new in pairs if old is not None and new]
        return bool(same) and all(same)
