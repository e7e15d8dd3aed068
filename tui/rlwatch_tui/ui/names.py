"""Shortens names that are listed together, so that no two read alike."""

import re
from collections import defaultdict
from functools import lru_cache

from rich.cells import cell_len, set_cell_size

from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.views.labels import common_start

_MIN_WIDTH = 6


def shorten_among(name: str, names: tuple[str, ...], width: int) -> str:
    if cell_len(name) <= width or width < _MIN_WIDTH:
        return shorten_name(name, width)
    return _distinct(names, width).get(name) or shorten_name(name, width)


@lru_cache(maxsize=32)
def _distinct(names: tuple[str, ...], width: int) -> dict[str, str]:
    """Names are cut in the middle. Those that then read alike show where they differ."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[shorten_name(name, width)].append(name)
    shortened = {}
    taken = set(alike)
    for usual, group in alike.items():
        if len(group) == 1:
            shortened[group[0]] = usual
            continue
        group.sort()
        for index, name in enumerate(group):
            text = _where_it_differs(name, group[max(index - 1, 0) : index + 2], width)
            number = index + 1
            while text in taken:
                suffix = f"#{number}"
                text = shorten_name(name, width - len(suffix)) + suffix
                number += 1
            shortened[name] = text
            taken.add(text)
    return shortened


def _where_it_differs(name: str, neighbours: list[str], width: int) -> str:
    """Its first letters, and the word at which it parts from the name that is most like it."""
    shared = max(len(common_start([name, other])) for other in neighbours if other != name)
    head = set_cell_size(name, width // 4)
    room = width - cell_len(head) - 1
    word_start = len(re.sub(r"[^\W_]+$", "", name[:shared]))
    rest = name[max(word_start, shared - room + 2) :]
    if cell_len(rest) > room:
        rest = f"{set_cell_size(rest, room - 1)}…"
    return f"{head}…{rest}"
