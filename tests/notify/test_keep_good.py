"""`--keep-good`: what it keeps and when, and what it tells."""

import json
import math

from rlwatch_tui.notify.events import Changes
from rlwatch_tui.notify.keep_guard import KeepGuard
from tests.support.checkpoints import BLOWN_UP, ROWS, save
from tests.support.logs import as_json_lines
from tests.support.runs import changed, dead, read
from tests.support.waiting import wait_until

# A spike in KL, and then gradients that are NaN.
WARNING_SIGN = changed(changed(ROWS, 120, 120, kl=1125.0), 124, grad_norm=math.nan)


def requests_over(folder, rows, last=200):
    """Replays a run that saves every 50 steps. Gives each request with its snapshot."""
    changes, guard, requests = Changes(), KeepGuard(), []
    for step in range(50, last + 1, 5):
        if step % 50 == 0:
            save(folder, rows, step)
        (folder / "logging.jsonl").write_bytes(as_json_lines(rows[:step]))
        for change in changes.since_last([read(folder).snapshot]):
            requests += [(change.run, request) for request in guard.due(change)]
    return requests


def test_it_acts_at_the_first_warning_sign_and_has_more_room_for_a_critical(tmp_path):
    (first_run, first), (_, second) = requests_over(tmp_path, WARNING_SIGN, last=140)
    assert (first_run.health.word, first.checkpoint.step) == ("warning", 100)
    assert (second.checkpoint.step, first.most_copies, second.most_copies) == (100, 3, 5)


def test_a_healthy_run_and_a_solved_task_get_no_copy(tmp_path):
    assert requests_over(tmp_path / "healthy", ROWS) == []
    solved = dead(ROWS, 200, reward=1.0)
    assert requests_over(tmp_path / "solved", solved, last=300) == []


def test_a_run_that_had_finished_is_left_as_it_is(tmp_path, follow):
    save(tmp_path / "run", changed(ROWS, 137, grad_norm=math.nan), 100, 300)
    state = tmp_path / "run" / "checkpoint-300" / "trainer_state.json"
    state.write_text(state.read_text().replace('"max_steps": 1000', '"max_steps": 300'))
    assert follow(tmp_path / "run", "--keep-good", "--exit-on", "finish").wait(60) == 1
    assert not (tmp_path / "run" / "rlwatch-kept").exists()


def test_follow_keeps_it_before_it_exits_and_pushes_how_to_resume(tmp_path, follow, webhook):
    run = tmp_path / "run"
    save(run, BLOWN_UP, 100, 150)
    watcher = follow(run, "--keep-good", "--json", "--exit-on", "critical", "--notify", webhook.url)
    assert watcher.wait(60) == 1
    copy = run / "rlwatch-kept" / "checkpoint-100"
    (event,) = [e for e in map(json.loads, watcher.output().splitlines()) if e["event"] == "kept"]
    assert (event["kept"]["path"], event["alert"]["rule"]) == (str(copy), "non-finite")
    assert event["kept"]["resume"] == f'trainer.train(resume_from_checkpoint="{copy}")'
    assert webhook.titles() == ["CRITICAL non-finite", "Kept checkpoint-100"]
    assert f'checkpoint="{run}/checkpoint-100")' in webhook.messages[0]["message"]
    assert event["kept"]["resume"] in webhook.messages[1]["message"]


def test_follow_says_why_it_could_not_and_does_nothing_unasked(tmp_path, follow):
    run = tmp_path / "run"
    save(run, BLOWN_UP, 100, 150)
    assert follow(run, "--exit-on", "critical").wait(60) == 1
    assert not (run / "rlwatch-kept").exists()
    (run / "rlwatch-kept").write_text("")
    watcher = follow(run, "--keep-good")
    wait_until(lambda: "could not keep checkpoint-100" in watcher.output(), 60, watcher.output)
