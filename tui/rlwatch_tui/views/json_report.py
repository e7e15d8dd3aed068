"""The JSON that scripts rely on. Fields and values may be added, never removed or changed."""

import math
import time

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.store.slurm import SlurmJob
from rlwatch_tui.store.text import TextFindings
from rlwatch_tui.text.formatting import non_finite
from rlwatch_tui.text.secrets import masked, masked_names
from rlwatch_tui.views.environments import environments_as_json
from rlwatch_tui.views.evaluation import evaluation_as_json
from rlwatch_tui.views.resume import Resume, is_resumable, resume_of
from rlwatch_tui.views.timing import timing_as_json

SCHEMA = 1
# Scripts open what these fields name, so they are never masked.
_PATH_FIELDS = (
    "path",
    "last_good_checkpoint",
    "best_eval_checkpoint",
    "best_checkpoint",
    "kept_copy",
    "resume",
)


def without_tokens(value: object) -> object:
    """The same JSON value, with the tokens in its texts and its names masked."""
    if isinstance(value, str):
        return masked(value, is_prose=True)
    if isinstance(value, (list, tuple)):
        return [without_tokens(item) for item in value]
    if isinstance(value, dict):
        names = masked_names(value)
        return {
            names[name]: item if name in _PATH_FIELDS else without_tokens(item)
            for name, item in value.items()
        }
    return value


def alert_as_json(alert: Alert) -> dict[str, object]:
    return {
        "id": alert.id,
        "rule": alert.rule,
        "severity": alert.severity.word,
        "current_severity": alert.current.word if alert.current else None,
        "onset_step": alert.onset_step,
        "raised": {severity.word: step for severity, step in alert.raised.items()},
        "resolved_step": alert.resolved_step,
        "message": alert.wording.message,
        "advice": " ".join(alert.wording.advice),
    }


def resume_as_json(resume: Resume | None) -> dict[str, object]:
    if resume is None:
        return {"resume": None, "resume_note": None}
    return {"resume": "\n".join(resume.lines), "resume_note": resume.note or None}


def _earlier_alerts_as_json(run: Snapshot) -> list[dict[str, object]]:
    earlier = run.judgement.earlier_alerts
    return [{**alert_as_json(alert), "resumed_at": step} for alert, step in earlier]


def _checkpoints_as_json(run: Snapshot) -> list[dict[str, object]]:
    return [
        {
            "path": str(each.path),
            "step": each.step,
            "resumable": is_resumable(run, each),
            "kept_copy": each.kept_copy and str(each.kept_copy),
        }
        for each in run.checkpoints
    ]


def _text_as_json(text: TextFindings) -> dict[str, object] | None:
    if not (text or text.problem):
        return None
    return {
        "changes": [
            {
                "text": change.text,
                "early_share": change.early_share,
                "late_share": change.late_share,
                "onset_step": change.onset_step,
                "paid": change.paid,
                "paid_error": change.paid_error,
                "regex": change.regex,
            }
            for change in text.changes
        ],
        "latest": {key: series.last_value for key, series in text.series.items()},
        "steps": text.steps,
        "steps_checked": len(text.sizes),
        "steps_compared": text.steps_compared,
        "completions_compared": text.completions_compared,
        "is_held_out": text.is_held_out,
        "problem": text.problem,
    }


def json_number(value: object) -> object:
    """Strict JSON has no NaN or infinity, so those are written as text."""
    if isinstance(value, float) and not math.isfinite(value):
        return non_finite(value)
    return value


def _latest_as_json(run: Snapshot) -> dict[str, object]:
    with_roles = ((metric.role, metric.series) for metric in run.metrics)
    return {role.value: json_number(series.last_value) for role, series in with_roles if role}


def _slurm_as_json(job: SlurmJob) -> dict[str, object]:
    left = job.seconds_left(time.time())
    return {
        "job": job.id,
        "state": job.state,
        "reason": job.reason or None,
        "node": job.nodes or None,
        "seconds_left": None if left is None else round(left),
    }


def run_as_json(run: Snapshot) -> dict[str, object]:
    checkpoint = run.verdict.last_good_checkpoint
    job = run.job
    return {
        "name": run.name,
        "path": str(run.own_path),
        "state": run.state.value,
        "step": run.step,
        "max_steps": run.progress.max_steps,
        "eta_seconds": run.seconds_left,
        "latest": _latest_as_json(run) or None,
        "health": run.health.word,
        "cause": run.verdict.cause and run.verdict.cause.rule,
        "summary": run.verdict.summary,
        "last_good_checkpoint": checkpoint and str(checkpoint),
        "alerts": [alert_as_json(alert) for alert in run.alerts],
        "earlier_alerts": _earlier_alerts_as_json(run) or None,
        "unavailable": [name for name, _ in run.judgement.unavailable],
        "muted": list(run.judgement.muted),
        "effects": list(run.verdict.effects),
        "advice": list(run.verdict.advice),
        "way_back": run.verdict.way_back,
        **resume_as_json(resume_of(run)),
        "checkpoints": _checkpoints_as_json(run) or None,
        "cost": run.verdict.cost,
        "evaluation": evaluation_as_json(run),
        "text": _text_as_json(run.text),
        "timing": timing_as_json(run),
        "environments": environments_as_json(run),
        "trainer": run.settings.trainer,
        "sources": list(run.logs.formats),
        "roles": {metric.role.value: metric.key for metric in run.metrics if metric.role},
        "settings": dict(run.settings.values),
        "process": {"pid": job.pid, "alive": job.alive} if job and job.pid else None,
        "slurm": run.slurm and _slurm_as_json(run.slurm),
        "host": run.remote and run.remote.host,
        "notices": [str(problem) for problem in run.problems],
    }
