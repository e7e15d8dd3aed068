"""A few completions from before and after the trouble began, or from a run's two ends."""

from typing import NamedTuple

from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.completions.batch import Batch, Completion
from rlwatch_tui.sources.completions.reader import Completions

_GROUPS = 2
_MAX_STEPS_TRIED = 5


class Sample(NamedTuple):
    prompt: str
    tied: bool
    # The group's best and its worst.
    completions: tuple[Completion, ...]


class Samples(NamedTuple):
    # Each title with its samples.
    sides: tuple[tuple[str, tuple[Sample, ...]], ...]
    notes: tuple[str, ...]


def samples_of(run: Snapshot) -> Samples:
    reader = Completions(clues_of(run))
    reader.look(reader.clues)
    steps = reader.steps
    cause = run.verdict.cause
    notes = list(reader.problems)
    if not steps:
        return Samples((), (*notes, reader.why_none))
    if cause:
        before = [step for step in reversed(steps) if step < cause.onset_step]
        wanted = {"Before the onset": before, "After the onset": list(steps[len(before) :])}
    else:
        half = len(steps) // 2
        wanted = {"Earliest": list(steps[:half]), "Latest": list(steps[half:][::-1])}
    sides = []
    for title, candidates in wanted.items():
        # Training batches first. The sort keeps the order otherwise.
        candidates.sort(key=lambda step: reader.clues.is_evaluation(step, reader.stored[step]))
        for batch in map(reader.read, candidates[:_MAX_STEPS_TRIED]):
            if batch.problem:
                notes.append(f"Skipped {batch.problem}")
            if batch.groups:
                evaluation = " (evaluation)" if batch.is_evaluation else ""
                sides.append((f"{title}: step {batch.step:,}{evaluation}", _chosen(batch)))
                break
        if cause and not candidates:
            notes.append(f"No completions were logged {title.lower()}.")
    return Samples(tuple(sides), tuple(notes))


def _chosen(batch: Batch) -> tuple[Sample, ...]:
    samples = []
    for group in batch.groups[:_GROUPS]:
        ranked = sorted(group.completions, key=lambda each: -(each.total or 0))
        ends = dict.fromkeys((ranked[0], ranked[-1]))
        samples.append(Sample(group.prompt, group.tied, tuple(ends)))
    return tuple(samples)
