"""An evaluation set's score falls beyond its noise, while training reward rises or holds.

A `reward-hacking` warning. It follows the evaluations, so that the last one of a run counts too.
"""

from rlwatch_tui.alerts.advice import Fallback, advise
from rlwatch_tui.alerts.alert import Severity, Wording
from rlwatch_tui.alerts.dead_environments import dead_in_evaluation
from rlwatch_tui.alerts.held_out import Course, SetResult, evaluate
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Finding, NoFinding
from rlwatch_tui.alerts.rules.reward_hacking import RewardHackingRule
from rlwatch_tui.stats.shift import level_shift
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import count, from_to, listing, number
from rlwatch_tui.trainers.evaluation import UNNAMED
from rlwatch_tui.trainers.roles import Role

# Training reward near an evaluation is the mean of so many rows before it.
_ROWS_AT_THE_BEST = 20
_LATEST_ROWS = (3, 20)
# With a fall of this many standard errors, training reward is not known to have held.
_DOUBTFUL_Z = 2.5
_MAX_NAMED = 3


class HeldOutFall(RewardHackingRule[dict[str, float]]):
    """Its evidence is the key of each fallen set, with the score from which it counts as mended."""

    traits = RewardHackingRule.traits._replace(clause="a held-out score fell")
    evaluations_to_resolve = 2
    max_stride = 2000

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        if history.evaluation.sets and super().followed(history):
            return history.key_of(Role.REWARD), history.evaluation.steps
        return None

    def judge(self, past: Past) -> Finding[dict[str, float]] | NoFinding:
        known = self.active_finding.evidence if self.active_finding else {}
        fallen = {}
        results = evaluate(past.evaluation, past.step, self.least_eval_fall).sets
        # A broken grader is no overfitting, and has a rule of its own.
        broken = {each.key for each in dead_in_evaluation(past)}
        for result in (each for each in results if each.key not in broken):
            if result.course is Course.FELL and result.fall:
                fallen[result] = (result.fall.peak + result.fall.now) / 2
            elif result.key in known and result.values[-1] < known[result.key]:
                fallen[result] = known[result.key]
        if not fallen:
            return FINE
        worst_first = sorted(fallen, key=_share_lost, reverse=True)
        best_step = worst_first[0].best_step
        if not past.count(Role.REWARD):
            return UNSURE
        if not _reward_has_held(past, best_step):
            return FINE
        evidence = {result.key: fallen[result] for result in worst_first}
        return Finding(Severity.WARNING, best_step + 1, evidence)

    def explain(self, finding: Finding[dict[str, float]], past: Past) -> Wording:
        evaluation = evaluate(past.evaluation, past.step, self.least_eval_fall)
        worst, *others = filter(None, map(evaluation.by_key, finding.evidence))
        subject = worst.label if worst.name == UNNAMED[0] else f"evaluation on {worst.label}"
        fall = f"{subject} has fallen {worst.from_best}{_describe_others(others)}"
        message = f"{_describe_reward(past)}, but {fall}: "
        advice = ["Read the best-paid completions{show_completions:how}."]
        if len(finding.evidence) < len(evaluation.sets):
            message += "likely forgetting, or a fault in that task's reward."
            advice.append("Check the grader of {name}, and train on more prompts like its own.")
        else:
            message += "likely overfitting or reward hacking."
            advice.append("Stop sooner, or train on more prompts.")
        return Wording(
            message,
            f"{worst.label} fell {from_to(worst.best, worst.values[-1])}",
            advise(past, *advice, Fallback("Raise {kl_weight}."), name=worst.label),
            evaluation_key=worst.key,
        )


def _share_lost(result: SetResult) -> float:
    return (result.best - result.values[-1]) / (abs(result.best) or 1)


def _reward_has_held(past: Past, since: int) -> bool:
    """If it fell too, that is a collapse, which other rules tell of."""
    then = past.at(since).last_rows(Role.REWARD, _ROWS_AT_THE_BEST)
    if len(then) < 2:
        then = past.first_rows(Role.REWARD, _ROWS_AT_THE_BEST // 2)
    for rows in _LATEST_ROWS:
        latest = past.rows_since(Role.REWARD, since + 1, rows)
        if then and latest and level_shift(then, latest).z <= -_DOUBTFUL_Z:
            return False
    return not learning(past, since).reward.fell


def _describe_reward(past: Past) -> str:
    reward = learning(past).reward
    if reward.rose:
        return f"Reward rose {from_to(reward.before, reward.after)}"
    return f"Reward has held near {number(reward.after, 2)}"


def _describe_others(others: list[SetResult]) -> str:
    if not others:
        return ""
    names = listing([each.label for each in others])
    if len(others) > _MAX_NAMED:
        names = count(len(others), "other set")
    return f", and {names} too"
