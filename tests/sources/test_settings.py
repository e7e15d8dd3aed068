import ast
import enum
import json
import os
import pickle
import random
import zipfile
from pathlib import Path

import pytest

import rlwatch_tui
from rlwatch_tui.store.settings import COMMON_TEXT_SETTINGS, flatten_settings
from rlwatch_tui.views.json_report import run_as_json
from tests.sources.test_fuzz import assert_sound, mutated
from tests.support.logs import as_events, as_verl
from tests.support.runs import healthy, read, save_checkpoint

ROWS = healthy(30)


class Strategy(str, enum.Enum):
    STEPS = "steps"


class Arguments:
    def __init__(self, **fields):
        vars(self).update(fields)


class Harmful:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def save_arguments(folder, data):
    path = save_checkpoint(folder, ROWS).with_name("training_args.bin")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("training_args/data.pkl", data)
    return path


@pytest.mark.parametrize("protocol", [2, 4])
def test_pickled_arguments_are_data_and_nothing_in_them_runs(tmp_path, protocol):
    arguments = Arguments(
        beta=0.04,
        bf16=True,
        save_strategy=Strategy.STEPS,
        eval_strategy=Strategy.STEPS,
        reward_weights=[1.0, 0.5],
        hub_token="hf_secret",
        inner=Arguments(top_p=0.9),
        trap=Harmful(tmp_path / "made"),
    )
    save_arguments(tmp_path, pickle.dumps(arguments, protocol))
    settings = read(tmp_path).snapshot.settings.values
    wanted = {"beta": 0.04, "bf16": True, "eval_strategy": "steps", "inner.top_p": 0.9}
    assert settings.items() >= wanted.items()
    assert (settings["reward_weights"], "hub_token" in settings) == ([1.0, 0.5], False)
    assert not (tmp_path / "made").exists()


def test_damaged_arguments_get_a_notice_and_the_run_is_read(tmp_path):
    path = save_arguments(tmp_path, b"\x80\x02}q")
    run = read(tmp_path)
    assert ([problem.path for problem in run.snapshot.problems], run.data.error) == ([path], None)


def test_no_mutation_of_the_pickle_breaks_the_reader(tmp_path):
    loop = {"beta": 1}
    loop.update(dict.fromkeys("abcdefghij", loop))
    data, rng = pickle.dumps(Arguments(loop=loop, beta=[0.1, (1, 2)]), 2), random.Random(0)
    for _ in range(30):
        save_arguments(tmp_path, changed := mutated(data, rng))
        assert_sound(read(tmp_path), changed)


def test_text_is_kept_only_under_listed_names():
    given = {
        "wandb": {"key": "0123abcd", "steps": 5},
        "notes": ["a secret"],
        "loss_type": "dapo",
        "model": "https://user:secret@host/model",
        "limit": float("inf"),
    }
    assert flatten_settings(given) == {"wandb.steps": 5, "loss_type": "dapo"}


def test_the_callback_lists_the_same_names():
    source = Path(rlwatch_tui.__file__).with_name("callback.py").read_text()
    texts = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    assert (
        set(next(t for t in texts if "lr_scheduler_type" in str(t)).split()) == COMMON_TEXT_SETTINGS
    )


def test_no_token_reaches_the_json(tmp_path):
    (tmp_path / "a").write_bytes(as_events(ROWS, settings={"beta": 0.1, "token": "hf_secret"}))
    printed = b"{'trainer': {'key': 'hf_secret',\n             'save_freq': 20}}\n"
    (tmp_path / "b").write_bytes(printed + as_verl(ROWS, prefix=""))
    reports = [run_as_json(read(tmp_path / name).snapshot) for name in "ab"]
    assert [report["settings"] for report in reports] == [{"beta": 0.1}, {"trainer.save_freq": 20}]
    assert "hf_secret" not in json.dumps(reports)
