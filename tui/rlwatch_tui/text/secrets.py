"""Hides what looks like a token in text that may be shown or sent."""

import re
from functools import partial

MASK = "[masked]"

_KNOWN_SHAPES = "|".join(
    (
        r"(?:hf|api_org)_[A-Za-z0-9]{20,}",
        # W&B's keys. A commit's hash looks the same, and goes too.
        r"(?:local-)?[0-9a-f]{40}(?![A-Za-z0-9])",
        r"wandb_v1_[\w-]{20,}",
        r"sk-[\w-]{20,}",
        r"gh[pousr]_[A-Za-z0-9]{20,}",
        r"github_pat_\w{20,}",
        r"glpat-[\w-]{20,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"AIza[\w-]{30,}",
        r"xox[abprs]-[\w-]{10,}",
        r"(?<!-)eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]*",
    )
)
# A name that ends in one of these holds a secret.
_SECRET_WORD = r"(?:token|key|secret|passw(?:or)?d|passphrase|credentials?|signature)"
_VALUE = r"""(?P<value>"[^"\n]{1,4000}"|'[^'\n]{1,4000}'|[^\s"',;&)}\]]+)"""
# Each has a group `value`, which is hidden, and may have a group `name`.
_PATTERNS = (
    r"(?s)(?P<value>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,40}-----|\Z))",
    # An escape that was spelt out, like `\n`, ends in a letter.
    rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?P<value>{_KNOWN_SHAPES})",
    r"://(?P<value>[^\s/@:]{0,200}:[^\s/]{1,500}|[^\s/@]{1,500})@",
    r"(?i)\bauthorization[\"']?[ \t]*[:=][ \t]*[\"']?(?:[a-z]{4,9} +)?(?P<value>[^\s\"']{6,})",
    r"(?i)\bbearer +(?P<value>(?=[a-z]{0,19}[0-9._~+/=-]\S|[a-z]{20})[\w.~+/=-]{8,})",
    rf"(?i)(?<![\w-])(?P<name>--[\w.-]{{0,60}}{_SECRET_WORD}) +(?!-){_VALUE}",
    rf"(?i)(?<![\w.-])(?P<name>[\w.-]{{0,60}}{_SECRET_WORD})[\"']?[ \t]*[:=](?!=)[ \t]*{_VALUE}",
)
_COMPILED = tuple(map(re.compile, _PATTERNS))
# A tokenizer's tokens, a data set's columns and other words that only end the same way.
_HARMLESS_NAME = re.compile(
    r"(?i)(?:^|[_.-])(?:(?:eos|bos|pad|unk|sep|cls|mask|stop|start|end|image|video|per|next|last"
    r"|first|special)[_-]?token|(?:input|output|prompt|label|answer|reward|response|image|sort"
    r"|text|metric|data|cache|primary)[_-]?key|(?:mon|don|tur|hoc|whis)key)$"
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{8,}|[A-Za-z0-9+/=]{20,}")
_HARMLESS_VALUES = frozenset(("none", "null", "true", "false", "lambda", "[masked", MASK))


def masked(text: str, is_prose: bool = False) -> str:
    """The text with each token replaced. Mask before shortening: half a token has no shape.

    In prose and code, `key = 5` and `The key: add` are common, so there a value must look random.
    """
    for pattern in _COMPILED:
        text = pattern.sub(partial(_hide, is_prose), text)
    return text


def _hide(is_prose: bool, match: re.Match[str]) -> str:
    name, value = match.groupdict().get("name"), match["value"].strip("\"'")
    is_placeholder = value.startswith("<") and value.endswith(">")
    is_word = is_prose and "pass" not in (name or "").lower() and not _RANDOM.fullmatch(value)
    if name and (_HARMLESS_NAME.search(name) or is_placeholder or is_word):
        return match[0]
    if value.lower() in _HARMLESS_VALUES:
        return match[0]
    start, end = (at - match.start() for at in match.span("value"))
    return match[0][:start] + MASK + match[0][end:]
