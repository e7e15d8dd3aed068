"""The run's name, its progress, and how fresh the data is."""

from typing import NamedTuple

from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.ui.lines import GAP, Line, shorten_name, spread, width_of
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views import labels

_MIN_WIDTH_FOR_ONE_LINE = 64
_MIN_NAME_WIDTH = 14
_MIN_BAR_WIDTH = 6
_MAX_BAR_WIDTH = 40


class Heading(NamedTuple):
    name: str
    progress: str = ""
    percent: int | None = None
    facts: tuple[str, ...] = ()
    # Shown on screens that have no verdict of their own.
    health: Health | None = None

    @classmethod
    def of(cls, run: Snapshot, now: float) -> "Heading":
        done = labels.share_done(run)
        percent = None if done is None else int(done * 100)
        return cls(run.name, labels.progress(run), percent, tuple(labels.status(run, now)))


def progress_bar(share: float, width: int) -> Line:
    done = round(share * width)
    return [("━" * done, "accent"), ("─" * (width - done), "border")]


class RunHeader(Panel[Heading]):
    fits_content = True

    def draw(self, value: Heading, width: int, height: int) -> list[Line]:
        if value.health is not None:
            badge: Line = [GAP, (f" {value.health.name} ", f"badge-{value.health.word}")]
            return [badge + self._one_line(value, width - width_of(badge))]
        if width < _MIN_WIDTH_FOR_ONE_LINE:
            return [self._line(value, "", width), [GAP, (_fitting(value.facts, width - 2), "dim")]]
        return [self._one_line(value, width)]

    def _one_line(self, value: Heading, width: int) -> Line:
        needed = min(len(value.name), _MIN_NAME_WIDTH) + len(value.progress) + 6
        return self._line(value, _fitting(value.facts, width - needed), width)

    def _line(self, value: Heading, facts: str, width: int) -> Line:
        right: Line = [(facts, "dim"), GAP] if facts else []
        progress = value.progress
        name_width = width - width_of(right) - len(progress) - 5
        if name_width < 4 or not progress:
            progress = ""
            name_width = width - 2
        left: Line = [GAP, (shorten_name(value.name, name_width), "title"), (f"  {progress}", "")]
        if value.percent is not None and progress:
            label = f" {value.percent}%"
            spare = width - width_of(left) - width_of(right) - len(label) - 3
            if spare >= _MIN_BAR_WIDTH:
                left += [GAP, *progress_bar(value.percent / 100, min(spare, _MAX_BAR_WIDTH))]
            if spare >= -1:
                left.append((label, "dim"))
        return spread(left, right, width)


def _fitting(facts: tuple[str, ...], width: int) -> str:
    """As many as fit, from the first."""
    while facts and len(labels.dotted(facts)) > width:
        facts = facts[:-1]
    return labels.dotted(facts)
