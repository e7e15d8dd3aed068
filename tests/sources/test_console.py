import math
import re
import time

import pytest

from rlwatch_tui.trainers.roles import Role
from tests.support.logs import as_console, bar, printed
from tests.support.runs import column, healthy, read, save_checkpoint

ROWS = healthy(23, every=10)
STEPS = [row["step"] for row in ROWS]
UNCAUGHT = (
    "Traceback (most recent call last):\n"
    '  File "train.py", line 9, in <module>\n    main()\n'
    '  File "train.py", line 5, in main\n    trainer.train()\n'
)
CAUGHT = (
    'Traceback (most recent call last):\n  File "rewards.py", line 5, in score\n'
    "    parse(text)\nValueError: no answer\n"
)


def log_of(tmp_path, *parts):
    path = tmp_path / "train.log"
    path.write_bytes(b"".join(part if isinstance(part, bytes) else part.encode() for part in parts))
    return read(path)


def steps_of(run):
    return [step for step, _ in column(run)]


@pytest.mark.parametrize("burst", [1, 7])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_steps_are_exact_however_stdout_is_buffered(tmp_path, burst, ending):
    run = log_of(tmp_path, as_console(ROWS, burst).replace(b"\n", ending))
    assert (steps_of(run), run.snapshot.problems, run.snapshot.progress.max_steps) == (
        STEPS,
        (),
        1000,
    )
    assert run.snapshot.progress.seconds_per_step == 1


def test_other_text_printed_through_tqdm_does_not_shift_steps(tmp_path):
    wipe, text = f"\r{' ' * 40}\r", bar(0)
    for step in range(1, 31):
        text += f"{bar(step)}{wipe}sampled 64 prompts\n{bar(step)}"
        text += f"{wipe}{printed(ROWS[step // 10 - 1])}{bar(step)}" if step % 10 == 0 else ""
    assert steps_of(log_of(tmp_path, text)) == [10, 20, 30]


def test_without_a_bar_steps_are_counted_and_called_estimated(tmp_path):
    run = log_of(tmp_path, "Namespace(logging_steps=10)\n", *map(printed, ROWS))
    assert steps_of(run) == STEPS
    assert "steps are estimated" in run.snapshot.problems[0].cause
    assert run.data.error is None


def test_a_checkpoint_anchors_the_estimate_of_a_resumed_log(tmp_path):
    saved = [{**row, "epoch": row["step"] / 500} for row in ROWS[:10]]
    save_checkpoint(tmp_path, saved, logging_steps=10, age=60)
    log_of(tmp_path, *map(printed, ROWS[10:]))
    assert steps_of(read(tmp_path)) == STEPS


def test_the_bare_numbers_of_transformers_4(tmp_path):
    line = "{'loss': 0.0, 'grad_norm': nan, 'kl': None, 'reward': -1e-05, 'epoch': 0.29}\n"
    row = dict(log_of(tmp_path, line).data.store.rows())[1]
    assert math.isnan(row.pop("grad_norm"))
    assert row == {"loss": 0, "reward": -1e-5, "epoch": 0.29}


def test_nothing_is_evaluated(tmp_path):
    line = f"{{'loss': open('{tmp_path}/touched', 'w').close(), 'reward': 1, 'epoch': 1}}\n"
    assert column(log_of(tmp_path, line)) == [(1, 1)]
    assert not (tmp_path / "touched").exists()


def test_verl(tmp_path):
    prefix = "\x1b[36m(TaskRunner pid=7)\x1b[0m "
    run = log_of(
        tmp_path,
        f"{prefix}step:0 - val-core/gsm8k/reward/mean@1:np.float64(0.3)\n\0\0",
        f"{prefix}\rTraining Progress:   0%|   | 0/300 [00:00<?, ?it/s]\n",
        f"{prefix}step:1 - actor/ppo_kl:9.0 - actor/kl_loss:np.float64(0.002) - "
        "training/global_step:1 - critic/score/mean:-0.5 - actor/lr(1e-4):0.010 - "
        "response_length/clip_ratio:0.25 - critic/advantages/max:0.0 - critic/advantages/min:0.0\n",
        f"{prefix}\rTraining Progress:   0%|   | 1/300 [00:59<4:58:16, 59.85s/it]\n",
    )
    values = {role: series.last_value for role, series in run.history.roles.items()}
    assert (run.snapshot.settings.trainer, run.snapshot.step, run.snapshot.progress.max_steps) == (
        "verl",
        1,
        300,
    )
    assert values.pop(Role.LEARNING_RATE) == pytest.approx(1e-6)
    assert values == {
        Role.REWARD: -0.5,
        Role.KL: 0.002,
        Role.TRUNCATED: 0.25,
        Role.EVAL_REWARD: 0.3,
        Role.TIED: 1,
        Role.ADVANTAGE_MIN: 0,
        Role.ADVANTAGE_MAX: 0,
    }


def test_openrlhf(tmp_path):
    prefix = "(PPOTrainer pid=7) INFO 12-01 10:00:00 ppo_trainer.py:547] ✨ "
    run = log_of(
        tmp_path,
        f"{prefix}Global step 12: {{'reward': 0.5, 'ppo_kl': 9, 'kl': 0.01, 'actor_lr': 1e-06}}\n",
        f"{prefix}Evaluation completed, global_step 12, eval_metrics: {{'eval_a_pass1': 0.4}}\n",
    )
    assert (run.snapshot.settings.trainer, column(run, "kl")) == ("OpenRLHF", [(12, 0.01)])
    assert run.history.roles[Role.EVAL_REWARD].at(12) == 0.4


def test_ms_swift(tmp_path):
    line = "{'loss': 0.1, 'reward': 0.5, 'epoch': 0.1, 'global_step/max_steps': '20/438', "
    run = log_of(tmp_path, line, "'elapsed_time': '1m 6s', 'train_speed(s/it)': 3.3}\n")
    assert (run.snapshot.settings.trainer, column(run), run.snapshot.progress.max_steps) == (
        "ms-swift",
        [(20, 0.5)],
        438,
    )


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (f"{UNCAUGHT}KeyError: 'answer'\n", "KeyError: 'answer'"),
        (f"{UNCAUGHT}torch.OutOfMemoryError: CUDA out of memory. GPU 0 has\n", "out of memory"),
        ("".join(f"[rank1]: {line}\n" for line in f"{UNCAUGHT}OSError: x".split("\n")), "OSError"),
        (
            "[rank0]:[E ProcessGroupNCCL.cpp:616] Watchdog caught collective operation timeout\n",
            "NCCL",
        ),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.\n", "oom_kill"),
    ],
)
def test_a_fatal_error_is_a_crash(tmp_path, ending, words):
    run = log_of(tmp_path, as_console(ROWS), ending, bar(230), "\n").snapshot
    assert (run.state.value, run.verdict.cause.id) == ("crashed", "crash@230")
    assert words in run.verdict.summary


def test_the_launchers_own_traceback_does_not_hide_the_cause(tmp_path):
    errors = f"{UNCAUGHT}KeyError: 'a'\n{UNCAUGHT}torch.distributed.ChildFailedError:\n"
    assert "KeyError" in log_of(tmp_path, as_console(ROWS), errors).snapshot.verdict.summary


def test_an_error_after_which_steps_go_on_is_no_crash(tmp_path):
    run = log_of(tmp_path, as_console(ROWS), UNCAUGHT, "KeyError: 'a'\n", bar(231))
    assert run.snapshot.state.value != "crashed"


def test_a_restart_resolves_the_crash_and_its_bar_tells_where_it_resumed(tmp_path):
    run = log_of(tmp_path, as_console(ROWS), UNCAUGHT, "KeyError: 'a'\n")
    with (tmp_path / "train.log").open("a") as file:
        file.write(f"{bar(0)}{bar(210)}\r{' ' * 40}\r{bar(210)}")
    run.refresh(time.time())
    assert [(alert.rule, alert.current) for alert in run.snapshot.alerts] == [("crash", None)]
    assert (steps_of(run)[-1], run.snapshot.step) == (200, 210)


def test_ctrl_c_is_a_stop(tmp_path):
    run = log_of(tmp_path, as_console(ROWS), UNCAUGHT, "KeyboardInterrupt\n").snapshot
    assert (run.state.value, run.alerts) == ("stopped", ())


def test_a_crash_before_the_first_step(tmp_path):
    run = log_of(tmp_path, "loading\n", UNCAUGHT, "ImportError: no vllm\n")
    assert run.snapshot.verdict.summary.startswith("The trainer crashed before its first step")


@pytest.mark.parametrize("burst", [1, 6])
def test_an_evaluation_between_logging_steps_keeps_its_own_step(tmp_path, burst):
    evaluations = [{"step": step, "eval_reward": 0.5} for step in (25, 50, 75)]
    rows = sorted([*ROWS, *evaluations], key=lambda row: row["step"])
    coarse = re.sub(rb"'epoch': '[^']*'", b"'epoch': 0.01", as_console(rows, burst))
    run = log_of(tmp_path, coarse)
    assert steps_of(run) == STEPS
    assert [step for step, _ in column(run, "eval_reward")] == [25, 50, 75]


def test_a_traceback_among_other_hosts_output(tmp_path):
    lines = [f"node1: {line}\n" for line in f"{UNCAUGHT}KeyError: 'a'".split("\n")]
    lines.insert(2, "node1: INFO 12-25 Successfully reset prefix cache\n")
    run = log_of(tmp_path, as_console(ROWS), "\n", *lines).snapshot
    assert run.verdict.summary.endswith("after step 230: KeyError: 'a' (train.py line 5).")


@pytest.mark.parametrize(
    "text", [CAUGHT, "Killed\n", UNCAUGHT.replace("train.py", "/tmp/tmpab/x.py") + "KeyError\n"]
)
def test_what_rewards_and_completions_print_is_no_crash_at_first(tmp_path, text):
    assert log_of(tmp_path, as_console(ROWS), "\n", text).snapshot.alerts == ()


def test_slurms_two_files_are_one_job(tmp_path):
    wipes = "".join(f"\r{' ' * 40}\r{bar(step)}" for step in STEPS)
    (tmp_path / "slurm-1.out").write_text("".join(map(printed, ROWS)))
    (tmp_path / "slurm-1.err").write_text(f"{bar(0)}{wipes}{UNCAUGHT}KeyError: 'a'\n")
    run = read(tmp_path)
    assert (steps_of(run), run.snapshot.verdict.cause.id) == (STEPS, "crash@230")


def test_another_programs_error_is_not_the_trainers(tmp_path):
    log_of(tmp_path, as_console(ROWS))
    (tmp_path / "eval.log").write_text(f"{bar(7, 1319)}{UNCAUGHT}KeyError: 'a'\n")
    assert read(tmp_path).snapshot.state.value == "running"


def test_a_failed_last_save_is_a_crash_but_an_error_after_training_is_not(tmp_path):
    whole, error = as_console(ROWS, total=230), f"\n{UNCAUGHT}OSError: disk full\n"
    summary = "{'train_runtime': '9', 'epoch': '1'}"
    assert log_of(tmp_path, whole, error).snapshot.state.value == "crashed"
    assert log_of(tmp_path, whole, summary, error).snapshot.state.value == "finished"


def test_buffered_rows_in_a_log_whose_returns_became_line_ends(tmp_path):
    data = as_console(ROWS, burst=9).replace(b"\n", b"\r").replace(b"\r", b"\r\n")
    assert steps_of(log_of(tmp_path, data)) == STEPS


@pytest.mark.parametrize("lost", [0, 9])
@pytest.mark.parametrize("ending", ["", f"\n{UNCAUGHT}KeyError: 1\n"])
def test_with_only_the_last_bar_steps_are_counted_back_from_it(tmp_path, lost, ending):
    run = log_of(tmp_path, *map(printed, ROWS[lost:]), bar(234)[1:], ending)
    assert (steps_of(run), run.snapshot.problems, run.snapshot.progress.max_steps) == (
        STEPS[lost:],
        (),
        1000,
    )


@pytest.mark.parametrize("burst", [1, 5])
def test_copies_from_several_ranks_are_one_row(tmp_path, burst):
    text = bar(0)
    for start in range(0, len(ROWS), burst):
        rows = ROWS[start : start + burst]
        *early, last = ((bar(row["step"]), f"\r{' ' * 40}\r") for row in rows)
        text += "".join((drawn + wipe + drawn) * 4 for drawn, wipe in early)
        text += ("".join(last) + "".join(map(printed, rows)) + last[0]) * 4
    assert steps_of(log_of(tmp_path, text)) == STEPS


RAY = (
    "Error executing job with overrides: ['a=1']\n"
    f"{UNCAUGHT}ray.exceptions.RayTaskError(ValueError): ray::TaskRunner.run() (pid=7)\n"
    '  File "/verl/trainer/ray_trainer.py", line 9, in fit\n'
    "ray.exceptions.RayTaskError(ValueError): ray::WorkerDict.update() (pid=8)\n"
    '  File "/verl/workers/actor.py", line 77, in update\n    f()\nValueError: bad shape\n'
)
RANKS = "".join(
    f"[rank{rank}]: {line}\n"
    for lines in zip(
        *(f"{UNCAUGHT}{e}".split("\n") for e in ("KeyError: 1", "RuntimeError: peer")), strict=True
    )
    for rank, line in zip((3, 0), lines, strict=True)
)
CHAINED = (
    f"{CAUGHT}\nDuring handling of the above exception, another:\n\n{UNCAUGHT}RuntimeError: x\n"
)


@pytest.mark.parametrize(
    ("ending", "words", "advice"),
    [
        (RAY, "ValueError: bad shape (actor.py line 77).", "fix the error"),
        (RANKS, "KeyError: 1 (rank 3, train.py line 5).", "fix the error"),
        (CHAINED, "ValueError: no answer (rewards.py line 5).", "fix the error"),
        (f"{UNCAUGHT}OSError: [Errno 28] No space left on device\n", "No space", "disk is full"),
        (f"{UNCAUGHT}torch.OutOfMemoryError: CUDA out of memory\n", "memory", "batch_size"),
        (
            f"{UNCAUGHT}torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n"
            "  traceback : Signal 9 (SIGKILL) received by PID 7\n",
            "Signal 9 (SIGKILL)",
            "the host ran out of memory",
        ),
    ],
)
def test_the_innermost_error_is_reported(tmp_path, ending, words, advice):
    verdict = log_of(tmp_path, as_console(ROWS), "\n", ending).snapshot.verdict
    assert words in verdict.summary
    assert advice in verdict.advice[0]


def test_another_job_in_the_same_file_replaces_the_first(tmp_path):
    supervised = [{key: row[key] for key in ("step", "loss", "grad_norm")} for row in ROWS]
    run = log_of(tmp_path, as_console(supervised, total=230), "\n", as_console(ROWS[:4]))
    assert (run.data.store.steps(), run.snapshot.progress.max_steps) == (STEPS[:4], 1000)


def test_a_bar_that_is_drawn_less_often_than_rows_come_loses_none(tmp_path):
    rows = healthy(60, every=5)
    text = bar(0, 300) + "\n"
    for row in rows:
        drawn = row["step"] % 25 == 0
        text += printed(row) + (bar(row["step"] - (row is not rows[-1]), 300) + "\n") * drawn
    assert steps_of(log_of(tmp_path, text)) == [row["step"] for row in rows]


@pytest.mark.parametrize(
    "layout",
    [
        "step {step} | critic/score/mean={reward} kl: 0.01 loss 0.5\n",
        '[12:00:{step:02}] [INFO] {{"system/step": {step}, "critic/score/mean": {reward}}}\n',
        "Step {step}\ncritic:\n  score:\n    max: 1.0\n    mean: {reward}\nloss: 0.5\n",
        "== Step {step}/99 ==\nResults:\n  • critic/score/mean: {reward}\n  • Loss: 0.5\n",
        "Step {step} done.\n│ critic/score/mean │ {reward} │ loss │ 0.5 │\n",
    ],
)
def test_the_general_shapes(tmp_path, layout):
    rows = healthy(30)
    run = log_of(tmp_path, *(layout.format(**row) + "The answer is 4.\n" for row in rows))
    assert column(run, "critic/score/mean") == [(row["step"], row["reward"]) for row in rows]
