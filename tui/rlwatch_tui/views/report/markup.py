"""HTML in which a plain string is always text: only `Html` goes in unescaped."""

from collections.abc import Iterable, Sequence
from html import escape

from rlwatch_tui.text.formatting import printable
from rlwatch_tui.text.secrets import masked


class Html(str):
    """Markup that we made."""


def tag(name: str, *children: str, **attributes: str) -> Html:
    """Write `class_` for `class`."""
    written = "".join(f' {key.rstrip("_")}="{_text(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{written}>{together(children)}</{name}>")


def together(children: Iterable[str]) -> Html:
    return Html("".join(each if isinstance(each, Html) else _text(each) for each in children))


def table(rows: Sequence[Sequence[str]], class_: str = "") -> Html:
    """The first row holds the headings. A wide table scrolls by itself, and the page does not."""
    head = tag("tr", *(tag("th", cell) for cell in rows[0]))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows[1:])
    return tag("div", tag("table", head, *body, class_=class_), class_="scroll")


def _text(text: str) -> str:
    return escape("\n".join(map(printable, masked(text).split("\n"))))
