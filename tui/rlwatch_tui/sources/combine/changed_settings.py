"""The settings that were changed when a run was resumed."""

from collections.abc import Iterator
from itertools import pairwise

from rlwatch_tui.sources.combine.attempts import Plan
from rlwatch_tui.sources.source import Source
from rlwatch_tui.store.differences import Settings, differences
from rlwatch_tui.trainers.keys import is_training

# For the first step of each resumed attempt, each setting's value before and after.
Changes = dict[int, dict[str, tuple[object, object]]]


class ChangedSettings:
    def __init__(self) -> None:
        self._resumes: list[tuple[int, Settings, Settings]] = []
        self._changes: Changes = {}

    def of(self, plan: Plan) -> Changes:
        """It is asked with every new row, so settings are compared only when they are new."""
        resumes = list(_resumes(plan))
        if resumes != self._resumes:
            self._resumes = resumes
            self._changes = {}
            for step, before, after in sorted(resumes, key=lambda resume: resume[0]):
                if step not in self._changes and (found := differences([before, after])):
                    self._changes[step] = {name: (old, new) for name, (old, new) in found.items()}
        return self._changes


def _resumes(plan: Plan) -> Iterator[tuple[int, Settings, Settings]]:
    """A log is compared only with those of its own format, since each spells settings its way."""
    stating = [source for source in plan if source.facts.settings and source.store]
    for kind in dict.fromkeys(source.format for source in stating):
        logs = (source for source in stating if source.format is kind)
        attempts = [each for log in logs for each in _attempts(log) if each[0] < plan[log]]
        attempts.sort(key=lambda attempt: attempt[0])
        for (began, before), (step, after) in pairwise(attempts):
            if step > began:
                yield step, before, after


def _attempts(log: Source) -> Iterator[tuple[int, Settings]]:
    """The first step and the settings of each attempt that a log holds."""
    firsts = [series.steps[0] for key, series in log.store.series.items() if is_training(key)]
    if firsts:
        steps = [min(firsts), *log.settings_before]
        yield from zip(steps, [*log.settings_before.values(), log.facts.settings], strict=True)
