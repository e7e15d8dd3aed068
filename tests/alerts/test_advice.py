import ast
import re
from pathlib import Path

import pytest

from rlwatch_tui import alerts
from rlwatch_tui.alerts.advice import OPTIONS, advise
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.store.history import History
from tests.support.completions import write_log
from tests.support.runs import changed, healthy, read


def placeholders():
    """Each `{name}` in a plain string under `alerts/`, less the facts that its file passes in."""
    for path in Path(alerts.__path__[0]).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        calls = (n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) == "advise")
        facts = {keyword.arg for call in calls for keyword in call.keywords}
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and id(node) not in docstrings:
                yield from set(re.findall(r"\{([a-zA-Z][\w-]*)", str(node.value))) - facts


def test_advice_and_trainers_spell_every_option_alike():
    assert set(placeholders()) == OPTIONS


def test_an_option_that_this_trainer_lacks_is_left_out():
    advice = advise(Past(History()), "Use {drop_tied}.", "Lower {learning_rate}.")
    assert advice == ("Lower the learning rate.",)


def test_an_option_that_no_trainer_has_is_an_error():
    with pytest.raises(KeyError, match="lerning_rate"):
        advise(Past(History()), "Lower {lerning_rate}.")


@pytest.mark.parametrize(
    ("logged", "words"), [(2e-7, "now 1e-6"), (0.01, "set to 1e-6, but logged as 0.01")]
)
def test_a_learning_rate_far_above_its_setting_is_quoted_too(logged, words, tmp_path):
    rows = changed(healthy(200), 150, kl=3.0, learning_rate=logged)
    alerts = read(write_log(tmp_path, rows, learning_rate=1e-6)).snapshot.alerts
    assert f"Lower learning_rate ({words})." in alerts[-1].wording.advice
