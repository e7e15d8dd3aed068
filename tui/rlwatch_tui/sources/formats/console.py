"""Console logs: nohup, Slurm, `tee`, `tmux pipe-pane`."""

from pathlib import Path

from rlwatch_tui.sources.facts import Ending, Facts
from rlwatch_tui.sources.formats.console_errors import ErrorWatch
from rlwatch_tui.sources.formats.console_lines import (
    ESCAPES,
    PREFIX,
    Bar,
    records_in,
    settings_in,
    split_bar,
)
from rlwatch_tui.sources.formats.console_steps import Cadence, StepFinder
from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.sources.formats.records import Record

# tqdm moves the cursor back up after drawing a bar below the main one.
_BELOW_MAIN_BAR = b"\x1b[A"
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))
_MOST_CONTROL_SHARE = 0.05
_LEAST_WIPE = 10
_LONGEST_LINE = 200_000
_WHOLE_ENDINGS = (b"it/s]", b"s/it]", b"}")


class ConsoleSource(GrowingSource):
    format = Format(
        "log",
        Exactness.ROUNDED,
        file_names=r"[^.]+|.+\.(?:log(?:\.\d+)?|out|err|txt|[oe]\d+)",
        delay=4,
        shows_crashes=True,
    )
    why_empty = "it is not JSON, CSV or an event file, and no trainer printed a row in it"
    tears = False
    search_bytes = 32 * 1024 * 1024

    def __init__(self, path: Path) -> None:
        self._hint = Cadence()
        super().__init__(path)

    @staticmethod
    def recognises(head: bytes) -> bool:
        """Any text may be a console log, so this format is tried last."""
        # Ray leaves a few NUL bytes in its logs.
        control = len(head) - len(head.translate(None, _CONTROL_BYTES))
        return control <= _MOST_CONTROL_SHARE * len(head)

    def restart(self) -> None:
        self._steps, self._errors = StepFinder(self._hint), ErrorWatch()
        self._after_return = False
        self._bar_is_last = False
        # A bar has begun, and no row has come since.
        self._starting = False
        self._settings: dict[str, object] = {}
        self.facts = Facts()

    @property
    def cadence(self) -> Cadence:
        return Cadence(None if self.store else self._steps.marked_interval)

    @property
    def estimates_steps(self) -> bool:
        return self._steps.estimated

    def inform(self, hint: Cadence) -> bool:
        """Tell it the run's cadence. Returns whether its steps must be estimated again."""
        if not self._steps.estimated or not hint.logging_steps or self._hint.steps_an_epoch:
            return False
        if hint == self._hint:
            return False
        self._hint = hint
        self.store.cut(0)
        self.read_again()
        return True

    def consume(self, data: bytes, at_end: bool) -> int:
        lines = data.splitlines(keepends=True)
        last = lines[-1]
        whole = last.endswith((b"\n", b"\r")) or (at_end and last.rstrip().endswith(_WHOLE_ENDINGS))
        rest = b"" if whole or len(last) > _LONGEST_LINE else lines.pop()
        for line in lines:
            self._take_line(line)
            self._after_return = line.endswith(b"\r")
        if at_end:
            # On attaching, the file's time is the bar's only if nothing was printed after it.
            if self.first_read and self._bar_is_last:
                self.alive_at = self.modified
            self._store(self._steps.pause())
        self._sum_up()
        return len(data) - len(rest)

    def _take_line(self, raw: bytes) -> None:
        if raw.isspace():
            if self._after_return and raw.count(b" ") >= _LEAST_WIPE:
                self._steps.wipe()
            return
        line = ESCAPES.sub("", raw[:_LONGEST_LINE].decode("utf-8-sig", "replace")).rstrip()
        prefix = PREFIX.match(line)
        bar, line = split_bar(line[prefix.end() if prefix else 0 :])
        if bar:
            self._take_bar(bar, below=raw.rstrip().endswith(_BELOW_MAIN_BAR))
            prefix = PREFIX.match(line)
            line = line[prefix.end() if prefix else 0 :]
        if not line:
            return
        records = records_in(line)
        for record in records:
            self._store(self._steps.record(record) if record.step is None else [record])
        if not records:
            self._bar_is_last = False
            self._steps.text()
            self._errors.see(line)
            if settings := settings_in(line):
                self._take_settings(settings)

    def _take_settings(self, settings: dict[str, object]) -> None:
        self._settings.update(settings)
        self.facts.note_settings(self._settings)
        if self.facts.logging_steps:
            self._steps.cadence = self._hint._replace(logging_steps=self.facts.logging_steps)

    def _take_bar(self, bar: Bar, below: bool) -> None:
        before = self._steps.bar
        self._bar_is_last = True
        if (self.store or before) and not self.first_read:
            self.alive_at = self.modified
        if below or not bar.maybe_training:
            return
        self._store(self._steps.draw(bar))
        if bar.surely_training:
            self.facts.max_steps = bar.total
        if before and bar.total == before.total and bar.done > before.done:
            self._errors.went_on()
        elif not bar.done and not bar.elapsed:
            self._errors.restarted()
            self._starting = True
        if bar.done and bar.total == self.facts.max_steps:
            # A buffered log holds a resumed attempt's rows back, but its bar tells at once.
            if self._starting:
                self.store.cut(bar.done)
            self.facts.step, self._starting = bar.done, False

    def _store(self, records: list[Record]) -> None:
        for step, row, max_steps, _, elapsed, _ in records:
            if step is None:
                continue
            if step > (self.facts.step or -1) or step < (self.store.last_step or 0):
                self._errors.went_on()
                self.facts.step = step
            self.facts.max_steps = max_steps or self.facts.max_steps
            self._starting = False
            self.add(step, row, elapsed)

    def _sum_up(self) -> None:
        error, ending, bar = self._errors.error, self.facts.ending, self._steps.bar
        if error is None:
            self.facts.ending = None
        elif ending is None or (ending.error, ending.certain) != error:
            step = self.facts.step or (bar.done if bar else 0)
            self.facts.ending = Ending(
                step, error.text, error.certain, self.modified, bar.total if bar else None
            )
        if self._steps.estimated:
            every = self._steps.cadence.logging_steps
            how = f"{every} a row" if every else "by counting rows"
            self.notice = f"steps are estimated ({how}): the log has no progress bar to tell them"
