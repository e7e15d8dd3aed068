"""The settings that trainers save in files of their own, beside the logs."""

import stat
from collections.abc import Sequence
from pathlib import Path

from rlwatch_tui.sources.formats.pickled_settings import read_pickled_settings
from rlwatch_tui.sources.problem import BadInputError, Problem
from rlwatch_tui.sources.rows import json_object
from rlwatch_tui.sources.source import Stamp
from rlwatch_tui.store.settings import flatten_settings

PICKLED_NAME = "training_args.bin"
_MOST_BYTES = 4 * 1024 * 1024


class SettingsFiles:
    def __init__(self) -> None:
        self.settings: dict[str, object] = {}
        self.problems: list[Problem] = []
        self._stamps: dict[Path, Stamp] = {}

    def poll(self, paths: Sequence[Path]) -> bool:
        """Later files overrule earlier ones. What was read stays when a checkpoint is deleted."""
        stamps = {}
        for path in paths:
            try:
                status = path.stat()
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode):
                stamps[path] = Stamp.of(status)
        if stamps == self._stamps:
            return False
        self._stamps, self.problems, settings = stamps, [], {}
        for path in stamps:
            try:
                settings.update(flatten_settings(_read(path)))
            except (OSError, BadInputError) as error:
                self.problems.append(Problem.of(path, error)._replace(minor=True))
        self.settings = settings or self.settings
        return True


def _read(path: Path) -> dict[str, object]:
    if path.name == PICKLED_NAME:
        return read_pickled_settings(path)
    with path.open("rb") as file:
        settings = json_object(file.read(_MOST_BYTES))
    if settings is None:
        raise BadInputError("it is not a JSON object of settings")
    return settings
