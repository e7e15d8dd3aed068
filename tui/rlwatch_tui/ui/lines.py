"""Lines of styled text, measured in terminal cells. Text is never parsed as markup."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len, chop_cells, set_cell_size

# Some text, and the name of its style in the stylesheet.
Span = tuple[str, str]
Line = list[Span]

GAP: Span = (" ", "")


def width_of(line: Sequence[Span]) -> int:
    return sum(cell_len(text) for text, _ in line)


def joined(spans: Iterable[Span]) -> Line:
    """Neighbours of one style as one span."""
    return [
        ("".join(map(itemgetter(0), run)), style) for style, run in groupby(spans, itemgetter(1))
    ]


def overwritten(line: Line, cell: int, character: Span) -> Line:
    """For lines whose characters are all one cell wide."""
    for index, (text, style) in enumerate(line):
        if cell < len(text):
            parts = [(text[:cell], style), character, (text[cell + 1 :], style)]
            return [*line[:index], *parts, *line[index + 1 :]]
        cell -= len(text)
    return line


def shorten(text: str, width: int) -> str:
    """Cut prose at the end of a word, so that no number loses its last digits."""
    if cell_len(text) <= width:
        return text
    if width < 2:
        return ""
    start = set_cell_size(text, width)
    return (start.rpartition(" ")[0].rstrip(" ,;:.") or start[:-1]) + "…"


def shorten_name(name: str, width: int) -> str:
    """Cut a name in the middle: keys and run names often differ only at one end."""
    if cell_len(name) <= width:
        return name
    if width < 3:
        return set_cell_size(name, max(width, 0))
    tail = (width - 1) // 2
    end = set_cell_size(name[::-1], tail)[::-1]
    return f"{set_cell_size(name, width - 1 - tail)}…{end}"


def pad(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def wrap(text: str, width: int, max_lines: int | None = None) -> list[str]:
    width = max(width, 2)
    lines: list[str] = []
    for word in text.split():
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines += chop_cells(word, width)
    if max_lines is None or len(lines) <= max_lines:
        return lines
    if max_lines < 1:
        return []
    rest = " ".join(lines[max_lines - 1 :])
    return [*lines[: max_lines - 1], shorten(rest, width)]


def padded(lines: list[Line], height: int) -> list[Line]:
    """With blank lines after them, up to a height."""
    return lines + [[]] * (height - len(lines))


def more_below(count: int) -> str:
    return f"↓ {count}" if count > 0 else ""


def spread(left: Line, right: Line, width: int, filler: Span = GAP) -> Line:
    """`left` and `right` at the two ends of a line."""
    gap = width - width_of(left) - width_of(right)
    return [*left, (filler[0] * max(gap, 0), filler[1]), *right]


def boxed(
    body: Sequence[Line], width: int, title: Line, note: str = "", footnote: str = ""
) -> list[Line]:
    inner = width - 2
    border = "border"
    side: Span = ("│", border)
    return [
        edge("╭╮", title, note, width, border),
        *([side, *spread(line, [], inner), side] for line in body),
        edge("╰╯", [], footnote, width, border),
    ]


def edge(corners: str, title: Line, note: str, width: int, border: str) -> Line:
    """The top or bottom of a box. The note is left out unless it fits whole."""
    left: Line = [(corners[0], border)]
    if title:
        left += [GAP, *title, GAP]
    right: Line = [(corners[1], border)]
    if note and width_of(left) + cell_len(note) + 4 <= width:
        right.insert(0, (f" {note} ", "dim"))
    return spread(left, right, width, ("─", border))


def side_by_side(blocks: Sequence[Sequence[Line]]) -> list[Line]:
    return [[span for line in lines for span in line] for lines in zip(*blocks, strict=True)]


def split_evenly(total: int, parts: int) -> list[int]:
    return [(total + parts - 1 - index) // parts for index in range(parts)]
