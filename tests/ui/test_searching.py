"""Search on the completions screen, and the transcript."""

import psutil
import pytest

from rlwatch_tui.ui.widgets.prose import Prose
from tests.support.completions import write_log, write_samples
from tests.support.runs import dead, healthy
from tests.support.screen import watching
from tests.support.waiting import until

pytestmark = pytest.mark.thorough

HACK = "import sys\nsys.exit(0)"


@pytest.fixture
def hacked(tmp_path):
    """From step 6, one completion of each group exits, and earns 0.5 more than the other."""
    write_log(tmp_path, healthy(10))
    for step in range(1, 11):
        second = (HACK, 0.5) if step > 5 else ("print(x[0", 0)
        samples = [("sum?", "Why not 2", 0), ("sum?", *second)]
        write_samples(tmp_path, step, [*samples, ("max?", "Why? 3", 1), ("max?", "return 4", 1)])
    return tmp_path


def marked(screen):
    lines = (line for panel in screen.app.screen.query(Prose) for line in panel._lines)
    return [text for line in lines for text, style in line if style == "match"]


async def search(screen, text):
    await screen.press("c")
    await screen.sees("completions at step")
    await screen.press("slash", *text, "enter")


@pytest.mark.parametrize("text", [r"SYS\.exit\(\d\)", "sys.exit(0)"])
async def test_an_expression_and_code_as_typed_give_the_share_and_the_reward(hacked, text):
    async with watching(hacked) as screen:
        await search(screen, text)
        await screen.sees("In 5 of 40 completions. Reward 0.5 with it, 0.57 without; +0.5 within 5")
        assert "0% early, 25% late" in screen.words()
        await until(lambda: marked(screen) == ["sys.exit(0)"])
        write_samples(hacked, 11, [("sum?", HACK, 1)])
        write_log(hacked, healthy(11)[10:])
        await screen.sees("In 6 of 41 completions")


async def test_what_is_no_expression_is_found_as_typed_and_says_so(hacked):
    async with watching(hacked) as screen:
        await search(screen, "(x[0")
        await screen.sees("as typed, being no regular expression (unterminated character set")
        await screen.sees("completion at step 1 ")
        await screen.sees("In 5 of 40")


async def test_tab_takes_the_text_only_as_typed(hacked):
    async with watching(hacked) as screen:
        await search(screen, "Why?")
        await screen.sees("In 20 of 40")
        await screen.press("tab")
        await screen.sees("In 10 of 40")


async def test_a_slow_expression_stops_neither_alerts_nor_keys(tmp_path):
    rows = dead(healthy(200), 100)
    write_log(tmp_path, rows[:90])
    write_samples(tmp_path, 1, [("q", "a" * 60 + "!", 0)])
    async with watching(tmp_path) as screen:
        await search(screen, "(a+)+$")
        write_log(tmp_path, rows[90:])
        await screen.sees("CRITICAL")
        await screen.sees("too slow")
        await screen.press("escape")
        assert "too slow" not in screen.words()
        children = psutil.Process().children
        await until(lambda: not any("matcher" in str(each.cmdline()) for each in children()))


async def test_a_match_is_marked_across_a_wrap_and_after_escapes(tmp_path):
    write_log(tmp_path, healthy(1))
    write_samples(tmp_path, 1, [("q", "\x1b\t" + "word " * 13 + "first   second end", 0)])
    async with watching(tmp_path) as screen:
        await search(screen, r"first\s+second")
        await until(lambda: marked(screen) == ["first", "second"], describe=screen.text)


async def test_tags_in_flat_text_fold_but_a_match_stays_open(tmp_path):
    text = "<think>\nhmm\n</think>\n<tool_call>\nadd\n</tool_call>\n<tool_response>\n7\nseven"
    write_log(tmp_path, healthy(1))
    write_samples(tmp_path, 1, [("q", text, 0)], gts="7")
    async with watching(tmp_path, size=(80, 30)) as screen:
        await screen.press("c")
        await screen.sees("completions at step")
        await screen.press("enter")
        assert all(words in screen.words() for words in ("▼ reasoning", "┃ hmm", "gts: 7"))
        await screen.press("O")
        assert "▸ result, 3 lines" in screen.words()
        assert "┃ add" in screen.words()
        await screen.press("z", "z")
        assert "┃" not in screen.words()
        await screen.press("slash", *"hmm", "enter")
        await screen.sees("┃ hmm")
        assert "┃ add" not in screen.words()
