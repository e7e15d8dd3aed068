"""Opening a log's bytes, whether or not it is gzipped."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from rlwatch_tui.sources.limits import MOST_UNPACKED_BYTES, PIECE_BYTES
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.text.patterns import pattern

GZIP_SUFFIX = ".gz"
_GZIP_MAGIC = b"\x1f\x8b\x08"
# A run of NUL bytes that was never written. 32 is more than the runs in UTF-16, or in the first
# records of a binary format.
HOLE = pattern(rb"\0{32,}")


@contextmanager
def open_log(path: Path, unpack_limit: int | None = None) -> Iterator[IO[bytes]]:
    """A gzipped file is unpacked into a temporary one, since readers move about in a file.

    If it is damaged, the part before the damage is read first, and the error comes after. With
    `unpack_limit`, only about that many bytes are wanted, and what lies beyond is no error.
    """
    with path.open("rb") as file:
        is_packed = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        file.seek(0)
        if not is_packed:
            yield file
            return
        import tempfile

        with tempfile.TemporaryFile() as unpacked:
            damage = _unpack(file, unpacked, unpack_limit or MOST_UNPACKED_BYTES)
            unpacked.seek(0)
            yield unpacked
    if damage and not unpack_limit:
        raise BadInputError(damage)


def _unpack(packed: IO[bytes], into: IO[bytes], limit: int) -> str | None:
    """Returns why it stopped before the end, if it did."""
    import gzip
    import zlib

    try:
        with gzip.open(packed) as stream:
            while piece := stream.read1(PIECE_BYTES):
                into.write(piece)
                if into.tell() > limit:
                    return f"it unpacks to more than {limit >> 30} GB"
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return "the gzip file is cut short or damaged"
    return None


def blank_holes(data: bytes) -> bytes:
    """A node that died, or a log emptied under its writer, leaves NULs. They become blanks."""
    if bytes(32) not in data:
        return data
    return HOLE.sub(lambda hole: b"\n" + b"\t" * (len(hole[0]) - 2) + b"\n", data)
