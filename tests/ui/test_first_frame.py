from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.ui.first_frame import FirstFrame
from tests.support.runs import healthy, save_checkpoint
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
