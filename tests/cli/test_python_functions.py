"""The three functions give what the commands print, and the page about them is true."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import rlwatch_tui
from tests.support.completions import write_verl
from tests.support.logs import as_json_lines
from tests.support.runs import changed, dead, healthy

PAGE = Path(__file__).parents[2] / "docs/scripts.md"


@pytest.fixture
def log(tmp_path):
    rows = changed(changed(healthy(300), 77, 77, kl=9.0), 201, 202, grad_norm=float("nan"))
    (tmp_path / "log").write_bytes(as_json_lines(rows))
    return tmp_path / "log"


def test_the_pages_examples_run(recorded, rlwatch, tmp_path, monkeypatch, capsys):
    (tmp_path / "outputs").mkdir()
    run = recorded("kl-blowup").rename(tmp_path / "outputs/my-run")
    write_verl(run, 164, {"a prompt": [1]})
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text())), {})
    printed = capsys.readouterr().out
    assert "finished critical Reward has fallen" in printed
    assert printed.count("{'step': ") == 12
    assert f'resume_from_checkpoint="{run}/checkpoint-150"' in printed
    assert "raised critical" in printed
    (command,) = re.findall(r"(?s)```sh\nrlwatch (.*?)```", PAGE.read_text())
    assert json.loads(rlwatch(*shlex.split(command)).stdout)["completion"] == "answer 0 at 164"


def test_they_give_what_the_commands_print(rlwatch, log):
    assert rlwatch_tui.check(log) == json.loads(rlwatch("check", "--json", log).stdout)
    lines = rlwatch("export", log, "--format", "jsonl", "--keys", "kl,grad*").stdout.splitlines()
    assert rlwatch_tui.history(log, keys=["kl", "grad*"]) == list(map(json.loads, lines))


def test_follow_gives_events_as_they_come(tmp_path):
    rows = dead(healthy(140), 60, 90)
    log = tmp_path / "metrics.jsonl"
    log.write_bytes(as_json_lines(rows[:80]))
    events = (e for e in rlwatch_tui.follow(log) if e["alert"]["rule"] == "zero-std")
    assert next(events)["event"] == "raised"
    with log.open("ab") as file:
        file.write(as_json_lines(rows[80:]))
    assert next(events)["event"] == "resolved"


@pytest.mark.parametrize(
    "call",
    [
        lambda log: rlwatch_tui.check(log.with_name("none")),
        lambda log: rlwatch_tui.check("--help"),
        lambda log: rlwatch_tui.check("ssh://"),
        lambda log: rlwatch_tui.history(log, keys="nothing"),
        lambda log: rlwatch_tui.history(log, points=0),
        lambda log: rlwatch_tui.history(log, steps=(9, 1)),
        lambda log: rlwatch_tui.follow(log.with_name("none")),
        lambda log: list(rlwatch_tui.follow(sys.executable)),
    ],
)
def test_bad_input_raises_one_error_and_prints_nothing(log, capsys, call):
    with pytest.raises(rlwatch_tui.InputError):
        call(log)
    assert capsys.readouterr() == ("", "")


def test_importing_the_package_imports_nothing_else():
    code = "import sys; a = set(sys.modules); import rlwatch_tui; print(*sys.modules.keys() - a)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "rlwatch_tui\n"


def test_the_latest_values_are_strict_json(tmp_path):
    rows = changed(healthy(30), 30, reward=0.5, grad_norm=float("nan"))
    (tmp_path / "log").write_bytes(as_json_lines(rows))
    (run,) = rlwatch_tui.check(tmp_path / "log")["runs"]
    assert (run["latest"]["reward"], run["latest"]["grad_norm"]) == (0.5, "NaN")


def test_the_time_left_is_that_of_the_remaining_steps(tmp_path):
    row = "step:{0} - critic/score/mean:0.{0} - actor/grad_norm:0.3 - timing_s/step:60\n"
    bar = "Training Progress:   1%|  | {0}/100 [{0:02}:00<9:00, 60.00s/it]\n"
    (tmp_path / "train.log").write_text("".join((row + bar).format(n) for n in range(1, 21)))
    assert rlwatch_tui.check(tmp_path)["runs"][0]["eta_seconds"] == 80 * 60


@pytest.mark.parametrize(
    ("steps", "wanted"),
    [((5, 7), [5, 6, 7]), ((299, None), [299, 300]), ((None, 1), [1]), ((400, 500), [])],
)
def test_steps_include_both_ends(log, steps, wanted):
    assert [row["step"] for row in rlwatch_tui.history(log, steps=steps)] == wanted


@pytest.mark.parametrize("points", [1, 2, 5, 40, 299, 300, 1000])
def test_points_keep_the_first_nan_and_then_the_extremes(log, points):
    rows = rlwatch_tui.history(log, ["kl", "grad_norm"], points=points)
    steps = [row["step"] for row in rows]
    assert (len(rows), steps) == (min(points, 300), sorted(set(steps)))
    assert 201 in steps
    assert points == 1 or 77 in steps


def test_several_runs_share_the_points(rlwatch, log):
    other = log.with_name("other")
    other.write_bytes(log.read_bytes())
    assert len(rlwatch("export", log, other, "--points", "9").stdout.splitlines()) == 1 + 9


def test_a_misspelt_command_gets_a_hint(rlwatch, log):
    result = rlwatch("chek", log, "--json")
    assert (result.returncode, "did you mean `rlwatch check`?" in result.stderr) == (2, True)
