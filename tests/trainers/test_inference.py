import pytest

from rlwatch_tui.config.loading import load_config
from rlwatch_tui.trainers.inference import role_of
from rlwatch_tui.views.labels import inferred
from tests.support.logs import as_json_lines
from tests.support.runs import dead, healthy, read

ROWS = healthy(80)


def snapshot_of(tmp_path, rows=ROWS, config=None, **names):
    """`names` gives each of our keys the log's own name, or a function of the row."""
    own = [
        {"step": row["step"]}
        | {key: ours(row) if callable(ours) else row[ours] for key, ours in names.items()}
        for row in rows
    ]
    (tmp_path / "log").write_bytes(as_json_lines(own))
    return read(tmp_path / "log", **({"config": config} if config else {})).snapshot


def roles(snapshot):
    return {metric.role.value: metric.key for metric in snapshot.metrics if metric.role}


@pytest.mark.parametrize(
    ("role", "keys"),
    [
        ("reward", "reward_avg reward/total meanReward rollout/ep_rew_mean train_score"),
        ("reward_std", "std_reward rewards/std"),
        ("kl", "kl_loss kl_divergence policy/kl ref_kl"),
        ("entropy", "policy/entropy entropy_avg mylib/entropy"),
        ("length", "avg_response_len completion_tokens gen_len"),
        ("grad_norm", "gradient_norm optim/grad_norm"),
        ("eval_reward", "val_accuracy eval/reward_mean"),
        (None, "kl_coef approx_kl ppo_kl best_reward reward_max time/reward entropy_coef"),
        (None, "prompt_length format_reward value/loss reward_model_loss reward/length"),
    ],
)
def test_the_words_of_a_key_name_its_role(role, keys):
    found = {key: role_of(key) and role_of(key)[0].value for key in keys.split()}
    assert found == dict.fromkeys(found, role)


@pytest.mark.parametrize("spell", ["{}/{}/{}", "{}_{}_{}", "{} / {} / {}", "{}.{}.{}"])
def test_spelling_does_not_matter(tmp_path, spell):
    names = {
        spell.format("critic", "score", "mean").title(): "reward",
        spell.format("actor", "grad", "norm"): "grad_norm",
    }
    run = snapshot_of(tmp_path, **names)
    assert (run.settings.trainer, list(roles(run).values())) == ("verl", list(names))
    parts = {spell.format("rewards", "my_format", end): "reward" for end in ("mean", "std")}
    run = snapshot_of(tmp_path, reward="reward", **parts)
    assert [(m.part, m.spread_key) for m in run.metrics if m.part] == [("my_format", [*parts][1])]


def test_a_dead_loop_of_ones_own_is_critical_and_says_which_keys_were_taken(tmp_path):
    run = snapshot_of(tmp_path, dead(ROWS, 40), reward_avg="reward", std_reward="reward_std")
    assert (run.health.word, run.settings.trainer) == ("critical", "unknown")
    assert inferred(run) == "reward is reward_avg, reward std is std_reward"


@pytest.mark.parametrize(
    "names",
    [
        {"format_reward": "reward", "answer_reward": "kl"},
        {"rollout/reward": "reward", "env/reward": "kl"},
        {"accuracy": "reward", "kl": "kl"},
        {"total_reward": lambda row: 30 * row["step"] + row["reward"]},
    ],
)
def test_in_doubt_the_health_is_unknown_and_the_line_to_paste_works(tmp_path, names):
    run = snapshot_of(tmp_path, loss="loss", **names)
    assert run.health.word == "unknown"
    assert all(key in run.verdict.summary for key in names if key != "kl")
    line = run.verdict.summary.partition("rlwatch.toml: ")[2]
    (tmp_path / "config").write_text(f"[roles]\n{line}")
    config = load_config(tmp_path / "config")
    assert snapshot_of(tmp_path, config=config, loss="loss", **names).health.word == "ok"


def test_values_that_do_not_fit_give_no_role(tmp_path):
    run = snapshot_of(tmp_path, reward="reward", entropy_avg=lambda _: -3, truncated=lambda _: 17)
    assert roles(run) == {"reward": "reward"}


@pytest.mark.parametrize(
    ("names", "health"),
    [
        ({"loss": "entropy", "learning_rate": "learning_rate"}, "ok"),
        ({"loss": "entropy", "entropy": "entropy", "mean_token_accuracy": "reward"}, "ok"),
        ({"loss": "entropy", "rewards/chosen": "reward", "rewards/margins": "kl"}, "ok"),
        ({"loss": "loss", "learning_rate": "learning_rate"}, "unknown"),
        ({"loss": "entropy", "r": "reward", "kl": "kl"}, "unknown"),
    ],
)
def test_only_supervised_training_is_not_an_rl_run(tmp_path, names, health):
    run = snapshot_of(tmp_path, **names)
    assert (run.health.word, "Not an RL run" in run.verdict.summary) == (health, health == "ok")
