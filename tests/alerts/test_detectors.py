import random

import pytest

from rlwatch_tui.stats.share import share_lower_bound, streak_chance
from rlwatch_tui.stats.shift import level_shift
from rlwatch_tui.stats.spike import spike
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window


def window(values, every=1):
    values = list(values)
    return Window(range(every, every * len(values) + 1, every), values)


def noise(rows, seed=0, deviation=0.1):
    rng = random.Random(seed)
    return [rng.gauss(0, deviation) for _ in range(rows)]


def test_noise_alone_is_rarely_a_trend():
    trends = [trend(window(noise(120, seed))) for seed in range(300)]
    assert sum(each.rose or each.fell for each in trends) <= 3


@pytest.mark.parametrize("shape", [lambda n: n / 600, lambda n: n > 2, lambda n: 0.2 * (n > 100)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_slow_an_early_and_a_late_change_are_all_trends(shape, sign):
    found = trend(window(sign * (shape(n) + value) for n, value in enumerate(noise(200))))
    assert (found.rose, found.fell) == (sign > 0, sign < 0)


def test_rounding_is_no_change():
    values = window([4.1] * 3 + [4.1000001] * 3)
    assert abs(trend(values).z) < 1 > abs(level_shift(values[:3], values[3:]).z)


def test_a_shift_is_dated_and_one_wild_row_is_none():
    values = window(value + (n >= 60) for n, value in enumerate(noise(80)))
    shift = level_shift(values[:40], values[-10:])
    assert (shift.rose, shift.onset_in(values)) == (True, 61)
    assert not level_shift(values[:40], window([0] * 9 + [1000])).rose


def test_a_spike_must_clear_the_metrics_own_swings():
    calm, wild = window([1, 1.1, 0.9] * 10), window([0.01, 1, 30] * 10)
    assert (round(spike(31, 50, calm, 8).ratio), spike(31, 50, wild, 8)) == (50, None)


def test_averaged_rows_are_more_evidence_than_single_groups():
    assert (
        share_lower_bound(window([1] * 5), 3.5)
        < 0.5
        < 0.8
        < share_lower_bound(window([1] * 5, 10), 3.5)
    )
    assert streak_chance(window([0.4, 0.6] * 20), 5) < 1e-8 < streak_chance(window([0, 1] * 20), 5)
