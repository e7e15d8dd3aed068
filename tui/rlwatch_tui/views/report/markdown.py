"""A short report for an issue or a chat. Whatever could be markup is set as code."""

import re
from collections.abc import Iterator, Sequence

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import count, printable
from rlwatch_tui.text.secrets import masked
from rlwatch_tui.views import changes, comparison_table, evaluation, labels, settings
from rlwatch_tui.views.resume import advised_resume

# Emphasis, links, tags and entities, and what hosts turn into mentions, links, maths or emoji.
_MARKUP = re.compile(r"[\\`*_\[\]<>|#~&@$]|:\S|\w\.[A-Za-z]")
_LIST_MARKER = re.compile(r"[-+=]+|\d+[.)]")
_MAX_ALERTS = 6
_MAX_SETTINGS = 12
_MAX_RUNS = 20
_WIDTH = 160


def write_markdown(runs: Sequence[Snapshot]) -> str:
    blocks = _one_run(runs[0]) if len(runs) == 1 else _sweep(runs)
    return "\n\n".join(filter(None, blocks))


def _one_run(run: Snapshot) -> Iterator[str]:
    verdict = run.verdict
    yield f"### {_code(run.name)}: {run.health.name}"
    yield f"**Verdict:** {_prose(' '.join(filter(None, (verdict.summary, verdict.cost))))}"
    yield _bullets([each for each in (verdict.way_back, *verdict.advice) if each])
    if resume := advised_resume(run):
        lines = ", then ".join(map(_code, resume.lines))
        yield f"**Resume:** {lines} {_prose(resume.note)}".rstrip()
    alerts = run.alerts_by_urgency[:_MAX_ALERTS]
    yield _table([[*labels.alert_cells(alert), alert.wording.brief] for alert in alerts])
    yield _table(evaluation.set_table(run))
    yield _table(evaluation.checkpoint_table(run))
    yield _table(changes.table(run.text))
    yield f"**Latest:** {_prose(labels.outline(run))} · {_prose(labels.latest_values(run))}"
    yield f"**Settings:** {_important_settings(run)}"
    notices = (f"Notice: {labels.notice(run, each)}" for each in run.problems[:_MAX_ALERTS])
    yield _bullets([*settings.changes_at_resumes(run), *notices])


def _important_settings(run: Snapshot) -> str:
    pairs = []
    for setting in settings.settings_of(run):
        if setting.is_important and setting.values != (None,):
            pairs.append(_code(f"{setting.label}={setting.texts[0]}"))
    return ", ".join(pairs[:_MAX_SETTINGS]) or _prose(settings.NONE_LOGGED)


def _sweep(runs: Sequence[Snapshot]) -> Iterator[str]:
    yield f"### {count(len(runs), 'run')}: {', '.join(labels.tally(runs))}"
    for title, comparison in comparison_table.comparisons(runs):
        yield _prose(f"{title}:")
        yield _table(comparison_table.table(comparison)[: _MAX_RUNS + 1])
        remarks = comparison_table.remarks(comparison)
        left_out = len(comparison.standings) - _MAX_RUNS
        if left_out > 0:
            remarks.append(f"Not shown: {count(left_out, 'other')}.")
        yield _bullets(remarks)
    troubled = [run for run in sorted(runs, key=lambda run: run.rank) if run.verdict.cause]
    for run in troubled[:_MAX_ALERTS]:
        yield f"**{run.health.name}** {_code(run.name)}: {_prose(run.verdict.summary)}"


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {_prose(item)}" for item in items)


def _prose(text: str) -> str:
    words = _safe(text).split()
    written = [_word(word) for word in words]
    # A run's name can open a line, and must not open a list.
    if words and _LIST_MARKER.fullmatch(words[0]):
        written[0] = _code(words[0])
    return " ".join(written)


def _word(word: str) -> str:
    core = word.rstrip(".,;:")
    if _MARKUP.search(core):
        return _code(core) + word.removeprefix(core)
    return word


def _code(text: str) -> str:
    text = _safe(text)
    fence = _fence(text, min_length=1)
    if "`" in text:
        return f"{fence} {text} {fence}"
    return f"{fence}{text}{fence}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """A block of code, since chats draw no tables."""
    if not rows:
        return ""
    cells = [[_safe(cell) for cell in row] for row in rows]
    text = "\n".join(comparison_table.aligned(cells, _WIDTH))
    fence = _fence(text, min_length=3)
    return f"{fence}\n{text}\n{fence}"


def _fence(text: str, min_length: int) -> str:
    """More backticks than stand together anywhere in the text."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(longest + 1, min_length)


def _safe(text: str) -> str:
    return printable(masked(text))
