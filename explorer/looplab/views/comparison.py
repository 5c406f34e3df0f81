"""Two trials side by side: directives, loop nests, features, and whether the gap is real."""

import difflib
import math
import re
from html import escape
from itertools import groupby

from loopc import Comparison
from looplab import units
from looplab.trials.trial import Trial
from looplab.views.trial_list import directive_lines
from looplab.views.view import View, hint, scrolling, table

_MOST_FEATURES = 25
_SHORT, _CONTEXT = 20, 2  # lines
_CALL = re.compile(r"(?=\.\w+\()")


def comparison_view(a: Trial, b: Trial, nests: tuple[str, str], verdict: str) -> View:
    """`verdict` is the HTML that goes first."""
    directives = [[_CALL.split(line) for line in directive_lines(t)] for t in (a, b)]
    loops = [[_loop_parts(line) for line in nest.splitlines()] for nest in nests]
    return View(
        scrolling(
            f'<div class="ll-outcome">{verdict}</div>'
            f"<h4>Directives</h4>{_pair(a, b, *directives)}"
            f"<h4>Loop nests</h4>{_pair(a, b, *loops)}"
            f"<h4>Features that differ most</h4>{_features(a, b)}"
        )
    )


def verdict_words(measured: Comparison) -> str:
    """What goes between the names of `b` and `a`, such as "2× faster than"."""
    if measured.verdict in ("same", "unknown"):
        return "as fast as" if measured.verdict == "same" else "too noisy to set against"
    times = max(measured.ratio, 1 / measured.ratio)
    return f"<b>{units.rounded(times)}× {measured.verdict}</b> than"


def evidence(measured: Comparison, a: str = "the start", b: str = "this") -> str:
    times = (units.duration(timing.median) for timing in (measured.b, measured.a))
    return (
        f"In {len(measured.a.samples)} turns, {b} took {next(times)} and {a} took {next(times)}. "
        f"With 99% confidence, {b} takes {units.rounded(measured.low)} to "
        f"{units.rounded(measured.high)} times as long."
    )


def verdict_html(a: Trial, b: Trial, measured: Comparison) -> str:
    first, second = f"#{a.number}", f"#{b.number}"
    said = f"{second} is {verdict_words(measured)} {first}"
    return f'<p class="ll-big ll-{measured.verdict}">{said}</p>' + hint(
        evidence(measured, first, second)
    )


def _loop_parts(line: str) -> list[str]:
    """Split off the indentation, so that a loop that only moved inwards is not marked."""
    words = line.lstrip(" │")
    return [line[: len(line) - len(words)], words]


def _pair(a: Trial, b: Trial, old: list[list[str]], new: list[list[str]]) -> str:
    """Each text is lines of parts. A part that the other text lacks is marked."""
    parts = [[part for line in text for part in line if part.strip(" │")] for text in (old, new)]
    blocks = difflib.SequenceMatcher(None, parts[0], parts[1], autojunk=False).get_matching_blocks()
    sides = []
    for side, (trial, text, tag) in enumerate([(a, old, "del"), (b, new, "ins")]):
        same = {block[side] + n for block in blocks for n in range(block.size)}
        flags = iter(i in same for i in range(len(parts[side])))
        lines = [
            "".join(
                escape(part)
                if not part.strip(" │") or next(flags)
                else f"<{tag}>{escape(part)}</{tag}>"
                for part in line
            )
            for line in text
        ]
        line_of = [n for n, line in enumerate(text) for part in line if part.strip(" │")]
        changed = {n for part, n in enumerate(line_of) if part not in same}
        # Where only the other side has something, two matching blocks meet.
        changed |= {line_of[block[side]] for block in blocks[:-1] if block.a or block.b}
        body = _folded(lines or ["no directives"], changed)
        sides.append(f"<div><small>{escape(trial.label)}</small>{body}</div>")
    return f'<div class="ll-pair">{"".join(sides)}</div>'


def _folded(lines: list[str], changed: set[int]) -> str:
    """In a long text, each run of lines that are far from any that has changed is folded."""
    near = range(-_CONTEXT, _CONTEXT + 1)
    kept = {n + step for n in changed for step in near}
    parts = []
    for shown, group in groupby(range(len(lines)), lambda n: len(lines) <= _SHORT or n in kept):
        run = [lines[n] for n in group]
        html = f'<pre class="ll-code">{chr(10).join(run)}</pre>'
        summary = f"<summary>{len(run):,} unchanged lines</summary>"
        is_open = shown or len(run) <= _CONTEXT
        parts.append(html if is_open else f'<details class="ll-fold">{summary}{html}</details>')
    return "".join(parts)


def _features(a: Trial, b: Trial) -> str:
    changes = [
        (stage, name, old, new)
        for stage, values in a.feature_values.items()
        for name, old in values.items()
        if (new := b.feature_values.get(stage, {}).get(name, old)) != old
    ]
    if not changes:
        return hint("None differ.")
    # A change from or to zero goes last: it only means that a stage was inlined.
    changes.sort(key=lambda c: -abs(math.log(c[3] / c[2])) if c[2] > 0 < c[3] else 0)
    rows = [
        (
            f"<code>{escape(stage)}</code> {escape(name)}",
            units.amount(old),
            units.amount(new),
            f"{units.rounded(max(new / old, old / new))}× {'more' if new > old else 'less'}"
            if old > 0 < new
            else "",
        )
        for stage, name, old, new in changes[:_MOST_FEATURES]
    ]
    return table(("Feature", escape(a.label), escape(b.label), ""), rows)
