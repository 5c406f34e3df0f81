"""Expressions and statements as text for people."""

import math
from collections import Counter
from collections.abc import Sequence

from loopc.ir import index
from loopc.ir.directives import OUTERMOST
from loopc.ir.expr import Expr, walk
from loopc.ir.ops import Op
from loopc.ir.program import (
    Allocate,
    Block,
    Event,
    For,
    If,
    Prefetch,
    Produce,
    Storage,
    Store,
)
from loopc.ir.types import BOOL, F32, INDEX

_ATOM = 9
_INFIX = {
    Op.OR: ("|", 1),
    Op.XOR: ("^", 1),
    Op.AND: ("&", 2),
    Op.EQ: ("==", 3),
    Op.NE: ("!=", 3),
    Op.LT: ("<", 3),
    Op.LE: ("<=", 3),
    Op.SHL: ("<<", 4),
    Op.SHR: (">>", 4),
    Op.ADD: ("+", 5),
    Op.SUB: ("-", 5),
    Op.MUL: ("*", 6),
    Op.DIV: ("/", 6),
    Op.MOD: ("%", 6),
}
#: Text longer than this gets a name in a statement, and is cut short in a lone expression.
_LONG = 160

_Text = tuple[str, int]  # with the precedence of its outermost operator


def show(e: Expr) -> str:
    texts: dict[Expr, _Text] = {}
    for part in walk([e]):
        text, precedence = _format(part, texts)
        texts[part] = (text if len(text) <= 4 * _LONG else f"{text[:_LONG]} …", precedence)
    return texts[e][0]


def _format(e: Expr, texts: dict[Expr, _Text]) -> _Text:
    def operand(a: Expr, at_least: int) -> str:
        text, precedence = texts[a] if a in texts else _format(a, texts)
        return text if precedence >= at_least else f"({text})"

    listed = ", ".join(texts[a][0] for a in e.args)
    match e.op:
        case Op.CONST if e.type == BOOL:
            return str(bool(e.value)), _ATOM
        case Op.CONST:
            return str(F32.dtype.type(e.value) if e.type == F32 else e.value), _ATOM
        case Op.LOOP | Op.COORD:
            return e.value.label, _ATOM
        case Op.VAR | Op.RVAR | Op.PARAM | Op.ARG:
            return str(e.value), _ATOM
        case Op.SHAPE:
            return "{}.dim({}).{}()".format(*e.value), _ATOM
        case Op.CALL:
            return f"{e.value[0]}[{listed}]" + (f"[{e.value[1]}]" if e.value[1] else ""), _ATOM
        case Op.READ:
            return f"{e.value}[{listed}]", _ATOM
        case Op.LOAD:
            return f"{_storage_name(e.value)}[{listed}]", _ATOM
        case Op.LINEAR:
            pairs = sorted(zip(e.value[0], e.args, strict=True), key=lambda pair: -pair[0])
            parts = [(k, operand(a, 7 if abs(k) > 1 else 6)) for k, a in pairs]
            signed = [(k, text if abs(k) == 1 else f"{abs(k)}*{text}") for k, text in parts]
            signed += [(e.value[1], str(abs(e.value[1])))] * bool(e.value[1])
            text = " ".join(f"{'+' if k > 0 else '-'} {text}" for k, text in signed)
            return (text[2:] if text[0] == "+" else f"-{text[2:]}"), 5
        case Op.LE | Op.EQ if e.args[0].type is INDEX and e.args[1] is index.ZERO:
            parts_, constant = index.terms(e.args[0])
            left = index.linear({a: k for a, k in parts_.items() if k > 0}, 0)
            right = index.linear({a: -k for a, k in parts_.items() if k < 0}, 0)
            if left is index.ZERO:
                left = index.number(constant)
            else:
                right = index.plus(right, -constant)
            return f"{operand(left, 4)} {_INFIX[e.op][0]} {operand(right, 4)}", 3
        case Op.CAST if INDEX in (e.type, e.args[0].type) and not e.type.is_float:
            return texts[e.args[0]]
        case Op.CAST:
            return f"{e.type}({listed})", _ATOM
        case Op.BITCAST:
            return f"reinterpret({e.type}, {listed})", _ATOM
        case Op.NOT:
            return f"~{operand(e.args[0], 7)}", 7
        case op if op in _INFIX:
            sign, precedence = _INFIX[op]
            sign = "//" if op is Op.DIV and not e.type.is_float else sign
            a, b = operand(e.args[0], precedence), operand(e.args[1], precedence + 1)
            return f"{a} {sign} {b}", precedence
    return f"{e.value if e.op is Op.MATH else e.op.name.lower()}({listed})", _ATOM


def _storage_name(storage: Storage) -> str:
    return f"{storage.name}.{storage.place}" if storage.place else storage.name


def _with_names(roots: Sequence[Expr]) -> tuple[list[str], list[str]]:
    """The roots' texts, after a line for each part that is long, or sizeable and shared."""
    order = walk(roots)
    users = Counter(a for e in order for a in e.args)
    texts: dict[Expr, _Text] = {}
    lines: list[str] = []
    for e in order:
        texts[e] = text, _ = _format(e, texts)
        if users[e] and len(text) > (30 if users[e] > 1 else _LONG):
            texts[e] = f"t{len(lines)}", _ATOM
            lines.append(f"{texts[e][0]} = {text}")
    return lines, [texts[root][0] for root in roots]


def show_block(block: Block) -> str:
    lines: list[str] = []
    _write(block, "", lines)
    return "\n".join(lines)


def _write(block: Block, pad: str, lines: list[str]) -> None:
    def nested(head: str, body: Block) -> None:
        lines.append(f"{pad}{head}:")
        _write(body, f"{pad}  ", lines)

    for s in block:
        match s:
            case Produce():
                nested(f"produce {', '.join(map(str, s.stages))}", s.body)
            case For() if s.name == OUTERMOST:
                _write(s.body, pad, lines)
            case For():
                span = f"[{show(s.min)}, {show(index.add(s.min, s.extent))})"
                nested(f"{s.kind.value} {s.stage.func}.{s.name} in {span}", s.body)
            case If():
                nested(f"if {show(s.condition)}", s.body)
                if s.otherwise:
                    nested("else", s.otherwise)
            case Allocate():
                lines += [f"{pad}allocate {_describe(storage)}" for storage in s.storages]
                _write(s.body, pad, lines)
            case Store():
                named, texts = _with_names(s.index + s.values)
                at, values = ", ".join(texts[: len(s.index)]), ", ".join(texts[len(s.index) :])
                named.append(f"{'atomic ' * s.atomic}{s.storages[0].name}[{at}] = {values}")
                lines += [pad + line for line in named]
            case Prefetch():
                lines.append(f"{pad}prefetch {s.storage.name}[{', '.join(map(show, s.index))}]")
            case Event():
                kind = getattr(s.label, "kind", "event")
                lines.append(f"{pad}{kind}({', '.join(map(show, s.args))})")
            case _:
                lines.append(pad + type(s).__name__.lower())


def _describe(storage: Storage) -> str:
    sides = (
        f"{extent} folded" if d in storage.folded else f"{extent} from {show(low)}"
        for d, (low, extent) in enumerate(zip(storage.mins, storage.extents, strict=True))
    )
    return f"{_storage_name(storage)}: {storage.type}[{', '.join(sides)}]"


def size_text(size: float) -> str:
    power = min(int(math.log2(max(size, 1))) // 10, 6)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB')[power]}"
