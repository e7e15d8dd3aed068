"""Up to which step each key is due, so that one that is merely late is not taken for missing."""

from collections.abc import Sequence

from rlwatch_tui.sources.combine.attempts import Plan
from rlwatch_tui.store.store import Store


def due_through(plan: Plan, merged: Store, resumes: Sequence[int]) -> dict[str, int]:
    """For the keys that the last step lacks. Only a log that has held a key can leave it out."""
    due = {}
    for key, series in merged.series.items():
        if series.last_step == merged.last_step:
            continue
        logs = (log for log in plan if key in log.store.series)
        ends = [max((min(log.store.due_through(key), plan[log] - 1) for log in logs), default=0)]
        if key not in merged.nulls:
            # A resumed script may have been edited to log other keys.
            ends += [step - 1 for step in resumes if step > series.last_step]
        due[key] = int(min(ends))
    return due
