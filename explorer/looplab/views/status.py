"""The line at the top: what is being explored, how fast it is now, and what went wrong."""

import time
from html import escape

from loopc import Comparison, _tooling
from loopc._tooling.types import ON_SOFTWARE
from looplab import units
from looplab.session import JobState, Priority, Session, SessionJob
from looplab.session.jobs import explanation
from looplab.trials.problem import Problem
from looplab.trials.trial import Trial
from looplab.views.comparison import evidence, verdict_words
from looplab.views.controls import button
from looplab.views.timeline import gpu_summary
from looplab.views.view import View

_STEPS = {"preparing": "running the plain schedule once, to check against"}
_FAILURES = {
    "illegal": "refused by Halide",  # what loopc refuses is never put on show
    "wrong": "wrong output",
    "crashed": "crashed",
    "timeout": "too slow",
    "cancelled": "stopped",
    "untimed": "not timed",
}


def status(session: Session) -> str:
    trial, trying = session.trial, session.trying
    if trial is not None and trial.timing is not None:
        parts = _measured(trial, _against_start(session))
    elif trying:
        parts = ['<b class="ll-time ll-pending">…</b>']
    elif trial is None:
        parts = ['<b class="ll-time ll-pending">not timed</b>']
    elif _is_emulated(trial):
        parts = _emulated(trial)
    else:
        parts = [f'<b class="ll-time ll-{trial.status}">{_FAILURES[trial.status]}</b>']
    series = [job for job in session.jobs if job.priority is Priority.SERIES]
    parts += map(_doing, [trying, *series] if trying else series)
    state = "busy" if trying else trial.status if trial else "cancelled"
    return (
        f'<div class="ll-status" data-state="{state}" data-trial="{trial.number if trial else 0}">'
        f"{''.join(parts)}</div>"
    )


def messages(session: Session) -> View:
    trial, error, found = session.trial, session.error, []
    if error is not None:
        found.append(_message(explanation(error), "ll-error", "error"))
    elif trial is not None and trial.status not in ("ok", "cancelled") and not _is_emulated(trial):
        found.append(_message(trial.message, "" if trial.status == "untimed" else "ll-error"))
    elif session.problem.is_webgpu and session.problem.emulated:
        found.append(_message(f"Trials are emulated. {_tooling.this_host().why_no_webgpu}", ""))
    if session.history.trouble:
        found.append(_message(session.history.trouble, "ll-error"))
    if session.notice:
        found.append(_message(session.notice, "", "notice"))
    return View("".join(found))


def setup_line(problem: Problem) -> str:
    outputs = zip(problem.snapshot.algorithm.outputs, problem.regions, strict=True)
    parts = [
        f"<b>{escape(name)}</b> {'×'.join(str(n) for _, n in region)}" for name, region in outputs
    ]
    threads = (
        "1 thread, so parallel cannot help" if problem.cores == 1 else f"{problem.cores} threads"
    )
    parts.append(escape(units.target(problem.target)) + f", {threads}" * (not problem.target.gpu))
    if problem.on_device:
        parts.append(escape(_tooling.this_host().device(problem.target) or ""))
    if problem.any_size:
        parts.append(f"timing {escape(units.code(problem.backend, True))}")
    if problem.seeded:
        parts.append(f"{escape(', '.join(problem.seeded))} filled with seeded noise")
    return f'<div class="ll-subject">{" · ".join(parts)}</div>'


def _doing(job: SessionJob) -> str:
    words = escape(_STEPS.get(job.label, job.label))
    if job.priority is Priority.SERIES and job.state is JobState.QUEUED:
        return f'<span class="ll-pending">next: {words}</span>'
    if job.progress:
        words += f", {escape(job.progress)}"
    if job.deadline is not None:
        left = max(0, round(job.deadline - time.monotonic()))
        words += f', <span data-left="{left}">{left}</span> s left'
    return f'<span class="ll-pending"><i class="ll-spinner"></i>{words}</span>'


def _against_start(session: Session) -> str:
    """The verdict of a paired timing with the start or, until there is one, the start's time."""
    job, start = session.against_start(), session.start_trial
    if job is not None and job.state is JobState.DONE:
        measured: Comparison = job.result
        return (
            f'<span class="ll-against ll-{measured.verdict}" title="{escape(evidence(measured))}">'
            f"{verdict_words(measured)} the start</span>"
        )
    if start is None or start.timing is None or session.schedule == session.first:
        return ""
    return f'<span class="ll-same">the start took {units.duration(start.timing.median)}</span>'


def _measured(trial: Trial, against_start: str) -> list[str]:
    timing = trial.timing
    assert timing is not None
    spread = units.spread(timing) + ", stopped early" * bool(trial.details.get("rough"))
    parts = [
        f'<span title="The median of {len(timing.samples)} samples, with its 95% interval">'
        f'<b class="ll-time">{units.duration(timing.median)}</b> <small>{spread}</small></span>',
        against_start,
    ]
    if trial.context.on_software:
        words = "software adapter: not a GPU’s time"
        parts.insert(1, f'<span class="ll-noisy" title="{escape(ON_SOFTWARE)}">{words}</span>')
    about = trial.message.removeprefix(ON_SOFTWARE).strip()
    about = about or "Every value equals the plain schedule's."
    verdict = f"output within {trial.error:.0e}" if trial.error else "output matches"
    parts.append(f'<span class="ll-ok" title="{escape(about)}">✓ {verdict}</span>')
    if timing.noisy:
        parts.append('<span class="ll-noisy" title="The runs varied widely.">noisy machine</span>')
    return parts


def _is_emulated(trial: Trial) -> bool:
    return "launches" in trial.details


def _emulated(trial: Trial) -> list[str]:
    figures = f'<span class="ll-same">{gpu_summary(trial)}</span>'
    return [
        f'<b class="ll-time ll-untimed" title="{escape(trial.message)}">emulated</b>',
        figures if trial.details["launches"] else '<span class="ll-same">all on the host</span>',
        '<span class="ll-ok">✓ output matches</span>',
    ]


def _message(text: str, css: str, dismiss: str = "") -> str:
    close = button("✕", "dismiss", dismiss, title="Dismiss", css="ll-link") if dismiss else ""
    role = "alert" if css else "status"
    return f'<div class="ll-message {css}" role="{role}"><span>{escape(text)}</span>{close}</div>'
