"""Expressions and statements as text for people."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from loopc.ir import index
from loopc.ir.algorithm import Definition
from loopc.ir.directives import OUTERMOST
from loopc.ir.expr import TRUE, Expr, walk
from loopc.ir.infix import ATOM, OPERATORS, PRODUCT, SUM, UNARY, Text, bracketed, operator_text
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
from loopc.ir.types import BOOL, F32, INDEX, Type

#: Text longer than this gets a name in a statement, and is cut short in a lone expression.
_LONG = 160


def show(e: Expr) -> str:
    texts: dict[Expr, Text] = {}
    for part in walk([e]):
        texts[part] = shortened(_format(part, texts))
    return texts[e][0]


def shortened(text: Text) -> Text:
    return text if len(text[0]) <= 2 * _LONG else (f"{text[0][:_LONG]} …", text[1])


def node_text(op: Op, type_: Type, value: Any, operands: Sequence[Text]) -> Text:
    """One node of an algorithm, from the texts of its operands."""
    if op in OPERATORS:
        return operator_text(op, operands, floors=not type_.is_float)
    listed = ", ".join(text for text, _ in operands)
    match op:
        case Op.CONST:
            return str(type_.dtype.type(value) if type_ in (BOOL, F32) else value), ATOM
        case Op.VAR | Op.RVAR | Op.PARAM | Op.ARG:
            return str(value), ATOM
        case Op.UNDEF:
            return f"undef({type_})", ATOM
        case Op.SHAPE:
            return "{}.dim({}).{}()".format(*value), ATOM
        case Op.CALL:
            return f"{value[0]}[{listed or '()'}]" + (f"[{value[1]}]" if value[1] else ""), ATOM
        case Op.READ:
            return f"{value}[{listed or '()'}]", ATOM
        case Op.CAST:
            return f"{type_}({listed})", ATOM
        case Op.BITCAST:
            return f"reinterpret({type_}, {listed})", ATOM
    return f"{value if op is Op.MATH else op.name.lower()}({listed})", ATOM


def _format(e: Expr, texts: dict[Expr, Text]) -> Text:
    operands = [texts[a] for a in e.args]
    match e.op:
        case Op.LOOP | Op.COORD:
            return e.value.label, ATOM
        case Op.SYMBOL:
            return str(e.value.id), ATOM
        case Op.LOAD:
            return node_text(Op.READ, e.type, _storage_name(e.value), operands)
        case Op.LINEAR:
            pairs = sorted(zip(e.value[0], operands, strict=True), key=lambda pair: -pair[0])
            terms = [
                (k, bracketed(a, PRODUCT) if abs(k) == 1 else f"{abs(k)}*{bracketed(a, UNARY)}")
                for k, a in pairs
            ]
            terms += [(e.value[1], str(abs(e.value[1])))] * bool(e.value[1])
            text = " ".join(f"{'+' if k > 0 else '-'} {text}" for k, text in terms)
            return (text[2:] if text[0] == "+" else f"-{text[2:]}"), SUM
        case Op.LE | Op.EQ if e.args[0].type is INDEX and e.args[1] is index.ZERO:
            parts, constant = index.terms(e.args[0])  # x - y - 3 <= 0 is shown as x <= y + 3
            left = index.linear({a: k for a, k in parts.items() if k > 0}, 0)
            left = index.number(constant) if left is index.ZERO else left
            sides = left, index.sub(left, e.args[0])
            return operator_text(e.op, [texts.get(s) or _format(s, texts) for s in sides])
        case Op.CAST if INDEX in (e.type, e.args[0].type) and not e.type.is_float:
            return operands[0]
    return node_text(e.op, e.type, e.value, operands)


def _storage_name(storage: Storage) -> str:
    return f"{storage.name}.{storage.element}" if storage.element else storage.name


def _store_lines(store: Store) -> list[str]:
    named, texts = _with_names([e for s in store.parts for e in s.index + s.values])
    items, points = iter(texts), []
    values: list[str] = []
    for s in store.parts:
        points.append(f"{s.storages[0].name}[{', '.join(islice(items, len(s.index)))}]")
        values += islice(items, len(s.values))
    return [*named, f"{'atomic ' * store.atomic}{', '.join(points)} = {', '.join(values)}"]


@lru_cache(maxsize=2048)
def definition_text(name: str, definition: Definition) -> str:
    """As `f[x] = ...`, after a line for each part that is long or shared, and with its RDom."""
    count = len(definition.args)
    named, texts = _with_names([*definition.args, *definition.values, definition.predicate])
    lines = [*named, f"{name}[{', '.join(texts[:count]) or '()'}] = {', '.join(texts[count:-1])}"]
    spans = (
        f"{r.name} from {show(r.min)} {'on' if r.ragged else f'for {show(r.extent)}'}"
        for r in definition.rvars
    )
    lines += [f"over {', '.join(spans)}"] * bool(definition.rvars)
    return "\n".join(lines + [f"where {texts[-1]}"] * (definition.predicate is not TRUE))


def _with_names(roots: Sequence[Expr]) -> tuple[list[str], list[str]]:
    """The roots' texts, after a line for each part that is long, or sizeable and shared."""
    order = walk(roots)
    users = Counter(a for e in order for a in e.args)
    texts: dict[Expr, Text] = {}
    lines: list[str] = []
    for e in order:
        texts[e] = text, _ = _format(e, texts)
        if users[e] and len(text) > (30 if users[e] > 1 else _LONG):
            texts[e] = f"t{len(lines)}", ATOM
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
                lines += [pad + line for line in _store_lines(s)]
            case Prefetch():
                lines.append(f"{pad}prefetch {s.storage.name}[{', '.join(map(show, s.index))}]")
            case Event():
                kind = getattr(s.label, "kind", "event")
                lines.append(f"{pad}{kind}({', '.join(map(show, s.args))})")
            case _:
                lines.append(pad + type(s).__name__.lower())


def _describe(storage: Storage) -> str:
    sides = (
        f"{show(extent)} folded" if d in storage.folded else f"{show(extent)} from {show(low)}"
        for d, (low, extent) in enumerate(zip(storage.mins, storage.extent_exprs, strict=True))
    )
    return f"{_storage_name(storage)}: {storage.type}[{', '.join(sides)}]"


def size_text(size: float) -> str:
    power = min(int(math.log2(max(size, 1))) // 10, 6)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB')[power]}"
