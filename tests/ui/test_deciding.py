"""The screens that say what to run next: settings, the sweep, prompts, search and the report."""

import re

import pytest

from tests.support.completions import write_log, write_parquet
from tests.support.runs import changed, dead, healthy
from tests.support.screen import watching

pytestmark = pytest.mark.thorough

RUNS = {
    "a": (0.0, {"seed": 1, "beta": 0.1, "generation_kwargs": {"temperature": 0.7}}),
    "b": (0.4, {"seed": 2, "beta": 0.1, "generation_kwargs": {"temperature": 0.7}}),
    "c": (0.3, {"seed": 1, "beta": 0.02, "generation_kwargs": {"temperature": 0.9}}),
}


@pytest.fixture
def sweep(tmp_path):
    for name, (by, settings) in RUNS.items():
        rows = changed(healthy(200), 1, reward=lambda row, by=by: row["reward"] + by)
        write_log(tmp_path / "sweep" / name, rows, output_dir=name, top_k=5, **settings)
    return tmp_path / "sweep"


@pytest.fixture
def prompted(tmp_path):
    write_log(tmp_path, healthy(30))
    for step in range(1, 31):
        batch = {f"once {step}": [0, 1], "[b]hard": [0, 0], "easy": [1, step > 1]}
        write_parquet(tmp_path, step, batch)
    return tmp_path


def order(screen):
    return "".join(re.findall(r"│.. ok +(\w)", screen.text()))


async def test_settings_come_in_order_of_importance_and_can_be_searched(recorded):
    async with watching(recorded("healthy")) as screen:
        await screen.press("s")
        assert "▸ learning_rate 5e-5 │ │ beta 0.04 │ │ temperature 1" in screen.words()
        await screen.press("slash", *"adam_eps")
        assert "adam_epsilon = 1e-8" in screen.words()


async def test_settings_say_how_to_log_them_and_what_a_resume_changed(tmp_path):
    async with watching(write_log(tmp_path, healthy(9)[:5])) as screen:
        await screen.press("s")
        assert "No settings are logged" in screen.words()
        write_log(tmp_path, healthy(9)[5:7], beta=0.1)
        write_log(tmp_path, healthy(9)[7:], beta=0.0)
        await screen.sees("◆ beta 0 was 0.1 before step 8")


async def test_any_column_sorts_and_seeds_group(sweep):
    async with watching(sweep) as screen:
        assert "b leads" in screen.words()
        assert "╭ reward" in screen.words()
        for keys, wanted in ((">>>", "bca"), ("i", "acb"), (">>", "cba"), ("<<<<i", "cba")):
            await screen.press(*keys)
            assert order(screen) == wanted, keys
        await screen.press("=")
        assert order(screen) == "ca"
        assert re.search(r"a \+1 200 0.9\d ±0.20", screen.words())
        assert "No clear winner" in screen.words()


async def test_the_table_of_runs_leads_to_the_selected_runs_machine(sweep):
    async with watching(sweep) as screen:
        await screen.press("m")
        await screen.sees("No samples.")
        assert "file." in screen.words()


async def test_marked_runs_show_only_what_differs(sweep):
    async with watching(sweep) as screen:
        await screen.press("s")
        assert "generation_kwargs.temperature 0.7 0.7 0.9" in screen.words()
        assert not re.search("output_dir|top_k", screen.words())
        await screen.press("tab")
        assert "setting b c a" in screen.words()
        await screen.press("escape", "space", "j", "s")
        assert "setting a b │ │▸ seed 1 2 │ │ │" in screen.words()


async def test_prompts_stay_live_and_open_their_completions(prompted):
    async with watching(prompted) as screen:
        await screen.press("p")
        await screen.sees("▸ [b]hard 30 100% 100% – 0 too hard │ │ easy 30 97% – 97%")
        await screen.press("enter")
        await screen.sees("one prompt from step 1 to 20, seen at 30 steps")
        assert "step 2: [b]hard" in screen.words()
        assert "easy" not in screen.words()
        await screen.press("colon", *"25", "enter")
        await screen.sees("one prompt from step 25 to 30")
        await screen.press("escape", "G")
        assert "▸ once 30" in screen.words()
        write_parquet(prompted, 31, {"[b]hard": [0, 1]})
        write_log(prompted, healthy(31)[30:])
        await screen.sees("0 of 32 prompts always tied")
        assert "▸ once 30" in screen.words()


async def test_prompts_say_how_to_log_completions_and_name_damage(recorded):
    async with watching(recorded("healthy")) as screen:
        await screen.press("p", "enter", "j")
        await screen.sees("log_completions=True")
    folder = recorded("reward-dies")
    (folder / "completions/completions_00137.parquet").write_bytes(b"PAR1")
    async with watching(folder, size=(200, 24)) as screen:
        await screen.press("p")
        await screen.sees("completions_00137.parquet: half-written")
        assert "prompts of 6 steps" in screen.words()


async def test_search_goes_through_the_steps_and_round(prompted):
    async with watching(prompted) as screen:
        await screen.press("c")
        await screen.sees("completions at step 30")
        await screen.press("slash", *"ONCE 2", "enter")
        await screen.sees("prompt at step 2 ")
        for key, step in (("n", 20), ("n", 21), ("N", 20), ("N", 2), ("N", 29)):
            await screen.press(key)
            await screen.sees(f"prompt at step {step} ")
        await screen.press("slash", *"q!", "enter")
        await screen.sees("not found at any step")
        await screen.press("escape", "colon", "7", "enter")
        await screen.sees("completions at step 7 ")
        assert "not found" not in screen.words()


async def test_the_report_key_writes_outside_the_run_and_over_nothing(tmp_path, monkeypatch):
    folder, home = write_log(tmp_path / "my run", dead(healthy(60), 20)), tmp_path / "home"
    home.mkdir()
    (home / "rlwatch-my-run-60.html").write_text("mine")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(folder)
    async with watching(folder) as screen:
        await screen.press("e")
        await screen.sees("Wrote the report")
    assert [path.name for path in folder.iterdir()] == ["rlwatch.jsonl"]
    assert (home / "rlwatch-my-run-60.html").read_text() == "mine"
    assert "<h1>my run</h1>" in (home / "rlwatch-my-run-60-2.html").read_text()


async def test_the_report_key_covers_a_sweep(sweep, monkeypatch):
    monkeypatch.chdir(sweep)
    async with watching(sweep) as screen:
        await screen.press("e")
        await screen.sees("Wrote the report")
    assert "b leads" in (sweep / "rlwatch-3-runs.html").read_text()


@pytest.mark.parametrize("keys", [["s"], ["p"], ["p", "enter"], ["c", "slash", "a", "enter"], []])
async def test_tiny_panes_do_no_harm(keys, prompted):
    write_log(prompted.with_name(f"{prompted.name}-other"), healthy(5), beta=1)
    async with watching(prompted, prompted.with_name(f"{prompted.name}-other")) as screen:
        await screen.press(*keys)
        for size in ((40, 20), (80, 8), (23, 5), (5, 2), (1, 1), (160, 48)):
            await screen.resize(*size)
            await screen.press("down")
        assert screen.app.is_running
