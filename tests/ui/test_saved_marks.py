"""Pins and acknowledgements from one launch to the next."""

import subprocess
import sys

import pytest

from rlwatch_tui.config.config import Config
from rlwatch_tui.ui.saved_marks import Acknowledgement, Pin, SavedMarks, marks_path
from tests.support.recorded import FIXTURES
from tests.support.runs import healthy, write_state
from tests.support.screen import watching
from tests.support.waiting import wait_until

SAMPLE = FIXTURES / "marks-version-1.json"
PINNING = """
import sys
from rlwatch_tui.ui import saved_marks
saved = saved_marks.SavedMarks(saved_marks.marks_path())
for n in range(20):
    saved.set(saved_marks.Pin(f"{sys.argv[1]}{n}"), True)
    saved._writer.join()
"""


def save(*marks, wanted=True):
    saved = SavedMarks(marks_path())
    for mark in marks:
        saved.set(mark, wanted)
    wait_until(lambda: not saved._writer.is_alive())
    return saved


def saved_now():
    return list(SavedMarks(marks_path()).marks)


def put(content):
    marks_path().parent.mkdir()
    marks_path().write_bytes(content)


async def test_marks_survive_a_restart_and_so_does_taking_them_back(recorded):
    run = recorded("kl-blowup")
    files = set(run.rglob("*"))
    async with watching(run) as screen:
        await screen.press("slash", *"entropy", "tab", "escape", "a", "space")
    async with watching(run) as screen:
        assert "▸ entropy" in screen.words()
        await screen.press("space", "a")
        assert "✓ CRITICAL kl-explosion" in screen.words()
        await screen.press("space")
    assert saved_now() == []
    assert set(run.rglob("*")) == files


async def test_a_pin_from_the_config_returns(tmp_path):
    log, config = write_state(tmp_path / "log", healthy(50)), Config(pinned=("grad norm",))
    for _ in range(2):
        async with watching(log, config=config) as screen:
            assert "▸ grad norm" in screen.words()
            await screen.press("space", "g")
            assert "▸ reward" in screen.words()


def test_version_1_is_read_and_written_as_in_the_sample():
    marks = [Pin("grad_norm"), Acknowledgement("/runs/kl-blowup", "kl-explosion@167", "critical")]
    assert list(SavedMarks(SAMPLE).marks) == marks
    save(*marks)
    assert marks_path().read_bytes() == SAMPLE.read_bytes()


def test_processes_keep_each_others_marks():
    processes = [subprocess.Popen([sys.executable, "-c", PINNING, name]) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(saved_now()) == 40


def test_a_mark_taken_back_elsewhere_is_not_written_again():
    earlier = save(Pin("a"))
    save(Pin("a"), wanted=False)
    earlier.set(Pin("b"), True)
    wait_until(lambda: saved_now() == [Pin("b")])


def test_the_oldest_acknowledgements_make_room():
    marks = [Acknowledgement("/" + "r" * 4000, f"rule@{n}", "warning") for n in range(40)]
    save(Pin("a"), *marks)
    first, *kept = saved_now()
    assert marks_path().stat().st_size <= 128 * 1024
    assert (first, kept) == (Pin("a"), marks[-32:])


@pytest.mark.parametrize(
    "content",
    [
        *(b"", b"\xff\0", b"[]", SAMPLE.read_bytes()[:60], b'{"version": "1"}'),
        b'{"version": 1, "marks": [7]}',
        b'{"version": 1, "marks": [{"kind": "pin", "key": []}]}',
    ],
)
def test_a_damaged_file_is_told_of_and_replaced(content):
    put(content)
    assert "damaged" in SavedMarks(marks_path()).notice
    assert save(Pin("a")).notice is None
    assert saved_now() == [Pin("a")]


def test_a_newer_file_is_left_alone():
    put(b'{"version": 2}')
    saved = save(Pin("a"))
    assert "newer rlwatch" in saved.notice
    assert Pin("a") in saved.marks
    assert marks_path().read_bytes() == b'{"version": 2}'


async def test_a_folder_that_cannot_be_written_costs_one_line(tmp_path):
    marks_path().parent.touch()
    async with watching(write_state(tmp_path / "log", healthy(50))) as screen:
        await screen.press("j", "space", "j")
        await screen.sees("! Marks are not saved to marks.json: file exists. ╭")
        assert "• KL" in screen.words()
        marks_path().parent.unlink()
        await screen.press("space")
    assert saved_now() == [Pin("kl"), Pin("reward")]
