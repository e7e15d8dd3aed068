"""A run's hyper-parameters."""

from collections.abc import Mapping

_MOST_DEPTH = 8


def flatten_settings(settings: Mapping[str, object], depth: int = 0) -> dict[str, object]:
    """Nested tables become names with dots, as in `generation_kwargs.temperature`."""
    flat: dict[str, object] = {}
    for name, value in settings.items():
        if not isinstance(value, Mapping):
            flat[name] = value
        elif depth < _MOST_DEPTH:
            inner = flatten_settings(value, depth + 1)
            flat.update({f"{name}.{key}": each for key, each in inner.items()})
    return flat
