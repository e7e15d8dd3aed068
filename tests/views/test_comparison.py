"""Which run is best, and which settings differ."""

import json

import pytest

from rlwatch_tui.sources.combine.changed_settings import ChangedSettings
from rlwatch_tui.store.differences import UNKNOWN, differences
from rlwatch_tui.views.charts.chart import Plot, Trace
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.fit import fit
from rlwatch_tui.views.settings import settings_of, written
from tests.support.completions import write_log
from tests.support.runs import changed, dead, healthy, read, save_checkpoint


def shifted(by, steps=200, seed=0, **more):
    return changed(healthy(200, seed)[:steps], 1, reward=lambda row: row["reward"] + by, **more)


def compared(rlwatch, folder):
    return json.loads(rlwatch("check", folder, "--json").stdout)["comparison"]


def test_a_bad_last_row_does_not_hide_the_best_run(rlwatch, tmp_path):
    write_log(tmp_path / "best", changed(shifted(0.3), 200, reward=0.1), beta=0.1, output_dir="a")
    write_log(tmp_path / "dead", dead(shifted(0), 150), beta=0.2, output_dir="b")
    report = json.loads(rlwatch("check", tmp_path, "--json").stdout)
    best, _ = report["comparison"]["ranking"]
    assert [run["name"] for run in report["runs"]] == ["dead", "best"]
    assert (best["name"], best["settings"]) == ("best", {"beta": 0.1})
    last = [row["reward"] for row in shifted(0.3)[-50:-1]]
    assert best["reward"] == pytest.approx((sum(last) + 0.1) / 50)
    assert report["comparison"]["leaders"] == ["best"]
    assert "best leads: 1.0" in rlwatch("check", tmp_path).stdout


def test_leaders_within_noise_are_no_winner(rlwatch, tmp_path):
    for seed, by in enumerate((0, 0.004, -0.3)):
        write_log(tmp_path / "abc"[seed], shifted(by, seed=seed))
    found = compared(rlwatch, tmp_path)
    assert sorted(found["leaders"]) == ["a", "b"]
    assert found["notes"][0].startswith("No clear winner")
    assert "No settings are logged" in rlwatch("check", tmp_path, "--markdown").stdout


def test_runs_at_different_steps_are_compared_again_at_the_earlier(rlwatch, tmp_path):
    write_log(tmp_path / "long", shifted(0))
    write_log(tmp_path / "short", shifted(0.1, steps=80))
    first, second = compared(rlwatch, tmp_path)["notes"]
    assert first.startswith("long leads")
    assert "different steps, 80 to 200. At step 80, short led" in second


@pytest.mark.parametrize(
    ("rows", "settings", "words"),
    [
        ({"rewards__style__mean": 1.0}, {}, "odd is also rewarded for style"),
        ({}, {"reward_weights": [2.0]}, "odd has other reward weights"),
    ],
)
def test_totals_of_other_reward_functions_do_not_compare(rows, settings, words, rlwatch, tmp_path):
    for name in "ab":
        write_log(tmp_path / name, shifted(0.2 * (name == "a"), rewards__right__mean=0.5))
    write_log(tmp_path / "odd", shifted(0.19, rewards__right__mean=0.5, **rows), **settings)
    found = compared(rlwatch, tmp_path)
    assert (found["totals_compare"], found["leaders"]) == (False, ["a"])
    assert found["notes"][0] == f"Totals do not all compare: {words}."


def test_the_best_evaluation_comes_with_its_checkpoint_if_there_is_one(rlwatch, tmp_path):
    for name, best in (("kept", 100), ("lost", 50)):
        rows = [{**r, "eval_reward": 0.9 if r["step"] == best else 0.5} for r in healthy(200)]
        rows = [r if r["step"] % 50 == 0 else healthy(200)[r["step"] - 1] for r in rows]
        for step in (100, 200):
            save_checkpoint(tmp_path / name, rows[:step])
    kept, lost = compared(rlwatch, tmp_path)["ranking"]
    assert kept["best_eval_checkpoint"] == str(tmp_path / "kept/checkpoint-100")
    assert (lost["best_eval_step"], lost["best_eval_checkpoint"]) == (50, None)


def test_seeds_are_grouped_and_their_spread_is_the_noise(rlwatch, tmp_path):
    for name, by, seed, beta in (("a", 0, 1, 0.1), ("b", 0.2, 2, 0.1), ("c", 0, 1, 0.5)):
        write_log(tmp_path / name, shifted(by), seed=seed, beta=beta, run_name=name)
    (group,) = compared(rlwatch, tmp_path)["seed_groups"]
    assert (group["runs"], group["reward_error"]) == (["a", "b"], pytest.approx(0.1))
    assert "Grouped by seed" in rlwatch("check", tmp_path).stdout


def test_runs_with_no_reward_or_wild_values_still_compare(rlwatch, tmp_path):
    write_log(tmp_path / "loss", [{"step": 1, "loss": 1.0}])
    write_log(tmp_path / "nan", changed(healthy(9), 1, reward=float("nan")))
    write_log(tmp_path / "huge", changed(healthy(9), 1, reward=lambda r: (-1) ** r["step"] * 1e308))
    write_log(tmp_path / "one", healthy(1))
    ranking = compared(rlwatch, tmp_path)["ranking"]
    assert [each["name"] for each in ranking if each["reward"] is not None] == ["one"]
    assert rlwatch("check", tmp_path, "--markdown", "--html", tmp_path / "r.html").stderr == ""


def test_what_counts_as_a_difference():
    first = {"beta": 0.08750000000000001, "kwargs.top_k": 5, "logging_dir": "a", "model": "a/7b"}
    second = {"beta": 0.0875, "kwargs": None, "logging_dir": "b", "model": "b/7b", "newer": 1}
    assert differences([first, second]) == {"kwargs.top_k": (5, None)}
    assert differences([{"model": "x/1b"}, first, {}]) == {"model": ("1b", "7b", UNKNOWN)}


def test_values_are_written_as_they_were_typed():
    values = (5e-06, 0.15625, 4e-6 / 3, 1.0, [1.0, 0.5], None)
    assert list(map(written, values)) == ["5e-6", "0.15625", "1.333e-6", "1", "[1, 0.5]", "None"]


def test_a_setting_changed_at_a_resume_comes_first_and_reaches_the_verdict(tmp_path):
    rows = dead(healthy(200), 103)
    write_log(tmp_path, healthy(200)[:120], learning_rate=1e-6, top_k=50, run_name="a")
    write_log(tmp_path, rows[100:110], learning_rate=1e-6, top_k=7, run_name="b")
    write_log(tmp_path, rows[100:], learning_rate=1e-6, top_k=1, run_name="c")
    run = read(tmp_path).snapshot
    assert run.settings.changes == {101: {"top_k": (50, 1)}}
    first, second, *_ = settings_of(run)
    assert (first.history, second.name) == ("was 50 before step 101", "learning_rate")
    assert "top_k" in run.verdict.summary


def test_two_event_files_show_what_changed_between_them(recorded):
    folder = recorded("resumed")
    run = read(folder)
    assert run.snapshot.settings.changes == {}
    (earlier,) = (log for log, until in run.plan.items() if until == 101)
    earlier.facts.note_settings({"beta": 0.5})
    assert ChangedSettings().of(run.plan) == {101: {"beta": (0.5, 0.04)}}


def test_an_overlay_fits_its_lines_and_not_the_raw_values(tmp_path):
    rows = changed(healthy(400), 1, reward=lambda row: 10 + (-1) ** row["step"] * 5 + row["kl"])
    plot = Plot((Trace(read(write_log(tmp_path, rows)).snapshot.metrics[0]),), Steps(1, 400))
    alone, overlaid = (fit(plot._replace(raw=raw), 100).scale for raw in (True, False))
    assert alone.low < 5.5 < 9 < overlaid.low < overlaid.high < 11 < 14.5 < alone.high


def test_a_changed_setting_is_named_even_if_the_task_looks_solved(tmp_path):
    rows = dead(healthy(200), 103, reward=1.0)
    write_log(tmp_path, rows[:100], temperature=1.0, max_steps=100)
    write_log(tmp_path, rows[100:], temperature=0.05, max_steps=200)
    summary = read(tmp_path).snapshot.verdict.summary
    assert "its ceiling" in summary
    assert summary.endswith("changing temperature from 1.0 to 0.05.")


def test_the_text_shows_the_settings_that_fit_and_json_all(rlwatch, tmp_path):
    for run in (1, 2):
        write_log(tmp_path / str(run), shifted(run), **{f"knob_{n}": run + n for n in range(11)})
    text = rlwatch("check", tmp_path).stdout
    assert (text.count("knob_"), "Not shown: 5 more settings" in text) == (6, True)
    assert len(compared(rlwatch, tmp_path)["differing_settings"]) == 11
