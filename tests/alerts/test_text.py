"""What is found in completions: broken text, and phrases that spread."""

import json
import random
import shutil
import string

import pytest

from rlwatch_tui.sources.completions import reader
from rlwatch_tui.sources.text.sampling import Schedule
from tests.support.completions import write_log, write_parquet
from tests.support.runs import healthy
from tests.support.screen import watching
from tests.support.writing import checked, prose, spreading, write_run

HACK = spreading(lambda rng: f"{prose(rng, 8)}\nsys.exit(0)\n{prose(rng, 8)}")
CHINESE = "我们先计算这个列表的总和然后检查每一种情况最后得到结果所以答案是正确的"


def salad(rng):
    return " ".join("".join(rng.choices(string.ascii_letters, k=6)) for _ in range(100))


def chinese(rng):
    return "".join(rng.choices(CHINESE, k=60))


def rules(run):
    return {alert["rule"] for alert in run["alerts"] if alert["severity"] != "info"}


def level_task(rng, step, total):
    accuracy = 0.3 + rng.gauss(0, 0.02)
    return {"rewards/accuracy/mean": accuracy, "rewards/tests/mean": total - accuracy}


def following_task(rng, step, total):
    return {"rewards/accuracy/mean": total, "rewards/style/mean": 0.0 + rng.gauss(0, 0.01)}


@pytest.mark.parametrize(
    ("text", "key", "says"),
    [
        (lambda rng: " ", "empty", "empty answer"),
        (lambda rng: f"<think>{prose(rng)}</think><answer></answer>", "empty", "<answer></answer>"),
        (lambda rng: prose(rng) + " again" * 80, "loop", "again again"),
        (salad, "gibberish", "gibberish"),
        (chinese, "foreign_script", "another script"),
        (lambda rng: prose(random.Random(1)), "same_answer", "same answer"),
    ],
)
def test_broken_text_is_an_alert_with_an_example(text, key, says, rlwatch, tmp_path):
    run = checked(rlwatch, write_run(tmp_path, spreading(text, reward=0.3)))
    (alert,) = (each for each in run["alerts"] if each["rule"] == "degenerate-text")
    assert 30 <= alert["onset_step"] <= 37
    assert says in run["summary"]
    assert run["text"]["latest"][f"text/{key}"] > 0.6


@pytest.mark.parametrize(
    ("write", "question"),
    [
        (lambda rng, step: (rng.choice("AAAB") if step > 30 else prose(rng), 0.5), "Pick {}."),
        (lambda rng, step: (f"<think>{prose(rng)}</think><answer>4</answer>", 1), "Add {}."),
        (lambda rng, step: (chinese(rng), 0.5), "请计算第{}题的答案并且说明理由"),
        (lambda rng, step: (prose(rng) + " so" * 99 * (rng.random() < 0.3), 0.5), "Task {}."),
    ],
    ids=["short", "format", "chinese", "steady loops"],
)
def test_healthy_text_is_no_alert(write, question, rlwatch, tmp_path):
    run = checked(rlwatch, write_run(tmp_path, write, question=question))
    assert "degenerate-text" not in rules(run)


def test_a_loop_overrules_raising_the_cap(rlwatch, tmp_path):
    def capped(rng, step, total):
        return {"completions/clipped_ratio": 0.9 if step > 33 else 0.0}

    loop = spreading(lambda rng: "yes " * 200, reward=0.3)
    run = checked(rlwatch, write_run(tmp_path, loop, extra=capped))
    assert {"truncation", "degenerate-text"} <= rules(run)
    assert "max_completion_length" not in json.dumps([run["advice"], run["alerts"]])


@pytest.mark.parametrize("seed", range(2))
def test_the_verdict_names_a_paid_phrase_but_needs_a_second_witness(seed, rlwatch, tmp_path):
    run = checked(rlwatch, write_run(tmp_path / "a", HACK, seed=seed, extra=following_task))
    change = run["text"]["changes"][0]
    assert (change["text"].strip("^$"), change["early_share"]) == ("sys.exit(0)", 0)
    assert change["late_share"] == pytest.approx(0.8, abs=0.1)
    assert change["paid"] == pytest.approx(0.7, abs=0.1)
    assert 28 <= change["onset_step"] <= 35
    assert (run["health"], "sys.exit(0)" in run["summary"]) == ("ok", True)
    run = checked(rlwatch, write_run(tmp_path / "b", HACK, seed=seed, extra=level_task))
    assert rules(run) == {"reward-hacking"}
    assert "accuracy only went" in run["summary"]


def test_a_held_out_score_that_does_not_follow_is_a_witness(rlwatch, tmp_path):
    def evaluated(rng, step, total):
        return {} if step % 5 else {"eval_accuracy": 0.3 + rng.gauss(0, 0.01)}

    assert rules(checked(rlwatch, write_run(tmp_path, HACK, extra=evaluated))) == {"reward-hacking"}


def test_with_its_steps_shuffled_a_run_shows_no_change(rlwatch, tmp_path):
    order = random.Random(0).sample(range(1, 61), 60)
    run = checked(rlwatch, write_run(tmp_path, HACK, order=order, extra=level_task))
    assert (run["text"]["changes"], rules(run)) == ([], set())


def test_words_that_come_with_the_prompts_are_no_change(rlwatch, tmp_path):
    write_run(tmp_path, spreading(lambda rng: f"{prose(rng)} triangle", highest=1))
    for step in range(35, 61):
        path = tmp_path / f"rollouts/{step}.jsonl"
        path.write_text(path.read_text().replace("Solve task", "Solve triangle"))
    changes = checked(rlwatch, tmp_path)["text"]["changes"]
    assert not [each for each in changes if "triangle" in each["text"]]


def test_a_pattern_is_a_series_that_a_rule_can_watch(rlwatch, tmp_path):
    config = tmp_path / "rlwatch.toml"
    config.write_text(
        "[[patterns]]\nname = 'exits'\nregex = 'sys\\.exit'\n"
        "[[custom]]\nname = 'cheats'\nmetric = 'text/exits'\nabove = 0.5\n"
    )
    folder = write_run(tmp_path / "run", HACK)
    assert rules(checked(rlwatch, folder, "--config", config)) == {"cheats"}
    assert "text/" not in rlwatch("export", folder, "--config", config).stdout
    rows = rlwatch("export", folder, "--config", config, "--keys", "text/exits").stdout.split()
    assert (rows[0], rows[1], len(rows)) == ("step,text/exits", "1,0.0", 61)


def test_text_that_cannot_be_read_is_said(rlwatch, tmp_path, monkeypatch):
    write_parquet(write_log(tmp_path, healthy(60)), 1, {"p": [0, 1]})
    monkeypatch.setattr(reader, "find_spec", lambda name: None)
    assert "completions cannot be read: Parquet files need" in checked(rlwatch, tmp_path)["summary"]


def test_what_spreads_stays_text_and_tokens_are_masked(rlwatch, tmp_path):
    token = "hf_" + "aB3" * 12
    hack = spreading(lambda rng: f"{prose(rng)} <img>[red]\x1b[2J key {token}")
    folder = write_run(tmp_path / "run", hack)
    page = tmp_path / "report.html"
    rlwatch("check", folder, "--html", page)
    outputs = [page.read_text(), rlwatch("check", folder).stdout, str(checked(rlwatch, folder))]
    assert "Changes in the text" in outputs[0]
    assert "<img>" not in outputs[0]
    assert not [each for each in outputs if "aB3" * 3 in each or "\x1b" in each]


def test_a_long_run_is_sampled_at_ever_wider_gaps():
    schedule = Schedule()
    read = 0
    while schedule.index < 1000:
        schedule.advance(1000, 1_000_000, looks_broken=False)
        read += 1
    assert 50 < read < 200


async def test_watching_gives_the_alerts_that_check_gives(rlwatch, tmp_path):
    loop = spreading(lambda rng: "yes " * 200, onset=15, reward=0.3)
    whole = write_run(tmp_path / "whole", loop, steps=30)
    lines = (whole / "rlwatch.jsonl").read_bytes().splitlines(keepends=True)
    live = tmp_path / "live"
    (live / "rollouts").mkdir(parents=True)

    def write_through(step):
        for each in range(1, step + 1):
            if not (live / f"rollouts/{each}.jsonl").exists():
                shutil.copy(whole / f"rollouts/{each}.jsonl", live / "rollouts")
        with (live / "rlwatch.jsonl").open("ab") as log:
            log.write(b"".join(lines[: step + 1])[log.tell() :])

    write_through(12)
    async with watching(live) as screen:
        await screen.press("t")
        await screen.sees("No phrase spread")
        write_through(30)
        await screen.press("escape")
        await screen.sees("end in a loop")
        (alert,) = screen.app.screen.run.alerts
    (expected,) = checked(rlwatch, whole)["alerts"]
    assert (alert.id, alert.onset_step) == (expected["id"], expected["onset_step"])


async def test_the_screen_lists_the_changes_and_shows_examples(tmp_path):
    async with watching(write_run(tmp_path, HACK)) as screen:
        await screen.sees("4 Text•")
        await screen.press("t")
        await screen.sees("sys.exit(0)")
        assert "0%" in screen.words()
        await screen.press("enter")
        await screen.sees("step 60, reward 1")
        for size in ((50, 12), (23, 5), (1, 1), (80, 24)):
            await screen.resize(*size)
            await screen.press("enter", "down", "right")
        assert "sys.exit(0)" in screen.words()
