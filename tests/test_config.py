import json

import pytest

from tests.support.runs import changed, dead, healthy, write_state

ROWS = healthy(200)
LONG = """
[[custom]]
name = "too-long"
metric = "length"
above = 900
steps = 20
severity = "critical"
advice = "Look at the prompts."
"""


@pytest.fixture
def check(rlwatch, tmp_path):
    def run(config, rows=ROWS):
        (tmp_path / "my.toml").write_text(config)
        log = write_state(tmp_path / "log", rows)
        result = rlwatch("check", log, "--json", "--config", tmp_path / "my.toml")
        return json.loads(result.stdout)["runs"][0] if result.stdout else result

    return run


def test_mute(check):
    run = check('mute = ["zero-std", "reward-collapse"]', dead(ROWS, 150))
    assert (run["alerts"], run["muted"]) == ([], ["reward-collapse", "zero-std"])


def test_the_report_says_what_is_muted(rlwatch, tmp_path):
    (tmp_path / "my.toml").write_text('mute = "zero-std"')
    result = rlwatch("check", write_state(tmp_path / "log", ROWS), "--config", tmp_path / "my.toml")
    assert "Muted     zero-std" in result.stdout


def test_a_role_given_to_a_key_that_is_not_logged_gets_a_notice(check):
    rows = changed(ROWS, 1, my__score=1.0)
    (notice,) = check('[roles]\nreward = "my/scor"\neval_reward = "my/test"', rows)["notices"]
    assert notice.endswith("the config's reward key my/scor is not logged (is it my/score?)")


def test_a_threshold(check):
    rows = changed(ROWS, 1, completions__clipped_ratio=0.3)
    assert check("", rows)["cause"] is None
    assert check("\ufeff[rules.truncation]\r\nshare = 0.2\r\n", rows)["cause"] == "truncation"


def test_a_key_of_ones_own_in_a_role(check):
    rows = changed(ROWS, 1, my__score=lambda row: row["reward"], reward=None)
    assert check('[roles]\nreward = "my/score"', rows)["summary"].startswith("Learning")


def test_a_rule_of_ones_own_fires_after_its_steps_and_resolves(check):
    rows = changed(ROWS, 50, 60, completions__mean_length=950.0)
    rows = changed(rows, 100, 150, completions__mean_length=950.0)
    (alert,) = (a for a in check(LONG, rows)["alerts"] if a["rule"] == "too-long")
    assert (alert["onset_step"], alert["raised"], alert["resolved_step"]) == (
        100,
        {"critical": 119},
        153,
    )
    assert alert["advice"] == "Look at the prompts."


def test_a_rule_for_a_key_that_is_not_logged_is_unavailable(check):
    assert "too-long" in check(LONG.replace('"length"', '"lenght"'))["unavailable"]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('mute = ["platau"]', "unknown name platau in mute; did you mean plateau?"),
        ("[rules.zero_std]", "unknown key rules.zero_std; did you mean zero-std?"),
        (
            "[rules.zero-std]\nwarn_share = 0.7",
            "rules.zero-std.warn_share; did you mean warning_share?",
        ),
        (
            "[rules.zero-std]\nwarning_share = 80",
            "rules.zero-std.warning_share must be between 0 and 1",
        ),
        ('[rules.stall]\nleast_seconds = "5m"', "rules.stall.least_seconds must be a number"),
        ("[rules.plateau]\nenabled = false", 'write mute = ["plateau"]'),
        ('[roles]\nrewrd = "x"', "roles.rewrd; did you mean reward?"),
        ("[rule.plateau]", "unknown key rule; did you mean rules?"),
        (
            LONG.replace("critical", "crit"),
            "custom.severity cannot be crit; did you mean critical?",
        ),
        (LONG.replace("above = 900", ""), "needs above or below"),
        ('[screen]\nmute = "plateau"', "mute is under [screen]; move it to the top"),
        ('theme = "dark"', "theme belongs under [screen]"),
        ("mute = [plateau]", "invalid TOML"),
    ],
)
def test_a_mistake_is_named(check, config, words):
    result = check(config)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "my.toml: " in line, words in line) == (2, True, True)


def test_the_current_folder_goes_before_the_users(rlwatch, tmp_path, monkeypatch):
    log = write_state(tmp_path / "log", changed(ROWS, 1, completions__clipped_ratio=0.9))
    (tmp_path / "home/rlwatch").mkdir(parents=True)
    (tmp_path / "home/rlwatch/rlwatch.toml").write_text('mute = "truncation"')
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert rlwatch("check", log, "--fail-on", "warning").returncode == 0
    (tmp_path / "rlwatch.toml").write_text("")
    assert rlwatch("check", log, "--fail-on", "warning").returncode == 1
