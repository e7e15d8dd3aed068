"""The phase that takes most of a step, and the trainer's own option for it."""

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.store.timing import Phase, Timing
from rlwatch_tui.text.formatting import fine_duration, percent, plain
from rlwatch_tui.trainers.work import Work

_SAMPLING = (
    "Try {fast_sampler}.",
    "Raise {sampler_memory}, or lower {length_cap}.",
    "Lower {length_cap}.",
)
# Of each, the first that applies to the run is given.
_REMEDIES = {
    Work.SAMPLING: _SAMPLING,
    Work.WAITING: ("Give the sampler more GPUs, or raise {max_lag}.", *_SAMPLING),
    Work.SCORING: ("Run the reward function in parallel, with a timeout.",),
    # Working them out takes no time.
    Work.ADVANTAGES: ("It likely waits there for the rewards: time the reward function alone.",),
    Work.LOG_PROBS: ("Raise {log_prob_batch}.", "Raise {micro_batch}."),
    Work.REFERENCE: ("With {no_kl} no reference model is needed.",),
    Work.TRAINING: ("Try {pack}.", "Raise {micro_batch}, if memory allows.", "Lower {reuse:1}."),
    Work.CRITIC: ("Raise the critic's micro-batch size, if memory allows.",),
    Work.WEIGHT_SYNC: ("A larger batch makes each sync serve more samples.",),
    Work.OFFLOAD: ("Turn offloading off, if memory allows.",),
    Work.SAVING: ("Raise {save_interval}, or save to a faster disk.",),
    Work.EVALUATION: ("Raise {eval_interval}, or evaluate on fewer prompts.",),
}


def remedy(phase: Phase, past: Past) -> str:
    suggestions = _REMEDIES.get(phase.work, ()) if phase.work else ()
    return next(iter(advise(past, *suggestions)), "")


def bottleneck(timing: Timing, past: Past) -> str:
    """Empty if no phase is timed."""
    if not timing.phases:
        return ""
    largest = timing.phases[0]
    pause = next((phase for phase in timing.apart if phase.is_pause), None)
    if pause and pause.seconds > max(largest.seconds, timing.unaccounted):
        extra, step = map(fine_duration, (pause.seconds, timing.step_seconds))
        sentence = f"The bottleneck is {pause.name}, which adds {extra} to a step of {step}."
        return f"{sentence} {remedy(pause, past)}".rstrip()
    if timing.unaccounted > largest.seconds:
        untimed = percent(timing.share(timing.unaccounted))
        sentence = f"{untimed} of a step is in no timed phase, more than in any that is"
        if all(phase.work not in (Work.SAMPLING, Work.WAITING) for phase in timing.phases):
            sentence += "; sampling is not timed"
        return f"{sentence}."
    share = percent(timing.share(largest.seconds))
    sentence = f"The bottleneck is {plain(largest.name)}, {share} of a step"
    inner = next(iter(timing.inside(largest)), None)
    if inner and inner.work not in (None, largest.work) and inner.seconds > largest.seconds / 2:
        sentence += f", mostly for {plain(inner.name)}"
        largest = inner
    return f"{sentence}. {remedy(largest, past)}".rstrip()
