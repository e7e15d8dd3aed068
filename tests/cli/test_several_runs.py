import json

from tests.support.logs import as_console
from tests.support.runs import dead, healthy, save_checkpoint, write_state

ROWS = healthy(200)


def names_in(result):
    return sorted(run["name"] for run in json.loads(result.stdout)["runs"])


def test_check_and_status_cover_a_sweep(rlwatch, tmp_path):
    save_checkpoint(tmp_path / "a", ROWS)
    save_checkpoint(tmp_path / "swift/v0-20260101", dead(ROWS, 150))
    (tmp_path / "c/logs").mkdir(parents=True)
    (tmp_path / "c/train.log").write_bytes(as_console(ROWS))
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/install.log").write_text("done\n")
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    result = rlwatch("check", tmp_path, "--json")
    assert (result.returncode, names_in(result)) == (1, ["a", "c", "swift/v0-20260101"])
    first, second, *rest = rlwatch("check", tmp_path).stdout.splitlines()
    assert first == "3 runs: 1 critical, 2 ok (swift/v0-20260101: zero-std)."
    assert second.startswith("No clear winner")
    assert any(line.startswith("CRITICAL  swift/v0-20260101") for line in rest)
    assert rlwatch("status", tmp_path).stdout == "1 critical, 2 ok (swift/v0-20260101: zero-std)\n"


def test_export_names_each_run_and_joins_their_columns(rlwatch, tmp_path):
    write_state(tmp_path / "=a/trainer_state.json", [{"step": 1, "reward": 0.5}])
    write_state(tmp_path / "b/trainer_state.json", [{"step": 2, "reward": 1, "kl": 3}])
    lines = ["run,step,kl,reward", "'=a,1,,0.5", "b,2,3.0,1.0"]
    assert rlwatch("export", tmp_path).stdout.splitlines() == lines
    result = rlwatch("export", tmp_path / "b", tmp_path / "gone", "--format", "jsonl")
    assert json.loads(result.stdout) == {"run": "b", "step": 2, "kl": 3, "reward": 1}
    assert result.returncode == 2


def test_a_link_back_up_does_not_double_a_run(rlwatch, tmp_path):
    save_checkpoint(tmp_path / "a", ROWS)
    (tmp_path / "again").symlink_to(tmp_path)
    (tmp_path / "latest").symlink_to(tmp_path / "a")
    assert names_in(rlwatch("check", tmp_path, "--json")) == ["a"]


def test_a_folder_of_renamed_state_files(rlwatch, tmp_path):
    for name in ("x.json", "y.txt"):
        write_state(tmp_path / name, ROWS)
    assert names_in(rlwatch("check", tmp_path, "--json")) == ["x.json", "y.txt"]


def test_runs_of_the_same_name_are_told_apart(rlwatch, tmp_path):
    paths = [save_checkpoint(tmp_path / each / "out", ROWS).parents[1] for each in "ab"]
    assert len(set(names_in(rlwatch("check", *paths, "--json")))) == 2


def test_status_for_one_run_and_for_tmux(rlwatch, tmp_path):
    save_checkpoint(folder := tmp_path / "#(x) %H", dead(ROWS, 150))
    line = "200/1000 CRITICAL zero-std since 150"
    assert rlwatch("status", folder).stdout == f"#(x) %H {line}\n"
    assert (
        rlwatch("status", folder, "--tmux").stdout
        == f"#[fg=white,bg=red,bold] _(x) _H {line} #[default]\n"
    )
