"""`training_args.bin`, read as inert data: its pickle is walked, and nothing is imported or run."""

from pathlib import Path
from typing import Any

from rlwatch_tui.sources.problem import BadInputError

_MOST_BYTES = 1024 * 1024
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_MARK = object()


def read_pickled_settings(path: Path) -> dict[str, object]:
    import zipfile

    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
                with archive.open(name) as member:
                    settings = _walk(member.read(_MOST_BYTES))
        except Exception:
            settings = None
    if not isinstance(settings, dict):
        raise BadInputError("it is damaged, or is not a trainer's saved arguments")
    return settings


def _walk(data: bytes) -> object:
    """An object comes out as its fields, and a call, such as an enum's, as its one argument."""
    from pickletools import genops, markobject

    stack: list[Any] = []
    memo: dict[object, object] = {}
    for opcode, argument, _ in genops(data):
        name, taken = opcode.name, []
        if name.endswith("PUT") or name == "MEMOIZE":
            memo[len(memo) if argument is None else argument] = stack[-1]
            continue
        count = len(opcode.stack_before)
        if markobject in opcode.stack_before:
            while (item := stack.pop()) is not _MARK:
                taken.append(item)
            count = opcode.stack_before.index(markobject)
        taken += [stack.pop() for _ in range(count)]
        taken.reverse()
        if name == "STOP":
            return taken[0]
        if name.endswith("GET"):
            stack.append(memo[argument])
        elif opcode.stack_after:
            stack.append(_result(name, argument, taken))
    return None


def _result(name: str, argument: object, taken: list[Any]) -> object:
    if name.startswith("SETITEM") and isinstance(taken[0], dict):
        pairs = zip(taken[1::2], taken[2::2], strict=True)
        taken[0].update((key, value) for key, value in pairs if isinstance(key, str))
        return taken[0]
    if name.startswith("APPEND") and isinstance(taken[0], list):
        taken[0].extend(taken[1:])
        return taken[0]
    if name == "BUILD":
        return taken[1]
    if name == "REDUCE":
        return taken[1][0] if len(taken[1]) == 1 else None
    if "TUPLE" in name or "LIST" in name:
        return taken
    if name in ("EMPTY_DICT", "MARK"):
        return _MARK if name == "MARK" else {}
    return _CONSTANTS.get(name, None if name == "GLOBAL" else argument)
