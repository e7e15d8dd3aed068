"""The share of completions with each fault and each pattern, step by step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rlwatch_tui.sources.completions.batch import Batch
from rlwatch_tui.sources.text.examples import quote_of
from rlwatch_tui.sources.text.faults import Answer, fault_of, same_answer
from rlwatch_tui.sources.text.patterns import PatternCounter
from rlwatch_tui.sources.text.rollout_counts import RolloutCounts, count_rollouts, telling_gauges
from rlwatch_tui.sources.text.sampling import Schedule, evenly
from rlwatch_tui.store.series import Series, SeriesView
from rlwatch_tui.store.text import PREFIX, Fault, TextFindings

# So many of a step's completions are checked for faults. Patterns are sought in all.
_CHECKED = 48
# A step with fewer prompts is compared with those before it, to see whether answers are the same.
_COMPARED_PROMPTS = 8
_BROKEN_SHARE = 0.25


class _Counted(NamedTuple):
    step: int
    # Anything that changes when the step's completions do.
    version: object
    completions: int = 0
    characters: int = 0
    # By the series' key.
    shares: Mapping[str, float] = {}
    quotes: Mapping[Fault, str] = {}
    rollouts: RolloutCounts = RolloutCounts()
    problem: str | None = None

    @property
    def looks_broken(self) -> bool:
        return any(self.shares.get(fault.key, 0) >= _BROKEN_SHARE for fault in Fault)


class ShareCounter:
    def __init__(self, patterns: Mapping[str, str], read: Callable[[int], Batch]) -> None:
        self.patterns = PatternCounter(patterns)
        self._read = read
        self._counted: list[_Counted] = []
        # The answers to the last few prompts before the next step to count; None if not known.
        self._earlier: list[Answer] | None = []

    @property
    def batch_size(self) -> int:
        return next((each.completions for each in self._counted if each.completions), 0)

    @property
    def problems(self) -> dict[int, str]:
        """Why steps could not be read."""
        return {each.step: each.problem for each in self._counted if each.problem}

    def update(self, steps: Sequence[int], versions: Mapping[int, object]) -> None:
        """Count the steps that are new. After one that has changed, all are counted again."""
        schedule = Schedule()
        kept = 0
        try:
            while schedule.index < len(steps):
                step = steps[schedule.index]
                known = self._counted[kept : kept + 1]
                if not known or (known[0].step, known[0].version) != (step, versions[step]):
                    self._forget_from(kept)
                    self._counted.append(self._count(step, versions[step]))
                counted = self._counted[kept]
                schedule.advance(counted.completions, counted.characters, counted.looks_broken)
                kept += 1
        finally:
            self.patterns.rest()
        self._forget_from(kept)

    def findings(self) -> TextFindings:
        sizes = Series()
        quotes: dict[Fault, dict[int, str]] = {fault: {} for fault in Fault}
        errors: dict[str, dict[int, str]] = {}
        for counted in self._counted:
            if counted.completions:
                sizes.put(counted.step, min(counted.completions, _CHECKED))
            for fault, quote in counted.quotes.items():
                quotes[fault][counted.step] = quote
            for environment, error in counted.rollouts.errors.items():
                errors.setdefault(environment, {})[counted.step] = error
        gauges = _by_key((each.step, each.rollouts.values) for each in self._counted)
        return TextFindings(
            series=_by_key((each.step, each.shares) for each in self._counted),
            sizes=sizes.view(),
            quotes=quotes,
            gauges=telling_gauges(gauges),
            tool_errors=errors,
        )

    def _forget_from(self, index: int) -> None:
        if index < len(self._counted):
            del self._counted[index:]
            self._earlier = None

    def _count(self, step: int, version: object) -> _Counted:
        if self._earlier is None:
            self._earlier = self._recall_earlier()
        batch = self._read(step)
        answers = _answers(batch)
        if not answers:
            return _Counted(step, version, problem=batch.problem)
        checked = evenly(answers, _CHECKED)
        compared = _with_enough_prompts(self._earlier, checked)
        self._earlier = compared
        repeated = same_answer(compared)
        broken: dict[Fault, list[str]] = {fault: [] for fault in Fault}
        for answer in checked:
            if fault := fault_of(answer):
                broken[fault].append(answer.text)
            elif answer.text == repeated:
                broken[Fault.SAME_ANSWER].append(answer.text)
        shares = {fault.key: len(texts) / len(checked) for fault, texts in broken.items()}
        quotes = {fault: quote_of(fault, texts[0]) for fault, texts in broken.items() if texts}
        every_text = [answer.text for answer in answers]
        for name, share in self.patterns.shares(every_text, step).items():
            shares[PREFIX + name] = share
        characters = sum(map(len, every_text))
        return _Counted(
            step, version, len(answers), characters, shares, quotes, count_rollouts(batch)
        )

    def _recall_earlier(self) -> list[Answer]:
        """They are read again, since keeping them for every step would take too much memory."""
        earlier: list[Answer] = []
        with_answers = [each for each in self._counted if each.completions]
        for counted in reversed(with_answers[-_COMPARED_PROMPTS:]):
            if len({answer.prompt for answer in earlier}) < _COMPARED_PROMPTS:
                earlier = [*evenly(_answers(self._read(counted.step)), _CHECKED), *earlier]
        return earlier


def _by_key(rows: Iterable[tuple[int, Mapping[str, float]]]) -> dict[str, SeriesView]:
    series: dict[str, Series] = defaultdict(Series)
    for step, row in rows:
        for key, value in row.items():
            series[key].put(step, value)
    return {key: each.view() for key, each in series.items()}


def _answers(batch: Batch) -> list[Answer]:
    return [
        Answer(group.prompt, completion.model_text)
        for group in batch.groups
        for completion in group.completions
    ]


def _with_enough_prompts(earlier: Sequence[Answer], answers: Sequence[Answer]) -> list[Answer]:
    """The answers, after one for each of as many of the latest other prompts as it takes."""
    prompts = {answer.prompt for answer in answers}
    added = []
    for answer in reversed(earlier):
        if len(prompts) < _COMPARED_PROMPTS and answer.prompt not in prompts:
            prompts.add(answer.prompt)
            added.append(answer)
    return [*reversed(added), *answers]
