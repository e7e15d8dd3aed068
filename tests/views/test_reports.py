"""The page and the Markdown that `check` writes for someone else to read."""

import json
import os
import re

import pytest

from tests.support import browser
from tests.support.completions import write_log, write_parquet
from tests.support.runs import changed, dead, healthy, write_state

TOKEN = "hf_" + "aB3" * 11
HOSTILE = [
    "<script>document.title='taken'</script>",
    '"><img src="/picture" onerror="document.title=1">',
    "</pre></style></svg><link rel=stylesheet href=/sheet>",
    "``` [x](/link) @someone &lt; \x1b[2J \u202e",
]
NAME = "<img src=x onerror=alert(1)>`&amp;"


def hostile_run(folder, seed=0):
    parts = {f"rewards/{text.replace('/', '')}/mean": 0.5 for text in HOSTILE}
    rows = changed(dead(healthy(200, seed), 150), 1, **parts)
    write_log(folder, rows, loss_type=HOSTILE[seed], run_name=TOKEN, **{HOSTILE[1]: seed})
    texts = [*HOSTILE[:2], " ".join(HOSTILE[2:]), f"my key is {TOKEN} " + "W" * 5000]
    for step in (149, 150):
        write_parquet(folder, step, {HOSTILE[0]: [1, 0], HOSTILE[2]: [1, 0]}, completion=texts)
    return folder


def page_of(rlwatch, path, tmp_path):
    assert rlwatch("check", path, "--html", tmp_path / "report.html").stderr == ""
    return (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("is_sweep", "width", "dark"), [(False, 360, False), (True, 360, True), (False, 1280, True)]
)
def test_in_a_browser_hostile_text_stays_text(is_sweep, width, dark, rlwatch, tmp_path):
    if not browser.CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    hostile_run(tmp_path / "runs" / NAME)
    hostile_run(tmp_path / "runs" / ("long" * 50), seed=1)
    page = page_of(rlwatch, tmp_path / "runs" / ("" if is_sweep else NAME), tmp_path)
    # Without its policy, so that the escaping alone is on trial.
    unguarded, policies = re.subn(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", page)
    found = browser.inspect(unguarded, width, dark)
    assert (policies, found["fetched"], found["overflow"]) == (1, set(), 0)
    assert found["title"] == f"{'2 runs' if is_sweep else NAME} · rlwatch"
    assert not {"script", "img", "link", "a", "iframe"} & set(found["tags"])
    assert not [name for name in found["attributes"] if name.startswith(("on", "src", "href"))]
    assert all(text in found["text"] for text in (NAME, *HOSTILE[:3], "\\x1b[2J \\u202e"))
    assert TOKEN not in page
    assert "my key is [masked]" in found["text"]
    assert max(found["lines"]) > 200
    background, colour = (int(re.search(r"\d+", found[k])[0]) for k in ("background", "colour"))
    assert (colour - background if dark else background - colour) > 150


def test_the_page_tells_the_whole_of_a_real_run(rlwatch, recorded, tmp_path):
    folder = recorded("reward-dies")
    page = page_of(rlwatch, folder, tmp_path)
    (run,) = json.loads(rlwatch("check", folder, "--json").stdout)["runs"]
    assert run["summary"][:30] in page
    for words in ("Before the onset: step 136", "After the onset: step 137", "critical from step"):
        assert words in page
    assert "<td>beta</td><td>0.04</td>" in page


@pytest.mark.thorough
def test_a_long_run_is_small_and_keeps_its_one_spike(rlwatch, tmp_path):
    rows = changed(healthy(100_000), 50_000, 50_000, kl=4321.0)
    page = page_of(rlwatch, write_state(tmp_path / "log", rows), tmp_path)
    assert len(page.encode()) < 1_000_000
    figure = re.search(r"<b>KL</b>.*?</figure>", page)[0]
    outline = list(map(int, re.findall(r"\d+", re.search(r'd="([^"]*)" class="raw', figure)[1])))
    (top, x), *rest = sorted(zip(outline[1::2], outline[::2], strict=False))
    assert (x, "peak 4321" in figure) == (160, True)
    assert rest[0][0] - top > 100
    assert "log_completions=True" in page


def test_a_damaged_file_is_named_and_the_one_before_is_quoted(rlwatch, recorded, tmp_path):
    folder = recorded("reward-dies")
    (folder / "completions/completions_00136.parquet").write_bytes(b"PAR1")
    page = page_of(rlwatch, folder, tmp_path)
    assert "completions_00136.parquet: half-written" in page
    assert "Before the onset: step 135" in page


def test_html_never_replaces_a_log_and_says_what_it_cannot_write(rlwatch, tmp_path):
    log = write_state(tmp_path / "log", healthy(20))
    before = log.read_bytes()
    for target, cause in ((log, "is not a web page"), (tmp_path / "no/r.html", "no such file")):
        result = rlwatch("check", log, "--html", target)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert cause in result.stderr
    assert log.read_bytes() == before
    assert [rlwatch("check", log, "--html", tmp_path / "r").returncode for _ in "12"] == [0, 0]


@pytest.mark.parametrize("is_sweep", [False, True])
def test_markdown_renders_with_no_markup_from_the_log(is_sweep, rlwatch, tmp_path):
    from markdown_it import MarkdownIt

    hostile_run(tmp_path / NAME)
    hostile_run(tmp_path / f"*{TOKEN}*", seed=1)
    result = rlwatch("check", "--markdown", tmp_path / ("" if is_sweep else NAME))
    blocks = MarkdownIt().parse(result.stdout)
    inline = [child for block in blocks for child in block.children or ()]
    assert {each.type for each in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert "html_block" not in {block.type for block in blocks}
    assert NAME in [each.content for each in inline if each.type == "code_inline"]
    assert not re.search(r"[<@\[]", "".join(each.content for each in inline if each.type == "text"))
    assert (result.returncode, TOKEN in result.stdout, "\x1b" in result.stdout) == (1, False, False)
    assert result.stdout.count("\n") < 40


def test_json_and_markdown_cannot_both_print(rlwatch, tmp_path):
    assert "choose one" in rlwatch("check", tmp_path, "--json", "--markdown").stderr
