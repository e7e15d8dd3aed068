"""ASCII replacements for the characters that rlwatch draws with."""

import unicodedata

from rlwatch_tui.text.braille import BLANK, DOT_BITS

_LOOKALIKES = {
    "─╴╶–—·": "-",
    "━╸": "=",
    "│┃┤": "|",
    "╭╮╰╯┌┐└┘├┬┴": "+",
    "▲↑↗": "^",
    "▼↓↘": "v",
    "▸→": ">",
    "←": "<",
    "…": "~",
    "•": "*",
    "◆": "R",
    "✓": "x",
    "█": "#",
    "▓": "%",
    "▒": "o",
    "░": "/",
}
# For a braille character, by which of its rows have a dot, from the top.
_BY_ROWS = {
    "    ": " ",
    "x   ": "'",
    "xx  ": "'",
    " x  ": "-",
    " xx ": "-",
    "  x ": ".",
    "  xx": ".",
    "   x": "_",
    "xxxx": "|",
}


def _braille_lookalike(dots: int) -> str:
    rows = "".join("x" if dots & sum(row) else " " for row in reversed(DOT_BITS))
    return _BY_ROWS.get(rows, ":")


class _Table(dict[int, str]):
    """For `str.translate`. It works out a replacement for any character that is not listed."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        if char.isascii():
            return char
        if BLANK <= code <= BLANK + 0xFF:
            return _braille_lookalike(code - BLANK)
        # Combining marks and format characters take no cell.
        if unicodedata.category(char) in ("Mn", "Me", "Cf"):
            return ""
        # A wide character takes two cells, and so must its replacement, to keep the layout.
        return "??" if unicodedata.east_asian_width(char) in "WF" else "?"


_TABLE = _Table({ord(char): plain for chars, plain in _LOOKALIKES.items() for char in chars})


def to_ascii(text: str) -> str:
    return text if text.isascii() else text.translate(_TABLE)
