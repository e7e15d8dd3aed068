"""What the prompts screen and `export --prompts` say."""

from itertools import takewhile

from rlwatch_tui.sources.completions.prompts import PromptRow, PromptTable
from rlwatch_tui.text.excerpts import one_line
from rlwatch_tui.text.formatting import count, listing, number, percent, plain

EXPORTED = "groups tied tied_at_floor tied_at_ceiling mean_reward first_step last_step".split()
# The words that this many prompts at the top all share are left out, if they are three or more.
_LEADING_PROMPTS = 100
_MIN_SHARED_WORDS = 3


def summary(table: PromptTable) -> str:
    prompts = count(len(table.order), "prompt")
    if not table.groups:
        return f"{prompts}, each with one completion at a time, so there are no groups to tie."
    places = [
        f"{table.tied_at_floor:,} at the floor ({number(table.floor)})",
        f"{table.tied_at_ceiling:,} at the ceiling ({number(table.ceiling)})",
    ]
    if between := table.tied - table.tied_at_floor - table.tied_at_ceiling:
        places.append(f"{between:,} between")
    ties = (
        f"{table.tied:,} of {count(table.groups, 'group')} tied "
        f"({percent(table.tied / table.groups)}) and gave no gradient: {listing(places)}."
    )
    if table.is_of_evaluations:
        ties = ties.replace(" and gave no gradient", "")
    if table.groups == len(table.order) and table.row(0).seen == 1:
        return f"{ties} No prompt was seen twice, so none is known to always tie."
    return f"{ties} {table.always_tied:,} of {prompts} always tied."


def caveats(table: PromptTable) -> list[str]:
    """What was left out or assumed."""
    found = []
    if table.is_of_evaluations:
        found.append("These look like evaluation batches: no training batch is on disk.")
    if left_out := table.evaluations_left_out:
        found.append(f"Left out {count(left_out, 'step')} whose completions are an evaluation's.")
    if table.assumed_rewards:
        names = listing([plain(name) for name in table.assumed_rewards])
        found.append(f"No log names the reward functions, so the reward is the sum of {names}.")
    return found


def skipped(table: PromptTable) -> list[str]:
    return [plain(f"Skipped {problem}") for problem in table.problems]


def shared_ends(table: PromptTable) -> tuple[str, str]:
    """The words that the leading prompts all begin and end with, which tell none apart."""
    leading = [table.excerpts[number].split() for number in table.order[:_LEADING_PROMPTS]]
    head = _shared_start(leading)
    tail = _shared_start([words[::-1] for words in leading])[::-1]
    return " ".join(head), " ".join(tail)


def _shared_start(texts: list[list[str]]) -> list[str]:
    """Nothing if it is short, or the whole of some text."""
    alike = takewhile(lambda words: len(set(words)) == 1, zip(*texts, strict=False))
    shared = [words[0] for words in alike]
    if _MIN_SHARED_WORDS <= len(shared) < min(map(len, texts), default=0):
        return shared
    return []


def without_shared_ends(row: PromptRow, ends: tuple[str, str]) -> str:
    head, tail = ends
    text = row.excerpt
    if head and text.startswith(head):
        text = f"…{text.removeprefix(head)}"
    if tail and text.endswith(tail):
        text = f"{text.removesuffix(tail)}…"
    return one_line(text)


def share(part: int, row: PromptRow) -> str:
    if not part:
        return "–"
    # One group is too few for a share.
    if row.groups < 2:
        return "once"
    return percent(part / row.groups)


def kind(row: PromptRow) -> str:
    if not row.always_tied:
        return ""
    if row.groups in (row.tied_at_floor, row.tied_at_ceiling):
        return "too hard" if row.tied_at_floor else "too easy"
    return "all tied"


def trend(row: PromptRow) -> str:
    if row.change is None:
        return ""
    if not row.is_change_clear:
        return "level"
    if row.change > 0:
        return f"↗ +{number(row.change, 2)}"
    return f"↘ {number(row.change, 2)}"
