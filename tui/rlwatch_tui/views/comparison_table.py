"""A comparison as a table that any column sorts, and as the text and the JSON of `check`."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.store.differences import UNKNOWN
from rlwatch_tui.text.formatting import count, number
from rlwatch_tui.views.comparison import Comparison, compare
from rlwatch_tui.views.settings import NONE_LOGGED, Setting, short_headings, written
from rlwatch_tui.views.standings import Standing

KEY_TO_COLUMNS = "Reward is the recent mean ± its standard error, and KL the recent median."


class Field(NamedTuple):
    """A column. Its name does not change as runs come and go."""

    name: str
    heading: str
    text: Callable[[Standing], str]
    # What it sorts by; None for a run that has no value.
    value: Callable[[Standing], Any]
    highest_first: bool = False
    setting: Setting | None = None

    @property
    def full_heading(self) -> str:
        return self.setting.label if self.setting else self.heading


def fields(comparison: Comparison) -> list[Field]:
    """Those that some run has a value for."""

    def short_name(standing: Standing) -> str:
        return standing.name.removeprefix(comparison.prefix)

    figures = (
        Field("run", "run", short_name, attrgetter("name")),
        Field("step", "step", _step_text, attrgetter("step"), highest_first=True),
        Field("reward", "reward", _reward_text, _mean_reward, highest_first=True),
        Field("best eval", "best eval", _evaluation_text, _evaluation, highest_first=True),
        Field("KL", "KL", _kl_text, attrgetter("kl"), highest_first=True),
    )
    columns = with_values(figures, comparison)
    for index, heading in enumerate(short_headings(comparison.settings)):
        columns.append(_setting_field(comparison.settings[index], heading, index))
    return columns


def with_values(columns: Iterable[Field], comparison: Comparison) -> list[Field]:
    return [each for each in columns if any(map(each.text, comparison.standings))]


def sorted_by(standings: Sequence[Standing], field: Field, reverse: bool) -> list[Standing]:
    """Runs with no value stay last either way."""
    known = [each for each in standings if field.value(each) is not None]
    known.sort(key=field.value, reverse=field.highest_first != reverse)
    return known + [each for each in standings if field.value(each) is None]


def _step_text(standing: Standing) -> str:
    return "" if standing.step is None else f"{standing.step:,}"


def _kl_text(standing: Standing) -> str:
    return "" if standing.kl is None else number(standing.kl)


def _reward_text(standing: Standing) -> str:
    return str(standing.reward or "")


def _mean_reward(standing: Standing) -> float | None:
    return standing.reward and standing.reward.mean


def _evaluation(standing: Standing) -> float | None:
    return standing.best_evaluation and standing.best_evaluation.reward


def _evaluation_text(standing: Standing) -> str:
    best = standing.best_evaluation
    if best is None:
        return ""
    if best.step is None:
        return f"{number(best.reward)} mean"
    if best.checkpoint:
        return f"{number(best.reward)} ckpt {best.step:,}"
    return f"{number(best.reward)} step {best.step:,}"


def _setting_field(setting: Setting, heading: str, index: int) -> Field:
    def text(standing: Standing) -> str:
        return written(standing.values[index])

    def numbers_then_texts(standing: Standing) -> tuple[int, float | str] | None:
        value = standing.values[index]
        if value is UNKNOWN or value is None:
            return None
        if isinstance(value, (int, float)):
            return 0, value
        return 1, written(value)

    return Field(f"setting {setting.label}", heading, text, numbers_then_texts, setting=setting)


def table(comparison: Comparison, full_names: bool = False) -> list[list[str]]:
    """The headings, then a row for each run, the best first."""
    columns = fields(comparison)
    rows = [[column.full_heading if full_names else column.heading for column in columns]]
    for standing in comparison.best_first:
        rows.append([column.text(standing) for column in columns])
    return rows


def aligned(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """Columns that do not fit go on in a table beneath, under the first column again."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    blocks = [[0]]
    for column in range(1, len(widths)):
        used = sum(widths[each] + 2 for each in blocks[-1])
        if len(blocks[-1]) > 1 and used + widths[column] > width:
            blocks.append([0])
        blocks[-1].append(column)
    lines = []
    for block in blocks:
        lines.append("")
        for row in rows:
            lines.append("  ".join(row[column].ljust(widths[column]) for column in block).rstrip())
    return lines[1:]


def _columns_that_fit(rows: Sequence[Sequence[str]], width: int) -> int:
    widths = (max(map(len, column)) + 2 for column in zip(*rows, strict=True))
    return sum(total - 2 <= width for total in accumulate(widths))


def comparisons(runs: Sequence[Snapshot]) -> list[tuple[str, Comparison]]:
    """Under its title, the comparison of the runs, and that of their seeds if there are any."""
    by_run = compare(runs)
    by_seed = compare(runs, by_seed=True)
    subject = f"Runs {by_run.prefix}*" if by_run.prefix else "Runs"
    order = "the best evaluation" if by_run.is_by_evaluation else "the highest reward"
    titled = [(f"{subject}, {order} first", by_run)]
    if len(by_seed.standings) < len(by_run.standings):
        titled.append(("Grouped by seed (+N counts the other seeds)", by_seed))
    return titled


def remarks(comparison: Comparison) -> list[str]:
    notes = list(comparison.notes)
    if not any(run.settings.values for each in comparison.standings for run in each.runs):
        notes.append(NONE_LOGGED)
    return notes


def write_comparison(runs: Sequence[Snapshot], width: int) -> str:
    """Each comparison's conclusion, and then its table."""
    lines: list[str] = []
    for title, comparison in comparisons(runs):
        rows = table(comparison)
        hidden = min(len(rows[0]) - _columns_that_fit(rows, width), len(comparison.settings))
        shown = aligned([row[: len(row) - hidden] for row in rows], width)
        for note in comparison.notes:
            lines += textwrap.wrap(note, max(width, 40), subsequent_indent="  ")
        lines += ["", f"{title}:", *shown]
        lines += textwrap.wrap(KEY_TO_COLUMNS, max(width, 40))
        if hidden:
            lines.append(
                f"Not shown: {count(hidden, 'more setting')}. --json lists all that differ."
            )
        lines.append("")
    return "\n".join(lines).lstrip("\n")


def comparison_as_json(runs: Sequence[Snapshot]) -> dict[str, object]:
    comparison = compare(runs)
    seeds = [each for each in compare(runs, by_seed=True).standings if len(each.runs) > 1]
    return {
        "ranking": [_as_json(each, comparison) for each in comparison.standings],
        "leaders": [each.name for each in comparison.leaders],
        "eval_sets": [each.name for each in comparison.shared.sets],
        "eval_leaders": [each.name for each in comparison.evaluation_leaders],
        "totals_compare": comparison.totals_compare,
        "differing_settings": [each.name for each in comparison.settings],
        "seed_groups": [
            {"runs": [run.name for run in each.runs], **_reward_as_json(each)} for each in seeds
        ],
        "notes": list(comparison.notes),
    }


def _reward_as_json(standing: Standing) -> dict[str, object]:
    mean, error = standing.reward or (None, None)
    return {"reward": mean, "reward_error": error}


def _as_json(standing: Standing, comparison: Comparison) -> dict[str, object]:
    best = standing.best_evaluation
    values = zip(comparison.settings, standing.values, strict=True)
    return {
        "name": standing.name,
        "step": standing.step,
        **_reward_as_json(standing),
        "best_eval_reward": best and best.reward,
        "best_eval_step": best and best.step,
        "best_eval_checkpoint": best and best.checkpoint and str(best.checkpoint),
        "kl": standing.kl,
        "settings": {setting.name: value for setting, value in values if value is not UNKNOWN},
    }
