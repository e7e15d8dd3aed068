"""A comparison as a table that any column sorts, and as the text and the JSON of `check`."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.store.differences import UNKNOWN
from rlwatch_tui.text.formatting import count, number
from rlwatch_tui.views.comparison import Comparison, Standing, compare
from rlwatch_tui.views.settings import NONE_LOGGED, Setting, short_headings, written

KEY_TO_COLUMNS = "Reward is the recent mean ± its standard error, and KL the recent median."
# In text, of the settings that differ. Those that matter to RL come first.
_MOST_SETTINGS = 8


class Field(NamedTuple):
    """A column. Its name does not change as runs come and go."""

    name: str
    heading: str
    text: Callable[[Standing], str]
    # What it sorts by; None for a run that has no value.
    value: Callable[[Standing], Any]
    highest_first: bool = True
    setting: Setting | None = None


def fields(comparison: Comparison) -> list[Field]:
    """Those that some run has a value for."""
    own = [
        Field("run", "run", lambda s: s.name.removeprefix(comparison.prefix), _name, False),
        Field("step", "step", lambda s: "" if s.step is None else f"{s.step:,}", lambda s: s.step),
        Field("reward", "reward", lambda s: str(s.reward or ""), _mean),
        Field("best eval", "best eval", _evaluation_text, _evaluation),
        Field("KL", "KL", lambda s: "" if s.kl is None else number(s.kl), lambda s: s.kl),
    ]
    headings = short_headings(comparison.settings)
    return [each for each in own if any(map(each.text, comparison.standings))] + [
        _setting_field(setting, headings[index], index)
        for index, setting in enumerate(comparison.settings)
    ]


def sorted_by(standings: Sequence[Standing], field: Field, reverse: bool) -> list[Standing]:
    """Runs with no value stay last either way."""
    known = [each for each in standings if field.value(each) is not None]
    known.sort(key=field.value, reverse=field.highest_first != reverse)
    return known + [each for each in standings if field.value(each) is None]


def _name(standing: Standing) -> str:
    return standing.name


def _mean(standing: Standing) -> float | None:
    return standing.reward.mean if standing.reward else None


def _evaluation(standing: Standing) -> float | None:
    return standing.best_evaluation.reward if standing.best_evaluation else None


def _evaluation_text(standing: Standing) -> str:
    best = standing.best_evaluation
    if best is None:
        return ""
    return f"{number(best.reward)} {'ckpt' if best.checkpoint else 'step'} {best.step:,}"


def _setting_field(setting: Setting, heading: str, index: int) -> Field:
    def value(standing: Standing) -> tuple[int, float, str] | None:
        each = standing.values[index]
        if each is UNKNOWN or each is None:
            return None
        return (0, each, "") if isinstance(each, (int, float)) else (1, 0, written(each))

    name = f"setting {setting.label}"
    return Field(name, heading, lambda s: written(s.values[index]), value, False, setting)


def table(comparison: Comparison, full_names: bool = False) -> list[list[str]]:
    """The headings, then a row for each run, the highest reward first."""
    columns = fields(comparison)
    headings = [f.setting.label if f.setting and full_names else f.heading for f in columns]
    return [headings, *([f.text(each) for f in columns] for each in comparison.standings)]


def aligned(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """Columns that do not fit go on in a table beneath, under the first column again."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    blocks = [[0]]
    for index in range(1, len(widths)):
        if len(blocks[-1]) > 1 and sum(widths[i] + 2 for i in blocks[-1]) + widths[index] > width:
            blocks.append([0])
        blocks[-1].append(index)
    lines: list[str] = []
    for block in blocks:
        lines += ["", *("  ".join(row[i].ljust(widths[i]) for i in block).rstrip() for row in rows)]
    return lines[1:]


def comparisons(runs: Sequence[Snapshot]) -> list[tuple[str, Comparison]]:
    """Under its title, the comparison of the runs, and that of their seeds if there are any."""
    each, grouped = compare(runs), compare(runs, by_seed=True)
    found = [(f"Runs{f' {each.prefix}*' if each.prefix else ''}, the highest reward first", each)]
    if len(grouped.standings) < len(each.standings):
        found.append(("Grouped by seed (+N counts the other seeds)", grouped))
    return found


def remarks(comparison: Comparison) -> list[str]:
    is_bare = not any(run.settings.values for each in comparison.standings for run in each.runs)
    return [*comparison.notes, *([NONE_LOGGED] if is_bare else [])]


def write_comparison(runs: Sequence[Snapshot], width: int) -> str:
    lines: list[str] = []
    for title, comparison in comparisons(runs):
        rows, hidden = table(comparison, full_names=True), len(comparison.settings) - _MOST_SETTINGS
        notes = remarks(comparison)
        if hidden > 0:
            rows = [row[:-hidden] for row in rows]
            notes.append(
                f"Not shown: {count(hidden, 'more setting')}. --json lists all that differ."
            )
        lines += ["", f"{title}:", *aligned(rows, width), ""]
        for note in notes:
            lines += textwrap.wrap(note, max(width, 40), subsequent_indent="  ")
    return "\n".join([*lines, *textwrap.wrap(KEY_TO_COLUMNS, max(width, 40))])


def comparison_as_json(runs: Sequence[Snapshot]) -> dict[str, object]:
    (_, comparison), *grouped = comparisons(runs)
    seeds = (each for _, other in grouped for each in other.standings if len(each.runs) > 1)
    return {
        "ranking": [_as_json(each, comparison) for each in comparison.standings],
        "leaders": [each.name for each in comparison.leaders],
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
    reward, step, checkpoint = standing.best_evaluation or (None, None, None)
    values = zip(comparison.settings, standing.values, strict=True)
    return {
        "name": standing.name,
        "step": standing.step,
        **_reward_as_json(standing),
        "best_eval_reward": reward,
        "best_eval_step": step,
        "best_eval_checkpoint": checkpoint and str(checkpoint),
        "kl": standing.kl,
        "settings": {setting.name: value for setting, value in values if value is not UNKNOWN},
    }
