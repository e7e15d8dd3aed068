"""The run's name, its progress, and how fresh the data is."""

from typing import NamedTuple

from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.ui.lines import GAP, Line, shorten_name, spread, width_of
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views import labels

_TWO_LINES_BELOW = 64
_LEAST_NAME, _LEAST_BAR, _MOST_BAR = 14, 6, 40


class Heading(NamedTuple):
    name: str
    progress: str
    percent: int | None
    facts: tuple[str, ...]
    # Shown on screens that have no verdict of their own.
    health: Health | None = None

    @classmethod
    def of(cls, run: Snapshot, now: float, with_health: bool = False) -> "Heading":
        done = labels.share_done(run)
        percent = None if done is None else int(done * 100)
        facts = tuple(labels.status(run, now))
        return cls(
            run.name, labels.progress(run), percent, facts, run.health if with_health else None
        )


def progress_bar(share: float, width: int) -> Line:
    done = round(share * width)
    return [("━" * done, "accent"), ("─" * (width - done), "border")]


class RunHeader(Panel[Heading]):
    fits_content = True

    def draw(self, value: Heading, width: int, height: int) -> list[Line]:
        if value.health is not None:
            badge: Line = [GAP, (f" {value.health.name} ", f"badge-{value.health.word}")]
            return [badge + self._one_line(value, width - width_of(badge))]
        if width < _TWO_LINES_BELOW:
            return [self._line(value, "", width), [GAP, (_fitting(value.facts, width - 2), "dim")]]
        return [self._one_line(value, width)]

    def _one_line(self, value: Heading, width: int) -> Line:
        needed = min(len(value.name), _LEAST_NAME) + len(value.progress) + 6
        return self._line(value, _fitting(value.facts, width - needed), width)

    def _line(self, value: Heading, facts: str, width: int) -> Line:
        right: Line = [(facts, "dim"), GAP] if facts else []
        room = width - width_of(right) - len(value.progress) - 5
        progress = value.progress if room >= 4 else ""
        name = shorten_name(value.name, room if progress else width - 2)
        left: Line = [GAP, (name, "title"), ("  " + progress, "")]
        if value.percent is not None and progress:
            label = f" {value.percent}%"
            spare = width - width_of(left) - width_of(right) - len(label) - 3
            if spare >= _LEAST_BAR:
                left += [GAP, *progress_bar(value.percent / 100, min(spare, _MOST_BAR))]
            if spare >= -1:
                left.append((label, "dim"))
        return spread(left, right, width)


def _fitting(facts: tuple[str, ...], width: int) -> str:
    joined = (" · ".join(facts[:count]) for count in range(len(facts), 0, -1))
    return next((text for text in joined if len(text) <= width), "")
