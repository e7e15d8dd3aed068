from rlwatch_tui.sources.formats.console.bars import Bars, Draw


def test_the_marks_of_earlier_attempts_are_let_go():
    bars, bar = Bars(), None
    for attempt in range(3):
        bar, _ = bars.draw(Draw("", 0, 5000 + attempt, 0), False, bar)
        for step in range(1, 601):
            bars.wipe(bar)
            bars.draw(Draw("", step, 5000 + attempt, step), False, bar)
    assert [len(each.marks) for each in bars.recent] == [600, 20, 20]
