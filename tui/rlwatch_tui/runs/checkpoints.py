"""The checkpoints that a run can go back to: the trainer's own, and the copies that were kept."""

from rlwatch_tui.alerts.verdict.rollback import SavedCheckpoints
from rlwatch_tui.sources.facts import RunFacts
from rlwatch_tui.sources.find.checkpoints import Checkpoint
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.trainers.trainer import Rotation


def whole_checkpoints(data: RunData) -> tuple[Checkpoint, ...]:
    """One for each step, in order. A kept copy stands in for an original that is gone."""
    copies = {each.step: each for each in data.kept_copies}
    by_step = dict(copies)
    for each in data.checkpoints:
        if not each.saved_at:
            continue
        if copy := copies.get(each.step):
            each = each._replace(kept_copy=copy.path)
        by_step[each.step] = each
    return tuple(by_step[step] for step in sorted(by_step))


def saved_checkpoints(checkpoints: tuple[Checkpoint, ...], facts: RunFacts) -> SavedCheckpoints:
    """What the verdict needs to know of them."""
    rotating = [each for each in checkpoints if _rotates(each)]
    return SavedCheckpoints(
        {each.step: each.path for each in checkpoints},
        save_steps=facts.save_steps,
        limit=facts.checkpoints_kept,
        still_saving=not facts.finished,
        rotating=frozenset(each.step for each in rotating),
        rotates_by_score=any(each.layout.rotation is Rotation.WORST_SCORE for each in rotating),
        began_at=max((each.step for each in checkpoints if each.is_borrowed), default=0),
        kept_copies={each.step: each.kept_copy for each in checkpoints if each.kept_copy},
    )


def _rotates(checkpoint: Checkpoint) -> bool:
    if checkpoint.is_copy or checkpoint.is_borrowed:
        return False
    return checkpoint.layout.rotation is not Rotation.NONE
