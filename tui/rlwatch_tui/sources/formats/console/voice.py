"""Which of the things that look like rows are the trainer's.

A console log also holds what the model and its sandboxes print, and that imitates everything.
So rows are sorted into sequences, each of one shape and moving forward. One sequence is the
log's voice, and only its rows count. The others are challengers, which are held back:

- When the voice goes on, its challengers were text, and are forgotten.
- A challenger takes over if it has a progress bar of its own, with wipes, or if it carries on
  while the voice stays silent. That is a resume, or another job in the same file.
- The first thing in a log may have been text. So a young voice gives way to a challenger whose
  rows are more like a trainer's.
"""

from dataclasses import dataclass
from typing import NamedTuple

from rlwatch_tui.sources.formats.console.bars import Bar, Bars
from rlwatch_tui.sources.formats.console.rows import TRAINERS_STYLES, Printed
from rlwatch_tui.sources.formats.console.sequence import Cadence, Sequence
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY

_MOST_CHALLENGERS = 12
# Even a supervised run logs a loss, a gradient norm and a learning rate.
_LEAST_RICHNESS = 3
# No completion quotes this many rows of a log, in order.
_SURELY_REAL_STEPS = 200
# Until it has this many steps, or marks, a voice may itself turn out to be text.
_YOUNG_STEPS = 20
# A quotation is written all at once, but a trainer's rows arrive one read after another.
_READS_TO_RESUME, _READS_TO_REPLACE = 2, 3


class Takeover(NamedTuple):
    # The rows so far were of another job or were text, and none of them is to be kept.
    replaces_all: bool
    # The trainer was started again, as opposed to a line having been lost.
    restarted: bool


@dataclass
class _Challenger:
    sequence: Sequence
    has_own_bar: bool
    reads: int = 0
    steps_at_last_read: int = 0
    # How often it went on after the voice had.
    turns: int = 0
    steps_at_last_turn: int = 0


class Voice:
    def __init__(self, bars: Bars) -> None:
        self.sequence: Sequence | None = None
        self.cadence = Cadence()
        self._bars = bars
        self._challengers: list[_Challenger] = []
        self._reads = self._steps_at_last_read = 0
        # Whether the last row heard went to a challenger that may well be a new attempt.
        self.is_being_resumed = False

    @property
    def bar(self) -> Bar | None:
        return self.sequence.bar if self.sequence else None

    @property
    def is_confirmed(self) -> bool:
        """Whether its rows are surely more than a quotation."""
        voice = self.sequence
        return bool(voice and (not self._is_young(voice) or self._reads >= _READS_TO_RESUME))

    def hear(self, row: Printed) -> Takeover | None:
        voice = self.sequence
        self.is_being_resumed = False
        if voice and self._may_go_on(voice):
            steps = voice.order.count
            if voice.take(row, strict=False):
                if voice.order.count > steps:
                    self._forget_challengers(voice)
                return None
        challenger = next((each for each in self._challengers if self._takes(each, row)), None)
        challenger = challenger or self._new_challenger(row)
        if challenger is None:
            return None
        sequence = challenger.sequence
        self.is_being_resumed = (
            bool(voice and voice.is_like(sequence.keys)) or sequence.order.count >= _YOUNG_STEPS
        )
        others = (each for each in self._challengers if each is not challenger)
        self._challengers = [challenger, *others][:_MOST_CHALLENGERS]
        return self._promote(challenger) if self._is_proven(challenger) else None

    def end_of_read(self, attaching: bool, voice_ended: bool) -> Takeover | None:
        """On attaching, nothing tells when rows came, so those that end the log are believed."""
        voice = self.sequence
        if voice and voice.order.count > self._steps_at_last_read:
            self._reads, self._steps_at_last_read = self._reads + 1, voice.order.count
        for each in self._challengers:
            each.reads += each.sequence.order.count > each.steps_at_last_read
            each.steps_at_last_read = each.sequence.order.count
        due = (c for c in self._challengers if self._has_carried_on(c, attaching, voice_ended))
        best = max(
            due, key=lambda each: (each.sequence.richness, each.sequence.order.count), default=None
        )
        return self._promote(best) if best else None

    def _takes(self, challenger: _Challenger, row: Printed) -> bool:
        sequence = challenger.sequence
        return self._may_go_on(sequence) and sequence.take(row, strict=True)

    def _may_go_on(self, sequence: Sequence) -> bool:
        """Once another bar is being wiped, the dicts that follow are that trainer's."""
        return sequence.has_steps or self._bars.last_marked in (None, sequence.bar)

    def _new_challenger(self, row: Printed) -> _Challenger | None:
        voice, marked = self.sequence, self._bars.last_marked
        if SUMMARY_KEY in row.keys:
            return None
        bar = (
            self._bars.under_way()
            if row.record.step is not None
            else marked or self._bars.under_way()
        )
        taken = voice and (voice.marked or voice.is_like(row.keys) or not self._is_young(voice))
        own = bar is not None and not (taken and bar is self.bar)
        cadence, next_mark = self.cadence, 0
        if voice and not voice.has_steps and voice.is_like(row.keys):
            a_step = voice.epochs.a_step
            cadence = Cadence(
                cadence.logging_steps, 1 / a_step if a_step else cadence.steps_an_epoch
            )
            if voice.marked and not own:
                last, epoch = voice.epochs.last, row.record.row.get(EPOCH_KEY, 0)
                if last and not epoch > last[1]:
                    # One bar never goes back.
                    return None
                next_mark = voice.next_mark
        elif voice and not own and voice.order.count >= _YOUNG_STEPS:
            bar = None
        sequence = Sequence(row, bar, cadence, next_mark)
        if bar and bar.marks and bar.from_zero and not next_mark and bar.marks[0].done <= 1:
            sequence.epochs.start_from_zero()
        if not sequence.take(row, strict=True):
            return None
        if voice and sequence.marked and voice.epochs.fits_from_zero(sequence.epochs):
            sequence.epochs.start_from_zero()
        return _Challenger(sequence, own)

    def _forget_challengers(self, voice: Sequence) -> None:
        if voice.order.count >= _YOUNG_STEPS:
            self._bars.last_marked = None if voice.has_steps else self._bars.last_marked
            self._challengers = []
        self._challengers = [c for c in self._challengers if c.sequence.richness > voice.richness]
        for each in self._challengers:
            each.turns += each.sequence.order.count > each.steps_at_last_turn
            each.steps_at_last_turn = each.sequence.order.count

    def _is_proven(self, challenger: _Challenger) -> bool:
        voice, sequence = self.sequence, challenger.sequence
        steps = sequence.order.count
        if voice is None:
            # While a trainer's bar is still at 0, whatever looks like a row is text.
            has_stepped = sequence.bar is None or sequence.bar.last.done > 0
            typical = sequence.richness >= _LEAST_RICHNESS and (
                sequence.style in TRAINERS_STYLES or steps > 1
            )
            return (has_stepped and (typical or sequence.marked)) or (
                steps >= _YOUNG_STEPS and sequence.richness > 0
            )
        if challenger.has_own_bar and sequence.marked:
            return voice.is_like(sequence.keys) or self._is_young(voice) or steps > 1
        richer = sequence.richness > voice.richness
        if richer and self._is_young(voice) and challenger.turns > 1 and steps >= voice.order.count:
            return True
        return steps >= _SURELY_REAL_STEPS and (
            2 * sequence.richness >= voice.richness or self._is_young(voice)
        )

    def _has_carried_on(self, challenger: _Challenger, attaching: bool, voice_ended: bool) -> bool:
        voice, sequence = self.sequence, challenger.sequence
        steps = sequence.order.count
        if voice is None:
            is_row = sequence.style in TRAINERS_STYLES or sequence.richness + steps > 2
            has_lasted = attaching or challenger.reads >= _READS_TO_REPLACE
            return self._is_proven(challenger) or (is_row and has_lasted)
        if voice.is_like(sequence.keys) and voice.style == sequence.style:
            shares_bar = voice.marked and not challenger.has_own_bar
            if challenger.reads >= (_READS_TO_REPLACE if shares_bar else _READS_TO_RESUME):
                return True
            gap = voice.order.regular_gap or 1
            after_lost_lines = 0 < (sequence.order.first or 0) - voice.step <= 3 * gap
            alone_will_do = voice_ended or challenger.has_own_bar or after_lost_lines
            plausible = not shares_bar and (voice.lead, voice.has_writer) == (
                sequence.lead,
                sequence.has_writer,
            )
            least = (1 if alone_will_do else 2) if plausible else _YOUNG_STEPS
            return attaching and steps >= least
        if not sequence.richness:
            return False
        if (
            self._is_young(voice)
            and steps > voice.order.count
            and sequence.richness > voice.richness
        ):
            return attaching or challenger.reads >= _READS_TO_RESUME or not self.is_confirmed
        if not (voice_ended or self._is_young(voice) or 2 * sequence.richness >= voice.richness):
            return False
        return challenger.reads >= _READS_TO_REPLACE or (attaching and steps >= _YOUNG_STEPS)

    def _promote(self, challenger: _Challenger) -> Takeover:
        voice, sequence = self.sequence, challenger.sequence
        self.sequence, self._challengers = sequence, []
        self._reads, self._steps_at_last_read = challenger.reads, challenger.steps_at_last_read
        if voice is None:
            return Takeover(replaces_all=False, restarted=True)
        alike = voice.is_like(sequence.keys) or not voice.keys
        went_back = (sequence.order.first or 0) <= voice.step
        if alike and not (went_back or challenger.has_own_bar):
            sequence.bar = sequence.bar or voice.bar
            self._reads = max(self._reads, _READS_TO_RESUME)
            return Takeover(replaces_all=False, restarted=False)
        return Takeover(replaces_all=not alike, restarted=True)

    @staticmethod
    def _is_young(voice: Sequence) -> bool:
        vouched_for = voice.marked or bool(voice.bar and voice.bar.named_for_training)
        return voice.order.count < (2 if vouched_for else _YOUNG_STEPS)
