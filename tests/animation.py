"""Makes the README's animation from `rlwatch demo` in a real tmux: `python -m tests.animation`."""

import io
import tempfile
import time

from PIL import Image

from tests.screenshots import FOLDER, settled
from tests.support.picture import to_png
from tests.support.tmux import RLWATCH, Pane

SIZE = (100, 27)
FRAME_SECONDS = 0.4
# After the run has ended: the keys that lead to each screen, and the seconds that it is shown.
TOUR = (("", 5), ("3", 3), ("4 Enter", 4), ("2", 4), ("7", 3))


def record():
    """Each frame as the terminal's text, and its seconds."""
    frames = []
    with (
        tempfile.TemporaryDirectory() as state,
        Pane([RLWATCH, "demo"], SIZE, env={"XDG_STATE_HOME": state}) as pane,
    ):
        pane.wait_for("↑↓ metric")
        while "finished" not in pane.text() and len(frames) < 200:
            time.sleep(FRAME_SECONDS)
            frames.append((pane.text(colours=True), FRAME_SECONDS))
        for keys, seconds in TOUR:
            for key in keys.split():
                pane.press(key)
                time.sleep(0.7)
            frames.append((settled(pane), seconds))
    return frames


def main():
    frames = record()
    pictures = [
        Image.open(io.BytesIO(to_png(text, SIZE, zoom=1))).convert("RGB") for text, _ in frames
    ]
    # One palette for all frames, so that each stores only what changed.
    sheet = Image.new("RGB", (pictures[0].width, pictures[0].height * len(pictures)))
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (0, index * picture.height))
    palette = sheet.quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    durations = [round(seconds * 1000) for _, seconds in frames]
    first.save(FOLDER / "demo.gif", save_all=True, append_images=rest, duration=durations, loop=0)


if __name__ == "__main__":
    main()
