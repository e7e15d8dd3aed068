"""What a log says about its run, beside the metrics."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rlwatch_tui.sources.rows import as_number, as_step
from rlwatch_tui.store.errors import Error
from rlwatch_tui.store.settings import flatten_settings
from rlwatch_tui.trainers.registry import TRAINERS

_SCHEDULE_NAMES = {name: ours for each in TRAINERS for name, ours in each.schedule_names.items()}


class Ending(NamedTuple):
    """An error at the end of a console log."""

    step: int
    error: Error
    written_at: float
    # The length of the progress bar in the same file, which tells whose log it is.
    bar_total: int | None = None
    # How many errors the log has shown, which tells a repeat from the one before it.
    number: int = 0
    # We saw it being appended, as opposed to finding it there.
    seen_live: bool = False


class RunFacts(NamedTuple):
    """The facts of all of a run's logs, taken together. `Facts` explains the fields."""

    step: int | None = None
    max_steps: int | None = None
    save_steps: int | None = None
    logging_steps: int | None = None
    eval_steps: int | None = None
    checkpoints_kept: int | None = None
    pauses_at_epochs: bool = False
    finished: bool = False
    ending: Ending | None = None
    attempt: str | None = None
    stopped_at: int | None = None
    settings: Mapping[str, object] = {}


@dataclass
class Facts:
    """What one log says, filled in as it is read."""

    step: int | None = None
    max_steps: int | None = None
    save_steps: int | None = None
    logging_steps: int | None = None
    # 0 if the run is known not to evaluate.
    eval_steps: int | None = None
    checkpoints_kept: int | None = None
    pauses_at_epochs: bool = False
    finished: bool = False
    ending: Ending | None = None
    # From the callback: the mark that a request to stop this attempt must carry, and the step at
    # which it honoured one.
    attempt: str | None = None
    stopped_at: int | None = None
    # All that the log states, flat, under the trainer's own names.
    settings: dict[str, object] = field(default_factory=dict)

    def note_settings(self, settings: Mapping[str, object]) -> None:
        """Keep a trainer's arguments, and work out its schedule from them."""
        self.settings = {**self.settings, **flatten_settings(settings)}
        settings = _schedule_in(self.settings)

        def whole(name: str, strategy: str = "") -> int | None:
            if settings.get(strategy, "steps") != "steps":
                return 0
            value = as_number(settings.get(name))
            # Below 1, transformers reads an interval as a share of the run.
            if value is not None and 0 < value < 1 and self.max_steps:
                return math.ceil(value * self.max_steps)
            return as_step(value)

        self.max_steps = whole("max_steps") or self.max_steps
        self.logging_steps = whole("logging_steps", "logging_strategy") or self.logging_steps
        self.checkpoints_kept = whole("save_total_limit") or self.checkpoints_kept
        if (interval := whole("save_steps", "save_strategy")) is not None:
            self.save_steps = interval
        if (interval := whole("eval_steps", "eval_strategy")) is not None:
            self.eval_steps = interval
        if "epoch" in (settings.get("save_strategy"), settings.get("eval_strategy")):
            self.pauses_at_epochs = True


def _schedule_in(settings: Mapping[str, object]) -> dict[str, object]:
    """The settings under transformers' names. A script may nest them in tables of its own."""
    schedule: dict[str, object] = {}
    for name, value in sorted(settings.items(), key=lambda item: item[0].count(".")):
        last = name.rpartition(".")[2]
        if last in _SCHEDULE_NAMES and (as_number(value) or 0) < 0:
            # An interval of -1 means never.
            value = 0 if _SCHEDULE_NAMES[last] != "max_steps" else None
        if value is not None:
            schedule.setdefault(_SCHEDULE_NAMES.get(last, last), value)
    return schedule
