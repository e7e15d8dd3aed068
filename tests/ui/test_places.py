"""Every screen is reached by what the bar shows, and each letter means one thing."""

from importlib import import_module

import pytest

from rlwatch_tui.ui.keys import PLACES, SCREENS
from rlwatch_tui.ui.places import AREAS
from tests.support.agents import write_agent_run
from tests.support.screen import watching

NAMES = [name for area in AREAS for name in (*area.screens, *area.others) if name != "find"]


def bar(screen):
    return screen.text().splitlines()[1]


@pytest.mark.parametrize("size", [(80, 24), (40, 12)])
async def test_each_digit_goes_through_the_screens_of_its_place(recorded, size):
    async with watching(recorded("kl-blowup"), recorded("healthy"), size=size) as screen:
        await screen.sees("2 runs")
        for area in AREAS:
            seen = set()
            for _ in area.tabs:
                await screen.press(area.digit)
                seen.add(screen.pilot.app.screen.screen_name)
            assert seen == set(area.screens)
        assert len(screen.pilot.app.screen_stack) == 2


@pytest.mark.parametrize("name", NAMES)
def test_no_screen_gives_a_places_key_another_meaning(name):
    module = import_module(f"rlwatch_tui.ui.screens.{name}")
    keys = getattr(module, f"{name.title()}Screen").KEYS
    bound = [each for key in keys for names in key.actions for each in names.split(",")]
    assert PLACES in keys
    assert len(bound) == len(set(bound))
    assert name in ("keep", "stop", "report") or all(key in keys for key in SCREENS)


async def test_the_bar_marks_where_the_trouble_is_and_leads_there(tmp_path):
    async with watching(write_agent_run(tmp_path)) as screen:
        await screen.sees("3 Scores!")
        assert "2 Alerts!" in bar(screen)
        assert "5 System!" not in bar(screen)
        await screen.pilot.click(offset=(bar(screen).index("Scores"), 1))
        await screen.sees("▸! swe")


async def test_in_settings_letters_are_keys_until_a_search_is_opened(recorded):
    async with watching(recorded("healthy")) as screen:
        await screen.press("s", "question_mark")
        await screen.sees("the mouse works too")
        await screen.press("escape", "slash", *"beta")
        await screen.sees("find beta")
        await screen.press("enter", "1")
        await screen.sees("↑↓ metric")


async def test_the_overview_leaves_variants_to_the_search_and_has_no_empty_alerts(recorded):
    async with watching(recorded("healthy")) as screen:
        await screen.sees("more in /")
        assert "max length" not in screen.text()
        assert "╭ alerts" not in screen.text()
        await screen.press("slash", "pagedown", "pagedown")
        await screen.sees("completions (")
