"""Specialize a vector loop that upsamples for each remainder, or phase, of its first coordinate.

`src[(x0 + xi) // 2]` is a gather, but once `x0 % 2` is known it is a load and a constant shuffle.
A larger divisor has too many phases. In code for any size, one is worth a copy: where the mins are
multiples of it, as zero is.
"""

from dataclasses import replace

from loopc.codegen.passes.partition import unpartitioned
from loopc.ir import build, index
from loopc.ir.directives import EXPANDED_KINDS, LoopKind
from loopc.ir.expr import MEMORY, SYMBOLS, Expr, walk
from loopc.ir.ops import Op
from loopc.ir.program import Block, For, If, Statement, Store, expressions, statements
from loopc.ir.rewriting import map_bodies, map_exprs
from loopc.ir.types import INDEX

_MOST_PHASES = 4


def split_phases(block: Block) -> Block:
    return tuple(
        _by_phase(s)
        if isinstance(s, For) and s.kind is LoopKind.VECTOR
        else _tested_outside(map_bodies(s, split_phases))
        for s in block
    )


def align_mins(block: Block) -> Block:
    """Before the loops are partitioned, so that the test stays outside any reduction."""
    out: list[Statement] = []
    for s in block:
        if isinstance(s, If) and s.likely:
            out.append(replace(s, body=align_mins(s.body)))
        elif isinstance(s, For) and not s.reduction and (starts := _symbolic_starts(s)):
            out.append(_if_aligned(s, starts))
        else:
            out.append(map_bodies(s, align_mins))
    return tuple(out)


def _if_aligned(loop: For, starts: dict[Expr, Expr]) -> If:
    def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
        if e not in starts:
            return build.rebuild(e, args)
        start, count = starts[e], e.args[1].value
        moved = [(args[0], 1), (start, -1), (index.div(start, count), count)]
        return build.binary(e.op, index.weighted(moved), args[1])

    tests = (index.equal(index.mod(start, e.args[1]), index.ZERO) for e, start in starts.items())
    aligned = map_exprs((loop,), change, SYMBOLS)
    return If(build.all_of(tests), aligned, unpartitioned((loop,)), likely=True)


def _symbolic_starts(loop: For) -> dict[Expr, Expr]:
    """For each `(mins + lane + ...) // n` in the innermost loop that is no reduction, the mins."""
    inside = list(statements(loop.body))
    loops = [s for s in inside if isinstance(s, For)]
    if loop.kind in EXPANDED_KINDS or any(
        s.kind not in EXPANDED_KINDS and not s.reduction for s in loops
    ):
        return {}
    lanes = sum({index.loop_bit(s.depth) for s in loops if s.kind is LoopKind.VECTOR})
    roots = [e for s in inside for e in expressions(s)]
    found = {}
    for e in walk(roots, lambda e: e.uses & lanes and e.uses & SYMBOLS):
        if e.op in (Op.DIV, Op.MOD) and e.type is INDEX and e.args[1].op is Op.CONST:
            terms = index.terms(e.args[0])[0]
            mins = {a: k for a, k in terms.items() if a.op is Op.SYMBOL and not a.value.guess}
            if mins and e.args[1].value > _MOST_PHASES:
                found[e] = index.linear(mins, 0)
    return found


def _tested_outside(s: Statement) -> Statement:
    """A loop that keeps to one phase tests it once."""
    match s:
        case For(kind=LoopKind.SERIAL, body=(If() as branch,)) if branch.otherwise:
            test, is_innermost = branch.condition, not any(map(_is_serial, statements(s.body)))
            if is_innermost and not test.uses & (MEMORY | index.loop_bit(s.depth)):
                yes, no = (replace(s, body=side) for side in (branch.body, branch.otherwise))
                return If(test, (yes,), (_tested_outside(no),))
    return s


def _is_serial(s: Statement) -> bool:
    return isinstance(s, For) and s.kind is not LoopKind.VECTOR


def _start(e: Expr, loop: For) -> tuple[Expr, int] | None:
    """For `(start + k * lane + c) // n` and the like, the start and n."""
    if e.op not in (Op.DIV, Op.MOD) or e.type is not INDEX or e.args[1].op is not Op.CONST:
        return None
    if e.uses & MEMORY or e.args[1].value > _MOST_PHASES or not index.slope(e.args[0], loop.depth):
        return None
    start = index.linear(index.terms(index.without(e.args[0], loop.depth))[0], 0)
    return None if start is index.ZERO else (start, e.args[1].value)


def _by_phase(loop: For) -> Statement:
    if not all(isinstance(s, Store) for s in loop.body):
        return loop
    bit = index.loop_bit(loop.depth)
    nodes = walk([e for s in loop.body for e in expressions(s)], lambda e: e.uses & bit)
    offsets = [atom for e in nodes if e.op is Op.LOAD for atom in index.terms(e.args[0])[0]]
    found = next(filter(None, (_start(e, loop) for e in offsets)), None)
    if found is None:
        return loop
    start, count = found

    def in_phase(phase: int) -> Block:
        aligned = index.weighted([(index.div(start, count), count), (start, -1)], phase)

        def change(e: Expr, args: tuple[Expr, ...]) -> Expr:
            if _start(e, loop) == found:  # adds zero, and turns `start` into a multiple of n
                return build.binary(e.op, index.add(e.args[0], aligned), e.args[1])
            return build.rebuild(e, args)

        return map_exprs((loop,), change, bit)

    result = in_phase(0)
    for phase in range(1, count):
        test = index.equal(index.mod(start, count), index.number(phase))
        result = (If(test, in_phase(phase), result),)
    return result[0]
