"""A user's expression as short text, for `repr` and error messages."""

from loopc.ir.ops import Op
from loopc.lang.expr import Expr, walk

_LONGEST = 400
_SYMBOLS = dict(
    zip(
        (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.EQ, Op.NE, Op.LT, Op.LE, Op.AND, Op.OR, Op.XOR),
        ("+", "-", "*", "/", "%", "==", "!=", "<", "<=", "&", "|", "^"),
        strict=True,
    )
) | {Op.SHL: "<<", Op.SHR: ">>"}


def describe(root: Expr) -> str:
    texts: dict[Expr, str] = {}
    for e in walk([root]):
        text = _one(e, [texts[a] for a in e.args])
        texts[e] = text if len(text) <= _LONGEST else text[:_LONGEST] + "..."
    return texts[root]


def _one(e: Expr, args: list[str]) -> str:
    listed = ", ".join(args)
    match e.op:
        case Op.CONST:
            return str(e.scalar.dtype.type(e.value))
        case Op.VAR:
            return str(e.value)
        case Op.RVAR | Op.PARAM:
            return str(e.value.name())
        case Op.SHAPE:
            return f"{e.value[0].name()}.dim({e.value[1]}).{e.value[2]}()"
        case Op.CALL:
            func, place = e.value
            return f"{func.name()}[{listed or '()'}]" + (f"[{place}]" if func.outputs() > 1 else "")
        case Op.READ:
            return f"{e.value.name()}[{listed or '()'}]"
        case Op.CAST:
            return f"{e.scalar}({listed})"
        case Op.MATH:
            return f"{e.value}({listed})"
        case Op() if e.op in _SYMBOLS:
            return f"({args[0]} {_SYMBOLS[e.op]} {args[1]})"
    return f"{e.op.name.lower()}({listed})"
