"""The GPUs and the job's use of the machine, with their history."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.store.series import Series
from rlwatch_tui.text.formatting import duration
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, moving
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.charts import ChartGrid
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.table import BLANK_CELL, Column, Content, Entry, Listing, Spark, Table
from rlwatch_tui.views.charts.chart import Chart, Plot, Trace
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.machine import Device, devices, gpu_caveats, job_line

_COLUMNS = (
    Column("", Content.WORD),
    Column("load"),
    Column("memory"),
    Column("power", expendable=2),
    Column("temp", expendable=3),
    Column("", Content.PICTURE, expendable=1, min_width=8),
)
_NO_SAMPLES = "No samples. They come from a job that runs on this machine, or from W&B's file."
_MIN_HEIGHT_FOR_CHARTS = 16


class MachineScreen(ListScreen):
    KEYS = (*moving("device"), BACK, *EVERYWHERE)

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._table = Table()
        self._charts = ChartGrid()
        self._notes = Notes()

    def widgets(self) -> Iterable[Widget]:
        return self._table, self._charts, self._notes

    def names(self) -> list[object]:
        return [device.name for device in devices(self.run.host)]

    def action_enter(self) -> None:
        """The selected device's charts are already shown."""

    def fill(self) -> None:
        host = self.run.host
        height = self.app.size.height
        listed = devices(host)
        selected = self.selected
        times = [step for each in host.samples.values() for step in (each.steps[0], each.last_step)]
        span = Steps(min(times, default=0), max(times, default=1))
        note = ""
        if times:
            opening = "recorded over" if host.is_recorded else "last"
            note = f"{opening} {duration(span.last - span.first)}"
        entries = tuple(_entry(device, span) for device in listed)
        self._table.show(Listing("machine", _COLUMNS, entries, selected, note, _NO_SAMPLES))
        self._charts.display = bool(listed) and height >= _MIN_HEIGHT_FOR_CHARTS
        self._table.share_height(self._charts.display, height)
        gauges = listed[selected].gauges if listed else ()
        self._charts.show(tuple(_chart(gauge.metric, span) for gauge in gauges if gauge.metric))
        self._notes.show(self._sentences(height))

    def _sentences(self, height: int) -> Sentences:
        run = self.run
        notes = []
        if run.host.notice:
            notes.append((run.host.notice, "warning"))
        notes += [(caveat, "") for caveat in gpu_caveats(run.host)]
        # The job's command gives way to those in a low pane.
        if run.job and (height >= _MIN_HEIGHT_FOR_CHARTS or not notes):
            notes.append((job_line(run.job), "dim"))
        return Sentences(tuple(notes), max(len(notes), 1))


def _entry(device: Device, span: Steps) -> Entry:
    load, memory, *rest = device.gauges
    # Only a GPU has power and temperature.
    texts = [gauge.text for gauge in rest] if len(rest) > 1 else ["", ""]
    cells = ((text, "") for text in (device.name, load.text, memory.text, *texts))
    return Entry((*cells, Spark(load.metric, span) if load.metric else BLANK_CELL))


def _chart(metric: Metric, span: Steps) -> Chart:
    """Its axis counts from the first sample, in the unit that keeps the labels short."""
    length = span.last - span.first
    unit, name = (60, "minutes") if length > 3600 else (1, "seconds")
    series = Series()
    for second, value in zip(*metric.series.columns_from(0), strict=True):
        series.put((second - span.first) // unit, value)
    trace = Trace(metric._replace(series=series.view()))
    plot = Plot((trace,), Steps(0, length // unit), log=False, from_zero=True)
    return Chart(plot, caption=name)
