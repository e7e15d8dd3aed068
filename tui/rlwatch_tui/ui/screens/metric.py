"""One metric, large, with a cursor."""

from collections.abc import Iterable

from textual import events
from textual.widget import Widget
from textual.widgets import Input

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.ui.keys import ABOUT_A_RUN, BACK, EVERYWHERE, FAR, X_AXIS, Key, up_and_down
from rlwatch_tui.ui.readings import events_at, exact_value, key_values_at
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.one_chart import OneChart
from rlwatch_tui.ui.widgets.prompt import step_prompt
from rlwatch_tui.ui.widgets.readout import Flow, Item, Readout, remark
from rlwatch_tui.views.charts.chart import Chart, Plot
from rlwatch_tui.views.charts.columns import Steps, reduce, scale_for
from rlwatch_tui.views.charts.marks import marks_for
from rlwatch_tui.views.charts.spans import recent_window, whole_run
from rlwatch_tui.views.charts.traces import Named, overlaid, with_evaluation
from rlwatch_tui.views.charts.zoom import Zoom
from rlwatch_tui.views.metric_help import meaning

_SMOOTHING_REACH = (0, 1, 3, 6, 12, 24)


class MetricScreen(BaseScreen):
    KEYS = (
        Key(
            "← → h l",
            {"left,h": "cursor(-1)", "right,l": "cursor(1)"},
            "Move the cursor",
            ("←→", "cursor"),
            ("Cursor left", "Cursor right"),
        ),
        Key(
            ", .",
            {"comma": "row(-1)", "full_stop": "row(1)"},
            "Move it by one row",
            names=("One row back", "One row on"),
        ),
        Key(
            "H L",
            {"H,shift+left,pageup": "pan(-1)", "L,shift+right,pagedown": "pan(1)"},
            "Pan; so do PgUp and PgDn",
            names=("Pan left", "Pan right"),
        ),
        Key(
            "+ -",
            {"minus,underscore": "zoom(2)", "plus,equals_sign": "zoom(0.5)"},
            "Zoom in or out",
            ("+-", "zoom"),
            ("Zoom out", "Zoom in"),
        ),
        Key(
            "p P",
            {"P": "peak(-1)", "p": "peak(1)"},
            "Jump to the highest or lowest value in view",
            ("p", "peak"),
            ("Jump to the lowest value", "Jump to the peak"),
        ),
        Key(
            "n N",
            {"N": "alert(-1)", "n": "alert(1)"},
            "Jump to the next or previous alert",
            ("n", "alert"),
            ("Previous alert", "Next alert"),
        ),
        Key(
            ":", {"colon": "ask_step"}, "Type a step to jump to; digits alone do too", (":", "step")
        ),
        Key(
            "g G",
            {"g,home": f"pan(-{FAR})", "G,end": f"pan({FAR})"},
            "First or last step",
            names=("First step", "Last step"),
        ),
        Key("f", {"f": "follow"}, "Follow the newest data"),
        Key("w", {"w": "window"}, "The latest steps, or the whole run"),
        X_AXIS,
        Key("y", {"y": "log"}, "Log scale on or off"),
        Key(
            "s S",
            {"S": "smooth(-1)", "s": "smooth(1)"},
            "Smooth more or less",
            names=("Smooth less", "Smooth more"),
        ),
        up_and_down("metric"),
        Key("Space", {"space": "pin"}, "Pin this metric to the overview, or unpin it"),
        *ABOUT_A_RUN,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._key = place.metric
        self._zoom = Zoom(place.step)
        self._log: bool | None = None
        self._smoothing = 2
        self._prompt = step_prompt()
        self._prompt.display = False
        self._above, self._chart, self._below = Readout(), OneChart(), Readout()

    def widgets(self) -> Iterable[Widget]:
        return self._prompt, self._above, self._chart, self._below

    def here(self) -> Place:
        metric = self._metric()
        step = metric.series.steps[self._zoom.row(metric.series)] if metric else None
        return self.place._replace(metric=self._key, step=step)

    def _metric(self) -> Metric | None:
        metrics = self.run.metrics
        return next((m for m in metrics if m.key == self._key), metrics[0] if metrics else None)

    def _whole(self) -> Steps:
        return whole_run(metric for run in self.runs_here for metric in run.metrics)

    def action_move(self, by: int) -> None:
        keys = [metric.key for metric in self.session.metrics(self.run)]
        if metric := self._metric():
            self._key = keys[min(max(keys.index(metric.key) + by, 0), len(keys) - 1)]
            self._log = None
            self.update()

    def action_cursor(self, direction: int) -> None:
        first, last = self._zoom.steps(self._whole())
        self._move(direction, (last - first) / max(self.app.size.width - 8, 1))

    def action_row(self, direction: int) -> None:
        self._move(direction, 0)

    def _move(self, direction: int, steps: float) -> None:
        if metric := self._metric():
            self._zoom.move(metric.series, direction, steps)
            self.update()

    def action_pan(self, direction: int) -> None:
        if metric := self._metric():
            self._zoom.pan(metric.series, self._whole(), direction)
            self.update()

    def action_zoom(self, factor: float) -> None:
        self._zoom.scale(self._whole(), factor)
        self.update()

    def action_window(self) -> None:
        if self.run.metrics:
            first, last = recent_window(self.run.metrics).steps
            self._zoom = (
                Zoom(self._zoom.cursor) if self._zoom.span else Zoom(None, last - first or None)
            )
            self.update()

    def action_follow(self) -> None:
        self._zoom.cursor = None
        self.update()

    def action_peak(self, sign: int) -> None:
        metric = self._metric()
        if metric and (shown := metric.series.between(*self._zoom.steps(self._whole()))):
            extreme = max(shown.values) if sign > 0 else min(shown.values)
            self._jump(shown.steps[shown.values.index(extreme)])

    def action_alert(self, direction: int) -> None:
        cursor = self._zoom.cursor
        onsets = sorted({alert.onset_step for alert in self.run.alerts})[::direction]
        ahead = [step for step in onsets if cursor is not None and (step - cursor) * direction > 0]
        if onsets:
            self._jump((ahead or onsets)[0])

    def _jump(self, step: int) -> None:
        first, last = self._whole()
        self._zoom.jump(min(max(step, first), last))
        self.update()

    def action_log(self) -> None:
        if metric := self._metric():
            columns = reduce(metric.series, self._zoom.steps(self._whole()), 100).columns
            self._log = not scale_for(metric, columns, self._log).log
            self.update()

    def action_smooth(self, by: int) -> None:
        self._smoothing = min(max(self._smoothing + by, 0), len(_SMOOTHING_REACH) - 1)
        self.update()

    def action_pin(self) -> None:
        if metric := self._metric():
            self.session.toggle_pin(metric)
            self.update()

    def action_ask_step(self) -> None:
        self._ask(True)

    def action_back(self) -> None:
        if self._prompt.display:
            self._ask(False)
        else:
            super().action_back()

    def on_key(self, event: events.Key) -> None:
        if event.key.isascii() and event.key.isdigit():
            self._ask(True)
            self._prompt.input.insert_text_at_cursor(event.key)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._ask(False)
        if digits := event.value.replace(",", ""):
            self._jump(int(digits))

    def _ask(self, asking: bool) -> None:
        """The prompt takes the place of the values at the cursor."""
        field = self._prompt.input
        field.value = field.value if asking else ""
        self._prompt.display, self._above.display, field.disabled = asking, not asking, not asking
        self.set_focus(field if asking else None)

    def clicked(self, panel: Widget, index: int) -> None:
        self._jump(index)

    def scrolled(self, by: int) -> None:
        self.action_zoom(2.0**by)

    def fill(self) -> None:
        run, metric = self.run, self._metric()
        self._chart.display = self._below.display = metric is not None
        if metric is None:
            self._above.show([remark(run.verdict.summary)])
            return
        step = metric.series.steps[self._zoom.row(metric.series)]
        alone, unit = not self.place.others, self.unit
        named = (
            with_evaluation(run, metric, unit) if alone else overlaid(self.runs_here, metric, unit)
        )
        whole = self._whole()
        traces, steps = tuple(trace for _, trace in named), self._zoom.steps(whole)
        plot = Plot(traces, steps, self._log, _SMOOTHING_REACH[self._smoothing], alone, unit)
        caption = self._caption(metric, whole)
        self._chart.show(Chart(plot, marks_for(run, metric), True, caption, step))
        self._above.show([self._exact_values(named, step)])
        self._below.show(self._surroundings(metric, step))

    def _exact_values(self, named: list[Named], step: int) -> Flow:
        opening: Item = (("step ", "dim"), (f"{step:,}", "strong"))
        values = [exact_value(name, trace, step) for name, trace in named]
        return Flow((opening, *values), 1 + (self.app.size.width < 30 * len(values) + 14))

    def _surroundings(self, metric: Metric, step: int) -> list[Flow]:
        run, height = self.run, self.app.size.height
        if height < 12:
            return []
        others = (each for each in self.session.metrics(run) if each is not metric)
        return [
            Flow(key_values_at(others, step), 1 if height < 20 else 2),
            Flow(events_at(run, step)),
            remark(meaning(metric), int(height >= 16)),
        ]

    def _caption(self, metric: Metric, whole: Steps) -> str:
        parts = (
            self._zoom.caption(whole),
            f"smooth {self._smoothing}" if self._smoothing else "raw",
            "" if self.session.pin_rank(metric) is None else "pinned",
            "following" if self._zoom.cursor is None else "f to follow",
        )
        return " · ".join(filter(None, parts))
