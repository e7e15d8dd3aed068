import pytest
from rich.cells import cell_len

from rlwatch_tui.config.config import Config
from rlwatch_tui.ui.widgets.panel import Panel
from tests.support.runs import changed, dead, healthy, save_checkpoint, write_state
from tests.support.screen import watching

SIZES = [(80, 24), (160, 48), (80, 8), (40, 20)]
SOLVED = changed(dead(healthy(400), 150, reward=4.1), 180, 180, kl=1124.96)


def has_braille(line):
    return any("⠁" <= char <= "⣿" for char in line)


async def test_the_trouble_is_plain_with_no_key_pressed(tmp_path):
    async with watching(write_state(tmp_path / "log", SOLVED)) as screen:
        for words in (
            "CRITICAL",
            "since step 150",
            "ceiling",
            "╭ tied groups",
            "kl-spike 180 KL 1125",
        ):
            assert words in screen.words()


async def test_the_verdict_and_sparklines_survive_every_resize(tmp_path):
    async with watching(write_state(tmp_path / "log", SOLVED)) as screen:
        for size in [*SIZES, (1, 1), (12, 3), *SIZES]:
            await screen.resize(*size)
            if size in SIZES:
                assert "CRITICAL No learning signal since step 150" in screen.words()
                assert any("tied groups" in line and has_braille(line) for line in screen.lines())
                assert {cell_len(line) for line in screen.lines()} == {size[0]}


async def test_keys_move_between_metrics(tmp_path):
    async with watching(write_state(tmp_path / "log", SOLVED)) as screen:
        for key, name in [
            ("j", "tied groups"),
            ("down", "KL"),
            ("k", "tied groups"),
            ("G", "learning rate"),
        ]:
            await screen.press(key)
            assert f"▸ {name}" in screen.words()
            assert f"╭ {name}" in screen.words()
        await screen.press("g", "up")
        assert "▸ reward" in screen.words()


async def test_one_key_swaps_the_window_and_the_whole_run(tmp_path):
    async with watching(write_state(tmp_path / "log", SOLVED)) as screen:
        await screen.press("j", "j")
        assert "last 100 steps" in screen.words()
        assert "peak 1125" in screen.words()
        await screen.press("w")
        assert "whole run" in screen.words()
        assert "peak 1125" not in screen.words()


async def test_help_opens_and_closes_and_q_quits(tmp_path):
    async with watching(write_state(tmp_path / "log", SOLVED)) as screen:
        await screen.press("question_mark")
        assert "Previous or next metric" in screen.words()
        await screen.press("escape")
        assert "CRITICAL" in screen.words()
        await screen.press("q")
    assert screen.app.return_code == 0


async def test_it_waits_then_follows_then_outlives_damage(tmp_path):
    async with watching(tmp_path / "out") as screen:
        await screen.sees("Waiting for the run")
        save_checkpoint(tmp_path / "out", SOLVED[:100])
        await screen.sees("OK Learning")
        assert "checkpoint <1m old · next save 150" in screen.words()
        assert 'Checkpoints only. For every step: report_to="tensorboard"' in screen.words()
        save_checkpoint(tmp_path / "out", SOLVED[:200]).write_bytes(b"\0\1\2")
        await screen.sees("checkpoint-200/trainer_state.json: binary")
        assert any(map(has_braille, screen.lines()))
        save_checkpoint(tmp_path / "out", SOLVED[:250])
        await screen.sees("CRITICAL")


async def test_an_unreadable_file_says_why(tmp_path):
    (tmp_path / "log").write_text('{\n"a": 1\n}')
    async with watching(tmp_path / "log") as screen:
        assert "Cannot read this" in screen.words()


async def test_a_run_that_is_not_rl_gets_its_charts(tmp_path):
    rows = [{"step": step, "loss": 2 / step, "learning_rate": 1e-5} for step in range(1, 50)]
    async with watching(write_state(tmp_path / "log", rows)) as screen:
        assert "Not an RL run" in screen.words()
        assert "╭ loss" in screen.words()


@pytest.mark.parametrize("name", ["acc[top1]", "r[/x]", "報酬🎉", "\x1b[31mx"])
async def test_names_stay_text(tmp_path, name):
    rows = [{"step": step, name: 1 / step} for step in range(1, 9)]
    async with watching(write_state(tmp_path / "log", rows)) as screen:
        assert name.replace("\x1b", "\\x1b") in screen.words()
        assert {line.rstrip()[-1] for line in screen.lines()[5:-1]} <= set("│╮╯")


async def test_nothing_repaints_without_a_change(tmp_path, monkeypatch):
    async with watching(write_state(tmp_path / "log", SOLVED)) as screen:
        painted = []
        monkeypatch.setattr(Panel, "refresh", lambda self, *_, **__: painted.append(self))
        screen.app._show_latest()
        await screen.press("k")
        assert painted == []


@pytest.mark.parametrize("size", [(80, 24), (40, 36)])
async def test_two_charts_are_reward_and_the_root_of_the_verdict(recorded, size):
    async with watching(recorded("reward-dies"), size=size) as screen:
        assert "╭ reward" in screen.words()
        assert "╭ tied groups" in screen.words()
        assert "╭ KL" not in screen.words()


async def test_advice_that_is_too_long_makes_way_for_the_next(recorded):
    async with watching(recorded("reward-dies")) as screen:
        assert "→ Check" in screen.words()


async def test_known_keys_have_plain_names_and_dull_ones_go_last(recorded):
    config = Config(pinned=("completions/max_length",))
    async with watching(recorded("with-eval"), config=config) as screen:
        assert "▸ max length" in screen.words()
        session = screen.app._session
        names = [metric.label for metric in session.metrics(session.runs[0])]
    assert len(set(names)) == len(names)
    order = ["reward", "brevity std", "eval brevity", "clipped high", "epoch", "tokens"]
    assert [name for name in names if name in order] == order
