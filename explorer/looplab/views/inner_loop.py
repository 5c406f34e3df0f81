"""One stage's verdict, and its assembly with the hot loop marked."""

from html import escape
from itertools import groupby

from loopc._tooling.types import StageCode, Verdict
from looplab import units
from looplab.views.controls import button
from looplab.views.view import View, hint, meter, scrolling

_SHOWN_LINES = 4000
_TINTS = {
    "vector arithmetic": "#2fa877",
    "scalar arithmetic": "#8a94a0",
    "loads": "#3d8bdb",
    "stores": "#7d7fe6",
    "shuffles": "#b39b1e",
    "gathers": "#e8833a",
    "spills": "#dd5a6c",
    "copies": "#b9c0c8",
    "branches": "#5c6670",
}
_RESOURCES = {"chain": "dependent operations", "shuffles": "gathers, shuffles"}


def verdict_html(stage: str, verdict: Verdict) -> str:
    """With a bar for the time that each resource needs."""
    most = max(verdict.needs.values())
    bars = "".join(
        f'<span title="By the model, it needs {units.duration(seconds)} of this">'
        f"{meter(seconds / most, '#dd5a6c' if seconds == most else '#8a94a0')}"
        f"{_RESOURCES.get(name, name)}</span>"
        for name, seconds in sorted(verdict.needs.items(), key=lambda need: -need[1])
        if seconds > 0.02 * most
    )
    return (
        f'<div class="ll-bound"><p><b><code>{escape(stage)}</code> is bound by '
        f"{verdict.label}.</b> "
        f"{escape(verdict.evidence)} <em>{escape(verdict.remedy)}</em></p>"
        f'<div class="ll-needs">{bars}</div></div>'
    )


def inner_loop(stage: str, code: StageCode, verdict: str) -> View:
    """`verdict` is the HTML that goes first."""
    hot = next((n for n, line in enumerate(code.lines) if line.hot), 0)
    start = max(min(hot - _SHOWN_LINES // 4, len(code.lines) - _SHOWN_LINES), 0)
    parts, reveal = [], f' data-reveal="start" data-value="{escape(stage)} {len(code.lines)}"'
    for is_hot, lines in groupby(code.lines[start:][:_SHOWN_LINES], lambda line: line.hot):
        html = "".join(
            f'<span class="ll-line{" ll-shared" * line.shared}" data-kind="{line.kind}"'
            f' style="--tint:{_TINTS.get(line.kind, "transparent")}">{escape(line.text)}\n</span>'
            for line in lines
        )
        parts.append(f'<span class="ll-hot"{reveal}>{html}</span>' if is_hot else html)
    whole = len(code.lines) <= _SHOWN_LINES
    rest = "" if whole else hint(f"Download it to see all {len(code.lines):,} lines.")
    tools = button("Copy", "copy") * whole + button("Download", "download")
    listing = scrolling(f'<pre class="ll-code ll-assembly">{"".join(parts)}</pre>{rest}')
    return View(f'<div class="ll-corner">{tools}</div>{verdict}{_mix(code)}{listing}')


def _mix(code: StageCode) -> str:
    if not code.mix:
        return ""
    bar = "".join(
        f'<i style="flex:{n};background:{_TINTS[kind]}"></i>' for kind, n in code.mix.items()
    )
    counts = {**code.mix} | {kind: code.mix.get(kind, 0) for kind in ("gathers", "spills")}
    keys = "".join(
        f'<span><i style="background:{_TINTS[kind]}"></i>{kind} <b>{count}</b></span>'
        for kind, count in counts.items()
    )
    said = f"The hot loop has {sum(code.mix.values()):,} instructions, and runs about "
    said += f"{units.amount(code.passes)} times." if code.passes > 1 else "once."
    if any(line.hot and line.shared for line in code.lines):
        said += " The pale ones are other stages'."
    return f'<div class="ll-mix">{hint(said)}<div>{bar}</div><p>{keys}</p></div>'
