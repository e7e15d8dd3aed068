import math

import pytest

from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.store import Store


def filled(steps, **more):
    store = Store()
    for step in steps:
        store.add(step, {"reward": step / 10, **more})
    store.take_change()
    return store


def test_rows_of_one_step_are_merged():
    store = filled([1, 2])
    store.add(2, {"eval_reward": 0.7})
    assert dict(store.view().rows()) == {1: {"reward": 0.1}, 2: {"reward": 0.2, "eval_reward": 0.7}}


def test_a_row_that_goes_back_replaces_the_run_from_there():
    store = filled(range(1, 6), kl=1.0)
    store.add(3, {"reward": 9.0})
    assert [step for step, _ in store.view().rows()] == [1, 2, 3]
    assert dict(store.view().rows())[3] == {"reward": 9.0}
    assert store.take_change() == 3


def test_a_late_evaluation_takes_nothing_away():
    store = filled(range(1, 6), epoch=1.0)
    store.add(3, {"eval_reward": 0.5, "epoch": 0.5})
    assert store.last_step == 5
    assert len(store.series["epoch"]) == 5
    assert store.series["eval_reward"].at(3) == 0.5


def test_a_view_never_changes():
    store = filled(range(1, 6))
    view = store.series["reward"].view()
    store.add(6, {"reward": 0.6})
    store.add(2, {"reward": -1.0})
    assert list(view.latest(10).values) == [0.1, 0.2, 0.3, 0.4, 0.5]


def test_replacing_reports_only_the_first_real_difference():
    store, other = filled(range(1, 9), loss=math.nan), filled(range(1, 9), loss=math.nan)
    store.replace(other)
    assert store.take_change() == math.inf
    other.add(6, {"reward": 5.0, "loss": math.nan})
    store.replace(other)
    assert (store.take_change(), store.last_step) == (6, 6)


def test_windows_leave_out_what_is_not_finite():
    store = Store()
    for step, value in enumerate([1.0, math.nan, 3.0, math.inf]):
        store.add(step, {"kl": value})
    window = store.series["kl"].latest(4)
    assert (list(window.steps), window.mean) == ([0, 2], 2.0)


def test_window_statistics():
    window = Window(range(5), [1.0, 2.0, 3.0, 4.0, 100.0])
    assert (window.mean, window.median) == (22, 3)
    assert window.robust_deviation == pytest.approx(1.4826)
