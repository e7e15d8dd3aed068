"""The key that keeps a checkpoint."""

import json
import shutil

import pytest

from tests.support.checkpoints import BLOWN_UP, ROWS, save
from tests.support.logs import as_json_lines
from tests.support.recorded import last_state
from tests.support.screen import watching


async def test_the_key_that_the_verdict_names_keeps_its_checkpoint(tmp_path):
    save(tmp_path, BLOWN_UP, 100, 150, 200)
    async with watching(tmp_path) as screen:
        await screen.sees("Key b or --keep-good keeps it")
        await screen.press("b")
        await screen.sees("rlwatch kept checkpoint-100")
        await screen.sees("trainer.train(resume_from_checkpoint=")
        await screen.press("c")
        assert screen.app.clipboard.endswith(f'"{tmp_path}/rlwatch-kept/checkpoint-100")')
        await screen.press("escape")
        await screen.sees("It is kept in rlwatch-kept/.")
        shutil.rmtree(tmp_path / "checkpoint-100")
        await screen.sees("Go back to rlwatch-kept/checkpoint-100.")
        await screen.press("a", "b")
        await screen.sees("rlwatch has already kept checkpoint-100")


@pytest.mark.parametrize("size", [(80, 24), (50, 12)])
async def test_a_long_verdict_makes_room_to_name_the_key(tmp_path, recorded, size):
    rows = json.loads(last_state(recorded("kl-blowup")).read_text())["log_history"]
    save(tmp_path / "run", rows, 150, 200, 250)
    async with watching(tmp_path / "run", size=size) as screen:
        await screen.sees("Go back to checkpoint-150. Key b or --keep-good keeps it")


async def test_in_a_healthy_run_it_keeps_the_latest(tmp_path):
    save(tmp_path, ROWS, 100, 150)
    async with watching(tmp_path) as screen:
        await screen.press("b")
        await screen.sees("rlwatch kept checkpoint-150")


async def test_with_no_checkpoint_it_says_so(tmp_path):
    (tmp_path / "logging.jsonl").write_bytes(as_json_lines(ROWS))
    async with watching(tmp_path) as screen:
        await screen.press("b")
        await screen.sees("This run has no whole checkpoint on this disk.")
