"""What we know of a trainer. Each file in `definitions/` holds one of these.

Keys are matched by their words, so spelling and a leading `train/` do not matter, and `*` matches
anything. Settings are matched by their whole name or by its last parts.
"""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any, NamedTuple

from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.work import Gauge, Work


class Rotation(Enum):
    """Which checkpoint a trainer deletes when it has too many."""

    OLDEST = "oldest"
    WORST_SCORE = "worst score"
    NONE = "none"


class Restart(NamedTuple):
    """How to start training from a checkpoint.

    The texts may name the checkpoint's `{path}`, `{name}` and `{number}`, the `{parent}` that the
    trainer saved it in, the `{run}` folder and its `{run_name}`, and an unused `{new_run}` folder.
    If neither names `{path}`, a kept copy is first copied back to `{parent}`.
    """

    # What to add to the trainer's command line, or to write in its script.
    setting: str
    # What would go wrong otherwise, in whole sentences.
    note: str = ""
    # A shell command to run first.
    preparation: str = ""
    # What to set for a kept copy, if that differs.
    setting_for_copy: str = ""
    # Whether values in the setting are quoted for Python, and not for a shell.
    is_python: bool = False


class CheckpointLayout(NamedTuple):
    # A regular expression for a checkpoint folder's name, which captures the step.
    name: str
    # The file or folder inside it that shows that it has been saved in full.
    complete_with: str = ""
    # A file beside the checkpoints whose first number is the step of the last complete one.
    marker: str = ""
    # The folder that holds them, relative to the run's own.
    folder: str = ""
    # The number in the name plus this is the last logged step whose update it holds.
    step_offset: int = 0
    rotation: Rotation = Rotation.OLDEST
    # How to go on with the optimizer's state. None if it holds only weights.
    resume: Restart | None = None
    # A setting that, when true, makes it hold only weights.
    weights_only_setting: str = ""
    # How to start from one that holds only weights.
    from_weights: Restart | None = None


Records = list[dict[str, Any]]


class RolloutLayout(NamedTuple):
    """Where a trainer writes each step's rollouts, as JSON Lines, CSV or Parquet."""

    # The files' path, with a regular expression between each two slashes. One captures the step.
    files: str
    # Turns a step's records into one for each sample, with plain names: `prompt` and `completion`
    # or else `messages`, `reward`, and perhaps `group_id` and `advantage`.
    samples: Callable[[Records], Records] | None = None
    # The files hold evaluations. None if only their folder's name or setting tells.
    is_held_out: bool | None = False
    # An evaluation at the same step is written over the training batch.
    is_overwritten: bool = False


class Formula(NamedTuple):
    """A role that is worked out from keys of the same step."""

    # Its name, with `{}` for each key: "1 - {}".
    name: str
    keys: tuple[str, ...]
    compute: Callable[..., float]


class Variant(NamedTuple):
    """How a trainer differs when a setting has one of some values, or a role one of some keys."""

    when: str | Role
    values: tuple[object, ...]
    # Roles that are then summed over a completion.
    summed: tuple[Role, ...] = ()
    # Roles that are then dropped, since their keys would mislead.
    without: tuple[Role, ...] = ()
    # Options that then have another name; "" for one that is then of no use.
    options: Mapping[str, str] = {}


class Trainer(NamedTuple):
    name: str
    # For each role, its keys in order of preference.
    keys: Mapping[Role, tuple[str, ...]]
    # For roles that no key holds as it is.
    formulas: Mapping[Role, tuple[Formula, ...]] = {}
    # Keys that play no role, but help to tell this trainer's logs from those of others.
    other_keys: tuple[str, ...] = ()
    # The keys of one reward function's mean, with `*` for its name.
    reward_parts: tuple[str, ...] = ()
    # The key of that function's standard deviation.
    reward_part_spread: str = ""
    # Keys that count its steps, and are preferred to `step`. A value may read `20/438`.
    step_keys: tuple[str, ...] = ()
    # Keys that count something else. Rows that hold only these belong to the latest step.
    other_counters: tuple[str, ...] = ()
    # For a key that marks a kind of row, the keys that go by another name in such rows.
    renamed_beside: Mapping[str, Mapping[str, str]] = {}
    # How the keys that are measured on held-out data begin.
    evaluation_prefixes: tuple[str, ...] = ()
    # Regular expressions for the keys of its scores on held-out data, the preferred first. The
    # group `set` holds the data set's name, or `all`, and the group `score` says what is measured.
    evaluation_scores: tuple[str, ...] = ()
    # How those of its keys begin that are from training, though they may look like another
    # trainer's evaluation.
    training_prefixes: tuple[str, ...] = ()
    # The timers of a step's phases. One that may overlap the others comes after them.
    timers: Mapping[str, Work] = {}
    # For a timer, those that it includes. One that several list is inside the first that is logged.
    nested_timers: Mapping[str, tuple[str, ...]] = {}
    # For each gauge, its keys in order of preference, and those of them that are in per cent.
    gauges: Mapping[Gauge, tuple[str, ...]] = {}
    percentages: tuple[str, ...] = ()
    # Regular expressions for the keys of one environment. The group `name` holds its name, and the
    # group `gauge` says what is measured.
    environment_keys: tuple[str, ...] = ()
    # Whether it leaves a value that is NaN or infinite out of its row.
    omits_non_finite: bool = False
    # Keys for which its JSON writer puts null in place of NaN.
    null_is_nan: tuple[str, ...] = ()
    # One line on each key that has no role, by a pattern for the key. The first match counts.
    key_help: Mapping[str, str] = {}
    # A short plain name for keys that have no role.
    key_names: Mapping[str, str] = {}
    # Patterns for keys that count or time the work, and say nothing of learning.
    bookkeeping: tuple[str, ...] = ()
    # Keys that count tokens: all so far, and those of one step.
    total_token_keys: tuple[str, ...] = ()
    step_token_keys: tuple[str, ...] = ()
    # Roles that it sums over a completion. Most trainers log the mean for one token.
    summed: tuple[Role, ...] = ()
    # The key of a step's longest completion.
    longest_key: str = ""
    # Whether it counts as truncated all completions that are as long as the step's longest.
    pads_to_longest: bool = False
    # Whether it logs a NaN loss as 0.
    hides_nan_loss: bool = False
    # Its own name for each option that advice can mention. Advice that needs another is left out.
    options: Mapping[str, str] = {}
    variants: tuple[Variant, ...] = ()
    # For roles that it does not always log, what makes it log them.
    how_to_log: Mapping[Role, str] = {}
    # Its own names for the settings that say when it logs, saves, evaluates and ends.
    schedule_names: Mapping[str, str] = {}
    # Settings whose text is safe to show, by the last part of their name. Other text is dropped.
    text_settings: tuple[str, ...] = ()
    # The settings that name the folder with its checkpoints.
    output_settings: tuple[str, ...] = ()
    # The settings that name the checkpoint which it resumed from.
    resume_settings: tuple[str, ...] = ()
    # The JSON files beside its checkpoints that hold its settings.
    settings_files: tuple[str, ...] = ()
    # The names of logs that only it writes. Beside one, those files are read whatever its keys.
    log_files: tuple[str, ...] = ()
    rollouts: tuple[RolloutLayout, ...] = ()
    # The settings that name a folder of rollouts: from training, and from evaluations.
    rollout_settings: tuple[str, ...] = ()
    held_out_rollout_settings: tuple[str, ...] = ()
    checkpoints: tuple[CheckpointLayout, ...] = ()
    # If it saves them beside its output folder, what it adds to that folder's name.
    checkpoint_folder_suffix: str = ""
    # For a trainer whose checkpoints are not on this disk, how to start from one before `{step}`.
    remote_restart: Restart | None = None
    # Of trainers that explain a log equally well, the one with the lowest rank is chosen.
    rank: int = 1
