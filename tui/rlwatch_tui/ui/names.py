"""Shortens names that are listed together, so that no two read alike."""

import re
from collections import defaultdict
from functools import lru_cache

from rich.cells import cell_len, set_cell_size

from rlwatch_tui.ui.lines import shorten_name

_LEAST_WIDTH = 6


def shorten_among(name: str, names: tuple[str, ...], width: int) -> str:
    if cell_len(name) <= width or width < _LEAST_WIDTH:
        return shorten_name(name, width)
    return _distinct(names, width).get(name) or shorten_name(name, width)


@lru_cache(maxsize=32)
def _distinct(names: tuple[str, ...], width: int) -> dict[str, str]:
    """Names are cut in the middle. Those that then read alike show where they differ."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[shorten_name(name, width)].append(name)
    short, taken = {}, set(alike)
    for usual, group in alike.items():
        group.sort()
        for index, name in enumerate(group):
            text, number = usual, index + 1
            if len(group) > 1:
                text = _where_it_differs(name, group[max(index - 1, 0) : index + 2], width)
                while text in taken:
                    suffix = f"#{number}"
                    text, number = shorten_name(name, width - len(suffix)) + suffix, number + 1
            short[name] = text
            taken.add(text)
    return short


def _shared_length(name: str, other: str) -> int:
    pairs = enumerate(zip(name, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(name), len(other)))


def _where_it_differs(name: str, neighbours: list[str], width: int) -> str:
    """Its first letters, and the word at which it parts from the name that is most like it."""
    parting = max(_shared_length(name, other) for other in neighbours if other != name)
    head = set_cell_size(name, width // 4)
    room = width - cell_len(head) - 1
    word = len(re.sub(r"[^\W_]+$", "", name[:parting]))
    rest = name[max(word, parting - room + 2) :]
    return f"{head}…{rest if cell_len(rest) <= room else set_cell_size(rest, room - 1) + '…'}"
