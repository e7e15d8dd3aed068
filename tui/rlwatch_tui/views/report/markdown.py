"""A short report for an issue or a chat. Whatever could be markup is set as code."""

import re
from collections.abc import Iterator, Sequence

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import count, printable
from rlwatch_tui.text.secrets import masked
from rlwatch_tui.views import comparison_table, labels, settings

# Emphasis, links, tags and entities, and what hosts turn into mentions, links, maths or emoji.
_MARKUP = re.compile(r"[\\`*_\[\]<>|#~&@$]|:\S|\w\.[A-Za-z]")
_MOST_ALERTS, _MOST_SETTINGS, _MOST_RUNS = 6, 12, 20
_WIDTH = 160


def write_markdown(runs: Sequence[Snapshot]) -> str:
    return "\n\n".join(filter(None, _one_run(runs[0]) if len(runs) == 1 else _sweep(runs)))


def _one_run(run: Snapshot) -> Iterator[str]:
    verdict = run.verdict
    yield f"### {_code(run.name)}: {run.health.name}"
    yield f"**Verdict:** {_prose(' '.join(filter(None, (verdict.summary, verdict.cost))))}"
    yield _bullets([each for each in (verdict.way_back, *verdict.advice) if each])
    alerts = run.alerts_by_urgency[:_MOST_ALERTS]
    yield _table([[*labels.alert_cells(alert), alert.wording.brief] for alert in alerts])
    yield f"**Latest:** {_prose(labels.outline(run))} · {_prose(labels.latest_values(run))}"
    known = (each for each in settings.settings_of(run) if each.is_important)
    pairs = [_code(f"{e.label}={e.texts[0]}") for e in known if e.values != (None,)]
    yield f"**Settings:** {', '.join(pairs[:_MOST_SETTINGS]) or _prose(settings.NONE_LOGGED)}"
    notices = (f"Notice: {labels.notice(run, each)}" for each in run.problems[:_MOST_ALERTS])
    yield _bullets([*settings.changes_at_resumes(run), *notices])


def _sweep(runs: Sequence[Snapshot]) -> Iterator[str]:
    yield f"### {count(len(runs), 'run')}: {', '.join(labels.tally(runs))}"
    for title, comparison in comparison_table.comparisons(runs):
        yield _prose(f"{title}:")
        yield _table(comparison_table.table(comparison)[: _MOST_RUNS + 1])
        more = len(comparison.standings) - _MOST_RUNS
        left_out = [f"Not shown: {count(more, 'other')}."] if more > 0 else []
        yield _bullets([*comparison_table.remarks(comparison), *left_out])
    troubled = [run for run in sorted(runs, key=lambda run: run.rank) if run.verdict.cause]
    for run in troubled[:_MOST_ALERTS]:
        yield f"**{run.health.name}** {_code(run.name)}: {_prose(run.verdict.summary)}"


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {_prose(item)}" for item in items)


def _prose(text: str) -> str:
    def word(text: str) -> str:
        core = text.rstrip(".,;:")
        return _code(core) + text[len(core) :] if _MARKUP.search(core) else text

    words = printable(masked(text)).split()
    # A run's name can open a line, and must not open a list.
    opening = [_code(words.pop(0))] if words and re.fullmatch(r"[-+=]+|\d+[.)]", words[0]) else []
    return " ".join((*opening, *map(word, words)))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = printable(masked(text))
    fence, gap = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{gap}{text}{gap}{fence}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """A block of code, since chats draw no tables."""
    safe = [[printable(masked(cell)) for cell in row] for row in rows]
    text = "\n".join(comparison_table.aligned(safe, _WIDTH)) if rows else ""
    return f"{_fence(text, 3)}\n{text}\n{_fence(text, 3)}" if text else ""
