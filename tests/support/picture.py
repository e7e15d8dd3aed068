"""A captured terminal as a PNG, cell by cell. Needs the DejaVu Sans Mono font."""

from html import escape

from rich.cells import cell_len
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 12


def _theme(background, foreground, colours):
    rgb = [tuple(bytes.fromhex(code)) for code in (background, foreground, *colours.split())]
    return TerminalTheme(rgb[0], rgb[1], rgb[2:], rgb[2:])


DARK = _theme("14171c", "d5dae2", "14171c f0626b 7cc47f e6b450 61a0ef c678dd 52c3d4 d5dae2")
LIGHT = _theme("fdfdfb", "24292f", "24292f c82829 2c7d32 a56a00 2456c4 8f3fae 0a7c8c c0c0c0")

# Fonts leave gaps between box characters, so they are drawn: as paths through a cell.
_STROKES = {
    "─": "M0 9H9",
    "━": "M0 9H9M0 8H9M0 10H9",
    "│": "M4.5 0V18",
    "┴": "M0 9H9M4.5 9V2",
    "┬": "M0 9H9M4.5 9V16",
    "╭": "M9 9Q4.5 9 4.5 14V18",
    "╮": "M0 9Q4.5 9 4.5 14V18",
    "╰": "M9 9Q4.5 9 4.5 4V0",
    "╯": "M0 9Q4.5 9 4.5 4V0",
}
_BRAILLE_DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))


def to_png(captured, size, theme=DARK, zoom=1.5):
    import resvg_py

    return bytes(resvg_py.svg_to_bytes(svg_string=_to_svg(captured, size, theme), zoom=zoom))


def _to_svg(captured, size, theme):
    width, height = size[0] * CELL_WIDTH + 2 * MARGIN, size[1] * CELL_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="DejaVu Sans Mono" font-size="15">'
        f'<rect width="100%" height="100%" rx="8" fill="{theme.background_color.hex}"/>'
    ]
    console = Console()
    for row, line in enumerate(Text.from_ansi(captured).split()):
        column = 0
        for text, style, _ in line.render(console):
            for char in text:
                x, y = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
                if drawing := _cell(char, style or console.get_style("none"), theme):
                    parts.append(f'<g transform="translate({x} {y})">{drawing}</g>')
                column += cell_len(char)
    return "".join(parts) + "</svg>"


def _cell(char, style, theme):
    ink = style.color.get_truecolor(theme) if style.color else theme.foreground_color
    paper = style.bgcolor.get_truecolor(theme, False) if style.bgcolor else theme.background_color
    if style.reverse:
        ink, paper = paper, ink
    fill = ""
    if paper != theme.background_color:
        fill = f'<rect width="{CELL_WIDTH * cell_len(char) + 0.5}" height="18" fill="{paper.hex}"/>'
    opacity = 'opacity="0.5"' if style.dim else ""
    if char in _STROKES:
        return f'{fill}<path d="{_STROKES[char]}" stroke="{ink.hex}" fill="none" {opacity}/>'
    if "⠀" <= char <= "⣿":
        dots = (at for bit, at in enumerate(_BRAILLE_DOTS) if ord(char) >> bit & 1)
        circles = (f'<circle cx="{2.25 + 4.5 * x}" cy="{2.7 + 4.2 * y}" r="1.4"/>' for x, y in dots)
        return f'{fill}<g fill="{ink.hex}" {opacity}>{"".join(circles)}</g>'
    if char == " ":
        return fill
    look = f'fill="{ink.hex}" font-weight="{"bold" if style.bold else "normal"}" {opacity}'
    return f'{fill}<text y="14" {look}>{escape(char)}</text>'
