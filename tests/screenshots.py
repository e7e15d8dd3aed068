"""Makes `screenshots/` from the real program in a real tmux: `python -m tests.screenshots`."""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.demo.replay import write_whole
from tests.jobs.test_machine import build_driver, on_gpus
from tests.support.agents import write_agent_run
from tests.support.browser import CHROMIUM, chromium
from tests.support.picture import DARK, LIGHT, to_png
from tests.support.recorded import NAMES, unpack
from tests.support.tmux import RLWATCH, Pane
from tests.support.trainer import SCRIPT, Trainer

FOLDER = Path(__file__).parent.parent / "screenshots"


class Shot(NamedTuple):
    name: str
    arguments: str
    size: tuple[int, int] = (80, 24)
    keys: str = ""
    ready: str = "step"
    theme: object = DARK


SHOTS = (
    Shot("overview-80x24", "reward-dies"),
    Shot("overview-160x48", "kl-blowup", (160, 48)),
    Shot("overview-80x8", "reward-dies", (80, 8)),
    Shot("overview-40x20", "reward-dies", (40, 20)),
    Shot("overview-light", "healthy", theme=LIGHT),
    Shot("overview-ascii", "nan --ascii"),
    Shot("metric", "with-eval", keys="Enter ^"),
    Shot("metric-light-theme", "kl-blowup --config ../light.toml", keys="j Enter n + +"),
    Shot("find", "reward-hacking", keys="/ r e w"),
    Shot("alerts", "kl-blowup", keys="a"),
    Shot("keep", "../qwen-math", (80, 12), keys="b"),
    Shot("rewards", "reward-hacking", keys="r"),
    Shot("evaluation", "../sums", keys="v"),
    Shot("completions", "../lr-3e-3", keys="c : 7 Enter"),
    Shot("search", "../sums", keys="c / w h i c h Enter"),
    Shot("changes", "../sums", keys="t"),
    Shot("pairs", "../sums", keys="d"),
    Shot("prompts", "../planted-prompts", keys="p"),
    Shot("timing", "../agents", keys="T"),
    Shot("environments", "../agents", keys="E"),
    Shot("settings", "healthy", keys="s"),
    Shot("differences", "healthy saturated truncation with-eval", keys="s", ready="with-eval 2"),
    Shot("runs", "healthy kl-blowup saturated with-eval", ready="2 ok"),
    Shot(
        "compare",
        "healthy kl-blowup entropy-explosion",
        (100, 27),
        "Space j Space j o",
        "2 critical · 1 ok",
    ),
    Shot("log", "nan-crash", keys="L"),
    Shot("export", "healthy", keys="e"),
    Shot("help", "healthy", keys="?"),
    Shot("palette", "healthy", keys="Enter C-p j u"),
)


def settled(pane):
    before, now = None, pane.text(colours=True)
    for _ in range(10):
        if now == before:
            break
        time.sleep(0.15)
        before, now = now, pane.text(colours=True)
    return now


class PlainTrainer(Trainer):
    """Its command is in the picture, so it names no path of this machine."""

    def command(self, *options):
        (self.folder / "train.py").symlink_to(SCRIPT)
        return ["python", "train.py", *map(str, options), "--gate", self.gate.name]


def shots_of_a_job(scratch):
    """Of a made-up trainer, on the stand-in for a GPU driver."""
    job = PlainTrainer(scratch / "project").start("--output_dir", "qwen-math", "--raises-at", 70)
    try:
        with Pane([RLWATCH, "--pid", job.pid], env=build_driver(scratch) | on_gpus(job)) as pane:
            pane.wait_for("step 60")
            time.sleep(30)
            for name, keys in (("job", ()), ("machine", "m")):
                for key in keys:
                    pane.press(key)
                    time.sleep(0.6)
                (FOLDER / f"{name}.png").write_bytes(to_png(settled(pane), (80, 24), DARK))
    finally:
        job.process.kill()


def main():
    with tempfile.TemporaryDirectory() as scratch:
        runs = Path(scratch, "sweep")
        for name in NAMES:
            unpack(name, runs)
        unpack("completions/planted-prompts", Path(scratch))
        unpack("kl-blowup", Path(scratch)).rename(Path(scratch, "qwen-math"))
        for name in ("sums", "lr-3e-3"):
            write_whole(Path(scratch, name))
        write_agent_run(Path(scratch, "agents"))
        Path(scratch, "light.toml").write_text('[screen]\ntheme = "light"')
        for shot in SHOTS:
            with Pane([RLWATCH, *shot.arguments.split()], shot.size, cwd=runs) as pane:
                pane.wait_for(shot.ready, seconds=60)
                # The charts come first, and the verdict a moment later.
                time.sleep(1.5)
                for key in shot.keys.split():
                    pane.press(key)
                    time.sleep(0.4)
                png = to_png(settled(pane), shot.size, shot.theme)
            (FOLDER / f"{shot.name}.png").write_bytes(png)
        shots_of_a_job(Path(scratch))
        if CHROMIUM:
            page = Path(scratch, "report.html")
            subprocess.run([RLWATCH, "check", runs / "reward-dies", "--html", page], check=False)
            size, picture = "--window-size=1100,820", FOLDER / "report.png"
            chromium(f"--screenshot={picture}", size, "--hide-scrollbars", page.as_uri())


if __name__ == "__main__":
    main()
