"""What the callback costs a row: `python -m tests.benchmarks.callback`. Needs transformers."""

import tempfile
import timeit
from types import SimpleNamespace

from rlwatch_tui.callback import LiveLog

ROWS = 10_000

with tempfile.TemporaryDirectory() as folder:
    callback, args = LiveLog(), SimpleNamespace(output_dir=folder)
    state = SimpleNamespace(is_world_process_zero=True, global_step=1)
    logs = {f"rewards/metric_{index}/mean": 1 / (index + 3) for index in range(30)}
    seconds = timeit.timeit(lambda: callback.on_log(args, state, None, logs=logs), number=ROWS)
    print(f"{seconds / ROWS * 1000:.3f} ms a row of {len(logs)} metrics")
