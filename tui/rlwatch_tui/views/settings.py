"""A run's settings, and what differs between runs, with those that matter to RL first."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.store.differences import UNKNOWN, differences, rounded
from rlwatch_tui.text.formatting import listing, plain, printable
from rlwatch_tui.text.secrets import masked
from rlwatch_tui.trainers.setting_names import setting_names

NONE_LOGGED = (
    'No settings are logged. They come with report_to="tensorboard" or "wandb", the LiveLog '
    "callback, or a checkpoint's training_args.bin."
)
# A name like `kl_weight`, which the trainers' files define, stands for each trainer's own name.
_MOST_IMPORTANT = """
    learning_rate kl_weight temperature group_size length_cap gradient_clip loss_type
    adv_estimator scale_rewards epsilon upper_clip reuse entropy_bonus reward_weights reward_funcs
    model model_name model_name_or_path _name_or_path dataset_name generation_batch_size
    train_batch_size micro_batch gradient_accumulation_steps steps_per_generation top_p top_k
    max_prompt_length mask_truncated importance_sampling_level loss_agg_mode kl_loss_type
    lr_scheduler_type warmup_steps warmup_ratio weight_decay optim bf16 fp16 use_vllm
    correct_sampler sync_ref_model no_dropout max_steps num_train_epochs seed
""".split()
_SHORT_HEADINGS = {
    "learning_rate": "lr",
    "temperature": "temp",
    "max_grad_norm": "max_grad",
    "max_completion_length": "max_len",
    "num_generations": "gens",
    "warmup_steps": "warmup",
    "per_device_train_batch_size": "batch",
    "gradient_accumulation_steps": "accum",
}


class Setting(NamedTuple):
    name: str
    # One for each run.
    values: tuple[object, ...]
    is_important: bool
    # How it changed at resumes.
    history: str = ""

    @property
    def label(self) -> str:
        return plain(self.name)

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(map(written, self.values))


def settings_of(run: Snapshot) -> list[Setting]:
    """Those that changed at a resume come first of all."""
    history: dict[str, list[str]] = {}
    for step, changes in run.settings.changes.items():
        for name, (before, _) in changes.items():
            history.setdefault(name, []).append(f"{written(before)} before step {step:,}")
    changed = []
    unchanged = []
    for each in _in_order({name: (rounded(value),) for name, value in run.settings.values.items()}):
        if each.name in history:
            was = f"was {listing(history[each.name])}"
            changed.append(each._replace(history=was, is_important=True))
        else:
            unchanged.append(each)
    return changed + unchanged


def differing(runs: Sequence[Snapshot]) -> list[Setting]:
    return _in_order(differences([run.settings.values for run in runs]))


def changes_at_resumes(run: Snapshot) -> list[str]:
    sentences = []
    for step, changes in run.settings.changes.items():
        clauses = (f"{each.label} {' → '.join(each.texts)}" for each in _in_order(changes))
        sentences.append(f"At the resume at step {step:,}: {', '.join(clauses)}.")
    return sentences


def short_headings(settings: Sequence[Setting]) -> list[str]:
    """The last part of each name, unless two would then read the same."""
    ends = (each.label.rpartition(".")[2] for each in settings)
    shortened = [_SHORT_HEADINGS.get(end, end) for end in ends]
    return [
        short if shortened.count(short) == 1 else setting.label
        for short, setting in zip(shortened, settings, strict=True)
    ]


def written(value: object) -> str:
    if value is UNKNOWN:
        return "?"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, float):
        return _written_float(value)
    if isinstance(value, str):
        return printable(masked(value))
    return str(value)


def _written_float(value: float) -> str:
    """What someone typed is written in full. What was worked out, like a third, is not."""
    if float(f"{value:.8g}") != rounded(value):
        value = float(f"{value:.4g}")
    if 0 < abs(value) < 1e-3:
        digits, exponent = f"{value:.7e}".split("e")
        return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
    return f"{value:.8g}"


def _in_order(values: Mapping[str, tuple[object, ...]]) -> list[Setting]:
    names = sorted(values, key=lambda name: (_rank(name), name.count("."), name))
    return [Setting(name, values[name], _rank(name) < len(_MOST_IMPORTANT)) for name in names]


@lru_cache(maxsize=4096)
def _rank(name: str) -> int:
    """By the longest ending of its dotted name that is listed. Others come after all those."""
    parts = name.split(".")
    for start in range(len(parts)):
        ending = ".".join(parts[start:])
        if ending in _ranks():
            return _ranks()[ending]
    return len(_MOST_IMPORTANT)


@cache
def _ranks() -> dict[str, int]:
    ranks: dict[str, int] = {}
    for rank, word in enumerate(_MOST_IMPORTANT):
        for name in (word, *setting_names(word)):
            ranks.setdefault(name, rank)
    return ranks
