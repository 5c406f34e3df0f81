"""Turn the tests that guard a loop's body into its bounds.

for x in [0, 110): if 0 <= x - t <= 99: ...   ->   for x in [t, t + 100): ...
"""

from collections.abc import Iterable

from loopc.ir import index
from loopc.ir.expr import Expr
from loopc.ir.inequalities import solve
from loopc.ir.ops import Op

_MOST_PARTS = 8


def simple_tests(test: Expr) -> list[Expr]:
    """Tests that together say the same: `max(a, b) <= c` is `a <= c` and `b <= c`."""
    parts, done = [test], list[Expr]()
    while parts and len(parts) + len(done) < _MOST_PARTS:
        part = parts.pop()
        terms = index.terms(part.args[0])[0] if part.op is Op.LE else {}
        for atom, factor in terms.items():
            if atom.op is (Op.MAX if factor > 0 else Op.MIN):
                rest = [(part.args[0], 1), (atom, -factor)]
                sums = (index.weighted([*rest, (arg, factor)]) for arg in atom.args)
                parts += (index.at_most(e, index.ZERO) for e in sums)
                break
        else:
            done.append(part)
    return done + parts


def trimmed(tests: Iterable[Expr], depth: int, extent: Expr) -> tuple[Expr, Expr, list[Expr]]:
    """The min and extent that are left of a loop from zero, and the tests that it still needs."""
    first, stop, left = index.ZERO, extent, []
    for test in tests:
        if passing := solve(test, depth, first, stop):
            first, stop = passing
        else:
            left.append(test)
    return first, index.sub(stop, first), left
