"""The line at the top: what is being explored, how fast it is now, and what went wrong."""

from html import escape

from loopc import HalideError
from looplab.session import Session
from looplab.trials.problem import Problem
from looplab.trials.trial import Trial
from looplab.views import units
from looplab.views.gpu_timeline import summary
from looplab.views.view import View, button

_STEPS = {"preparing": "running the plain schedule once, to check against"}
_FAILURES = {
    "wrong": "wrong output",
    "crashed": "crashed",
    "timeout": "too slow",
    "cancelled": "stopped",
    "untimed": "not timed",
}


def status(session: Session) -> View:
    trial, parts = session.trial, []
    if trial is not None and trial.timing is not None:
        parts = _measured(trial, session.timed(session.first))
    elif trial is not None and not session.step and _is_emulated(trial):
        parts = _emulated(trial)
    elif trial is not None and not session.step:
        parts = [f'<b class="ll-time ll-{trial.status}">{_FAILURES[trial.status]}</b>']
    elif not session.step:
        parts = ['<b class="ll-time ll-pending">not timed</b>']
    else:
        parts = ['<b class="ll-time ll-pending">…</b>']
    if doing := _STEPS.get(session.step, session.step) or session.activity:
        parts.append(f'<span class="ll-pending"><i class="ll-spinner"></i>{escape(doing)}</span>')
    state = "busy" if session.step else trial.status if trial else "cancelled"
    return View(
        f'<div class="ll-subject">{_subject(session.problem)}</div>'
        f'<div class="ll-status" data-state="{state}" data-trial="{trial.number if trial else 0}">'
        f"{''.join(parts)}</div>"
    )


def messages(session: Session) -> View:
    trial, error, found = session.trial, session.error, []
    if error is not None:
        text = str(error) if isinstance(error, HalideError) else f"A bug in looplab: {error!r}"
        found.append(_message(text, "ll-error", "error"))
    elif trial is not None and trial.status not in ("ok", "cancelled") and not _is_emulated(trial):
        found.append(_message(trial.message, "" if trial.status == "untimed" else "ll-error"))
    if session.history.trouble:
        found.append(_message(session.history.trouble, "ll-error"))
    if session.notice:
        found.append(_message(session.notice, "", "notice"))
    return View("".join(found))


def _subject(problem: Problem) -> str:
    outputs = zip(problem.snapshot.algorithm.outputs, problem.regions, strict=True)
    parts = [
        f"<b>{escape(name)}</b> {'×'.join(str(n) for _, n in region)}" for name, region in outputs
    ]
    threads = (
        "1 thread, so parallel cannot help" if problem.cores == 1 else f"{problem.cores} threads"
    )
    parts.append(escape(units.target(problem.target)) + f", {threads}" * (not problem.target.gpu))
    if problem.seeded:
        parts.append(f"{escape(', '.join(problem.seeded))} filled with seeded noise")
    return " · ".join(parts)


def _measured(trial: Trial, first: Trial | None) -> list[str]:
    timing = trial.timing
    assert timing is not None
    parts = [
        f'<span title="The median of {len(timing.samples)} samples, with its 95% interval">'
        f'<b class="ll-time">{units.duration(timing.median)}</b> '
        f"<small>{units.spread(timing)}</small></span>"
    ]
    if first is not None and first.timing is not None and first.text != trial.text:
        start, ratio = first.timing, first.timing.median / timing.median
        # Trials are minutes apart, and the machine drifts by more than their intervals show.
        if 1 / 1.05 < ratio < 1.05 or (timing.low <= start.high and start.low <= timing.high):
            parts.append('<span class="ll-same">within noise of the start</span>')
        else:
            word = "faster" if ratio > 1 else "slower"
            times = units.rounded(max(ratio, 1 / ratio))
            parts.append(f'<span class="ll-{word}"><b>{times}× {word}</b> than the start</span>')
    about = trial.message or "Every value equals the plain schedule's."
    verdict = f"output within {trial.error:.0e}" if trial.error else "output matches"
    parts.append(f'<span class="ll-ok" title="{escape(about)}">✓ {verdict}</span>')
    if timing.noisy:
        parts.append('<span class="ll-noisy" title="The runs varied widely.">noisy machine</span>')
    return parts


def _is_emulated(trial: Trial) -> bool:
    return "launches" in trial.details


def _emulated(trial: Trial) -> list[str]:
    figures = f'<span class="ll-same">{summary(trial)}</span>'
    return [
        f'<b class="ll-time ll-untimed" title="{escape(trial.message)}">emulated</b>',
        figures if trial.details["launches"] else '<span class="ll-same">all on the host</span>',
        '<span class="ll-ok">✓ output matches</span>',
    ]


def _message(text: str, kind: str, dismiss: str = "") -> str:
    close = button("✕", "dismiss", dismiss, title="Dismiss", kind="ll-link") if dismiss else ""
    role = "alert" if kind else "status"
    return f'<div class="ll-message {kind}" role="{role}"><span>{escape(text)}</span>{close}</div>'
