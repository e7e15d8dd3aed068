"""Who gets a signal: the processes that train the run, all of them, and no other."""

import math
import os
import random
import shutil
import signal
import threading
import time
from contextlib import contextmanager

import pytest

from rlwatch_tui.config.config import Config
from rlwatch_tui.runs.control import plan_stop
from rlwatch_tui.sources.jobs.write_watch import WriteWatch
from tests.support.logs import as_json_lines
from tests.support.machine import part, trains
from tests.support.waiting import wait_until

pytestmark = pytest.mark.thorough

NAMES_A = ("train.py", "--output_dir", "a")
NAMES_B = ("train.py", "--output_dir", "b")
QUICK_STALL = Config(thresholds={"stall": {"least_seconds": 1, "gaps": 0.01}})
CONSOLE_ONLY = {"log": None, "prints": True}


def ranks(command, **shared):
    writer = part("rank0", *command, trains=trains("a", **shared.pop("how", {})), **shared)
    return [writer, part("rank1", *command, **shared)]


def pool(method, **how):
    return [
        part(out, multiprocessing=method, trains=trains(out, seed=seed, **how))
        for seed, out in enumerate("ab")
    ]


def under(name, script, children, **fields):
    return part(name, script, children=children, **fields)


# Each is the topmost process, how it is started, and who is to be signalled to stop run `a`.
STOPPABLE = {
    "a log that it holds": (part("a", trains=trains("a")), {}, {"a"}),
    "an event file with its PID": (part("a", trains=trains("a", log="events")), {}, {"a"}),
    "a console of its own": (
        part("a", *NAMES_A, trains=trains("a", **CONSOLE_ONLY)),
        {"console": "train.log"},
        {"a"},
    ),
    "a console through tee": (
        part("a", *NAMES_A, trains=trains("a", **CONSOLE_ONLY)),
        {"through": "tee train.log"},
        {"a"},
    ),
    "a wrapper": (
        under("wrapper", "run_grpo.py", [part("a", *NAMES_A, trains=trains("a"))]),
        {},
        {"a"},
    ),
    "a wrapper with the same console": (
        under("wrapper", "run_grpo.py", [part("a", *NAMES_A, trains=trains("a", **CONSOLE_ONLY))]),
        {"console": "train.log"},
        {"a"},
    ),
    "a wrapper that prints what it reads": (
        under(
            "wrapper",
            "run_grpo.py",
            [part("a", *NAMES_A, relayed=True, trains=trains("a", **CONSOLE_ONLY))],
        ),
        {"console": "train.log"},
        {"a"},
    ),
    "a launcher that passes no signal on": (
        under("swift", "swift", [under("torchrun", "torchrun", ranks(NAMES_A))]),
        {},
        {"swift", "torchrun", "rank0", "rank1"},
    ),
    "ranks that share a console": (
        under("torchrun", "torchrun", ranks(NAMES_A, how=CONSOLE_ONLY)),
        {"console": "train.log"},
        {"torchrun", "rank0", "rank1"},
    ),
    "ranks under mpirun": (under("mpirun", "mpirun", ranks(NAMES_A)), {}, {"rank0", "rank1"}),
    "spawned ranks": (
        under("parent", "train.py", ranks(["train.py"], multiprocessing="spawn", port="port")),
        {},
        {"rank0", "rank1"},
    ),
    "a forked pool": (under("pool", "train.py", pool("fork")), {}, {"a"}),
    "a spawned pool": (under("pool", "train.py", pool("spawn", log="events")), {}, {"a"}),
    "a sweep under mpirun": (
        under("mpirun", "mpirun", [part(out, trains=trains(out, log="events")) for out in "ab"]),
        {},
        {"a"},
    ),
    "children that load data, evaluate, and train another run": (
        part(
            "a",
            *NAMES_A,
            trains=trains("a"),
            children=[
                part("loader", multiprocessing="fork"),
                part("evaluation", "evaluate.py", "--output_dir", "a"),
                part("b", multiprocessing="fork", trains=trains("b")),
            ],
        ),
        {},
        {"a", "loader"},
    ),
}


@pytest.mark.parametrize("case", STOPPABLE)
def test_all_that_train_the_run_are_stopped_and_nothing_else(machine, case):
    top, how, expected = STOPPABLE[case]
    machine.start(top, **how)
    with machine.watching("a") as watch:
        watch.until_stoppable()
        news = watch.stop()
        assert [stage for stage, _ in news] == ["under way", "done"], news
        watch.until(lambda run: run.liveness.stopped_by_us)
    assert machine.signalled() == expected
    assert "crash" not in [alert.rule for alert in watch.run.alerts]


def test_bytes_that_were_on_their_way_at_the_first_look_speak_against_nobody(machine):
    pid = machine.start(part("idle")).pid
    log = machine.folder / "train.log"
    log.touch()
    writes = WriteWatch()
    writes.watch({log: {pid}})
    log.write_text("what tee passed on")
    writes.sample()
    assert writes.share_of_growths(log, pid) is None

    time.sleep(0.6)
    writes.sample()
    log.write_text("what tee passed on, and what another process wrote")
    writes.sample()
    assert writes.share_of_growths(log, pid) == 0


def test_a_process_that_has_renamed_itself_is_found_and_stopped(machine):
    rename = ["bash", "-c", 'exec -a PRIME-RL::Orchestrator "$@"', "bash"]
    machine.start(part("a", trains=trains("a")), under=rename)
    with machine.watching("a") as watch:
        watch.until_stoppable()
        watch.stop()
    assert machine.signalled() == {"a"}


@contextmanager
def written_elsewhere(log):
    """As a trainer on another host would: no process that can be seen holds the log."""
    done = threading.Event()

    def write():
        for step in range(1, 10**6):
            with log.open("ab") as file:
                row = {"step": step, "loss": 0.1, "reward": 0.5, "grad_norm": math.nan}
                file.write(as_json_lines([row]))
            if done.wait(0.1):
                return

    log.parent.mkdir(exist_ok=True)
    log.touch()
    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


BYSTANDERS = {
    "names the folder": part("x", "evaluate.py", "--output_dir", "a"),
    "reads its checkpoints": part("x", "evaluate.py", "--checkpoint_path", "a"),
    "reads its log": part("x", *NAMES_A, opens=["a/metrics.jsonl", "r"]),
    "reads its log, and may write it": part("x", *NAMES_A, opens=["a/metrics.jsonl", "r+"]),
    "has left its log open": part("x", *NAMES_A, opens=["a/metrics.jsonl", "a"]),
    "names it, and prints another run": part(
        "x", *NAMES_A, trains=trains("b", seed=1, **CONSOLE_ONLY)
    ),
}


@pytest.mark.parametrize("case", BYSTANDERS)
def test_a_clue_gets_no_signal_and_its_end_is_no_crash(machine, case):
    with written_elsewhere(machine.folder / "a/metrics.jsonl"):
        process = machine.start(BYSTANDERS[case], console="x.log")
        with machine.watching("a") as watch:
            watch.see_steps(10)
            assert [stage for stage, _ in watch.stop()] == ["failed"]
            process.kill()
            process.wait()
            watch.until(lambda run: not (run.job and run.job.alive))
            watch.see_steps(10)
    assert (machine.signalled(), [alert.rule for alert in watch.run.alerts]) == (
        set(),
        ["non-finite"],
    )


@pytest.mark.parametrize("how", [{"log": "held"}, CONSOLE_ONLY], ids=["log", "console"])
def test_a_reader_does_not_hide_the_trainer(machine, how):
    (machine.folder / "a").mkdir()
    reader = part("x", "evaluate.py", "--output_dir", "a", opens=["a/logging.jsonl", "a+"])
    machine.start(reader, console="x.log")
    machine.start(part("a", *NAMES_A, trains=trains("a", **how)), console="train.log")
    with machine.watching("a") as watch:
        watch.until_stoppable()
        watch.stop()
    assert machine.signalled() == {"a"}


def test_a_recipe_that_was_edited_for_the_next_job_leads_nowhere(machine):
    recipe = machine.folder / "recipe.yaml"
    recipe.write_text("output_dir: a\n")
    top = part("a", "train.py", "--config", "recipe.yaml", trains=trains("a", **CONSOLE_ONLY))
    machine.start(top, console="train.log")
    wait_until(lambda: "'step': 2" in (machine.folder / "train.log").read_text())
    recipe.write_text("output_dir: b\n")
    (machine.folder / "b").mkdir()
    with machine.watching("b") as watch:
        assert (watch.run.job, watch.run.step) == (None, None)


@pytest.mark.parametrize("log", ["held", "reopened"])
def test_a_shared_console_is_left_out_and_proves_nothing(machine, log):
    machine.touch("b.bad")
    for out, command in (("b", NAMES_B), ("a", NAMES_A)):
        top = part(out, *command, trains=trains(out, log=log, prints=True))
        machine.start(top, console="nohup.out")
    with machine.watching("a") as watch:
        watch.until(lambda run: "nohup.out, which the job shares with PID" in str(run.problems))
        watch.see_steps(10)
        assert (watch.run.alerts, bool(plan_stop(watch.run).means)) == ((), log == "held")


def test_the_proof_is_taken_again_just_before_the_signal(machine):
    machine.start(part("a", *NAMES_A, trains=trains("a", **CONSOLE_ONLY)), console="nohup.out")
    with machine.watching("a") as watch:
        watch.until_stoppable()
        judged = watch.run
        machine.start(part("b", *NAMES_B, trains=trains("b", **CONSOLE_ONLY)), console="nohup.out")
        (news,) = watch.monitor.control.stop(judged)
    assert (machine.signalled(), f"with PID {machine.pid('b')}" in news.text) == (set(), True)


def test_two_runs_in_one_pool_and_one_console_are_not_told_apart(machine):
    top = part("pool", *NAMES_A, children=pool("fork", **CONSOLE_ONLY))
    machine.start(top, console="train.log")
    with machine.watching("train.log") as watch:
        watch.until(lambda run: run.job and "shares train.log" in str(run.job.refusal))
        watch.stop()
    assert machine.signalled() == set()


@pytest.mark.parametrize("second_log", ["held", "reopened", "events"])
def test_a_process_that_has_gone_on_to_the_next_run_is_left_alone(machine, second_log):
    series = [{"out": "a", "steps": 30}, {"out": "b", "log": second_log}]
    process = machine.start(part("a", *NAMES_A, trains=series))
    with machine.watching("a", config=QUICK_STALL) as watch:
        watch.until(lambda run: run.state.value == "stalled")
        watch.until(lambda run: not plan_stop(run).means)
        assert [stage for stage, _ in watch.stop()] == ["failed"]
        process.kill()
        process.wait()
        watch.until(lambda run: not (run.job and run.job.alive))
    assert (machine.signalled(), watch.run.state.value) == (set(), "stalled")


def test_the_next_runs_rows_in_the_same_console_are_not_this_runs(machine):
    series = [
        {"out": "a", "steps": 20, "log": "reopened", "prints": True},
        {"out": "b", **CONSOLE_ONLY},
    ]
    machine.start(part("a", *NAMES_A, trains=series), console="train.log")
    with machine.watching("a") as watch:
        watch.until(lambda run: "unlike those of the run's own logs" in str(run.problems))
        machine.touch("b.bad")
        watch.until(lambda run: not plan_stop(run).means)
    assert (watch.run.step, watch.run.alerts) == (20, ())


def test_a_trainer_that_hangs_can_be_stopped(machine):
    machine.start(part("a", trains=trains("a")))
    with machine.watching("a", config=QUICK_STALL) as watch:
        watch.see_steps(5)
        machine.touch("a.hung")
        watch.until(lambda run: run.state.value == "stalled")
        assert [stage for stage, _ in watch.stop()] == ["under way", "done"]


def test_a_copied_event_file_whose_name_has_a_live_pid_proves_nothing(machine):
    process = machine.start(part("a", trains=trains("a", log="events")))
    (events,) = wait_until(lambda: [p for p in machine.folder.glob("a/*") if p.stat().st_size])
    process.kill()
    process.wait()
    machine.start(part("x", *NAMES_A, trains=trains("b")))
    name = events.name.replace(str(process.pid), str(machine.pid("x")))
    shutil.move(events, events.with_name(name.replace(name.split(".")[3], "1700000000")))
    with machine.watching("a") as watch:
        assert not plan_stop(watch.run).means


def test_a_proven_job_that_is_killed_has_crashed(machine):
    machine.start(under("pool", "train.py", pool("fork")))
    with machine.watching("a") as watch:
        watch.until_stoppable()
        os.kill(machine.pid("a"), signal.SIGKILL)
        watch.until(lambda run: run.state.value == "crashed")


def random_job(rng, out, seed):
    """A job that trains one run, the parts to signal for it, its console and its kind of log."""
    log = rng.choice(["held", "reopened", "events", None])
    how = {"log": log, "prints": log is None or rng.random() < 0.6, "seed": seed}
    command = ["train.py", *rng.choice([(), ("--output_dir", out), ("--output_dir", "a")])]
    if log is None and "a" in command:
        # Nothing at all tells such a job from the one that it names.
        command[-1] = out
    top = part(out, *command, trains=trains(out, **how))
    own = {out}
    if rng.random() < 0.3:
        top["children"] = [part(f"{out}-reader", "evaluate.py", "--output_dir", "a")]
    if rng.random() < 0.3:
        rank = part(f"{out}-rank", *command)
        top = under(f"{out}-launcher", "torchrun", [top, rank])
        own |= {rank["name"], top["name"]}
    if rng.random() < 0.4:
        top = under(f"{out}-wrapper", "run_grpo.py", [{**top, "relayed": rng.random() < 0.5}])
    return top, own, rng.choice([None, f"{out}.log", "nohup.out"]), log


@pytest.mark.parametrize("seed", range(int(os.environ.get("PROOF_ROUNDS", 24))))
def test_in_any_mix_only_the_runs_own_processes_are_signalled(machine, seed):
    rng = random.Random(seed)
    (machine.folder / "a").mkdir()
    jobs = {out: random_job(rng, out, number) for number, out in enumerate("abc")}
    starts = [(top, console) for top, _, console, _ in jobs.values()]
    for number in range(rng.randrange(3)):
        reader = part(f"x{number}", rng.choice(["evaluate.py", "train.py"]), "--output_dir", "a")
        log = rng.choice(["a/logging.jsonl", "a/metrics.jsonl"])
        machine.touch(log)
        reader["opens"] = [log, rng.choice(["r", "r+", "a", "a+"])]
        starts.append((reader, rng.choice([None, "x.log", "nohup.out"])))
    rng.shuffle(starts)
    for top, console in starts:
        machine.start(top, console=console)
    with machine.watching("a") as watch:
        if jobs["a"][3] in ("held", "events"):
            watch.until_stoppable()
        time.sleep(rng.choice([0, 1, 3]))
        news = watch.stop()
    was_sent = news[0][0] == "under way"
    print("signalled" if was_sent else (news, jobs["a"]))
    assert machine.signalled() == (jobs["a"][1] if was_sent else set()), news
