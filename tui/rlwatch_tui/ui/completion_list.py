"""The columns and lines of a list of completions."""

from rlwatch_tui.text.excerpts import one_line, prompt_excerpt
from rlwatch_tui.text.formatting import number, plain
from rlwatch_tui.ui.completion_page import amount
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.widgets.table import BLANK_CELL, Column, Content, Entry
from rlwatch_tui.views.completions import Item, Selection

_MAX_HEADING_LENGTH = 11


def columns_of(selection: Selection) -> tuple[Column, ...]:
    columns = [Column("advantage", expendable=1)]
    for name in _reward_names(selection):
        columns.append(Column(shorten_name(plain(name), _MAX_HEADING_LENGTH), expendable=2))
    return *columns, Column("", Content.PROSE, min_width=24)


def entries_of(selection: Selection, with_steps: bool) -> tuple[Entry, ...]:
    names = _reward_names(selection)
    return tuple(_entry(item, names, with_steps) for item in selection.items)


def _reward_names(selection: Selection) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for batch in selection.batches for name in batch.reward_names))


def _entry(item: Item, names: tuple[str, ...], with_step: bool) -> Entry:
    batch, group, completion = item
    if completion is None:
        status = ("TIED", "warning") if group.tied else BLANK_CELL
        title = one_line(prompt_excerpt(group.prompt))
        if with_step:
            title = f"step {batch.step:,}: {title}"
        return Entry((status, *(BLANK_CELL for _ in names), (title, "title")))
    if completion.advantage is not None and completion.advantage > 0:
        advantage = (f"+{number(completion.advantage)}", "ok")
    else:
        advantage = (amount(completion.advantage), "dim")
    rewards = dict(zip(batch.reward_names, completion.rewards, strict=True))
    amounts = ((amount(rewards.get(name)), "") for name in names)
    return Entry((advantage, *amounts, (f"  {one_line(completion.text)}", "")))
