"""Two trials side by side: directives, loop nests, features, and whether the gap is real."""

import difflib
import math
import re
from html import escape

from loopc import Comparison
from looplab.trials.trial import Trial
from looplab.views import units
from looplab.views.trial_list import directive_lines
from looplab.views.view import View, hint, scrolling, table

_MOST_FEATURES = 25
_CALL = re.compile(r"(?=\.\w+\()")


def comparison_view(
    a: Trial, b: Trial, nests: tuple[str, str], measured: Comparison | Exception | None
) -> View:
    """`measured` is from timing them again in turns, and None while that goes on."""
    directives = [[_CALL.split(line) for line in directive_lines(t)] for t in (a, b)]
    loops = [[_loop_parts(line) for line in nest.splitlines()] for nest in nests]
    return View(
        scrolling(
            _verdict(a, b, measured)
            + f"<h4>Directives</h4>{_pair(a, b, *directives)}"
            + f"<h4>Loop nests</h4>{_pair(a, b, *loops)}"
            + f"<h4>Features that differ most</h4>{_features(a, b)}"
        )
    )


def _verdict(a: Trial, b: Trial, measured: Comparison | Exception | None) -> str:
    if measured is None:
        return '<p class="ll-big ll-same">…</p>' + hint("Timing the two again, in turns.")
    if isinstance(measured, Exception):
        return hint(str(measured))
    ends = sorted(1 / end if measured.ratio < 1 else end for end in (measured.low, measured.high))
    times = units.rounded(max(measured.ratio, 1 / measured.ratio))
    said = f"#{b.number} is {times}× {measured.verdict} than #{a.number}"
    about = f"The gap is real: between {ends[0]:.2f}× and {ends[1]:.2f}× with 99% confidence."
    if measured.verdict == "same":
        said, about = f"#{a.number} and #{b.number} are within noise", "No gap can be shown."
    both = " against ".join(units.duration(t.median) for t in (measured.b, measured.a))
    return f'<p class="ll-big ll-{measured.verdict}">{said}</p>' + hint(
        f"{about} Timed again in {len(measured.a.samples)} turns: {both}."
    )


def _loop_parts(line: str) -> list[str]:
    """Its indentation apart, so that a loop that only moved inwards does not count as changed."""
    words = line.lstrip(" │")
    return [line[: len(line) - len(words)], words]


def _pair(a: Trial, b: Trial, old: list[list[str]], new: list[list[str]]) -> str:
    """Each text is lines of parts. A part that the other text lacks is marked."""
    parts = [[part for line in text for part in line if part.strip(" │")] for text in (old, new)]
    blocks = difflib.SequenceMatcher(None, parts[0], parts[1]).get_matching_blocks()
    sides = []
    for side, (trial, text, tag) in enumerate([(a, old, "del"), (b, new, "ins")]):
        same = {block[side] + n for block in blocks for n in range(block.size)}
        flags = iter(place in same for place in range(len(parts[side])))
        lines = [
            "".join(
                escape(part)
                if not part.strip(" │") or next(flags)
                else f"<{tag}>{escape(part)}</{tag}>"
                for part in line
            )
            for line in text
        ]
        body = "\n".join(lines) or "no directives"
        sides.append(
            f'<div><small>{escape(trial.label)}</small><pre class="ll-code">{body}</pre></div>'
        )
    return f'<div class="ll-pair">{"".join(sides)}</div>'


def _features(a: Trial, b: Trial) -> str:
    changes = [
        (stage, name, old, new)
        for stage, values in a.feature_values.items()
        for name, old in values.items()
        if (new := b.feature_values.get(stage, {}).get(name, old)) != old
    ]
    if not changes:
        return hint("None differ.")
    # One that is zero on a side only says that a stage was inlined, which the directives show.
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
