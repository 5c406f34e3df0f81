"""In a scalar loop over a ragged row, branch round the clamps that only bad data needs.

    v[clamp(columns[k], 0, n - 1)]   ->   v[columns[k]], unless columns[k] is outside

A test that never fails costs less than the five instructions of a clamp, and delays no load.
"""

from dataclasses import replace

from loopc.ir import index
from loopc.ir.directives import LoopKind
from loopc.ir.expr import MEMORY, Expr, const, node, with_args
from loopc.ir.ops import RARELY, Op
from loopc.ir.program import Block, For, Statement, statements
from loopc.ir.rewriting import map_bodies, map_exprs
from loopc.ir.types import BOOL, INDEX, U64


def rare_clamps(block: Block) -> Block:
    out: list[Statement] = []
    for s in block:
        if isinstance(s, For) and s.kind is LoopKind.VECTOR:
            out.append(s)
        elif isinstance(s, For) and _is_innermost_row(s):
            out.append(replace(s, body=map_exprs(s.body, _branching, MEMORY)))
        else:
            out.append(map_bodies(s, rare_clamps))
    return tuple(out)


def _is_innermost_row(loop: For) -> bool:
    is_row = loop.reduction and loop.extent.uses & MEMORY
    return bool(is_row) and not any(isinstance(s, For) for s in statements(loop.body))


def _branching(old: Expr, args: tuple[Expr, ...]) -> Expr:
    e = with_args(old, args)
    if e.type is not INDEX or not e.args or {e.op, e.args[0].op} != {Op.MIN, Op.MAX}:
        return e
    value, limit = e.args[0].args
    if limit.op is not Op.CONST or e.args[1].op is not Op.CONST:
        return e
    inside = node(Op.CAST, U64, (index.plus(value, -e.lo),))
    outside = node(Op.LT, BOOL, (const(U64, e.hi - e.lo), inside))
    return node(Op.SELECT, INDEX, (outside, e, value), RARELY)
