"""Long runs, made by repeating a real one's calm rows."""

import json
from pathlib import Path

from tests.support.recorded import last_state, unpack
from tests.support.runs import changed, read

SHORT_ROWS = 1445
_METRICS = 23


def source_rows(path, scratch):
    """A state file's rows; by default, those of our solved task with three KL spikes put in."""
    if path:
        return [{**row, "step": step} for step, row in read(Path(path)).data.store.rows()]
    rows = json.loads(last_state(unpack("saturated", scratch)).read_text())["log_history"]
    keys = [key for key in rows[0] if not key.startswith(("clip_ratio/", "step"))][: _METRICS - 1]
    rows = [{**{key: row[key] for key in keys}, "kl": 0.8, "step": row["step"]} for row in rows]
    for step, peak in ((12, 470.0), (18, 1124.96), (127, 872.6)):
        rows = changed(rows, step, step, kl=peak)
    return rows


def stretched(rows, count):
    calm = rows[len(rows) * 2 // 3 :]
    return [
        {
            **(rows[index] if index < len(rows) else calm[index % len(calm)]),
            "step": 10 * (index + 1),
        }
        for index in range(count)
    ]


def save(folder, rows):
    step = rows[-1]["step"]
    path = folder / f"checkpoint-{step}" / "trainer_state.json"
    path.parent.mkdir(parents=True)
    state = {"global_step": step, "log_history": rows, "max_steps": 10**8, "save_steps": 1000}
    with path.open("w") as file:
        json.dump(state, file, indent=2, sort_keys=True)
    return path
