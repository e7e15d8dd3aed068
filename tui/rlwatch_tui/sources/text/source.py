"""One run's completions as findings. It takes no part in the run's identity or liveness."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rlwatch_tui.sources.completions.batch import Batch
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.sources.feed import ReadProgress
from rlwatch_tui.store.text import TextFindings

if TYPE_CHECKING:
    from rlwatch_tui.sources.text.analysis import Analysis


class TextSource:
    """For one thread at a time."""

    def __init__(self, clues: RunClues, patterns: Mapping[str, str]) -> None:
        self._completions = Completions(clues)
        self._patterns = patterns
        self._analysis: Analysis | None = None
        self._progress: ReadProgress = lambda *_: None

    @property
    def is_behind(self) -> bool:
        """Whether the last poll put off the search for phrases."""
        return self._analysis is not None and self._analysis.is_behind

    def poll(self, clues: RunClues, progress: ReadProgress, may_put_off: bool) -> TextFindings:
        completions = self._completions
        self._progress = progress
        completions.look(clues)
        progress(None, 0)
        if not completions.steps:
            self._analysis = None
            why = next(iter(completions.problems), completions.why_unreadable)
            return TextFindings(problem=" ".join(why.split()) if why else None)
        if self._analysis is None:
            # Most runs have no completions, and need not wait for this import.
            from rlwatch_tui.sources.text.analysis import Analysis

            self._analysis = Analysis(completions, self._patterns, self._read)
        findings = self._analysis.update(may_put_off)
        return findings._replace(notices=(*completions.problems, *findings.notices))

    def _read(self, step: int) -> Batch:
        self._progress(self._completions.stored[step].path, 0)
        batch = self._completions.read(step)
        self._progress(None, 0)
        return batch
