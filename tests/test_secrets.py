import pytest

from rlwatch_tui.text.excerpts import one_line, prompt_excerpt
from rlwatch_tui.text.secrets import masked

SHAPED = [
    *("hf_" + "aB3" * 11, "0123456789abcdef" * 2 + "01234567", "sk-proj-" + "x_1" * 12),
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
    prose = "The key: add 5. token = tokens[i]; api_key = {}; password = {}"
    assert masked(prose.format("x7Fq91bz", "cat"), is_prose=True) == prose.format(*["[masked]"] * 2)


def test_a_login_and_a_quoted_value_go_whole():
    assert masked("https://me:pass@example.com") == "https://[masked]@example.com"
    assert masked('{"api_key": "two words", "n": 1}') == '{"api_key": [masked], "n": 1}'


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
