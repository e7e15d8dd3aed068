"""Which files and folders hold rollouts, in a file or a folder for each step."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.completions.columns import TEXTS
from rlwatch_tui.sources.formats.csv_records import DELIMITERS
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.trainer import RolloutLayout

_STEP = r"(\d+)"
_WORDS = "rollouts?|samples?|generations?|completions?|dumps?|data|step|iter|iteration|global"
_HELD_OUT_WORDS = "val|valid|validation|evals?|evaluations?|test"
# Anyone's own files, such as `rollouts_step_12.jsonl`.
_PLAIN = (
    RolloutLayout(rf"(?:(?:train|{_WORDS})[_-]?)*{_STEP}\.(?:jsonl|csv)", is_held_out=None),
    RolloutLayout(
        rf"(?:{_HELD_OUT_WORDS})(?:[_-]?(?:{_WORDS}))*[_-]?{_STEP}\.(?:jsonl|csv)", is_held_out=True
    ),
)
LAYOUTS = tuple(dict.fromkeys((*(each for t in TRAINERS for each in t.rollouts), *_PLAIN)))
# Those whose files need no folder of a certain name around them.
BARE_LAYOUTS = tuple(each for each in LAYOUTS if "/" not in each.files)
# The one file to which ms-swift appends.
APPENDED_NAME = "completions.jsonl"

_FILE_NAME = pattern("|".join(each.files for each in BARE_LAYOUTS))
_STEP_FOLDER = pattern(
    "|".join("/".join(each.files.split("/")[:2]) for each in LAYOUTS if each.files.count("/") > 1)
)
# A folder with such a name is part of the run above it.
_FOLDER_NAME = pattern(
    rf"(?i)(?:(?:train|trajectories|dumped|exports?|{_WORDS}|{_HELD_OUT_WORDS})[_-]?)+"
)
_TEXT_NAMES = "|".join((*TEXTS, "messages", "content"))
# Such a file may also be a log that is named for its job's number.
_SAMPLE_START = pattern(
    rf'(?i)[^\n]*?(?:^|["{{{DELIMITERS}]\s*)(?:{_TEXT_NAMES})"?\s*[{DELIMITERS}:\r\n]'.encode()
)
_HEAD_BYTES = 256 * 1024


class Listings(dict[Path, list[str]]):
    """The names in each folder, which is listed once however many layouts are tried."""

    def __missing__(self, folder: Path) -> list[str]:
        self[folder] = []
        with suppress(FileNotFoundError, NotADirectoryError):
            self[folder] = sorted(os.listdir(folder))
        return self[folder]


def step_entries(
    folder: Path, layout: RolloutLayout, listings: Listings
) -> tuple[list[tuple[int, Path]], list[str]]:
    """Each step's file or folder, in order, and the parts of the layout's path that follow."""
    parts = layout.files.split("/")
    while _STEP not in parts[0]:
        if parts[0] not in listings[folder]:
            return [], []
        folder /= parts.pop(0)
    matches = filter(None, map(re.compile(parts[0], re.ASCII).fullmatch, listings[folder]))
    entries = sorted((int(each[1]), folder / each[0]) for each in matches if len(each[1]) <= 15)
    if layout in BARE_LAYOUTS and not any(_is_dump(path) for _, path in entries[:2]):
        return [], []
    return entries, parts[1:]


def without_dumps(folder: Path, names: list[str]) -> list[str]:
    """A folder can hold thousands, so only the first and the last are opened."""
    dumps = [name for name in names if _FILE_NAME.fullmatch(name)]
    if not any(_is_dump(folder / name) for name in {*dumps[:1], *dumps[-1:]}):
        return names
    return [name for name in names if not _FILE_NAME.fullmatch(name)]


def _is_dump(path: Path) -> bool:
    """Such a file has a step and a score in each line, as a log does, but its lines are samples."""
    if not os.path.isfile(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        return bool(_SAMPLE_START.match(file.readline(_HEAD_BYTES)))
    return False


def is_step_folder(folder: Path) -> bool:
    """Whether it holds one step's rollouts, whose files may look like logs."""
    return bool(_STEP_FOLDER.fullmatch(f"{folder.parent.name}/{folder.name}"))


def is_rollout_folder(name: str) -> bool:
    return bool(_FOLDER_NAME.fullmatch(name))


def holds_rollouts(folder: Path) -> bool:
    """Whether a folder with no log is a run all the same."""
    listings = Listings()
    with suppress(OSError):
        if APPENDED_NAME in listings[folder]:
            return True
        return any(
            step_entries(place, layout, listings)[0]
            for place in _own_folders(folder, listings)
            for layout in LAYOUTS
        )
    return False


def _own_folders(folder: Path, listings: Listings) -> Iterator[Path]:
    yield folder
    yield from (folder / name for name in listings[folder] if is_rollout_folder(name))
