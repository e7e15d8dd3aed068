"""Columns that tell a table's rows apart: by run, rank or metric, and training from evaluation."""

from collections.abc import Mapping

from rlwatch_tui.sources.formats.records import Record, to_record
from rlwatch_tui.sources.rows import as_number, as_step
from rlwatch_tui.sources.source import part_name
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.keys import evaluation_key, is_training
from rlwatch_tui.trainers.spelling import words

_KIND_COLUMNS = frozenset(
    "split Split type Type phase Phase mode Mode stage Stage kind event set subset prefix "
    "record_type row_type log_type event_type".split()
)
# True in a row of an evaluation.
_EVALUATION_FLAGS = frozenset({"is_eval", "is_val", "is_validation", "eval"})
_KINDS_OF_FLAGS = {"true": "eval", "false": "train"}
# A table with one value a row names the metric in one of these.
_METRIC_COLUMNS = ("metric", "tag", "key", "name")
VALUE_COLUMN = "value"
LABEL_COLUMNS = _KIND_COLUMNS.union(_EVALUATION_FLAGS, _METRIC_COLUMNS)
# Our own export has the first. A script may write the others anew at each resume.
RUN_COLUMNS = ("run", "run_name", "run_id", "experiment", "experiment_name", "exp_name")
# One of those as a key in JSON, or as a heading in CSV.
RUN_COLUMN_NAME = pattern(
    rb'(?im)(?:^|\W)(?:%s)["\s]*(?:[:,;\t]|$)' % "|".join(RUN_COLUMNS).encode()
)
_RANK_COLUMNS = ("rank", "global_rank", "process_index", "local_rank", "worker", "worker_id")
_EVALUATION_WORDS = frozenset(
    "eval evaluation evaluate evaluating val valid validation validate validating "
    "dev heldout holdout".split()
)
_TEST_WORDS = frozenset({"test", "testing"})
# Longer text in such a column is a message, and not the name of a kind.
_LONGEST_KIND = 40


def evaluation_prefix(kind: str) -> str:
    """What the keys of a row of this kind begin with; empty for a training row."""
    kind_words = words(kind)
    if not _EVALUATION_WORDS.isdisjoint(kind_words):
        return evaluation_key("")
    return "" if _TEST_WORDS.isdisjoint(kind_words) else "test_"


def labelled_record(fields: Mapping[str, object]) -> Record:
    """Like `to_record`, but the keys of a row that is marked as evaluation are named so."""
    if LABEL_COLUMNS.isdisjoint(fields):
        return to_record(fields)
    by_metric_name = _by_metric_name(fields)
    fields = by_metric_name or fields
    kinds = {key: kind for key in fields if (kind := _kind_under(key, fields[key]))}
    record = to_record({key: value for key, value in fields.items() if key not in kinds})
    if prefix := next(filter(None, map(evaluation_prefix, kinds.values())), ""):
        row = {_held_out(key, prefix): value for key, value in record.row.items()}
        record = record._replace(row=row, nulls=())
    return record._replace(is_labelled=bool(kinds), is_one_metric=bool(by_metric_name))


def _by_metric_name(fields: Mapping[str, object]) -> Mapping[str, object] | None:
    """`{"metric": "loss", "value": 1}` is `{"loss": 1}`."""
    if VALUE_COLUMN in fields:
        for column in _METRIC_COLUMNS:
            name = fields.get(column)
            if isinstance(name, str) and as_number(name) is None:
                rest = {key: fields[key] for key in fields if key not in (column, VALUE_COLUMN)}
                return {name: fields[VALUE_COLUMN], **rest}
    return None


def _kind_under(column: str, value: object) -> str | None:
    if column in _EVALUATION_FLAGS:
        return _KINDS_OF_FLAGS.get(str(value).lower())
    if column in _KIND_COLUMNS and isinstance(value, str) and _is_kind(value):
        return value
    return None


def _is_kind(text: str) -> bool:
    return len(text) <= _LONGEST_KIND and any(map(str.isalpha, text))


def _held_out(key: str, prefix: str) -> str:
    if not is_training(key):
        return key
    return prefix + key.removeprefix("val_")


def rank_of(row: Mapping[str, float]) -> float | None:
    for column in _RANK_COLUMNS:
        if column in row:
            return row[column]
    return None


class RunNames:
    """Says which run each row is of. A row that names none is of the same run as the one before."""

    def __init__(self) -> None:
        self.current: str | None = None
        # Each run's first step, by the name under which it is a path.
        self.first_steps: dict[str, int] = {}
        self._names: dict[str, str] = {}

    def follow(self, fields: dict[str, object]) -> str | None:
        """Returns the row's run, and removes the column that names it."""
        for column in RUN_COLUMNS:
            if column in fields and (written := _as_name(fields[column])):
                del fields[column]
                if written not in self._names:
                    self._names[written] = self._new_name(column, written, to_record(fields).step)
                self.current = self._names[written]
                break
        return self.current

    def _new_name(self, column: str, written: str, step: int | None) -> str:
        if self.current and column != RUN_COLUMNS[0]:
            is_resume = (step or 0) > max(self.first_steps[self.current], 1)
            if is_resume:
                return self.current
        name = part_name(written)
        if name in self.first_steps:
            name = f"{name} ({len(self.first_steps) + 1})"
        self.first_steps[name] = step or 0
        return name


def _as_name(value: object) -> str:
    if isinstance(value, str):
        return value
    number = as_step(value)
    return "" if number is None else str(number)
