"""Charts by steps, time or tokens."""

import math

import pytest

from rlwatch_tui.runs.snapshot import Metric, Progress, Snapshot
from rlwatch_tui.store.series import Series
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.views.charts.chart import Plot
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.fit import fit
from rlwatch_tui.views.charts.spending import spent
from rlwatch_tui.views.charts.traces import overlaid
from rlwatch_tui.views.charts.x_axis import Unit, XAxis
from tests.support.runs import write_state
from tests.support.screen import watching


def series_of(value, steps=range(1, 101)):
    series = Series()
    for step in steps:
        series.put(step, value(step))
    return series.view()


def run_with(*metrics, clocks=()):
    reward = Metric("reward", "reward", series_of(lambda step: float(step == 50)), Role.REWARD)
    return Snapshot("run", None, metrics=(reward, *metrics), progress=Progress(clocks=clocks))


def tokens(value, key="num_tokens", **options):
    return Metric(key, key, series_of(value, **options))


async def test_x_goes_round_the_units_on_every_screen_with_charts(recorded):
    async with watching(recorded("kl-blowup")) as screen:
        await screen.press("x")
        assert "by time" in screen.words()
        assert "┬5s" in screen.text()
        await screen.press("r", "x")
        assert "by tokens" in screen.words()
        await screen.press("enter")
        assert "┬20k" in screen.text()
        await screen.press("x")
        assert "┬100" in screen.text()


async def test_x_skips_what_the_run_does_not_log(tmp_path):
    rows = [{"step": step, "reward": 0.5, "num_tokens": step * 1e5} for step in range(1, 50)]
    async with watching(write_state(tmp_path / "log", rows)) as screen:
        await screen.press("x")
        assert "by tokens" in screen.words()
        assert "┬2M" in screen.text()


def test_each_overlaid_run_is_placed_by_its_own_tokens_and_keeps_its_spike():
    runs = [run_with(tokens(lambda step: step**2)), run_with(tokens(lambda step: step * 50))]
    traces = overlaid(runs, runs[0].metrics[0], Unit.TOKENS)
    fitted = fit(Plot(traces, Steps(1, 100), unit=Unit.TOKENS), 41)
    assert [each.columns[-1].x for each in fitted.reduced] == [40, 20]
    assert [[c.x for c in each.columns if c.high] for each in fitted.reduced] == [[10], [10]]
    assert [sum(c.rows for c in each.columns) for each in fitted.reduced] == [100, 100]


def test_a_chart_by_time_keeps_every_row_when_the_clock_stands_still():
    run = run_with(clocks=((series_of(lambda step: step // 10), math.inf),))
    (trace,) = overlaid([run], run.metrics[0], Unit.TIME)
    columns = fit(Plot((trace,), Steps(1, 100), unit=Unit.TIME), 61).reduced[0].columns
    assert [column.x for column in columns] == list(range(0, 61, 6))
    assert sum(column.rows for column in columns) == 100


def test_time_leaves_out_the_wait_before_a_resume_and_the_steps_that_were_redone():
    first = series_of(lambda step: 1000.0 + 2 * step, range(1, 71))
    second = series_of(lambda step: 90_000.0 + 4 * step, range(51, 101))
    time = spent(run_with(clocks=((first, 51), (second, math.inf))), Unit.TIME)
    assert (time.at(1), time.at(50), time.at(100)) == (0, 98, 298)


def test_step_times_stand_in_for_a_clock_that_covers_little_of_the_run():
    clocks = ((series_of(float, range(80, 101)), math.inf),)
    assert spent(run_with(clocks=clocks), Unit.TIME) is None
    each = Metric("t", "t", series_of(lambda _: 3.0, range(5, 101, 5)), Role.STEP_TIME)
    assert spent(run_with(each, clocks=clocks), Unit.TIME).at(100) == 300


@pytest.mark.parametrize(
    ("metric", "total"),
    [
        (tokens(lambda step: 10 * (step % 60)), 990),
        (tokens(lambda step: math.nan if step == 7 else step), 100),
        (tokens(lambda _: 7, "perf/total_num_tokens"), 700),
        (tokens(lambda _: 0), None),
        (tokens(lambda step: step * 1e300), None),
        (tokens(lambda _: math.nan), None),
    ],
)
def test_tokens_never_fall_and_a_useless_count_is_no_axis(metric, total):
    series = spent(run_with(metric), Unit.TOKENS)
    assert (series and series.last_value) == total


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (XAxis(0, 6000, Unit.TIME), ["0s", "30m", "1h", "1h30m"]),
        (XAxis(0, 300_000, Unit.TIME), ["0s", "1d", "2d", "3d"]),
        (XAxis(0, 1.6e6, Unit.TOKENS), ["0", "500k", "1M", "1.5M"]),
        (XAxis(0, 1600), ["0", "500", "1,000", "1,500"]),
    ],
)
def test_labels_are_round_in_their_unit(axis, labels):
    assert [label for _, label in axis.ticks(5)] == labels
