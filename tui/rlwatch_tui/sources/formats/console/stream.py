"""A stream: a sequence of printed rows with one shape, which moves forward."""

from abc import ABC, abstractmethod
from enum import Enum, auto

from rlwatch_tui.sources.formats.console.bars import Bar
from rlwatch_tui.sources.formats.console.blocks import BLOCK
from rlwatch_tui.sources.formats.console.rows import CONFIGURED, PrintedRow
from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY, is_known, is_training
from rlwatch_tui.trainers.spelling import names_a_metric

# Even a supervised run logs a loss, a gradient norm and a learning rate.
MIN_KNOWN_METRICS = 3
# A trainer prints all its kinds of row, except for evaluations, within this many steps.
_OPENING_STEPS = 3
_MIN_KEYS_OF_PARTIAL_ROW = 4
_MAX_SHAPES = 200
_ONLY_A_TASK_NUMBER = pattern(r"[\d:]*")


class RowKind(Enum):
    # The row that the trainer prints at every logged step.
    USUAL = auto()
    # One that takes its place. When a batch serves several steps, the later ones log no rewards.
    PARTIAL = auto()
    # Another of the trainer's rows, such as an evaluation or a summary.
    OTHER = auto()
    # Like the usual row, but after other text. Output ran into it, or the model quotes a row.
    DOUBTFUL = auto()


class RowStream(ABC):
    """It judges a row's shape. A subclass judges whether the row comes next, and gives its step."""

    def __init__(self, first: PrintedRow, bar: Bar | None) -> None:
        self.style = first.style
        self.writer = first.writer
        self.prefix = first.prefix
        self.has_steps = first.record.step is not None
        self.bar = bar
        # The training keys of its usual row.
        self.keys: frozenset[str] = frozenset()
        # How many steps it has, and the first and the last of them.
        self.count = 0
        self.first_step = 0
        self.step = 0
        # How many rows with a metric it has taken.
        self.rows = 0
        # How many of those are not shown, since their step already had other values.
        self.repeats = 0
        # The rows that were taken and are not yet stored.
        self.records: list[Record] = []
        self._kind_of_shape: dict[tuple[str, bool, str, frozenset[str]], RowKind] = {}
        # A row that would come next. It is taken only if the row after it leaves a gap for it.
        self._doubtful: PrintedRow | None = None
        self._open_step: int | None = None
        self._values_at_step: dict[str, float] = {}

    @property
    def has_marks(self) -> bool:
        """Whether its steps go by the marks of a bar."""
        return False

    @property
    def is_estimated(self) -> bool:
        return False

    @property
    def known_metric_count(self) -> int:
        """The more of them, the likelier it is that a trainer printed these rows."""
        count = len([key for key in self.keys if is_known(key) or names_a_metric(key)])
        return max(count, MIN_KNOWN_METRICS) if self.style == CONFIGURED else count

    def is_like(self, keys: frozenset[str]) -> bool:
        """Whether at least half of these keys and its own are shared."""
        shared = len(keys & self.keys)
        return shared > 0 and 2 * shared >= len(keys | self.keys)

    def is_printed_like(self, other: "RowStream") -> bool:
        """Whether the same line of code may have printed both."""
        is_same_form = (self.style, self.prefix) == (other.style, other.prefix)
        has_same_writer = _is_worker(self.writer) == _is_worker(other.writer)
        return is_same_form and has_same_writer and self.is_like(other.keys)

    def take(self, row: PrintedRow) -> bool:
        """Add a row if it belongs to this stream, and return whether it does."""
        shape = (row.style, _is_worker(row.writer), row.prefix, row.keys)
        has_step = row.record.step is not None
        if row.style != CONFIGURED and (row.style, has_step) != (self.style, self.has_steps):
            return False
        kind = self._kind_of_shape.get(shape) or self._classify(row)
        if kind is None:
            return False
        if kind is RowKind.DOUBTFUL:
            self._doubt(row)
            return False
        if self._doubtful and kind is RowKind.USUAL and self._leaves_gap(self._doubtful, row):
            self._add(self._doubtful, RowKind.USUAL)
            self.rows += 1
        count_before = self.count
        if not self._take(row, kind):
            return False
        if self.count > count_before:
            self._doubtful = None
        if row.has_metric:
            self.rows += 1
        if len(self._kind_of_shape) < _MAX_SHAPES:
            self._kind_of_shape[shape] = kind
        if kind is RowKind.USUAL and not self.keys:
            self.keys = frozenset(filter(is_training, row.keys))
            self.prefix = row.prefix
        return True

    @abstractmethod
    def is_caught_up_by(self, other: "RowStream", row: PrintedRow) -> bool:
        """Whether the other stream went back, and with this row reaches where this one stopped."""

    @abstractmethod
    def _take(self, row: PrintedRow, kind: RowKind) -> bool:
        """Add a row of a fitting shape, if it comes next."""

    @abstractmethod
    def _add(self, row: PrintedRow, kind: RowKind) -> None: ...

    @abstractmethod
    def _is_next(self, row: PrintedRow) -> bool: ...

    @abstractmethod
    def _leaves_gap(self, missing: PrintedRow, row: PrintedRow) -> bool:
        """Whether `row` comes after `missing`, rather than in its place."""

    def _doubt(self, row: PrintedRow) -> None:
        if self._is_next(row):
            self._doubtful = row

    def _emit(self, step: int, record: Record, replaces: bool = False) -> None:
        """Give a row its step. Unless it `replaces` them, a step's first values stay."""
        values = record.row
        if step != self._open_step:
            self._open_step = step
            self._values_at_step = {}
        shown = self._values_at_step
        if shown and not replaces:
            # As text, so that NaN equals NaN.
            differing = [
                key for key in values if repr(shown.get(key, values[key])) != repr(values[key])
            ]
            if any(key != EPOCH_KEY and is_known(key) for key in differing) or (
                differing and values.keys() <= shown.keys()
            ):
                self.repeats += 1
            values = {key: value for key, value in values.items() if key not in shown}
        shown.update(values)
        self.records.append(record._replace(step=step, row=values))

    def _classify(self, row: PrintedRow) -> RowKind | None:
        """None for text that only looks like a row."""
        keys = frozenset(filter(is_training, row.keys))
        if row.style == CONFIGURED:
            return self._classify_configured_row(row, keys)
        if keys and SUMMARY_KEY not in keys:
            return self._classify_training_row(row, keys)
        if self._has_same_prefix(row) or self._may_have_own_prefix(row):
            return RowKind.OTHER
        return None

    def _classify_configured_row(self, row: PrintedRow, keys: frozenset[str]) -> RowKind | None:
        """The user has said that it is a row, so it adds to a stream of any shape."""
        if self.style != CONFIGURED:
            return RowKind.OTHER
        if row.record.step is not None and not self.has_steps:
            return None
        if row.record.step is None and self.has_steps:
            return RowKind.OTHER
        return RowKind.USUAL if keys & self.keys or (keys and not self.keys) else RowKind.OTHER

    def _classify_training_row(self, row: PrintedRow, keys: frozenset[str]) -> RowKind | None:
        if not self.keys:
            return RowKind.USUAL if _is_worker(row.writer) == _is_worker(self.writer) else None
        has_same_prefix = self._has_same_prefix(row)
        if self.is_like(keys):
            return RowKind.USUAL if has_same_prefix else RowKind.DOUBTFUL
        if keys <= self.keys:
            has_enough_keys = len(keys) >= max(_MIN_KEYS_OF_PARTIAL_ROW, len(self.keys) / 4)
            return RowKind.PARTIAL if has_same_prefix and has_enough_keys else None
        if has_same_prefix and self.keys <= keys and not self.has_steps:
            # The first row was a partial one, as after a resume in the middle of a batch.
            return RowKind.PARTIAL
        is_expected = self.count <= _OPENING_STEPS or any(map(is_known, keys))
        has_mostly_new_keys = 2 * len(keys & self.keys) < len(keys)
        prefix_fits = has_same_prefix or self._may_have_own_prefix(row)
        return RowKind.OTHER if is_expected and has_mostly_new_keys and prefix_fits else None

    def _has_same_prefix(self, row: PrintedRow) -> bool:
        return row.prefix == self.prefix and _is_worker(row.writer) == _is_worker(self.writer)

    def _may_have_own_prefix(self, row: PrintedRow) -> bool:
        """A logger's prefix names the line of code, so each kind of row has a different one."""
        if self.style.startswith(BLOCK) or not self.has_steps:
            return False
        has_same_writer = _is_worker(row.writer) == _is_worker(self.writer)
        return has_same_writer and bool(row.prefix and self.prefix)


def _is_worker(writer: str) -> bool:
    """`srun` labels every line that begins after a newline, so its label tells nothing."""
    return bool(writer) and not _ONLY_A_TASK_NUMBER.fullmatch(writer)
