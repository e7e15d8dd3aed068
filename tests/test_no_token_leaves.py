"""A run with tokens in every place that a log can hold text, seen through every way out."""

import json
import os
from itertools import count

import pytest

from rlwatch_tui.text.debug_log import failure
from tests.support.completions import write_log, write_verl
from tests.support.logs import as_json_lines
from tests.support.runs import healthy
from tests.support.screen import watching
from tests.support.waiting import wait_until

# Short, so that it shows a token that was cut before it was masked.
SIGN = "Zq7"
TOKEN = "hf_" + SIGN * 12
VALUE = SIGN * 5
TEXT = f"\x1b[32m{TOKEN}\x1b[0m ?t%3D{TOKEN} {json.dumps(json.dumps({'api_key': VALUE}))}"
CRASH = f"""Traceback (most recent call last):
  File "train.py", line 3, in <module>
    trainer.train()
subprocess.CalledProcessError: Command '['judge', '--api_key', '{VALUE}']' failed
"""
PRINTED = f"""{TEXT}
['judge',
 '--api_key',
 '{VALUE}']
-----BEGIN PRIVATE KEY-----
{VALUE}
{VALUE}
-----END PRIVATE KEY-----
"""
ROWS = [
    {**row, f"rewards/{TOKEN}/mean": 0.0, f"judge/{TOKEN}a": 1.0, f"judge/{TOKEN}b": 2.0}
    for row in healthy(60)
]


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "sweep" / f"lr=1,hub_token={VALUE}"
    write_log(folder, ROWS, run_name=TOKEN, **{TOKEN: 1})
    write_verl(folder, 1, {TEXT: [0, 1]})
    rows = "".join(f"{row}\n" for row in ROWS)
    (folder / "train.log").write_text(rows + PRINTED + CRASH)
    for path in folder.rglob("*"):
        os.utime(path, (1.7e9, 1.7e9))
    write_log(folder.parent / "other", healthy(60), run_name="other", **{TOKEN: 2})
    return folder


def without_paths(text, run):
    """The JSON field that holds the run's own path is left exact."""
    return text.replace(f'"path": "{run}"', "")


@pytest.mark.parametrize(
    "words",
    [
        "check",
        "check --json",
        "check --markdown",
        "status",
        "export",
        "export --format jsonl",
        "export --prompts",
        "export --completions",
        "export --completions --format jsonl",
        "export --prompts --format jsonl",
    ],
)
def test_the_commands(run, rlwatch, words):
    outputs = [rlwatch(*words.split(), path) for path in (run, run.parent)]
    text = "".join(each.stdout + each.stderr for each in outputs)
    assert "masked]" in text
    assert SIGN not in without_paths(text, run)


def test_the_page(run, rlwatch, tmp_path):
    for path in (run, run.parent):
        rlwatch("check", path, "--html", tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text()
        assert "CalledProcessError" in page
        assert SIGN not in page


def test_keys_that_differ_only_in_a_token_keep_their_own_columns(run, rlwatch):
    row = json.loads(rlwatch("export", run, "--format", "jsonl").stdout.splitlines()[0])
    assert (row["judge/[masked]"], row["judge/[masked]#2"]) == (1.0, 2.0)


def test_errors_and_notices(rlwatch, tmp_path):
    table = tmp_path / "log.csv"
    table.write_text(f"step,reward\n1,0.5\n2,1{TOKEN}\n3,0.6\n")
    for words in ([table], [tmp_path / TOKEN], [f"--{TOKEN}"]):
        done = rlwatch("check", *words)
        assert SIGN not in done.stdout + done.stderr


def test_follow_its_pushes_and_its_command(follow, webhook, tmp_path):
    folder = tmp_path / f"hub_token={VALUE}"
    command = f"cat >given; env | grep ^RLWATCH_ >>given; echo {TOKEN} {'x' * 280}; exit 1"
    options = ("--notify", webhook.url, "--on-alert", command, "--json")
    environment = {**os.environ, "RLWATCH_DEBUG": str(tmp_path / "debug")}
    process = follow(folder, *options, cwd=tmp_path, env=environment)
    wait_until(lambda: "waiting for it" in process.output(), describe=process.output)
    write_log(folder, ROWS[:20])
    steps = count(21)

    def has_acted_after_another_step():
        row = {"step": next(steps), "metrics": {"grad_norm": float("nan")}}
        with (folder / "rlwatch.jsonl").open("ab") as file:
            file.write(as_json_lines([row]))
        return "exited with 1" in process.output() and webhook.messages

    wait_until(has_acted_after_another_step, describe=process.output)
    given = (tmp_path / "given").read_text().replace(f"RLWATCH_PATH={folder}", "")
    debugged = (tmp_path / "debug").read_text()
    for text in (process.output(), json.dumps(webhook.messages), given, debugged):
        assert "[masked]" in text
        assert SIGN not in without_paths(text, folder)


def test_a_fault_of_our_own(tmp_path, monkeypatch):
    monkeypatch.setenv("RLWATCH_DEBUG", str(tmp_path / "debug"))
    notice = failure("reading", ValueError(PRINTED))
    for text in (notice, (tmp_path / "debug").read_text()):
        assert "[masked]" in text
        assert SIGN not in text


async def test_the_screens(run):
    loaded = {
        "a": "CalledProcessError",
        "r": "total",
        "c": "answer 0",
        "p": "always",
        "s": "run_name",
        "L": "Traceback",
        "slash": "judge/",
        "X": "cannot be stopped",
    }
    async with watching(run, size=(160, 100)) as screen:
        assert SIGN not in screen.text()
        for key, words in loaded.items():
            await screen.press(key)
            await screen.sees(words)
            assert SIGN not in screen.text()
            await screen.press("escape")
    async with watching(run.parent, size=(160, 40)) as screen:
        await screen.sees("[masked]")
        assert SIGN not in screen.text()
