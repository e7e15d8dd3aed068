import csv
import html
import io
import json
import pprint
import random
import shlex
import string
from urllib.parse import quote, quote_plus

import pytest

from rlwatch_tui.text.excerpts import one_line, prompt_excerpt
from rlwatch_tui.text.secrets import masked

HEX = "0123456789abcdef" * 2 + "01234567"
SHAPED = [
    *("hf_" + "aB3" * 11, "local-" + HEX, "sk-proj-" + "x_1" * 12),
    *("ghp_" + "a1" * 18, "github_pat_" + "A_1" * 20, "AKIA" + "A1" * 8),
]


@pytest.mark.parametrize("token", SHAPED)
def test_a_token_is_known_by_its_shape_wherever_it_is_cut(token):
    assert masked(f"use ({token}), then\\n{token}") == "use ([masked]), then\\n[masked]"
    for start in range(40, 80, 3):
        for text in (
            "a " * (start // 2) + token + " b" * 99,
            "a " * 99 + token + " b" * (start // 2),
        ):
            shown = one_line(prompt_excerpt(text)) + one_line(text, 70)
            assert token[4:12] not in shown
            assert token[-8:] not in shown


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: Bearer {}",
        "curl -H 'authorization: Basic {}' x",
        "sent bearer {} once",
        "https://{}@example.com/a",
        "https://example.com/?a=1&key={}&b=2",
        "token: {}",
        "WANDB_API_KEY={} python train.py",
        "train.py --password {} --lr 1",
        "--hub_token={}",
        "AWS_SECRET_ACCESS_KEY = {}",
    ],
)
def test_a_token_is_known_by_its_place(text):
    hidden = masked(text.format("s3cr3tvalue"))
    assert hidden == masked(hidden) == text.format("[masked]")


def test_in_prose_only_a_value_that_looks_random_is_masked():
    prose = "The key: add 5. token = tokens[i]; key = hashlib.md5(x); api_key = {}; password = {}"
    assert masked(prose.format("x7Fq91bz", "cat"), is_prose=True) == prose.format(*["[masked]"] * 2)


def test_a_login_and_a_quoted_value_go_whole():
    assert masked("https://me:pass@example.com") == "https://[masked]@example.com"
    assert masked('{"api_key": "two words", "n": 1}') == '{"api_key": "[masked]", "n": 1}'


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=512 --max_new_tokens 64 num_tokens: 1e6",
        "eos_token=<eos> pad_token=[PAD] hub_token=None --input_key question",
        "sorted(rows, key=lambda row: row[0]) if token == 5",
        "the bearer of bad news, a task-specific-fine-tuning-recipe",
        "https://example.com:8000/a@b " + "7" * 60,
    ],
)
def test_ordinary_text_is_left(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "wandb login {}",
        "wandb login --relogin {}",
        "['wandb', 'login', '{}']",
        "['wandb',\n 'login',\n '{}']",
        "machine api.wandb.ai login user password {}",
        "auth=('api', '{}')",
        "at commit abc1234: the W&B key is {}",
        "{} is not a valid API key",
    ],
)
def test_a_wandb_key_is_known_by_the_words_beside_it(text):
    assert masked(text.format(HEX), is_prose=True) == text.format("[masked]")


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        "commit {}",
        "{} Fix the token count",
        "wandb: git commit {}",
        "wandb: logged in\n{}",
        '{{"api_key": null, "model_revision": "{}"}}',
        "git_sha={} --report_to wandb",
        "the tokenizer at {}",
        "hub/models--Qwen--Qwen3/snapshots/{}/tokenizer.json",
        "pip install git+https://github.com/wandb/wandb@{}",
    ],
)
def test_a_commit_hash_is_left(text):
    assert masked(text.format(HEX)) == text.format(HEX)


@pytest.mark.parametrize(
    "text",
    [
        "\x1b[32m{}\x1b[0m",
        r"\x1b[1;32m{}\x1b[0m",
        "https://example.com/a?next%3D{}%26b",
        r'"{{\"api_key\": \"{}\", \"n\": 1}}"',
        "Command '['judge', '--api_key', '{}', '--n', '1']' failed",
    ],
)
def test_what_stands_beside_a_token_is_kept_as_it_was_written(text):
    assert masked(text.format(SHAPED[0])) == text.format("[masked]")


def test_a_private_key_is_masked_line_by_line():
    key = "-----BEGIN PRIVATE KEY-----\nMIIEvQ\nIBADAN\n-----END PRIVATE KEY-----"
    assert masked(f"a\n{key}\nb").split("\n") == ["a", *["[masked]"] * 4, "b"]


def test_an_excerpt_does_not_part_a_secret_from_its_name():
    for words_after in range(40):
        prompt = "a " * 99 + "password: s3cr3tvalue" + " b" * words_after
        assert "s3cr3t" not in one_line(prompt_excerpt(prompt))


LETTERS_AND_DIGITS = string.ascii_letters + string.digits
# Each prefix, and the characters and the length of the rest.
SHAPES = [
    ("hf_", string.ascii_letters, 34),
    ("wandb_v1_", LETTERS_AND_DIGITS + "_", 77),
    ("local-", "0123456789abcdef", 40),
    ("sk-proj-", LETTERS_AND_DIGITS + "_-", 100),
    ("ghp_", LETTERS_AND_DIGITS, 36),
    ("github_pat_", LETTERS_AND_DIGITS + "_", 82),
    ("glpat-", LETTERS_AND_DIGITS + "_-", 20),
    ("AKIA", string.ascii_uppercase + "234567", 16),
    ("AIza", LETTERS_AND_DIGITS + "_-", 35),
    ("xoxb-", LETTERS_AND_DIGITS + "-", 50),
    ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.", LETTERS_AND_DIGITS + "_-", 43),
]
PLACES = [
    "API_KEY={}".format,
    "os.environ['HF_TOKEN'] = '{}'".format,
    "https://me:{}@example.com/".format,
    "https://example.com/?n=1&signature={}&m=2".format,
    "judge --api-key \\\n  {}".format,
    "- --api_key\n- {}".format,
    "\x1b[33mapi_key\x1b[0m=\x1b[32m'{}'\x1b[0m".format,
    lambda value: json.dumps({"api_key": value}),
    lambda value: json.dumps({"hub_token": {"value": value}}),
    lambda value: repr({"Authorization": f"Bearer {value}"}),
    lambda value: repr([(b"x-api-key", value.encode())]),
    lambda value: repr(["judge", "--api_key", value]),
    lambda value: json.dumps(["judge", "--password", value], indent=2),
    lambda value: pprint.pformat(("judge", "--token", value), width=10),
    lambda value: "\0".join(["judge", "--secret", value]),
]
NEIGHBOURS = [*" \n\t\"'=:,;([{<>/?&#|*é日", "\x1b[0m", "\x1b[38;5;9m", "x\x1b[1m ", "\x1b(B"]


def as_csv(text):
    line = io.StringIO()
    csv.writer(line).writerow([text.replace("\0", " ")])
    return line.getvalue()


ENCODINGS = [json.dumps, repr, ascii, quote, quote_plus, html.escape, shlex.quote]


def random_case(rng):
    """A secret, and a text that holds it under some layers of escapes."""
    if rng.random() < 0.5:
        prefix, alphabet, length = rng.choice(SHAPES)
        secret = "".join(rng.choices(alphabet, k=length))
        text = f"word{rng.choice(NEIGHBOURS)}{prefix}{secret}{rng.choice(NEIGHBOURS)}"
    else:
        secret = "a1" + "".join(rng.choices(LETTERS_AND_DIGITS, k=rng.randint(10, 60)))
        text = f"word {rng.choice(PLACES)(secret)}{rng.choice(NEIGHBOURS)}"
    text = f"first {text} \nlast"
    for encode in rng.choices(ENCODINGS, k=rng.randint(0, 3)):
        text = encode(text)
    return secret, text


@pytest.mark.parametrize("rounds", [1000, pytest.param(100_000, marks=pytest.mark.thorough)])
def test_no_token_gets_through_any_surroundings(rounds):
    rng = random.Random(rounds)
    for _ in range(rounds):
        secret, text = random_case(rng)
        hidden = masked(text, is_prose=rng.random() < 0.5)
        pieces = (secret[start : start + 6] for start in range(len(secret) - 5))
        assert not any(piece in hidden for piece in pieces), (text, hidden)
        assert "first" in hidden, (text, hidden)


def test_a_token_is_found_in_a_cell_of_csv():
    assert "s3cr3t" not in masked(as_csv(json.dumps({"api_key": "s3cr3tvalue"})))


@pytest.mark.thorough
@pytest.mark.parametrize(
    "piece",
    [
        *("key=", "key='", 'key="a', "key ", "--key ", "key', '", "bearer ", "authorization:"),
        *("_eyJ", ".eyJ", "-sk-", "hf_", "://", "://a:", "-----BEGIN PRIVATE KEY-----", " "),
        *("\\", "%25", "&amp;", "\x1b[", "[1;", "\x1b[0m", f"key {HEX} ", "\\x1b[0mkey=a1b2c3d4 "),
    ],
)
def test_a_megabyte_of_one_hostile_piece_is_masked(piece):
    """In quadratic time, any of these would take hours."""
    text = f"key bearer {piece * (2**20 // len(piece))} ! {SHAPED[0]}"
    assert masked(text, is_prose=True).endswith("[masked]")
