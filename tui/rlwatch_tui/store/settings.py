"""A run's hyper-parameters.

A setting whose value is text could hold a secret token, so text is kept only under listed names.
"""

from collections.abc import Iterator, Mapping
from itertools import islice

from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.registry import TRAINERS

# The callback holds a copy of this list, since it imports nothing of ours.
COMMON_TEXT_SETTINGS = frozenset(
    "output_dir run_name model model_name model_name_or_path _name_or_path dataset_name optim "
    "lr_scheduler_type logging_strategy save_strategy eval_strategy evaluation_strategy "
    "loss_type scale_rewards importance_sampling_level multi_objective_aggregation vllm_mode "
    "vllm_importance_sampling_mode report_to dtype torch_dtype reward_funcs".split()
)
_OUTPUT_SETTINGS = tuple(dict.fromkeys(name for each in TRAINERS for name in each.output_settings))
_RESUME_SETTINGS = tuple(dict.fromkeys(name for each in TRAINERS for name in each.resume_settings))
_TEXT_SETTINGS = COMMON_TEXT_SETTINGS.union(*(each.text_settings for each in TRAINERS))
_TEXT_ENDINGS = tuple(
    f".{name}" for name in (*_TEXT_SETTINGS, *_OUTPUT_SETTINGS, *_RESUME_SETTINGS)
)
_MAX_DEPTH = 8
_MAX_SETTINGS = 20_000
_MAX_ITEMS = 100
_MAX_TEXT_LENGTH = 300
_MAX_NUMBER = 1e300


def flatten_settings(settings: Mapping[str, object]) -> dict[str, object]:
    """Nested tables become names with dots, as in `generation_kwargs.temperature`."""
    entries = islice(_entries(settings, "", 0), _MAX_SETTINGS)
    return {name: value for name, value in entries if _may_be_kept(name, value)}


def _entries(table: Mapping[str, object], prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if isinstance(value, tuple):
            value = list(value)
        # Tables are yielded too, so that they count toward `_MAX_SETTINGS`.
        yield f"{prefix}{name}", value
        if isinstance(value, Mapping) and depth < _MAX_DEPTH:
            yield from _entries(value, f"{prefix}{name}.", depth + 1)


def _may_be_kept(name: str, value: object) -> bool:
    if isinstance(value, list):
        if len(value) > _MAX_ITEMS:
            return False
        return all(not isinstance(item, list) and _may_be_kept(name, item) for item in value)
    if isinstance(value, str):
        # An address can carry a login or a signature.
        harmless = len(value) <= _MAX_TEXT_LENGTH and "://" not in value
        return harmless and f".{name}".endswith(_TEXT_ENDINGS)
    if isinstance(value, (int, float)):
        return abs(value) < _MAX_NUMBER
    return value is None


def output_folders(settings: Mapping[str, object]) -> list[str]:
    """The folders that the settings name for checkpoints, as the trainer was given them."""
    folders = []
    for name in _OUTPUT_SETTINGS:
        folder = setting(settings, name)
        if isinstance(folder, str) and folder and "\0" not in folder and folder not in folders:
            folders.append(folder)
    return folders


def resumed_checkpoint(settings: Mapping[str, object]) -> str | None:
    """The checkpoint that the settings name to resume from, as the trainer was given it."""
    for name in _RESUME_SETTINGS:
        path = setting(settings, name)
        if isinstance(path, str) and path and "\0" not in path:
            return path
    return None
