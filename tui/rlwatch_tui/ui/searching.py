"""A search's work in the background: its figures for the whole run, and the marks in a text."""

from collections.abc import Sequence
from functools import partial

from textual.worker import get_current_worker

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.sources.completions.reader import RunClues
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.text.matcher import Marks, Matcher, Query, SearchError, mistake_in
from rlwatch_tui.ui.screens.base import BaseScreen, Throttle
from rlwatch_tui.ui.widgets.search_summary import Found
from rlwatch_tui.views.matches import MatchCounter, Matches


class Search:
    """It lasts for one query. Whenever it learns something, it updates its screen."""

    def __init__(self, query: Query, screen: BaseScreen) -> None:
        self.query = query
        self.marks: dict[str, Marks] = {}
        self.failure = ""
        self._screen = screen
        self._counter = MatchCounter(clues_of(screen.run))
        self._matches: Matches | None = None
        self._is_over = False
        self._is_counting = False
        self._is_marking = False
        # The run's steps at which counting began. A new row may come with new completions.
        self._counted_at: tuple[int | None] | None = None

    def end(self) -> None:
        self._is_over = True

    def matcher(self) -> Matcher:
        """For a worker's thread. It gives up when the search ends or the screen closes."""
        worker = get_current_worker()
        return Matcher(self.query, lambda: not (self._is_over or worker.is_cancelled))

    def fail(self, error: SearchError) -> None:
        if not self._is_over:
            self.failure = str(error)
            self._matches = None
            self.end()

    def keep_up(self, texts: Sequence[str]) -> None:
        """Start the work that is due. `texts` are those on the screen."""
        if self._is_over:
            return
        run = self._screen.run
        if not self._is_counting and self._counted_at != (run.step,):
            self._is_counting = True
            self._counted_at = (run.step,)
            self._screen.in_background(partial(self._count, clues_of(run)), self._take_count)
        if not self._is_marking and not self.has_marked(texts):
            self._is_marking = True
            self._screen.in_background(partial(self._mark, texts), self._take_marks)

    def has_marked(self, texts: Sequence[str]) -> bool:
        return all(text in self.marks for text in texts)

    def found(self, status: str) -> Found:
        """`status` says how the jump to a match goes, if there is anything to say."""
        status = self.failure or status
        words = f'"{plain(self.query.text)}"{self._reading()}'
        if status:
            words += f": {status}"
        elif not self.query.has_special_characters:
            words += ": n and N go to the next and previous match"
        if self.query.has_two_readings:
            other = "also as a regular expression" if self.query.is_only_as_typed else "as typed"
            words += f". Tab: {other}"
        return Found(words, bool(self.failure), self._matches, self._screen.app.size.height)

    def _reading(self) -> str:
        query = self.query
        if mistake := mistake_in(query.text):
            return f" as typed, being no regular expression ({plain(mistake)})"
        if not query.has_special_characters:
            return ""
        return " as typed" if query.is_only_as_typed else " as a regular expression or as typed"

    def _count(self, clues: RunClues) -> Matches | SearchError | None:
        throttle = Throttle()

        def show_progress() -> None:
            if throttle.is_due():
                self._screen.call_later(self._show, self._counter.matches())

        try:
            with self.matcher() as matcher:
                self._counter.update(clues, matcher, show_progress)
        except SearchError as error:
            return error
        return self._counter.matches()

    def _take_count(self, outcome: Matches | SearchError | None) -> None:
        self._is_counting = False
        self._show(outcome)

    def _show(self, outcome: Matches | SearchError | None) -> None:
        if isinstance(outcome, SearchError):
            self.fail(outcome)
        elif not self._is_over:
            self._matches = outcome
        self._screen.update()

    def _mark(self, texts: Sequence[str]) -> dict[str, Marks] | SearchError:
        try:
            with self.matcher() as matcher:
                return dict(zip(texts, matcher.marks(texts), strict=True))
        except SearchError as error:
            return error

    def _take_marks(self, outcome: dict[str, Marks] | SearchError) -> None:
        self._is_marking = False
        if isinstance(outcome, SearchError):
            self.fail(outcome)
        else:
            self.marks = outcome
        self._screen.update()
