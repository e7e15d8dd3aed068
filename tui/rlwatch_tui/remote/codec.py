"""Frozen plain data to JSON and back, led by its type annotations.

What comes back is untrusted. Only the types that the annotations name are ever made, and each text
is made safe to show. A field that is unknown is skipped, so releases can add some.
"""

import math
from array import array
from collections.abc import Mapping
from enum import Enum
from functools import cache
from operator import lt
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from rlwatch_tui.store.series import Series, SeriesView
from rlwatch_tui.text.formatting import plain, printable

Value = TypeVar("Value")
_LONGEST_TEXT = 20_000
_LARGEST_COUNT = 2**62


def encode(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, SeriesView):
        return [column.tolist() for column in value.columns_from(-math.inf)]
    if hasattr(value, "_asdict"):
        return {name: encode(each) for name, each in value._asdict().items()}
    if isinstance(value, Mapping):
        return {"items": [[encode(key), encode(each)] for key, each in value.items()]}
    if isinstance(value, (tuple, list, frozenset)):
        return list(map(encode, value))
    return value if isinstance(value, (int, float, str, NoneType)) else str(value)


def decode(kind: type[Value], data: Any) -> Value:
    """Raises ValueError if the data is not of that kind."""
    try:
        value: Value = _decode(kind, data)
    except (TypeError, KeyError, OverflowError, RecursionError, AttributeError) as error:
        raise ValueError(error) from None
    return value


def _decode(kind: Any, data: Any) -> Any:
    origin = get_origin(kind)
    parts = get_args(kind)
    if origin in (Union, UnionType):
        return None if data is None and NoneType in parts else _decode(parts[0], data)
    if origin in (dict, Mapping):
        return {_decode(parts[0], key): _decode(parts[1], each) for key, each in data["items"]}
    if origin is tuple and parts[-1] is not Ellipsis:
        return tuple(_decode(*pair) for pair in zip(parts, _checked(list, data), strict=True))
    if origin in (tuple, frozenset):
        return origin(_decode(parts[0], each) for each in _checked(list, data))
    if kind is object:
        return _untyped(data)
    if hasattr(kind, "_fields"):
        fields = _fields(kind)
        return kind(
            **{name: _decode(fields[name], data[name]) for name in fields.keys() & data.keys()}
        )
    return _single(kind, data)


def _single(kind: Any, data: Any) -> Any:
    if kind is SeriesView:
        return _series(*data)
    if kind is Path:
        return Path(printable(_checked(str, data)))
    if kind is str:
        return plain(_checked(str, data)[:_LONGEST_TEXT])
    if kind is float:
        return float(_checked((int, float), data))
    if issubclass(kind, Enum):
        return kind(data)
    if not abs(_checked(kind, data)) < _LARGEST_COUNT:
        raise ValueError("a count is too large")
    return data


def _untyped(data: Any) -> Any:
    """A setting's value."""
    if isinstance(data, list):
        return list(map(_untyped, data))
    return _single(str, str(data)) if isinstance(data, (str, dict)) else data


def _checked(kind: Any, data: Any) -> Any:
    if not isinstance(data, kind):
        raise TypeError(f"expected {kind}")
    return data


def _series(steps: list[int], values: list[float]) -> SeriesView:
    if len(steps) != len(values) or not all(map(lt, steps, steps[1:])):
        raise ValueError("a series is out of order")
    series = Series()
    series.extend(array("q", steps), array("d", values))
    return series.view()


@cache
def _fields(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)
