"""What every reader of a growing file must survive."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.logs import WRITERS
from tests.support.runs import column, expected, healthy, read

ROWS = healthy(30)
every_format = pytest.mark.parametrize("kind", WRITERS)


def holds(run, rows):
    run.refresh(time.time())
    steps, values = zip(*expected(rows), strict=True)
    assert column(run) == list(zip(steps, (pytest.approx(v, 1e-3) for v in values), strict=True))


@every_format
def test_it_is_recognised_by_content(kind, tmp_path):
    (tmp_path / "data.bin").write_bytes(WRITERS[kind](ROWS))
    run = read(tmp_path / "data.bin")
    holds(run, ROWS)
    assert (run.snapshot.logs.formats, run.snapshot.problems) == ((kind,), ())


@every_format
@settings(max_examples=15)
@given(cuts=st.lists(st.floats(0, 1) | st.floats(0, 0.03), max_size=12))
def test_a_torn_record_waits_for_its_end(kind, tmp_path_factory, cuts):
    data, path = WRITERS[kind](ROWS), tmp_path_factory.mktemp("torn") / "log"
    whole = dict(read(path.write_bytes(data) and path).data.store.rows())
    path.write_bytes(b"")
    run, ends = read(path), sorted({*(int(cut * len(data)) for cut in cuts), len(data)})
    for start, end in zip([0, *ends], ends, strict=False):
        with path.open("ab") as file:
            file.write(data[start:end])
        run.refresh(time.time())
        assert all(row.items() <= whole[step].items() for step, row in run.data.store.rows())
    assert dict(run.data.store.rows()) == whole


@every_format
def test_truncation_keeps_the_rows_until_new_ones_come(kind, tmp_path):
    path = tmp_path / "log"
    path.write_bytes(WRITERS[kind](ROWS))
    run = read(path)
    path.write_bytes(b"")
    holds(run, ROWS)
    path.write_bytes(WRITERS[kind](again := healthy(8, seed=3)))
    holds(run, again)


@every_format
def test_replacement_by_a_longer_file(kind, tmp_path):
    path = tmp_path / "log"
    path.write_bytes(WRITERS[kind](ROWS))
    run = read(path)
    path.unlink()
    holds(run, ROWS)
    path.write_bytes(WRITERS[kind](again := healthy(50, seed=3)))
    holds(run, again)
    assert not run.snapshot.problems


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind != "wandb"])
def test_of_several_attempts_the_last_is_the_run(kind, tmp_path):
    resumed = healthy(25, seed=3)[20:]
    (tmp_path / "log").write_bytes(WRITERS[kind](ROWS) + WRITERS[kind](resumed))
    run = read(tmp_path / "log")
    holds(run, ROWS[:20] + resumed)
    assert run.snapshot.step == 25


@every_format
def test_only_new_bytes_are_consumed(kind, tmp_path, monkeypatch):
    data, path = WRITERS[kind](ROWS), tmp_path / "log"
    path.write_bytes(data[:-200])
    run, sizes = read(path), []
    (source,) = run.plan
    consume = source.consume
    monkeypatch.setattr(
        source, "consume", lambda d, at_end: sizes.append(len(d)) or consume(d, at_end)
    )
    with path.open("ab") as file:
        file.write(data[-200:])
    holds(run, ROWS)
    assert 200 <= sum(sizes) < 800
