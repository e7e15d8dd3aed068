"""Keeps the findings on one run's completions up to date."""

import time
from collections.abc import Callable, Mapping, Sequence

from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.completions.batch import Batch
from rlwatch_tui.sources.completions.reader import Completions
from rlwatch_tui.sources.text.changes import ChangeSearch
from rlwatch_tui.sources.text.sampling import SampledStep, sample_step, steps_for_phrases
from rlwatch_tui.sources.text.shares import ShareCounter
from rlwatch_tui.store.text import TextFindings
from rlwatch_tui.text.formatting import count

# While a run goes on, the search for phrases takes at most this share of a core.
_SEARCH_SHARE = 0.01


class Analysis:
    def __init__(
        self, completions: Completions, patterns: Mapping[str, str], read: Callable[[int], Batch]
    ) -> None:
        self._completions = completions
        self._read = read
        self._shares = ShareCounter(patterns, read)
        # Each sampled step, with what it was read from.
        self._sample: dict[int, tuple[object, SampledStep]] = {}
        self._searched = TextFindings()
        self._search_due_at = 0.0
        # The sample has changed since the last search.
        self.is_behind = False

    def update(self, may_put_off: bool) -> TextFindings:
        completions = self._completions
        stored = completions.stored
        is_evaluation = completions.clues.is_evaluation
        training = [step for step in completions.steps if not is_evaluation(step, stored[step])]
        steps = training or completions.steps
        self._shares.update(steps, stored)
        self._search(steps, may_put_off)
        findings = self._shares.findings()
        problems = self._shares.problems
        # The latest may still be being written.
        if may_put_off or findings:
            problems.pop(completions.steps[-1], None)
        notices = list(self._shares.patterns.notices)
        problem = next(iter(problems.values()), None)
        if problem and findings:
            notices.append(
                f"the completions of {count(len(problems), 'step')} are left out: {problem}"
            )
        return findings._replace(
            changes=self._searched.changes,
            steps=len(steps),
            steps_compared=self._searched.steps_compared,
            completions_compared=self._searched.completions_compared,
            is_held_out=not training,
            problem=None if findings else problem,
            notices=tuple(notices),
        )

    def _search(self, steps: Sequence[int], may_put_off: bool) -> None:
        chosen, quota = steps_for_phrases(steps, self._shares.batch_size)
        scoring = self._completions.clues.scoring
        wanted = {step: (self._completions.stored[step], scoring, quota) for step in chosen}
        self.is_behind = wanted != {step: source for step, (source, _) in self._sample.items()}
        if not self.is_behind or (may_put_off and steady_time() < self._search_due_at):
            return
        began = time.thread_time()
        sample = {}
        for step, source in wanted.items():
            known = self._sample.get(step)
            if known is None or known[0] != source:
                known = (source, sample_step(self._read(step), quota))
            sample[step] = known
        search = ChangeSearch([each for _, each in sample.values()])
        self._searched = TextFindings()
        if search.has_enough:
            self._searched = TextFindings(
                search.changes(), steps_compared=len(sample), completions_compared=len(search.texts)
            )
        self._sample = sample
        self.is_behind = False
        self._search_due_at = steady_time() + (time.thread_time() - began) / _SEARCH_SHARE
