"""The screens, grouped into a few places, and which of those has something to show."""

from collections.abc import Sequence
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.runs.snapshot import Snapshot


class Tab(NamedTuple):
    # The screen's name in `screens/`.
    screen: str
    key: str
    word: str
    help: str


class Area(NamedTuple):
    """One place in the bar. Its digit opens its first screen, and then each next one."""

    digit: str
    word: str
    tabs: tuple[Tab, ...]
    # The rules whose alerts its screens explain.
    rules: tuple[str, ...] = ()
    # Screens that lie within it and have no tab.
    others: tuple[str, ...] = ()

    @property
    def screens(self) -> list[str]:
        return [tab.screen for tab in self.tabs]


OVERVIEW = Area("1", "Overview", (Tab("overview", "", "", ""),), others=("metric", "find"))
ALERTS = Area(
    "2",
    "Alerts",
    (
        Tab("alerts", "a", "alerts", "Alerts: the history, with evidence and advice"),
        Tab("log", "L", "log", "Log: the console's text, or a crash's traceback"),
    ),
    others=("keep", "stop", "report"),
)
SCORES = Area(
    "3",
    "Scores",
    (
        Tab("evaluation", "v", "evaluation", "Evaluation: held-out scores, and each checkpoint's"),
        Tab("rewards", "r", "rewards", "Rewards: each function side by side"),
        Tab("environments", "E", "environments", "Environments: each one's reward and tool errors"),
    ),
    rules=("reward-hacking", "dead-reward", "environment-failure", "tool-errors"),
)
TEXT = Area(
    "4",
    "Text",
    (
        Tab("completions", "c", "completions", "Completions at this step"),
        Tab("changes", "t", "changes", "Changes: the phrases that spread or vanished"),
        Tab("pairs", "d", "early/late", "Each prompt's early completion beside its late one"),
        Tab("prompts", "p", "prompts", "Prompts: which give no gradient"),
    ),
    rules=("degenerate-text",),
)
SYSTEM = Area(
    "5",
    "System",
    (
        Tab("timing", "T", "time", "Time: where a step's time goes"),
        Tab("machine", "m", "machine", "Machine: GPUs, CPU, memory and disk"),
    ),
    rules=("slowdown", "staleness", "memory-growth", "disk-space", "time-limit", "stall"),
)
SETTINGS = Area(
    "6", "Settings", (Tab("settings", "s", "settings", "Settings: the hyper-parameters"),)
)
RUNS = Area("7", "Runs", (Tab("runs", "", "", ""),), others=("compare",))
AREAS = (OVERVIEW, ALERTS, SCORES, TEXT, SYSTEM, SETTINGS, RUNS)


def area_of(screen: str) -> Area | None:
    return next((area for area in AREAS if screen in (*area.screens, *area.others)), None)


def next_screen(area: Area, now: str, run: Snapshot) -> str:
    """What its digit opens. Coming from elsewhere, that is the screen with something to show."""
    screens = area.screens
    if now in screens:
        return screens[(screens.index(now) + 1) % len(screens)]
    rules = {alert.rule for alert in run.alerts if alert.needs_attention}
    if area is SCORES and not rules.isdisjoint(("environment-failure", "tool-errors")):
        return "environments"
    if area is SCORES and ("dead-reward" in rules or not run.evaluation):
        return "rewards"
    if area is TEXT and run.text.named and "degenerate-text" not in rules:
        return "changes"
    if area is SYSTEM and (
        "slowdown" not in rules and run.host.samples and not run.workload.timing.phases
    ):
        return "machine"
    return screens[0]


def trouble_in(area: Area, run: Snapshot, runs: Sequence[Snapshot]) -> Severity | None:
    alerts: list[Alert] = [each for each in run.alerts if area is ALERTS or each.rule in area.rules]
    if area is RUNS:
        alerts = [alert for each in runs if each.path != run.path for alert in each.alerts]
    severities = [alert.current for alert in alerts if alert.current and alert.needs_attention]
    if area is TEXT and run.text.named and not severities:
        return Severity.INFO
    return max(severities, default=None)
