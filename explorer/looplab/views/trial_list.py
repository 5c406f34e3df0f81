"""The trials as a table, where each can be starred, named and restored."""

from collections.abc import Sequence
from html import escape

from looplab.trials.trial import Trial
from looplab.views import units
from looplab.views.view import View, button, empty, scrolling, table

PAGE = 50


def trial_list(
    trials: Sequence[Trial], best: Trial | None, current: Trial | None, pages: int = 1
) -> View:
    """The first `pages` of the trials, in the order given."""
    if not trials:
        return empty("No trials here yet.")
    rows = [_row(trial, best, trial == current) for trial in trials[: pages * PAGE]]
    html = table(("", "#", "Name", "Time", "÷ best", "Schedule", ""), rows, "ll-trials")
    if (left := len(trials) - len(rows)) > 0:
        html += f'<p class="ll-hint">{button(f"Show more ({left:,} left)", "more")}</p>'
    return View(scrolling(html))


def directive_lines(trial: Trial) -> list[str]:
    return [line for line in trial.text.splitlines() if line and not line.startswith("#")]


def _row(trial: Trial, best: Trial | None, current: bool) -> tuple[str, ...]:
    star = button(
        "★" if trial.starred else "☆",
        "star",
        trial.number,
        title=f"{'Unstar' if trial.starred else 'Star'} trial {trial.number}",
        kind="ll-star",
    )
    name = (
        f'<input data-action="name" data-value="{trial.number}" value="{escape(trial.name)}" '
        f'placeholder="{escape(trial.origin or "unnamed")}" '
        f'aria-label="Name of trial {trial.number}">'
    )
    time = f'<span class="ll-{trial.status}" title="{escape(trial.message)}">{trial.status}</span>'
    ratio = ""
    if trial.timing and best and best.timing:
        time = f"{units.duration(trial.timing.median)} <small>{units.spread(trial.timing)}</small>"
        ratio = "best" if trial == best else f"{trial.timing.median / best.timing.median:.2f}×"
    lines = directive_lines(trial) or ["no directives"]
    whole, start = escape("\n".join(lines[:20])), escape("; ".join(lines)[:200])
    restore = button("Restore", "restore", trial.number, title=f"Go back to trial {trial.number}")
    if current or trial.status == "illegal":
        restore = "<small>on show</small>" * current
    return (
        star,
        str(trial.number),
        name,
        time,
        ratio,
        f'<code title="{whole}">{start}</code>',
        restore,
    )
