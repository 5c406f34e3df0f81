"""The trials as a table, where each can be starred, named and restored."""

from collections.abc import Sequence
from html import escape

from looplab import units
from looplab.trials.trial import Trial, TrialContext
from looplab.views.controls import button, field
from looplab.views.view import View, empty, scrolling, table

PAGE = 50


def trial_list(
    trials: Sequence[Trial],
    here: TrialContext,
    best: Trial | None,
    current: Trial | None,
    pages: int = 1,
) -> View:
    """The first `pages` of the trials, in the order given. `best` is that of `here`."""
    if not trials:
        return empty("No trials here yet.")
    rows = [_row(trial, here, best, trial == current) for trial in trials[: pages * PAGE]]
    head = "", "#", "Name", "Time", "÷ best", "Schedule", ""
    html = table(head, rows, "ll-trials", (trial.number for trial in trials))
    if (left := len(trials) - len(rows)) > 0:
        html += f'<p class="ll-hint">{button(f"Show more ({left:,} left)", "more")}</p>'
    return View(scrolling(html))


def directive_lines(trial: Trial) -> list[str]:
    return [line for line in trial.text.splitlines() if line and not line.startswith("#")]


def setup_words(context: TrialContext, here: TrialContext) -> str:
    """How a context differs from the one on show."""
    sizes = ("×".join(str(extent) for _, extent in region) for region in context.sizes)
    changed = [p for p in context.parameters if repr(p[1]) != here.parameter_texts.get(p[0])]
    name, _, options = context.target.partition(" ")
    words = {
        "algorithm": "another algorithm",
        "sizes": ", ".join(sizes),
        "inputs": "other inputs" if context.sizes == here.sizes else "",
        "parameters": ", ".join(f"{name} = {value:g}" for name, value in changed),
        "target": f"{units.target(name)} {options}".strip(),
        "cores": f"{context.cores} thread{'s' * (context.cores > 1)}",
        "machine": context.machine,
        "backend": units.code(context.backend, context.any_size),
        "any_size": units.code(context.backend, context.any_size),
        "cases": f"mean of {len(context.cases) + 1} cases",
    }
    differing = (w for part, w in words.items() if getattr(context, part) != getattr(here, part))
    return " · ".join(filter(None, dict.fromkeys(differing)))


def _row(trial: Trial, here: TrialContext, best: Trial | None, current: bool) -> tuple[str, ...]:
    star = button(
        "★" if trial.starred else "☆",
        "star",
        trial.number,
        title=f"{'Unstar' if trial.starred else 'Star'} trial {trial.number}",
        css="ll-star",
    )
    name = field(
        f"Name of trial {trial.number}",
        "name",
        trial.number,
        trial.name,
        css="ll-unlabelled",
        placeholder=trial.origin or "unnamed",
    )
    time = f'<span class="ll-{trial.status}" title="{escape(trial.message)}">{trial.status}</span>'
    ratio = ""
    if trial.timing:
        time = f"{units.duration(trial.timing.median)} <small>{units.spread(trial.timing)}</small>"
    if trial.context != here:
        ratio = f"<small>{escape(setup_words(trial.context, here))}</small>"
    elif trial.timing and best and best.timing:
        ratio = "best" if trial == best else f"{trial.timing.median / best.timing.median:.2f}×"
        if trial.timing.median < best.timing.median:
            about = "Its time is rough, or it was no faster than the best when they ran in turns."
            ratio = f'<span class="ll-same" title="{about}">({ratio})</span>'
    lines = directive_lines(trial) or ["no directives"]
    whole, start = escape("\n".join(lines[:20])), escape("; ".join(lines)[:200])
    restore = button("Restore", "restore", trial.number, title=f"Go back to trial {trial.number}")
    if current or trial.status == "illegal":
        restore = "<small>on show</small>" * current
    schedule = f'<code title="{whole}">{start}</code>'
    return star, str(trial.number), name, time, ratio, schedule, restore
