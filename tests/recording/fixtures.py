"""Records the runs in `tests/fixtures/` again: `python -m tests.recording.fixtures [NAME ...]`.

It needs the `training` dependency group, and notes the libraries' versions in `versions.json`.
`old-stack-reward-dies` is recorded only when named, in an environment with transformers 4.57.
It leaves out `srun/`, which needs Slurm: the same trainer, under `srun` and `srun -l`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.recording.packing import library_versions, without_paths, write_archive
from tests.support.recorded import FIXTURES

TRAINER = Path(__file__).parents[1] / "training" / "tiny_grpo.py"
# For each run: its scenario, seed, steps and the step of its fault, and any other options.
RUNS = {
    "healthy": ("healthy", 1, 300, None),
    "saturated": ("saturated", 2, 250, None),
    "reward-dies": ("reward-dies", 3, 250, 137, "--log-completions"),
    "kl-blowup": ("kl-blowup", 4, 250, 163),
    "nan": ("nan", 5, 150, 112),
    "nan-crash": ("nan-crash", 5, 150, 112),
    "resumed": ("resumed", 6, 250, 173),
    "with-eval": ("with-eval", 7, 200, None),
    "one-reward-none": ("one-reward-returns-None", 8, 200, 91),
    "num-iterations": ("num-iterations", 9, 150, None),
    "reward-constant": ("reward-dies", 10, 150, 83, "--dead-value", 0.2),
    "old-stack-reward-dies": ("reward-dies", 11, 150, 104),
    "reward-hacking": ("reward-hacking", 0, 300, 120),
    "entropy-explosion": ("entropy-explosion", 0, 250, 120),
    "truncation": ("truncation", 0, 220, 100),
    "hang": ("hang", 0, 200, 73),
    "completions/planted-prompts": (
        *("planted-prompts", 0, 40, None),
        *("--log-completions", "--save-steps", 40, "--report-to", "none"),
    ),
}
KEPT = ("*/trainer_state.json", "runs/*/events.*", "train.log")
KEPT_OF = {
    "reward-dies": (*KEPT, "completions/*_0013[4-9].parquet", "completions/*_00250.parquet"),
    "completions/planted-prompts": ("checkpoint-*/train*", "completions/*"),
}
HANG_SECONDS = 90


def record(name, scratch):
    scenario, seed, steps, onset, *more = RUNS[name]
    (out := scratch / Path(name).name).mkdir()
    options = ["--scenario", scenario, "--seed", seed, "--steps", steps, "--out", out.name, *more]
    attempts = [options + (["--onset", onset] if onset else [])]
    if scenario == "resumed":
        attempts.append([*options, "--resume", f"{out.name}/checkpoint-100"])
    for words in attempts:
        with (out / "train.log").open("ab") as log, suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-u", TRAINER, *map(str, words)],
                cwd=scratch,
                stdout=log,
                stderr=log,
                timeout=HANG_SECONDS if scenario == "hang" else None,
            )
    assert any(out.glob("checkpoint-*")), (out / "train.log").read_text()[-2000:]
    (out / "train.log").write_bytes(without_paths((out / "train.log").read_bytes(), TRAINER.parent))
    return sorted(path for pattern in KEPT_OF.get(name, KEPT) for path in out.glob(pattern))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--into", type=Path, default=FIXTURES)
    options = parser.parse_args()
    listed = options.into / "versions.json"
    for name in options.names or [name for name in RUNS if not name.startswith("old-stack")]:
        with tempfile.TemporaryDirectory() as scratch:
            files = record(name, Path(scratch))
            write_archive(options.into / f"{name}.tar.xz", Path(scratch), files)
        versions = json.loads(listed.read_text()) if listed.exists() else {}
        versions[name] = library_versions()
        listed.write_text(json.dumps(versions, indent=2, sort_keys=True) + "\n")
        print(name, flush=True)


if __name__ == "__main__":
    main()
