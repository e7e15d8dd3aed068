import math
import os
import random

import pytest

from tests.support.logs import as_json_lines
from tests.support.runs import changed, dead, healthy, write_state
from tests.support.screen import watching

KEYS = [
    *"jkhlgGHLJKarcowfysSpPnN19i=tdvz",
    *("space", "tab", "slash", "colon", "comma", "full_stop", "plus", "minus", "question_mark"),
    *("pageup", "pagedown", "backspace", "ctrl+p", *["enter", "escape"] * 4),
]
SIZES = [(80, 24), (160, 48), (80, 8), (40, 20), (23, 5), (5, 2), (1, 1), (64, 15)]
LIVE = changed(dead(healthy(400), 60), 1, rewards__a=lambda row: row["reward"], rewards__b=1.0)
RUNS = {
    "empty": [],
    "one row": LIVE[:1],
    "all NaN": [{**dict.fromkeys(row, math.nan), "step": row["step"]} for row in LIVE[:30]],
}
STEPS = int(os.environ.get("WALK_STEPS", "70"))


@pytest.mark.thorough
@pytest.mark.parametrize("kind", [*RUNS, "live", "sweep"])
async def test_no_keys_or_sizes_make_it_raise(kind, tmp_path, monkeypatch):
    # The palette can write a report.
    monkeypatch.chdir(tmp_path)
    rng = random.Random(kind + os.environ.get("WALK_SEED", ""))
    for name, rows in RUNS.items():
        write_state(tmp_path / name / "trainer_state.json", rows)
    log = tmp_path / "live" / "metrics.jsonl"
    log.parent.mkdir()
    log.touch()
    async with watching(tmp_path if kind == "sweep" else tmp_path / kind) as screen:
        # The palette offers it, and it would end the walk early.
        screen.app.action_quit = lambda: None
        for step in range(STEPS):
            with log.open("ab") as file:
                file.write(as_json_lines(LIVE[step * 2 % 300 :][:2]))
            if rng.random() < 0.15:
                await screen.resize(*rng.choice(SIZES))
            if rng.random() < 0.1:
                await screen.pilot.click(offset=tuple(map(rng.randrange, screen.app.size)))
            await screen.pilot.press(rng.choice(KEYS))
            assert screen.app.is_running
        assert not any(
            "failed" in p.cause for run in screen.app._session.runs for p in run.problems
        )
