"""One metric, large, with a cursor."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, FAR, FIND, X_AXIS, Key, up_and_down
from rlwatch_tui.ui.readings import events_at, exact_value, key_values_at
from rlwatch_tui.ui.screens.base import BaseScreen, moved
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.charts import OneChart
from rlwatch_tui.ui.widgets.notes import Flow, Item, Readout, remark
from rlwatch_tui.ui.widgets.prompt import step_prompt
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Chart, Plot, Trace
from rlwatch_tui.views.charts.columns import Steps, reduce, scale_for
from rlwatch_tui.views.charts.spans import Zoom, recent_window, whole_run
from rlwatch_tui.views.charts.traces import marks_for, overlaid, with_evaluation
from rlwatch_tui.views.metrics import meaning

# For each level of smoothing, the columns of dots that it takes in to either side.
_SMOOTHING_REACH = (0, 1, 3, 6, 12, 24)
_MIN_HEIGHT_FOR_OTHER_VALUES = 12
_MIN_HEIGHT_FOR_MEANING = 16
_MIN_HEIGHT_FOR_TWO_LINES = 20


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
            "< >",
            {
                "less_than_sign,H,shift+left,pageup": "pan(-1)",
                "greater_than_sign,shift+right,pagedown": "pan(1)",
            },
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
            "^ V",
            {"V,P": "peak(-1)", "circumflex_accent": "peak(1)"},
            "Jump to the highest or lowest value in view",
            ("^", "peak"),
            ("Jump to the lowest value", "Jump to the peak"),
        ),
        Key(
            "n N",
            {"N": "alert(-1)", "n": "alert(1)"},
            "Jump to the next or previous alert",
            ("n", "alert"),
            ("Previous alert", "Next alert"),
        ),
        Key(":", {"colon": "ask_step"}, "Type a step to jump to", (":", "step")),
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
            "] [",
            {"left_square_bracket,S": "smooth(-1)", "right_square_bracket": "smooth(1)"},
            "Smooth more or less",
            names=("Smooth less", "Smooth more"),
        ),
        up_and_down("metric"),
        Key("Space", {"space": "pin"}, "Pin this metric to the overview, or unpin it"),
        FIND,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._key = place.metric
        self._zoom = Zoom(place.step)
        # None leaves the choice of scale to the data.
        self._log: bool | None = None
        self._smoothing = 2
        self._prompt = step_prompt()
        self._above = Readout()
        self._chart = OneChart()
        self._below = Readout()

    def widgets(self) -> Iterable[Widget]:
        return self._prompt, self._above, self._chart, self._below

    def here(self) -> Place:
        metric = self._metric()
        step = metric.series.steps[self._zoom.row(metric.series)] if metric else None
        return self.place._replace(metric=self._key, step=step)

    def _metric(self) -> Metric | None:
        metrics = self.run.metrics
        if not metrics:
            return None
        return next((metric for metric in metrics if metric.key == self._key), metrics[0])

    def _whole(self) -> Steps:
        return whole_run(metric for run in self.runs_here for metric in run.metrics)

    def action_move(self, by: int) -> None:
        keys = [metric.key for metric in self.session.metrics(self.run)]
        if metric := self._metric():
            self._key = keys[moved(keys.index(metric.key), by, len(keys))]
            self._log = None
            self.update()

    def action_cursor(self, direction: int) -> None:
        first, last = self._zoom.steps(self._whole())
        # The value axis takes about eight cells.
        steps_per_cell = (last - first) / max(self.app.size.width - 8, 1)
        self._move(direction, steps_per_cell)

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
        if not self.run.metrics:
            return
        if self._zoom.span:
            self._zoom = Zoom(self._zoom.cursor)
        else:
            first, last = recent_window(self.run.metrics).steps
            self._zoom = Zoom(None, last - first or None)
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
        self._smoothing = moved(self._smoothing, by, len(_SMOOTHING_REACH))
        self.update()

    def action_pin(self) -> None:
        if metric := self._metric():
            self.session.toggle_pin(metric)
            self.update()

    def action_ask_step(self) -> None:
        """The prompt takes the place of the values at the cursor."""
        self._above.display = False
        self._prompt.open()

    def _close_prompt(self) -> None:
        self._above.display = True
        self._prompt.close()

    def action_back(self) -> None:
        if self._prompt.display:
            self._close_prompt()
        else:
            super().action_back()

    def submitted(self, text: str) -> None:
        self._close_prompt()
        if digits := text.replace(",", ""):
            self._jump(int(digits))

    def clicked(self, panel: Widget, index: int) -> None:
        self._jump(index)

    def scrolled(self, by: int) -> None:
        self.action_zoom(2.0**by)

    def fill(self) -> None:
        run = self.run
        metric = self._metric()
        self._chart.display = metric is not None
        self._below.display = metric is not None
        if metric is None:
            self._above.show([remark(run.verdict.summary)])
            return
        unit = self.unit
        if self.place.others:
            traces = overlaid(self.runs_here, metric, unit)
        else:
            traces = with_evaluation(run, metric, unit)
        whole = self._whole()
        plot = Plot(
            traces,
            self._zoom.steps(whole),
            log=self._log,
            smoothing=_SMOOTHING_REACH[self._smoothing],
            raw=not self.place.others,
            unit=unit,
        )
        step = metric.series.steps[self._zoom.row(metric.series)]
        caption = self._caption(metric, whole)
        marks = marks_for(run, metric)
        self._chart.show(Chart(plot, marks, selected=True, caption=caption, cursor=step))
        self._above.show([self._exact_values(traces, step)])
        self._below.show(self._surroundings(metric, step))

    def _exact_values(self, traces: tuple[Trace, ...], step: int) -> Flow:
        opening: Item = (("step ", "dim"), (f"{step:,}", "strong"))
        values = [exact_value(trace, step) for trace in traces]
        # By typical widths, so that the chart does not jump as the values change.
        fits_one_line = self.app.size.width >= 14 + 30 * len(values)
        return Flow((opening, *values), 1 if fits_one_line else 2)

    def _surroundings(self, metric: Metric, step: int) -> list[Flow]:
        run = self.run
        height = self.app.size.height
        if height < _MIN_HEIGHT_FOR_OTHER_VALUES:
            return []
        others = (each for each in self.session.metrics(run) if each is not metric)
        lines = 2 if height >= _MIN_HEIGHT_FOR_TWO_LINES else 1
        flows = [Flow(key_values_at(others, step), lines), Flow(events_at(run, step))]
        if height >= _MIN_HEIGHT_FOR_MEANING:
            flows.append(remark(meaning(metric)))
        return flows

    def _caption(self, metric: Metric, whole: Steps) -> str:
        parts = [self._zoom.caption(whole)]
        parts.append(f"smooth {self._smoothing}" if self._smoothing else "raw")
        if self.session.pin_rank(metric) is not None:
            parts.append("pinned")
        parts.append("following" if self._zoom.cursor is None else "f to follow")
        return labels.dotted(parts)
