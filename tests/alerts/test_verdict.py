import math
import re
import shutil

import pytest

from rlwatch_tui.alerts.rules.registry import RULES
from rlwatch_tui.views.labels import unchecked
from tests.support.logs import as_json_lines
from tests.support.runs import changed, dead, healthy, read, save_checkpoint, write_state

ROWS = healthy(300)


def verdict_of(tmp_path, rows):
    return read(write_state(tmp_path / "log", rows)).snapshot.verdict


def test_one_incident_is_one_story(recorded):
    folder = recorded("kl-blowup")
    verdict = read(folder).snapshot.verdict
    assert verdict.cause.rule == "kl-explosion"
    assert {id.split("@")[0] for id in verdict.effects} >= {
        "reward-collapse",
        "entropy-collapse",
        "zero-std",
    }
    assert re.match(
        r"Reward has fallen .* KL exploded at step 164.* rate rose 300x one step before",
        verdict.summary,
    )
    assert verdict.last_good_checkpoint == folder / "checkpoint-150"
    assert verdict.way_back == "Go back to checkpoint-150."
    assert re.fullmatch(
        r"87 steps spent since the onset: 35% of the steps run, about [\d.]+s\.", verdict.cost
    )
    assert "from 5e-5 to 0.015" in verdict.advice[0]
    assert verdict.advice[1:] == ()


def test_an_old_warning_is_not_blamed_for_a_new_disaster(tmp_path):
    rows = changed(dead(ROWS, 280), 1, completions__clipped_ratio=0.7)
    verdict = verdict_of(tmp_path, rows)
    assert verdict.cause.rule == "zero-std"
    assert verdict.summary.endswith("Also, completions hit the length cap.")


def test_a_warning_just_before_is_the_cause_and_health_is_still_the_worst(tmp_path):
    verdict = verdict_of(tmp_path, changed(dead(ROWS, 220), 200, completions__clipped_ratio=1.0))
    assert (verdict.cause.rule, verdict.health.word) == ("truncation", "critical")


def test_a_solved_task_has_no_other_cause_and_its_latest_checkpoint_is_usable(tmp_path):
    save_checkpoint(tmp_path, ROWS[:100], age=60)
    save_checkpoint(tmp_path, changed(dead(ROWS, 200, reward=1.0), 180, entropy=0.001))
    verdict = read(tmp_path).snapshot.verdict
    assert (verdict.cause.rule, verdict.last_good_checkpoint.name) == ("zero-std", "checkpoint-300")
    assert "unharmed, so the latest checkpoint (checkpoint-300)" in verdict.way_back


def test_rotation_is_about_to_delete_the_way_back_and_then_has(tmp_path):
    rows = dead(ROWS, 137)
    for step in (100, 150, 200):
        save_checkpoint(tmp_path, rows[:step], age=300 - step)
    assert read(tmp_path).snapshot.verdict.way_back.startswith(
        "Go back to checkpoint-100. Key b or --keep-good keeps it; "
        "else rotation deletes it after the next save."
    )
    shutil.rmtree(tmp_path / "checkpoint-100")
    verdict = read(tmp_path).snapshot.verdict
    assert verdict.way_back.startswith("No checkpoint from before step 137 is on disk. If only")
    assert verdict.last_good_checkpoint is None


def test_the_checkpoint_saved_at_the_first_bad_step_is_not_the_way_back(tmp_path):
    rows = changed(ROWS, 150, grad_norm=math.nan)
    for step in (50, 100, 150, 200):
        save_checkpoint(tmp_path, rows[:step], age=300 - step)
    verdict = read(tmp_path).snapshot.verdict
    assert verdict.cause.onset_step == 150
    assert verdict.last_good_checkpoint == tmp_path / "checkpoint-100"
    assert verdict.way_back == "Go back to checkpoint-100."


def test_a_resume_just_before_is_mentioned(tmp_path):
    (tmp_path / "log").write_bytes(as_json_lines([*ROWS[:180], *dead(ROWS, 152)[150:]]))
    assert "The run was resumed one step before." in read(tmp_path / "log").snapshot.verdict.summary


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (ROWS[:5], r"Too early to tell: 5 rows"),
        (ROWS, r"Learning: reward rose from 0\.2\d? to 0\.7\d over steps 1–300\."),
        (
            changed(ROWS[:100], 1, reward=lambda row: row["loss"] + 0.5),
            r"Level: reward is near 0\.5",
        ),
        (
            changed(ROWS, 100, reward=lambda row: row["loss"] + 0.6),
            r"Learned: .* no clear gain since",
        ),
    ],
)
def test_when_all_is_well_it_says_what_is_true(tmp_path, rows, words):
    verdict = verdict_of(tmp_path, rows)
    assert verdict.health.word == "ok"
    assert re.match(words, verdict.summary)


@pytest.mark.parametrize(
    "harmless",
    [
        {"loss": 0.0},
        {"loss": -0.3},
        {"clip_ratio": 0.0},
        {"kl": None},
        {"kl": 0.0},
        {"grad_norm": 40.0},
    ],
)
def test_the_usual_false_alarms_are_quiet(tmp_path, harmless):
    rows = changed(changed(ROWS, 1, **harmless), 1, 1, learning_rate=0.0)
    assert read(write_state(tmp_path / "log", rows)).snapshot.alerts == ()


def test_checks_that_could_not_run_say_what_to_log(tmp_path, rlwatch):
    path = write_state(tmp_path / "log", changed(ROWS, 1, kl=None))
    assert "kl-spike and kl-drift need KL (beta above 0)" in unchecked(read(path).snapshot)
    assert "kl-spike" in rlwatch("check", path, "--json").stdout
    assert "kl-spike" not in rlwatch("check", path).stdout


@pytest.mark.parametrize(
    ("keys", "option"),
    [
        ({"critic/score/mean": 0.5, "response_length/clip_ratio": 1}, "data.max_response_length"),
        ({"actor_lr": 1e-6, "rollout/truncated_rate": 1}, "--rollout.max_new_tokens"),
        ({"entropy/mean": 1, "completions/clipped_ratio": 1}, "--max_completion_length"),
        ({"completions/clipped_ratio": 1}, "Raise max_completion_length"),
    ],
)
def test_advice_names_the_options_of_the_trainer_in_use(tmp_path, keys, option):
    assert option in verdict_of(tmp_path, [{"step": s, **keys} for s in range(1, 40)]).advice[0]


def test_rules_lead_only_to_rules():
    names = {rule.name for rule in RULES} | {"crash"}
    assert {effect for rule in RULES for effect in rule.traits.leads_to} <= names
