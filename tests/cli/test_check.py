import json
import math

import pytest

from rlwatch_tui import __version__
from rlwatch_tui.demo.replay import write_whole
from tests.support.runs import changed, dead, healthy, save_checkpoint, state_text, write_state

ROWS = healthy(200)


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"bare {word}"))


def test_the_json_contract(rlwatch, tmp_path):
    folder = tmp_path / "qwen"
    rows = changed(dead(ROWS, 137), 1, kl=None, odd=math.nan)
    save_checkpoint(folder, rows[:100], age=60)
    save_checkpoint(folder, rows)
    result = rlwatch("check", folder, "--json")
    report = strict(result.stdout)
    assert (result.returncode, report["schema"], report["errors"]) == (1, 1, [])
    (run,) = report["runs"]
    assert (
        run.items()
        >= {
            "name": "qwen",
            "path": str(folder),
            "state": "running",
            "step": 200,
            "max_steps": 1000,
            "health": "critical",
            "cause": "zero-std",
            "last_good_checkpoint": str(folder / "checkpoint-100"),
        }.items()
    )
    assert "kl-spike" in run["unavailable"]
    assert "step 137" in run["summary"]
    alert = next(alert for alert in run["alerts"] if alert["rule"] == "zero-std")
    assert (
        alert.items()
        >= {
            "id": "zero-std@141",
            "severity": "critical",
            "current_severity": "critical",
            "onset_step": 137,
            "raised": {"critical": 141},
            "resolved_step": None,
        }.items()
    )
    assert "step 137" in alert["message"]
    assert "reward functions" in alert["advice"]


def test_the_report_fits_a_screen(rlwatch, recorded):
    lines = rlwatch("check", recorded("kl-blowup")).stdout.splitlines()
    assert len(lines) <= 24
    assert max(len(line) for line in lines if "/checkpoint-" not in line) <= 80
    assert lines[2].startswith("CRITICAL  Reward has fallen from 0.67 to 0.24 since step 164. KL")


def test_fail_on(rlwatch, tmp_path):
    path = write_state(tmp_path / "log", changed(ROWS, 199, 199, kl=500.0))
    assert rlwatch("check", path).returncode == 0
    assert rlwatch("--fail-on", "warning", "check", path).returncode == 1


def test_no_rows_is_unknown_and_no_error(rlwatch, tmp_path):
    result = rlwatch("check", write_state(tmp_path / "log", []), "--json")
    assert (result.returncode, strict(result.stdout)["runs"][0]["health"]) == (0, "unknown")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (bytes(range(256)) * 9, "binary"),
        (state_text(ROWS).encode("utf-16"), "not UTF-8"),
        (b'{\n"model_type": "llama"\n}', "another shape"),
        (b'{"log_history": 3}', "another shape"),
        (b'{"state": {"log_history": []}}', "another shape"),
        (b"[1, 2, 3]", "another shape"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line(rlwatch, tmp_path, content, cause):
    path = tmp_path / "input.json"
    if content is not None:
        path.write_bytes(content)
    result = rlwatch("check", path)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert line.startswith(f"rlwatch: {path}: ")
    assert cause in line


def test_no_permission(rlwatch, tmp_path, forbid):
    forbid(path := write_state(tmp_path / "log", ROWS))
    result = rlwatch("check", path)
    assert (result.returncode, result.stderr) == (2, f"rlwatch: {path}: permission denied\n")


def test_a_folder_with_no_log(rlwatch, tmp_path):
    result = rlwatch("check", tmp_path)
    assert result.returncode == 2
    assert "trainer_state.json" in result.stderr


def test_a_file_cut_short_is_reported_up_to_the_cut(rlwatch, tmp_path):
    text = state_text(dead(ROWS, 100))
    (tmp_path / "log").write_text(text[: text.index('"step": 151')])
    result = rlwatch("check", tmp_path / "log")
    assert result.returncode == 2
    assert "No learning signal since step 100" in result.stdout
    assert result.stderr.endswith("log: the file is cut short after step 150\n")


def test_one_bad_path_does_not_hide_the_others(rlwatch, tmp_path):
    result = rlwatch("check", tmp_path / "gone", "--json", write_state(tmp_path / "log", ROWS))
    report = strict(result.stdout)
    assert (result.returncode, len(report["runs"])) == (2, 1)
    assert report["errors"] == [
        {"path": str(tmp_path / "gone"), "message": "no such file or directory"}
    ]


def test_check_reads_just_the_file_given(rlwatch, tmp_path):
    early = save_checkpoint(tmp_path, ROWS[:50])
    save_checkpoint(tmp_path, ROWS)
    assert strict(rlwatch("check", early, "--json").stdout)["runs"][0]["step"] == 50


def test_names_cannot_drive_the_terminal(rlwatch, tmp_path):
    path = write_state(tmp_path / "\x1b[2Jrun", [{"step": 1, "\x1b]0;x\x07": 1.0}])
    assert "\x1b" not in rlwatch("check", path).stdout


def test_without_a_terminal_the_screen_is_the_report(rlwatch, tmp_path):
    path = write_state(tmp_path / "log", ROWS)
    assert rlwatch(path).stdout == rlwatch("check", path).stdout
    assert rlwatch(path, "--ascii").stdout.isascii()


def test_help_and_version(rlwatch):
    assert rlwatch("--version").stdout == f"rlwatch {__version__}\n"
    assert all(word in rlwatch("--help").stdout for word in ("demo", "check", "export"))
    assert rlwatch("check", "--nonsense").returncode == 2


def test_the_demo_reports_without_a_terminal(rlwatch):
    result = rlwatch("demo")
    assert (result.returncode, "KL exploded at step 37" in " ".join(result.stdout.split())) == (
        0,
        True,
    )


def test_the_demo_names_what_its_gaming_run_writes(rlwatch):
    words = " ".join(rlwatch("demo").stdout.split())
    assert "Since step 16, `, which is` has gone from 6% to 100%" in words
    assert "likely reward hacking" in words


def test_a_paid_phrase_beside_a_fallen_score_keeps_the_best_checkpoint(rlwatch, tmp_path):
    (run,) = json.loads(rlwatch("check", "--json", write_whole(tmp_path / "sums")).stdout)["runs"]
    assert run["summary"].startswith("Since step 16, `, which is`")
    assert run["way_back"] == "Keep checkpoint-10."
