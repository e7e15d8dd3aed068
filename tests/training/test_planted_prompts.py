"""A real run in which three prompts can never be solved and two are free."""

import csv
import io
import re

import pytest

from tests.support.tmux import RLWATCH

pytestmark = pytest.mark.training

IMPOSSIBLE, FREE = {"next c", "next h", "next m"}, {"next e", "next k"}


def test_exactly_the_planted_prompts_head_the_screen(train, pane, rlwatch, tmp_path):
    assert train("--scenario", "planted-prompts", "--steps", 40, "--log-completions").wait(600) == 0
    screen = pane([RLWATCH, tmp_path / "out"])
    screen.wait_for("step 40 / 40")
    screen.press("p")
    screen.wait_for("5 of 16 prompts always tied")
    assert "Left out 4 steps" in screen.words()
    listed = re.findall(r"│. +(next \w) .*?(too hard|too easy)? *│", screen.text())
    wanted = {**dict.fromkeys(IMPOSSIBLE, "too hard"), **dict.fromkeys(FREE, "too easy")}
    assert dict(listed[:5]) == wanted
    assert not any(kind for _, kind in listed[5:])
    rows = list(
        csv.DictReader(io.StringIO(rlwatch("export", "--prompts", tmp_path / "out").stdout))
    )
    assert {row["prompt"] for row in rows if row["tied_at_floor"] == row["groups"]} == IMPOSSIBLE
    assert {row["prompt"] for row in rows if row["tied_at_ceiling"] == row["groups"]} == FREE
    assert sum(int(row["groups"]) for row in rows) == 36 * 8
