"""`ssh://HOST/PATH`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

SCHEME = "ssh://"
# It must not begin with a dash, which ssh would take for an option.
_HOST = r"(?:\w[\w.@-]*@)?(?:\w[\w.-]*|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?"


class Address(NamedTuple):
    # With the user and the port, if they were given.
    host: str
    # Absolute, or relative to the home folder. None for the host's running jobs.
    path: str | None = None

    @classmethod
    def of(cls, url: str) -> "Address":
        host, slash, path = url.removeprefix(SCHEME).partition("/")
        # People write `host:/path` as for scp.
        host = host.removesuffix(":")
        if not re.fullmatch(_HOST, host):
            raise ValueError("expected a host as ssh knows it, and perhaps /PATH after it")
        if not path:
            return cls(host)
        return cls(host, f".{path[1:]}" if path.partition("/")[0] == "~" else slash + path)


def local_name(host: str, path: object = "") -> Path:
    """What tells a remote path from all others here. No file of ours has it."""
    return Path(f"{SCHEME}{host}/{path}")


def by_host(addresses: Iterable[Address]) -> list[list[Address]]:
    groups: dict[str, list[Address]] = {}
    for address in dict.fromkeys(addresses):
        groups.setdefault(address.host, []).append(address)
    return list(groups.values())
