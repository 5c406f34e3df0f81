"""The lines of one function, and the values of its expressions.

A value that is used once is written where it is used. One that is shared, or long, gets a `let`.
"""

from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from loopc.codegen.wgsl.operations import Operations
from loopc.codegen.wgsl.values import Value, literal
from loopc.ir.expr import Expr, walk
from loopc.ir.ops import Op
from loopc.ir.program import Storage

_LONGEST = 60  # characters of a value that has no name

#: The value of a node that is no operation of WGSL's, from its operands' values. Else None.
Special = Callable[[Expr, list[Value]], Value | None]


class Expressions:
    """`roots` are all that the function evaluates, and `written` the storages that it changes."""

    def __init__(
        self,
        operations: Operations,
        special: Special,
        roots: Iterable[Expr],
        written: Collection[Storage] = (),
    ) -> None:
        self.operations, self._special = operations, special
        self.lines: list[str] = []
        self._uses = Counter(roots)
        #: The nodes whose value a store may change.
        self.volatile: set[Expr] = set()
        for e in walk(list(self._uses)):
            self._uses.update(e.args)
            if (e.op is Op.LOAD and e.value in written) or not self.volatile.isdisjoint(e.args):
                self.volatile.add(e)
        self._stable: ChainMap[Expr, Value] = ChainMap()  # a map for each open block
        self._current: dict[Expr, Value] = {}  # the volatile nodes of this statement
        self._numbers = count()

    def line(self, text: str) -> None:
        self.lines.append("  " * len(self._stable.maps) + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self._stable = self._stable.new_child()
        yield
        self._stable = self._stable.parents
        self.line("}")

    def start_statement(self) -> None:
        self._current = {}

    def let(self, value: Value, keyword: str = "let") -> Value:
        name = f"v{next(self._numbers)}"
        self.line(f"{keyword} {name} = {value};")
        return Value(name)

    def named(self, value: Value) -> Value:
        """In a form that may be repeated, and that a later store does not change."""
        return value if value.text.replace("_", "").isalnum() else self.let(value)

    def know(self, e: Expr, value: Value) -> None:
        (self._current if e in self.volatile else self._stable)[e] = value

    def value(self, root: Expr) -> Value:
        for e in walk([root], lambda e: e not in self._current and e not in self._stable):
            made = self._make(e)
            is_shared = self._uses[e] > 1 and bool(e.args)
            self.know(e, self.named(made) if is_shared or len(made.text) > _LONGEST else made)
        return self._known(root)

    def _known(self, e: Expr) -> Value:
        return self._current.get(e) or self._stable[e]

    def _make(self, e: Expr) -> Value:
        if e.op is Op.CONST:
            return literal(e.type, e.value)
        args = [self._known(arg) for arg in e.args]
        if e.op.is_foldable and all(arg.op is Op.CONST for arg in e.args):
            args[0] = self.let(args[0])  # WGSL would evaluate it early, and refuse an overflow
        return self._special(e, args) or self.operations.apply(e, args)
