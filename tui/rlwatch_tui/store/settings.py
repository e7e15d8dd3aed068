"""A run's hyper-parameters. A token is text, so text is kept only under names that we list."""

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
_TEXT_SETTINGS = COMMON_TEXT_SETTINGS.union(*(each.text_settings for each in TRAINERS))
_TEXT_ENDINGS = tuple(f".{name}" for name in (*_TEXT_SETTINGS, *_OUTPUT_SETTINGS))
_MOST_DEPTH = 8
_MOST_SETTINGS = 20_000
_MOST_ITEMS = 100
_LONGEST_TEXT = 300


def flatten_settings(settings: Mapping[str, object]) -> dict[str, object]:
    """Nested tables become names with dots, as in `generation_kwargs.temperature`."""
    leaves = islice(_leaves(settings, "", 0), _MOST_SETTINGS)
    return {name: value for name, value in leaves if _may_be_kept(name, value)}


def _leaves(table: Mapping[str, object], prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        # Tables are given too, so that they count toward the limit.
        yield f"{prefix}{name}", list(value) if isinstance(value, tuple) else value
        if isinstance(value, Mapping) and depth < _MOST_DEPTH:
            yield from _leaves(value, f"{prefix}{name}.", depth + 1)


def _may_be_kept(name: str, value: object) -> bool:
    if isinstance(value, list):
        items = (not isinstance(item, list) and _may_be_kept(name, item) for item in value)
        return len(value) <= _MOST_ITEMS and all(items)
    if isinstance(value, str):
        # An address can carry a login or a signature.
        harmless = len(value) <= _LONGEST_TEXT and "://" not in value
        return harmless and f".{name}".endswith(_TEXT_ENDINGS)
    if isinstance(value, (int, float)):
        return abs(value) < 1e300
    return value is None


def output_folders(settings: Mapping[str, object]) -> list[str]:
    """The folders that the settings name for checkpoints, as the trainer was given them."""
    named = (setting(settings, name) for name in _OUTPUT_SETTINGS)
    return list(dict.fromkeys(p for p in named if isinstance(p, str) and p and "\0" not in p))
