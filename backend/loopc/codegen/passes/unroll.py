"""Write out unrolled loops. Of nested vector loops, all but the innermost are written out too."""

from loopc.codegen.passes.mapping import bind, with_body
from loopc.ir import index
from loopc.ir.directives import LoopKind
from loopc.ir.program import Block, For, Statement, statements


def unroll(block: Block) -> Block:
    out: list[Statement] = []
    for s in block:
        if isinstance(s, For) and (s.kind is LoopKind.UNROLLED or _holds_vectors(s)):
            for step in range(s.extent.value):
                out += unroll(bind(s.body, {s.depth: index.plus(s.min, step)}))
        else:
            out.append(with_body(s, unroll))
    return tuple(out)


def _holds_vectors(loop: For) -> bool:
    return loop.kind is LoopKind.VECTOR and any(
        isinstance(s, For) and s.kind is LoopKind.VECTOR for s in statements(loop.body)
    )
