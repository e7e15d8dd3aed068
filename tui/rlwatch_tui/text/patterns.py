"""Regular expressions that are compiled when first used. Most runs need few of them."""

import re
from typing import Any, AnyStr, cast


class _LazyPattern:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(re.compile(self._pattern, self._flags), name)
        # Once it is set, Python finds it without calling this method, so later uses cost nothing.
        setattr(self, name, attribute)
        return attribute


def pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    return cast("re.Pattern[AnyStr]", _LazyPattern(source, flags))
