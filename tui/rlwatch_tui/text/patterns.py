"""Regular expressions that are compiled when first used. Most runs need few of them."""

import re
from typing import Any, AnyStr, cast


class _Lazy:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = (pattern, flags)

    def __getattr__(self, name: str) -> Any:
        # Kept as an attribute, so that later uses cost nothing extra.
        found = vars(self)[name] = getattr(re.compile(*self._source), name)
        return found


def pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    return cast("re.Pattern[AnyStr]", _Lazy(source, flags))
