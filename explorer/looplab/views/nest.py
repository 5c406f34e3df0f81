"""The loop nest, in the graph's colours with the last change or the affine scopes marked."""

from collections.abc import Sequence
from html import escape

from loopc import Plan
from loopc._tooling import algorithm_of, scoped_loop_nest, stage_graph
from loopc._tooling.types import Scope
from looplab.views.controls import button
from looplab.views.view import View, colors, hint, scrolling, table

_MOST_SCOPES, _MOST_ROWS = 40, 24
_KINDS = ("neither", "symbol", "dimension")


def nest_view(
    plan: Plan, previous: Plan | None = None, selected: str | None = None, *, scopes: bool = False
) -> View:
    previous = None if scopes else previous  # the marks would all count as changes
    nest = scoped_loop_nest(plan) if scopes else plan.loop_nest
    html = nest.html(
        previous=previous.loop_nest if previous else None,
        colors=colors(algorithm_of(plan).functions),
        selected=selected,
        fold=None if scopes else _holders(plan, selected),
    )
    # In a long nest, the pane scrolls to the selected stage.
    html = html.replace(' ln-selected" role', ' ln-selected" data-reveal role', 1)
    legend = "Rows run from the top, and indented ones repeat. "
    if any(row.footprint for row in nest.rows):
        legend += "Beside a loop is what it touches, and where that fits. "
    legend += (
        "<span><i></i>marks the last change.</span>"
        if previous
        else "Click one to schedule its stage."
    )
    html += _scope_report(plan.scopes) if scopes else ""
    tip = "Mark what a polyhedral compiler can reason about"
    legend += "&ensp;" + button(
        f"{'Hide' if scopes else 'Show'} affine scopes", "scopes", title=tip
    )
    return View(f'{scrolling(html)}<p class="ll-hint ll-legend">{legend}</p>')


def _holders(plan: Plan, func: str | None) -> set[str]:
    """A Func or, if it is inlined, those whose loops compute it."""
    found, inlined = set[str](), set[str]()
    for name, node in stage_graph(plan).items():
        if name == func or not inlined.isdisjoint(node.sources):
            (inlined if node.level == "inline" else found).add(name)
    return found


def _scope_report(scopes: Sequence[Scope]) -> str:
    """Why each scope opens, and what its values are."""
    accesses = [access for scope in scopes for access in scope.accesses]
    summary = hint(
        f"{sum(access.affine for access in accesses)} of {len(accesses)} accesses are affine: "
        "their indices are sums of dimensions (a scope's own loop counters) and symbols (values "
        "that are fixed while its loops run)."
    )
    rest = len(scopes) - _MOST_SCOPES
    more = hint(f"plan.scopes has {rest} more.") if rest > 0 else ""
    return summary + "".join(map(_section, scopes[:_MOST_SCOPES])) + more


def _section(scope: Scope) -> str:
    values = sorted(scope.variables, key=lambda value: _KINDS.index(value.kind))
    rows = [
        (f"<code>{escape(v.text)}</code>", f'<b class="ll-{v.kind}">{v.kind}</b>', escape(v.reason))
        for v in values[:_MOST_ROWS]
    ]
    more = hint(f"And {len(values) - _MOST_ROWS} more.") if len(values) > _MOST_ROWS else ""
    listed = table(("value", "is", "because it is"), rows, "ll-values") if rows else ""
    reason = scope.reason[0].upper() + scope.reason[1:]
    return f"<h4>{escape(scope.title)}</h4>{hint(f'{reason}.')}{listed}{more}"
