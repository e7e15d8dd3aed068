from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.notify.events import Changes
from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.ui.first_frame import FirstFrame
from tests.support.runs import dead, healthy, save_checkpoint
from tests.support.waiting import wait_until


def test_watching_goes_on_if_the_frame_is_never_drawn(tmp_path):
    save_checkpoint(tmp_path, healthy(50))
    monitor = Monitor(RunSet([tmp_path], watching=True))
    first_frame = FirstFrame(monitor)
    with monitor:
        first_frame.wait_for_turn()
        wait_until(lambda: monitor.ready)
        save_checkpoint(tmp_path, healthy(100))
        assert wait_until(lambda: monitor.snapshots[0].step == 100)


def test_the_rows_are_shown_before_they_are_judged_and_are_no_news(tmp_path):
    save_checkpoint(tmp_path, dead(healthy(200), 137))
    monitor, changes, seen = Monitor(RunSet([tmp_path], watching=True)), Changes(), []
    monitor.subscribe(lambda runs: seen.append((runs[0], changes.since_last(runs, monitor.ready))))
    with monitor:
        wait_until(lambda: monitor.ready)
    (first, news), (judged, (change,)) = [each for each in seen if each[0].metrics][:2]
    assert (first.health, first.step, news) == (Health.UNKNOWN, 200, [])
    assert (judged.health, change.on_attach) == (Health.CRITICAL, True)
