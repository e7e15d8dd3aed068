"""`training_args.bin`, read as inert data: its pickle is walked, and nothing is imported or run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlwatch_tui.sources.problem import BadInputError

if TYPE_CHECKING:
    from pickletools import OpcodeInfo

_MAX_BYTES = 1024 * 1024
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
# Stands on the stack for pickle's MARK, which opens a run of operands.
_MARK = object()


def read_pickled_settings(path: Path) -> dict[str, object]:
    import zipfile

    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
                with archive.open(name) as member:
                    settings = _walk(member.read(_MAX_BYTES))
        except Exception:
            settings = None
    if not isinstance(settings, dict):
        raise BadInputError("it is damaged, or is not a trainer's saved arguments")
    return settings


def _walk(data: bytes) -> object:
    """An object comes out as its fields, and a call, such as an enum's, as its one argument."""
    from pickletools import genops

    stack: list[Any] = []
    memo: dict[object, object] = {}
    for opcode, argument, _ in genops(data):
        name = opcode.name
        if name == "MEMOIZE":
            memo[len(memo)] = stack[-1]
        elif name.endswith("PUT"):
            memo[argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        else:
            operands = _pop_operands(opcode, stack)
            if name == "STOP":
                return operands[0]
            if opcode.stack_after:
                stack.append(_result(name, argument, operands))
    return None


def _pop_operands(opcode: "OpcodeInfo", stack: list[Any]) -> list[Any]:
    from pickletools import markobject

    operands = []
    fixed_count = len(opcode.stack_before)
    if markobject in opcode.stack_before:
        while (item := stack.pop()) is not _MARK:
            operands.append(item)
        fixed_count = opcode.stack_before.index(markobject)
    operands += [stack.pop() for _ in range(fixed_count)]
    operands.reverse()
    return operands


def _result(name: str, argument: object, operands: list[Any]) -> object:
    """What an opcode leaves on the stack."""
    if name.startswith("SETITEM") and isinstance(operands[0], dict):
        pairs = zip(operands[1::2], operands[2::2], strict=True)
        operands[0].update((key, value) for key, value in pairs if isinstance(key, str))
        return operands[0]
    if name.startswith("APPEND") and isinstance(operands[0], list):
        operands[0].extend(operands[1:])
        return operands[0]
    if name == "BUILD":
        return operands[1]
    if name == "REDUCE":
        call_arguments = operands[1]
        return call_arguments[0] if len(call_arguments) == 1 else None
    if "TUPLE" in name or "LIST" in name:
        return operands
    if name == "MARK":
        return _MARK
    if name == "EMPTY_DICT":
        return {}
    if name == "GLOBAL":
        return None
    return _CONSTANTS.get(name, argument)
