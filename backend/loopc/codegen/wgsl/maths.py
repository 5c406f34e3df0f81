"""The maths functions in WGSL, by the formulas that the CPU uses.

WGSL has its own, but promises little of them: `sin` to 11 bits, and only up to half a turn.
"""

import functools

from loopc.codegen.maths.functions import expanded
from loopc.codegen.wgsl.expressions import Expressions
from loopc.codegen.wgsl.operations import Operations
from loopc.codegen.wgsl.values import Value, call, type_name
from loopc.ir.expr import Expr, node, walk
from loopc.ir.ops import RARELY, Op
from loopc.ir.types import Type

_ASSOCIATES = {Op.ADD: (Op.ADD, Op.SUB), Op.SUB: (Op.ADD, Op.SUB), Op.MUL: (Op.MUL,)}


def maths_call(operations: Operations, e: Expr, args: list[Value]) -> Value | None:
    """None for those that are instructions, such as `floor`."""
    name = f"{e.value}_{type_name(e.type)}"
    functions = _definitions(name, e.value, e.type, len(args))
    operations.functions |= functions
    return call(name, *args) if functions else None


@functools.cache
def _definitions(name: str, function: str, type_: Type, count: int) -> dict[str, str]:
    parameters = tuple(node(Op.ARG, type_, (), letter) for letter in "ab"[:count])
    written = node(Op.MATH, type_, parameters, function)
    if (result := expanded(written, fma=False, has_float64=False)) is written:
        return {}
    operations = Operations()

    def special(e: Expr, args: list[Value]) -> Value | None:
        """Drivers reassociate, and would make `(x + big) - big` into x, which is not rounded."""
        if e.op is Op.ARG:
            return Value(e.value)
        for n, arg in enumerate(e.args):
            if e.type.is_float and arg.op in _ASSOCIATES.get(e.op, ()):
                args[n] = operations.rounded(args[n], e.type)
        return None

    code = Expressions(operations, special, [result])
    for e in walk([result]):
        if e.op is Op.SELECT and e.value == RARELY:
            chosen = code.let(code.value(e.args[2]), "var")
            with code.block(f"if {code.value(e.args[0])}"):
                code.line(f"{chosen} = {code.value(e.args[1])};")
            code.know(e, chosen)
    code.line(f"return {code.value(result)};")
    own = type_name(type_)
    head = f"fn {name}({', '.join(f'{p.value}: {own}' for p in parameters)}) -> {own} {{"
    return operations.functions | {name: "\n".join([head, *code.lines, "}"])}
