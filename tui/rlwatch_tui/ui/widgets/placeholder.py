"""What the screen says while there is nothing to chart."""

from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Origin, Snapshot
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.ui.lines import Line, width_of, wrap
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.ui.widgets.run_header import progress_bar
from rlwatch_tui.views.labels import PER_STEP_WAYS
from rlwatch_tui.views.machine import waiting_for

_MAX_WIDTH = 68
_NO_JOB = "You have no job that trains. One that starts will be shown."
_WHAT_HELPS = f"Data comes with each checkpoint, or with every step given tmux, {PER_STEP_WAYS}."


class Situation(NamedTuple):
    title: str
    details: tuple[str, ...] = ()
    style: str = "strong"
    progress: float | None = None

    @classmethod
    def of(cls, run: Snapshot, notices: tuple[str, ...]) -> "Situation":
        situation = cls._of(run)
        return situation._replace(details=(*situation.details, *notices))

    @classmethod
    def _of(cls, run: Snapshot) -> "Situation":
        path = plain(str(run.path))
        if run.logs.loading is not None:
            return cls("Reading", (path,), progress=run.logs.loading)
        if run.verdict.cause:
            details = (run.verdict.summary, *run.verdict.advice)
            return cls(run.health.name, details, run.health.word)
        if run.origin is Origin.PLACEHOLDER:
            return cls("Waiting for a training job", (_NO_JOB,))
        if run.problems:
            return cls._of_problem(run.problems[0], path)
        if run.slurm:
            return cls(run.verdict.summary, waiting_for(run))
        if run.job:
            return cls("Waiting for the job's first rows", (*waiting_for(run), _WHAT_HELPS))
        if run.liveness.written_at is not None:
            return cls("Waiting for the first rows", (run.verdict.summary,))
        no_log = f"There is no log with metrics in {path} yet, and no job of yours writes there."
        return cls("Waiting for the first rows", (no_log, _WHAT_HELPS))

    @classmethod
    def _of_problem(cls, problem: Problem, path: str) -> "Situation":
        if problem.missing:
            details = (f"{path}: no such file or folder yet.", "rlwatch --help lists the commands.")
            return cls("Waiting for the run", details)
        details = (plain(str(problem)), "It will be read again when it changes.")
        if problem.cut_short:
            return cls("Waiting for the first rows", details)
        return cls("Cannot read this", details, "warning")


class Placeholder(Panel[Situation]):
    def draw(self, value: Situation, width: int, height: int) -> list[Line]:
        room = min(width - 2, _MAX_WIDTH)
        lines: list[Line] = [[(text, value.style)] for text in wrap(value.title, room)]
        details = [text for detail in value.details for text in wrap(detail, room)]
        if len(details) + 2 < height:
            lines.append([])
        lines += [[(text, "")] for text in details]
        if value.progress is not None:
            label = f" {value.progress:4.0%}"
            lines.append([*progress_bar(value.progress, room // 2), (label, "dim")])
        centred = [[(" " * ((width - width_of(line)) // 2), ""), *line] for line in lines]
        return [[]] * ((height - len(lines)) // 2) + centred
