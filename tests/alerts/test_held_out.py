"""The alert, the verdict and the comparison of runs, by held-out scores."""

import json
import random

import pytest

from rlwatch_tui.alerts.held_out import Course, assess
from rlwatch_tui.alerts.rules.held_out_fall import HeldOutFall
from rlwatch_tui.store.evaluation import Scores
from rlwatch_tui.store.series import Series
from tests.support.runs import Judge, alerts_of, changed, healthy, read, save_checkpoint
from tests.support.screen import watching

OVERFITS = [0.69, 0.679, 0.702, 0.673, 0.646, 0.615, 0.568]
NOISY = [0.35, 0.38, 0.33, 0.35, 0.36, 0.34, 0.39, 0.36, 0.34, 0.38, 0.39, 0.32, 0.38]
RISES = [0.3, 0.42, 0.5, 0.53, 0.6, 0.62, 0.66]


def evaluated(every=15, rows=None, **sets):
    """A run that learns, with each set's scores from step `every` on."""
    rows = rows or healthy(every * len(next(iter(sets.values()))))
    merged = []
    for row in rows:
        merged.append(row)
        index, rest = divmod(row["step"], every)
        scores = {f"eval_{name}_acc": each[index - 1 : index] for name, each in sets.items()}
        if not rest and all(scores.values()):
            merged.append({"step": row["step"], **{key: each[0] for key, each in scores.items()}})
    return merged


def saved(folder, rows, *steps):
    for step in (*steps, rows[-1]["step"]):
        save_checkpoint(folder, [row for row in rows if row["step"] <= step])
    return folder


def report(rlwatch, *paths):
    return json.loads(rlwatch("check", *paths, "--json").stdout)


def test_a_fall_is_a_warning_that_names_the_best_checkpoint(rlwatch, tmp_path):
    (run,) = report(rlwatch, saved(tmp_path, evaluated(gsm8k=OVERFITS), 30, 45, 60))["runs"]
    assert (run["health"], run["cause"]) == ("warning", "reward-hacking")
    assert ", but evaluation on gsm8k has fallen from 0.70 at step 45 to 0.57" in run["summary"]
    assert run["way_back"].startswith("Keep checkpoint-45.")
    best = str(tmp_path / "checkpoint-45")
    assert run["last_good_checkpoint"] == best
    (gsm8k,) = run["evaluation"].pop("sets")
    assert run["evaluation"] == {"best_step": 45, "best_checkpoint": best}
    assert [gsm8k[name] for name in ("first", "best", "latest")] == [0.69, 0.702, 0.568]
    assert 0.005 < gsm8k["error"] < 0.02


def test_without_the_best_steps_checkpoint_the_next_best_is_named(tmp_path):
    verdict = read(saved(tmp_path, evaluated(gsm8k=OVERFITS), 50, 75)).snapshot.verdict
    assert verdict.way_back.startswith("Step 45 has no checkpoint on disk. Keep checkpoint-50,")


@pytest.mark.parametrize(
    ("sets", "said"),
    [
        ({"aime": NOISY}, ["No held-out gain: ", "aime is level near 0.36, with noise of ±0.03"]),
        ({"math": RISES}, ["Learning: ", "math rose from 0.3 to 0.66"]),
        ({"easy": [1.0] * 7}, ["easy has been 1 since step 15, so it can show no gain"]),
        (dict.fromkeys("bcde", RISES), ["overall rose from 0.3 to 0.66; of 4 sets, 4 rose"]),
    ],
)
def test_what_is_no_fall_is_said_with_no_alert(sets, said, tmp_path):
    run = read(saved(tmp_path, evaluated(**sets))).snapshot
    assert (run.health.word, run.alerts) == ("ok", ())
    assert [each for each in said if each not in run.verdict.summary] == []


def test_with_no_evaluation_the_verdict_speaks_of_training_only(rlwatch, tmp_path):
    (run,) = report(rlwatch, saved(tmp_path, healthy(100)))["runs"]
    assert run["evaluation"] is None
    assert "evaluation" not in run["summary"].lower()


def test_one_set_that_falls_is_not_hidden_by_the_others():
    (alert,) = alerts_of(HeldOutFall, evaluated(code=OVERFITS, math=RISES))
    assert (alert.metric, "overfit" in alert.wording.message) == ("eval_code_acc", False)


def test_a_fall_beside_a_flat_reward_counts():
    rng = random.Random(0)
    flat = changed(healthy(105), 1, reward=lambda _: rng.gauss(0.5, 0.04))
    (alert,) = alerts_of(HeldOutFall, evaluated(rows=flat, gsm8k=OVERFITS))
    assert alert.wording.message.startswith("Reward has held near 0.5")


def test_a_fall_with_the_reward_is_a_collapse_and_no_hack():
    collapsed = changed(healthy(150), 100, reward=0.01)
    assert alerts_of(HeldOutFall, evaluated(rows=collapsed, gsm8k=[*RISES[:6], 0, 0, 0, 0])) == ()


def test_a_run_that_is_not_rl_gets_no_alert():
    supervised = [{"step": step, "loss": 2 / step, "grad_norm": 1.0} for step in range(1, 106)]
    assert Judge().add(evaluated(rows=supervised, gsm8k=OVERFITS)) == ()


def test_one_low_evaluation_is_no_fall_unless_it_is_ruin():
    level = [0.6, 0.61, 0.59, 0.6, 0.605, 0.595, 0.6, 0.61]
    assert alerts_of(HeldOutFall, evaluated(gsm8k=[*level, 0.5, 0.6])) == ()
    (alert,) = alerts_of(HeldOutFall, evaluated(gsm8k=[*level, 0.1]))
    assert alert.fired_step == 135


def test_the_alert_resolves_when_the_score_is_back():
    (alert,) = alerts_of(HeldOutFall, evaluated(gsm8k=[*OVERFITS, 0.6, 0.69, 0.71]))
    assert (alert.fired_step, alert.resolved_step) == (105, 150)


def test_rows_that_come_one_by_one_give_the_same_alerts():
    rows = evaluated(code=OVERFITS, math=RISES)
    judge = Judge()
    for row in rows:
        live = judge.add([row])
    assert live == Judge().add(rows) != ()


@pytest.mark.parametrize("problems", [30, 300])
def test_the_best_of_many_noisy_evaluations_is_seldom_taken_for_a_peak(problems):
    rng = random.Random(problems)
    fallen = 0
    for _ in range(60):
        series = Series()
        courses = set()
        for step in range(30):
            series.put(step, sum(rng.random() < 0.4 for _ in range(problems)) / problems)
            courses.add(assess("", Scores("", series)).course)
        fallen += Course.FELL in courses
    assert fallen <= 4


@pytest.mark.parametrize("side", ["format", "reasoning"])
@pytest.mark.parametrize(("weight", "is_said"), [(1, True), (0.05, False)])
def test_a_side_term_that_gives_most_of_the_gain_is_named(side, weight, is_said, tmp_path):
    rng = random.Random(1)
    rows = healthy(120)
    for row in rows:
        share = row["step"] / 120
        row[f"rewards/{side}/mean"] = 0.1 + 0.8 * share + rng.gauss(0, 0.03)
        row["rewards/accuracy/mean"] = 0.2 + 0.15 * share + rng.gauss(0, 0.03)
        row["reward"] = weight * row[f"rewards/{side}/mean"] + row["rewards/accuracy/mean"]
    summary = read(saved(tmp_path, rows)).snapshot.verdict.summary
    assert (f"of that gain is from {side}; accuracy went from 0.2" in summary) == is_said


def test_a_sweep_goes_by_the_sets_that_its_runs_share(rlwatch, tmp_path):
    gamed = changed(healthy(105), 1, reward=lambda row: 0.2 + row["step"] / 120)
    saved(tmp_path / "gamed", evaluated(rows=gamed, gsm8k=[0.9 * x for x in OVERFITS], abc=RISES))
    saved(tmp_path / "sound", evaluated(gsm8k=[x + 0.1 for x in RISES], zoo=[0.1] * 7))
    comparison = report(rlwatch, tmp_path)["comparison"]
    assert (comparison["eval_sets"], comparison["eval_leaders"]) == (["gsm8k"], ["sound"])
    assert comparison["leaders"] == ["gamed"]
    scores = [(each["name"], each["best_eval_reward"]) for each in comparison["ranking"]]
    assert scores == [("gamed", pytest.approx(0.632, abs=1e-3)), ("sound", pytest.approx(0.76))]
    assert comparison["notes"][0].startswith("sound leads on gsm8k: 0.76 at its best")
    table = rlwatch("check", tmp_path).stdout.partition("the best evaluation first")[2]
    assert table.index("sound") < table.index("gamed")


def test_a_sweep_says_when_its_best_are_within_noise_or_do_not_compare(rlwatch, tmp_path):
    one = saved(tmp_path / "one", evaluated(aime=NOISY))
    two = saved(tmp_path / "two", evaluated(aime=[x + 0.02 for x in NOISY]))
    other = saved(tmp_path / "other", evaluated(math=RISES))
    alike = report(rlwatch, one, two)["comparison"]
    assert alike["eval_leaders"] == ["two", "one"]
    assert alike["notes"][0].startswith("No clear winner on aime")
    unlike = report(rlwatch, one, other)["comparison"]
    assert (unlike["eval_sets"], unlike["eval_leaders"]) == ([], [])
    assert [each["best_eval_reward"] for each in unlike["ranking"]] == [None, None]
    assert "share no evaluation set" in unlike["notes"][-1]


def test_the_reports_show_the_sets_and_the_checkpoints(rlwatch, tmp_path):
    run = saved(tmp_path / "run", evaluated(gsm8k=OVERFITS), 45, 50)
    rlwatch("check", run, "--html", tmp_path / "page.html")
    wanted = ("0.702", "±0.01", "~0.692", "checkpoint-45")
    for text in (rlwatch("check", run, "--markdown").stdout, (tmp_path / "page.html").read_text()):
        assert [each for each in wanted if each not in text] == []


async def test_the_screen_keeps_the_checkpoint_that_is_selected(tmp_path):
    saved(tmp_path, evaluated(gsm8k=OVERFITS, math=RISES), 30, 45)
    async with watching(tmp_path) as screen:
        await screen.sees("eval gsm8k")
        await screen.press("v")
        await screen.sees("checkpoint-45")
        assert "gsm8k 0.69 0.702 45 0.568 ±0.01 fell" in " ".join(screen.text().split())
        await screen.press("j", "j", "j", "b")
        await screen.sees("rlwatch-kept")
    assert [each.name for each in (tmp_path / "rlwatch-kept").glob("check*")] == ["checkpoint-30"]
