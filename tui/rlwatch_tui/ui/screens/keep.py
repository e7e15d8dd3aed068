"""Keeps the checkpoint at a step from rotation, and says how to resume from it."""

from collections.abc import Iterable, Iterator

from textual.widget import Widget

from rlwatch_tui.notify.message import as_sentence
from rlwatch_tui.runs.keeping import KeepNews, KeepStage
from rlwatch_tui.ui.keys import BACK, HELP, PLACES, QUIT, Key, up_and_down
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.prose import Page, Paragraph, Prose
from rlwatch_tui.views.resume import Resume, resume_from

_NONE_ON_DISK = KeepNews(KeepStage.FAILED, "this run has no whole checkpoint on this disk")
_COPY = Key("y", {"y,c": "copy"}, "Copy what to type to the clipboard", ("y", "copy"))


class KeepScreen(BaseScreen):
    KEYS = (_COPY, up_and_down("line"), BACK, PLACES, HELP, QUIT)

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._prose = Prose()
        self._checkpoint = self.run.checkpoint_at(place.step)
        self._news = None if self._checkpoint else _NONE_ON_DISK
        self._has_copied = False

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.KEYS if self._resume() else self.KEYS[1:]

    def _resume(self) -> Resume | None:
        news = self._news
        return resume_from(self.run, news.copy) if news and news.copy else None

    def action_copy(self) -> None:
        """A line that is wrapped in a frame cannot be selected with the mouse."""
        if resume := self._resume():
            self.app.copy_to_clipboard("\n".join(resume.shown_lines))
            self._has_copied = True
            self.update()

    def widgets(self) -> Iterable[Widget]:
        return [self._prose]

    def on_mount(self) -> None:
        if self._checkpoint:
            self.session.keep(self.run, self._checkpoint, self._take_news)

    def _take_news(self, news: KeepNews) -> None:
        """Runs on another thread."""
        self._news = news
        self.call_later(self.update)

    def action_move(self, by: int) -> None:
        self._prose.scroll_by(by)

    def fill(self) -> None:
        news = self._news
        if news is None:
            self._prose.show(Page((Paragraph("Making sure that it is whole."),), "keeping"))
        elif news.has_failed:
            self._prose.show(Page((Paragraph(as_sentence(news.text), "warning"),), "not kept"))
        else:
            note = "sent to the clipboard" if self._has_copied else ""
            self._prose.show(Page(tuple(self._paragraphs(news)), news.stage.value, note))

    def _paragraphs(self, news: KeepNews) -> Iterator[Paragraph]:
        yield Paragraph(as_sentence(news.text), "strong")
        verdict = self.run.verdict
        if verdict.cause and verdict.way_back and not self.run.last_good_checkpoint:
            yield Paragraph(verdict.way_back, "warning")
        if resume := self._resume():
            yield Paragraph("")
            yield Paragraph("To resume from it:", "dim")
            yield from (Paragraph(line, "accent") for line in resume.shown_lines)
            if resume.note:
                yield Paragraph(resume.note)
