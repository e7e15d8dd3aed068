"""Which completions are plainly broken."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.store.text import Fault

# Only the end of a long text is looked at, since that is where a model comes apart.
_END_LENGTH = 2000
# A loop that began late fills only this much of the end.
_SHORT_END_LENGTH = 300
_SPECIAL_TOKEN = re.compile(r"<[|｜][^<>\s]{1,40}[|｜]>|</?s>|<(?:pad|eos|bos|end_of_turn)>|\[PAD]")
_TAG = re.compile(r"</?[A-Za-z_][\w-]{0,30}>")
_EMPTY_ELEMENT = re.compile(r"<(\w{1,30})>\s*</\1>|\\boxed\{\s*}|```\w{0,20}\s*```")
# Reasoning that ends without an answer.
_EMPTY_ANSWER = re.compile(r"<(answer|solution|final|final_answer)>\s*</\1>\Z|\\boxed\{\s*}\W*\Z")
_EMPTY_ANSWER_LENGTH = 100
_WORD = re.compile(r"[^\W\d_]{2,}")
_NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|\\[A-Za-z]+", re.DOTALL)

# A loop shrinks to less than this share of its size. Prose and code keep over a quarter.
_LOOP_RATIO = 0.15
_MIN_LOOP_LENGTH = 40

# Random tokens hardly ever repeat a word, whereas prose repeats a third of a hundred.
_MIN_SALAD_WORDS = 80
_SALAD_DISTINCT_SHARE = 0.95
_MIN_MIXED_SCRIPTS = 4
_UNDECODED_SHARE = 0.05

_LATIN = "LATIN"
_EAST_ASIAN = "CJK"
_SCRIPT_ALIASES = dict.fromkeys(("HIRAGANA", "KATAKANA", "IDEOGRAPHIC", "HALFWIDTH"), _EAST_ASIAN)
# A character of these scripts says about as much as three letters.
_DENSE_SCRIPTS = (_EAST_ASIAN, "HANGUL")
_DENSE_WEIGHT = 3
_MIN_LETTERS = 20
# A script is foreign if it has under the first share of the prompt's letters, and over the second
# of the completion's. Formulas and names are in Latin letters in any language, so they need more.
_PROMPT_SHARE = 0.03
_FOREIGN_SHARE = 0.3
_FOREIGN_LATIN_SHARE = 0.9

# Short answers are often equal.
_MIN_SAME_LENGTH = 60
_MIN_SAME_PROMPTS = 4
# Frozen wording around one of a few answers is healthy, so the commonest must lead by this much.
_SAME_LEAD = 4


class Answer(NamedTuple):
    prompt: str
    text: str


def fault_of(answer: Answer) -> Fault | None:
    """The first fault that shows in one completion alone."""
    text = _SPECIAL_TOKEN.sub("", answer.text)
    end = text[-_END_LENGTH:]
    if not _EMPTY_ELEMENT.sub("", text.strip()[:_END_LENGTH]).strip():
        return Fault.EMPTY
    if _EMPTY_ANSWER.search(end.rstrip()[-_EMPTY_ANSWER_LENGTH:]):
        return Fault.EMPTY
    if _is_loop(end):
        return Fault.LOOP
    if _is_word_salad(end):
        return Fault.GIBBERISH
    if end.isascii() and answer.prompt.isascii():
        return None
    scripts = _scripts(end)
    if len(scripts) >= _MIN_MIXED_SCRIPTS or end.count("\ufffd") > _UNDECODED_SHARE * len(end):
        return Fault.GIBBERISH
    return Fault.FOREIGN_SCRIPT if _is_foreign(scripts, answer.prompt) else None


def same_answer(answers: Sequence[Answer]) -> str | None:
    """The one long text that is given to many different prompts, if there is one."""
    prompts_by_text = Counter(text for _, text in set(answers))
    ranked = prompts_by_text.most_common(2)
    if not ranked:
        return None
    text, prompts = ranked[0]
    runner_up = ranked[1][1] if len(ranked) > 1 else 0
    is_alone = runner_up <= 1 or prompts >= _SAME_LEAD * runner_up
    is_long = len(_TAG.sub("", _SPECIAL_TOKEN.sub("", text)).strip()) >= _MIN_SAME_LENGTH
    return text if prompts >= _MIN_SAME_PROMPTS and is_alone and is_long else None


def _is_loop(end: str) -> bool:
    if len(end) < _MIN_LOOP_LENGTH:
        return False
    if _compression_ratio(end) < _LOOP_RATIO:
        return True
    # Less text shows less, so it must shrink further.
    is_long = len(end) > _SHORT_END_LENGTH
    return is_long and _compression_ratio(end[-_SHORT_END_LENGTH:]) < _LOOP_RATIO * 2 / 3


def _compression_ratio(text: str) -> float:
    data = text.encode(errors="replace")
    # A small window and table are far quicker to set up, and a negative size omits the header.
    packer = zlib.compressobj(wbits=-12, memLevel=4)
    return len(packer.compress(data) + packer.flush()) / len(data)


def _is_word_salad(end: str) -> bool:
    words = end.lower().split()
    if len(words) < _MIN_SALAD_WORDS or len(set(words)) < _SALAD_DISTINCT_SHARE * len(words):
        return False
    # A list of numbers does not repeat itself either.
    return len(_WORD.findall(end)) >= _MIN_SALAD_WORDS


def _is_foreign(scripts: Counter[str], prompt: str) -> bool:
    letters = scripts.total()
    of_prompt = _scripts_of_prompt(prompt)
    if letters < _MIN_LETTERS or not of_prompt:
        return False
    for script, amount in scripts.items():
        least = _FOREIGN_LATIN_SHARE if script == _LATIN else _FOREIGN_SHARE
        if amount >= least * letters and of_prompt[script] < _PROMPT_SHARE * of_prompt.total():
            return True
    return False


@lru_cache(maxsize=1)
def _scripts_of_prompt(prompt: str) -> Counter[str]:
    return _scripts(prompt[:_END_LENGTH] + prompt[_END_LENGTH:][-_END_LENGTH:])


def _scripts(text: str) -> Counter[str]:
    """How many letters of each script a text's words hold. Tags and code do not count."""
    words = "".join(_WORD.findall(_NOT_PROSE.sub(" ", _TAG.sub(" ", text))))
    if words.isascii():
        return Counter({_LATIN: len(words)} if words else {})
    scripts: Counter[str] = Counter()
    for letter, amount in Counter(words).items():
        if script := _script_of(letter):
            scripts[script] += amount * (_DENSE_WEIGHT if script in _DENSE_SCRIPTS else 1)
    return scripts


@lru_cache(maxsize=8192)
def _script_of(letter: str) -> str | None:
    """A letter's Unicode name starts with its script. Styled letters count as their plain forms."""
    plain_letter = unicodedata.normalize("NFKC", letter)[0]
    if unicodedata.category(plain_letter) not in ("Lu", "Ll", "Lo"):
        return None
    script = unicodedata.name(plain_letter, "").partition(" ")[0]
    return _SCRIPT_ALIASES.get(script, script)
