"""Hides what looks like a token in text that may be shown or sent.

A token is known by its shape, or by the name beside it. The time taken is linear in the text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from rlwatch_tui.text.escapes import Span, in_every_reading
from rlwatch_tui.text.patterns import pattern

MASK = "[masked]"

# Each pattern stands under a text that all its matches hold. Most text holds none of those, and
# then no pattern has to be compiled or run. The group `secret`, or else the whole match, is hidden.
_SHAPES = {
    # A short one must begin a word, because of names like `rlhf_…`.
    "hf_": pattern(r"hf_(?:(?<![A-Za-z0-9]hf_)[A-Za-z0-9]{20,}|[A-Za-z0-9]{30,})"),
    "api_org_": pattern(r"api_org_[A-Za-z0-9]{20,}"),
    "wandb_v1_": pattern(r"wandb_v1_[\w-]{20,}", re.ASCII),
    "local-": pattern(r"local-[0-9a-f]{40}"),
    "sk-": pattern(r"sk-(?<![A-Za-z0-9]sk-)[\w-]{20,}", re.ASCII),
    "gh": pattern(r"gh[pousr]_(?:(?<![A-Za-z0-9]gh._)[A-Za-z0-9]{20,}|[A-Za-z0-9]{36,})"),
    "github_pat_": pattern(r"github_pat_\w{20,}", re.ASCII),
    "glpat-": pattern(r"glpat-[\w-]{20,}", re.ASCII),
    "AKIA": pattern(r"AKIA[A-Z0-9]{16,}"),
    "ASIA": pattern(r"ASIA(?<![A-Z]ASIA)[A-Z0-9]{16,}"),
    "AIza": pattern(r"AIza[\w-]{30,}", re.ASCII),
    "xox": pattern(r"xox[abprs]-[\w-]{10,}", re.ASCII),
    ".eyJ": pattern(r"(?:eyJ[\w-]{8,200})?\.eyJ[\w-]{8,}(?:\.[\w-]*)?", re.ASCII),
    "PRIVATE KEY-----": pattern(
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)"
    ),
    "://": pattern(r"://(?P<secret>[^\s/@:]{0,200}:[^\s/]{1,500}|[^\s/@]{1,500})@"),
}
# The same, under a word in any case.
_HEADERS = {
    "authorization": pattern(
        r"""(?i)authorization(?:["']?\]?[ \t]*[:=]|["'],)[ \t]*(?:b?["'])?"""
        r"""(?:[a-z]{4,9}[ +]+)?(?P<secret>[^\s"'\\]{6,})"""
    ),
    "bearer": pattern(
        r"(?i)bearer[ +]{1,9}(?P<secret>(?=[a-z]{0,19}[0-9._~+/=-]\S|[a-z]{20})[\w.~+/=-]{8,})"
    ),
}

# A name that ends in one of these holds a secret.
_SECRET_WORDS = (
    *("token", "key", "secret", "password", "passwd", "passphrase"),
    *("credentials", "credential", "signature"),
)
# A tokenizer's tokens, a data set's columns and other words that only end the same way.
_HARMLESS_NAME = pattern(
    r"(?i)(?:^|[_.-])(?:(?:eos|bos|pad|unk|sep|cls|mask|stop|start|end|image|video|per|next|last"
    r"|first|special)[_-]?token|(?:input|output|prompt|label|answer|reward|response|image|sort"
    r"|text|metric|data|cache|primary)[_-]?key|(?:mon|don|tur|hoc|whis)key)$"
)
_NOT_IN_A_NAME = pattern(r"[^\w.-]")
_MAX_NAME_LENGTH = 80
# What may stand between a name and its value.
_NAME_END = pattern(
    rf"(?i)(?:{'|'.join(_SECRET_WORDS)})"
    # `key=`, `"key": ` and `environ["KEY"] = `, and W&B's `"key": {"value": `.
    r"""(?:(?P<assigned>["']{0,2}\]?[ \t]{0,40}[:=](?!=)[ \t]{0,40}(?:\{["']value["']: ?)?)"""
    # The next item of a list, as Python, JSON or YAML prints it.
    r"""|(?P<listed>["']{1,2},\s{0,80}(?=b?["'])|\r?\n {0,80}- )"""
    # The next word of a command.
    r"""|(?P<spaced>["']?(?:[ \t\0+]|\\\r?\n){1,80}))"""
)
# Quotes are doubled in CSV. A quote that is not closed was cut off.
_VALUE = pattern(
    r"""[\[(]?b?"(?:"(?=\w))?(?P<double>(?:\\.|[^"\n]){1,4000})"""
    r"""|[\[(]?b?'(?P<single>(?:\\.|[^'\n]){1,4000})"""
    r"""|(?P<bare>[^\s\0-\x1f"',;&)}\]]*[^\s\0-\x1f"',;&)}\]\\])"""
)
# Whether a value is a secret is told from this many characters.
_JUDGED_LENGTH = 200
_HARMLESS_VALUE = pattern(r"(?i)none|null|true|false|lambda|\[masked.*|<.*>|-?\d*\.\d+(?:e.\d+)?")
# Letters and digits mixed, or a long run of either. One like `hashlib.md5(` is code.
_RANDOM = pattern(
    r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{8}|[A-Za-z0-9+/=]{20}"
    r"|(?=[\w+/=.~-]*\d)(?=[\w+/=.~-]*[A-Za-z])[\w+/=.~-]{8,}(?![\w+/=.~(\[-])"
)

# W&B's older keys and git's commit hashes are both 40 hexadecimal digits.
_HEX_LENGTH = 40
_HEX = pattern(r"(?<![0-9A-Za-z])[0-9a-f]{40}(?![0-9A-Za-z])")
_KEY_WORDS = ("wandb", "w&b", "login", "api", "auth", *_SECRET_WORDS)
_KEY_WORD = pattern(rf"(?i)(?:{'|'.join(_KEY_WORDS)})s?(?![a-z])")
_HASH_WORD = pattern(
    r"(?i)commit|revision|hash|checksum|digest|snapshot|cache"
    r"|(?<![a-z])(?:git|sha|rev|ref|head|diff|branch)(?![a-z])"
)
_CALLED_A_KEY = pattern(r"(?i)[^\n]{0,30}api[ _-]?key")
_WORD = pattern(r"[A-Za-z][\w&.-]*")
# How far back a word can say what the digits are.
_NEARBY_WORDS = 5
_NEARBY_LENGTH = 100


def masked(text: str, is_prose: bool = False) -> str:
    """The text with each token replaced. Mask before shortening: half a token has no shape.

    In prose and code, `key = 5` and `The key: add` are common, so there a value must look random.
    A secret of several lines is masked line by line, so the number of lines stays the same.
    """
    parts = []
    shown_from = 0
    for start, end in _merged(in_every_reading(partial(_secrets, is_prose), text)):
        line_count = text.count("\n", start, end) + 1
        parts += [text[shown_from:start], "\n".join([MASK] * line_count)]
        shown_from = end
    return "".join(parts) + text[shown_from:]


def masked_names(names: Iterable[str]) -> dict[str, str]:
    """Each name with its masked form. Those that would then read alike are numbered."""
    shown = {}
    uses = Counter[str]()
    for name in names:
        hidden = masked(name, is_prose=True)
        uses[hidden] += 1
        shown[name] = hidden if uses[hidden] == 1 else f"{hidden}#{uses[hidden]}"
    return shown


def may_name_a_secret(text: str) -> bool:
    """A quick test for a word that could make a secret of what follows it."""
    lowered = text.lower()
    return any(word in lowered for word in (*_KEY_WORDS, *_HEADERS))


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def _secrets(is_prose: bool, text: str) -> Iterator[Span]:
    lowered = text.lower()
    patterns = [shape for sign, shape in _SHAPES.items() if sign in text]
    patterns += [header for word, header in _HEADERS.items() if word in lowered]
    for each in patterns:
        for match in each.finditer(text):
            yield match.span(match.lastgroup or 0)
    if any(word in lowered for word in _SECRET_WORDS) and not _is_one_name(text):
        yield from _named_values(text, is_prose)
    if len(text) > _HEX_LENGTH and may_name_a_secret(text):
        yield from (match.span() for match in _HEX.finditer(text) if _is_wandb_key(match))


def _is_one_name(text: str) -> bool:
    """Like the metric `perf/num_tokens`, for which a launch need not compile the patterns."""
    return text.replace("/", "_").isidentifier()


def _named_values(text: str, is_prose: bool) -> Iterator[Span]:
    position = 0
    while name_end := _NAME_END.search(text, position):
        position = name_end.end()
        if _is_secret(name_end, is_prose) and (value := _VALUE.match(text, position)):
            yield value.span(value.lastgroup or 0)
            position = value.end()


def _is_secret(name_end: re.Match[str], is_prose: bool) -> bool:
    """Whether the value that follows a name is one."""
    text = name_end.string
    link = name_end.lastgroup or ""
    name = _name_before(text, name_end.start(link))
    is_option = name.startswith("--")
    if _HARMLESS_NAME.search(name) or (link == "spaced" and not is_option):
        return False
    match = _VALUE.match(text, name_end.end(), name_end.end() + _JUDGED_LENGTH)
    if match is None:
        return False
    value = match[match.lastgroup or 0]
    is_next_option = link != "assigned" and value.startswith("--")
    if is_next_option or _HARMLESS_VALUE.fullmatch(value):
        return False
    # `("x-api-key", "…")` is a header, but `["token", "logprob"]` names two columns.
    may_be_a_list_of_names = link == "listed" and not is_option
    if may_be_a_list_of_names or (is_prose and "pass" not in name.lower()):
        return _RANDOM.match(value) is not None
    return True


def _name_before(text: str, end: int) -> str:
    backwards = text[max(end - _MAX_NAME_LENGTH, 0) : end][::-1]
    name: str = _NOT_IN_A_NAME.split(backwards, maxsplit=1)[0]
    return name[::-1]


def _is_wandb_key(digits: re.Match[str]) -> bool:
    """The nearest word before the digits that speaks of a key or of a hash decides."""
    text = digits.string
    before = text[max(digits.start() - _NEARBY_LENGTH, 0) : digits.start()]
    # As in `wandb/wandb@…` and `snapshots/…`.
    if before.endswith(("/", "@")):
        return False
    # Only a printed list or a command goes on from the line before.
    last_line = before.rpartition("\n")[2]
    if _WORD.search(last_line) or not last_line.startswith((" ", "\t")):
        before = last_line
    for word in reversed(_WORD.findall(before)[-_NEARBY_WORDS:]):
        if _HASH_WORD.search(word):
            return False
        if _KEY_WORD.search(word):
            return True
    return _CALLED_A_KEY.match(text, digits.end()) is not None
