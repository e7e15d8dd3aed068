"""What we know of a trainer. Each file in `definitions/` holds one of these."""

from collections.abc import Mapping
from typing import NamedTuple

from rlwatch_tui.trainers.roles import Role


class CheckpointLayout(NamedTuple):
    # A regular expression for a checkpoint folder's name, which captures the step.
    name: str
    # The file or folder inside it that shows that it can be resumed from.
    complete_with: str = ""


class Trainer(NamedTuple):
    name: str
    # For each role, its keys in order of preference. `*` matches anything.
    keys: Mapping[Role, tuple[str, ...]]
    # Keys that play no role, but help to tell this trainer's logs from those of others.
    other_keys: tuple[str, ...] = ()
    # A regular expression for the mean of one reward function, which captures its name.
    reward_part: str = ""
    # The key of that function's standard deviation, with `{}` for its name.
    reward_part_spread: str = ""
    # The keys that count its steps, in order of preference. A value may read `20/438`.
    step_keys: tuple[str, ...] = ()
    # Keys that go by another name, in rows that hold one of the step keys.
    renamed_keys: Mapping[str, str] = {}
    # How the keys that are measured on held-out data begin.
    evaluation_prefixes: tuple[str, ...] = ()
    # Keys for which its JSON writer puts null in place of NaN.
    null_is_nan: tuple[str, ...] = ()
    # One line on each key that has no role, by a pattern for the key. The first match counts.
    key_help: Mapping[str, str] = {}
    # Roughly how many tokens its KL is summed over. Most trainers log the mean for one token.
    kl_tokens: int = 1
    # Whether it logs a NaN loss as 0.
    hides_nan_loss: bool = False
    # Its own name for each option that advice can mention. Advice that needs another is left out.
    options: Mapping[str, str] = {}
    # For roles that it does not always log, what makes it log them.
    how_to_log: Mapping[Role, str] = {}
    # Its own names for the settings that say when it logs, saves, evaluates and ends.
    schedule_names: Mapping[str, str] = {}
    checkpoints: tuple[CheckpointLayout, ...] = ()
    # Of trainers that explain a log equally well, the one with the lowest rank is chosen.
    rank: int = 1
