"""One definition of a Func, and the rules that it must keep."""

from collections.abc import Mapping, Sequence
from typing import Any

from loopc.ir import algorithm as ir
from loopc.ir.build import conjuncts
from loopc.ir.errors import HalideError
from loopc.ir.expr import TRUE, const, node
from loopc.ir.expr import Expr as Node
from loopc.ir.ops import Op
from loopc.ir.packets import check_packets
from loopc.ir.types import I32
from loopc.ir.undefined import settled
from loopc.lang.convert import freeze, mentions
from loopc.lang.expr import Expr, Special, describe, walk
from loopc.lang.random import seed_randoms
from loopc.lang.variables import RDom, RVar


class Definition:
    """`func[args] = values`. The constructor refuses one that has no clear meaning."""

    def __init__(
        self,
        func: Any,
        number: int,
        args: Sequence[Expr],
        values: Sequence[Expr],
        domain: RDom | None,
    ) -> None:
        bare = [arg.value if arg.op is Op.VAR else None for arg in args]
        self.func_vars: list[Any] = [var.name() for var in func.args()] if number else bare
        #: The pure Vars by position: those that stand alone where the first definition has them.
        self.pure = {i: var for i, var in enumerate(bare) if var and var == self.func_vars[i]}
        self.args, self.values = list(args), list(values)
        self.nodes = walk([*args, *values])
        self.domain = _domain(func.name(), self.nodes) if domain is None else domain
        self.rvars: list[RVar] = [] if self.domain is None else self.domain.rvars
        self.predicate = [] if self.domain is None else [self.domain.predicate]
        if self.domain is not None:
            self._walk()
        if number:
            _domain(func.name(), self.nodes)  # the predicate may bring in a second one
            self._check_update(func)
        else:
            self._check_pure(func)
        check_packets(func.name(), self.nodes, walk(self.predicate), is_update=number > 0)
        if any(e.op is Special.RANDOM for e in self.nodes):
            point = [r._counter() for r in self.rvars] + [args[i] for i in self.pure]
            seeded = iter(seed_randoms([*args, *values, *self.predicate], func, number, point))
            for part in (self.args, self.values, self.predicate):
                part[:] = [next(seeded) for _ in part]
            self._walk()
        self.func, self.is_update = func, number > 0
        self.mentions = mentions(self.nodes)
        self.calls = list(dict.fromkeys(e.value[0] for e in self.nodes if e.op is Op.CALL))
        self.shaped = [e.value[0] for e in self.nodes if e.op is Op.SHAPE]  # whose shape it uses
        self._frozen: tuple[list[str], ir.Definition] | None = None

    def _walk(self) -> None:
        bounds = [e for r in self.rvars for e in (r._min, r._extent)]
        self.nodes = walk([*self.args, *self.values, *self.predicate, *bounds])

    def _check_pure(self, func: Any) -> None:
        name = func.name()
        if self.domain is not None:
            raise HalideError(
                f"The first definition of {name} uses {self.rvars[0].name()}, but an RDom may "
                f"only be used in an update. Define {name} over Vars first, or use `sum`."
            )
        for arg in self.args:
            if arg.op is not Op.VAR:
                raise HalideError(
                    f"The first definition of {name} must be over Vars, not {describe(arg)}. "
                    f"Define {name} everywhere first, as in {name}[x] = 0, and then update it."
                )
        pure = self.func_vars
        if len(set(pure)) < len(pure):
            twice = next(var for var in pure if pure.count(var) > 1)
            raise HalideError(f"{twice} stands twice on the left of {name}. Use another Var.")
        self._check_bound(name)

    def _check_bound(self, name: str) -> None:
        pure = list(self.pure.values())
        for e in self.nodes:
            if e.op is Op.VAR and e.value not in pure:
                raise HalideError(
                    f"The definition of {name} uses the Var {e.value}, which does not stand alone "
                    f"on its left side. The Vars that do: {', '.join(pure) or 'none'}. "
                    "To loop over anything else, use an RDom in an update."
                )

    def _check_update(self, func: Any) -> None:
        name, own = func.name(), self.func_vars
        for arg, var in zip(self.args, own, strict=True):
            if arg.op is Op.VAR and arg.value not in self.pure.values():
                raise HalideError(
                    f"This update of {name} has the Var {arg.value} where the first definition "
                    f"has {var}. A Var must keep its position: {name}[{', '.join(own)}]."
                )
        self._check_bound(name)
        if clash := next((r.name() for r in self.rvars if r.name() in own), None):
            raise HalideError(f"{name} has a Var and an RVar that are both {clash}. Rename one.")
        for rvar in self.rvars:
            if any(e.op is Op.CALL and e.value[0] is func for e in walk(rvar._row or ())):
                raise HalideError(
                    f"The bounds of {rvar.name()} read {name}, which this update changes. "
                    "Keep them in a Func of their own."
                )
        for e in self.nodes:
            if e.op is Op.CALL and e.value[0] is func:
                for i, var in self.pure.items():
                    if e.args[i].op is not Op.VAR or e.args[i].value != var:
                        raise HalideError(
                            f"This update of {name} reads {describe(e)}, but with {var} on the "
                            f"left it may read {name} only at that same {var}. "
                            f"For a scan, put an RDom in the place of {var}: a recurrence is an "
                            "update over an RDom."
                        )

    def freeze(self, names: Mapping[Any, str]) -> ir.Definition:
        """The IR under these names. It is kept for as long as the names stay the same."""
        name = names.get(self.func, self.func.name())
        key = [name, *(names[thing] for thing in self.mentions)]
        kept = self._frozen
        if kept is None or kept[0] != key:
            new = freeze(self.nodes, names)
            func_vars = [names.get(var, var) for var in self.func_vars]
            tested = new[self.predicate[0]] if self.predicate else TRUE
            frozen = ir.Definition(
                only_pure_vars_bare([new[arg] for arg in self.args], func_vars),
                tuple([new[value] for value in self.values]),
                tuple([_axis(r.name(), new[r._min], new[r._extent], tested) for r in self.rvars]),
                tested,
            )
            kept = self._frozen = key, settled(name, frozen, is_update=self.is_update)
        return kept[1]


def _axis(name: str, first: Node, extent: Node, predicate: Node) -> ir.Axis:
    """An RDom that is made again from an Axis is as ragged as the Axis was."""
    ragged = (first, extent) == (const(I32, 0), const(I32, ir.ENDLESS)) and any(
        e.op is Op.LT and e.args[0] is node(Op.RVAR, I32, (), name) for e in conjuncts(predicate)
    )
    return ir.Axis(name, first, extent, ragged)


def domains(nodes: Sequence[Expr]) -> list[RDom]:
    return list(dict.fromkeys(e.value.domain for e in nodes if e.op is Op.RVAR))


def _domain(name: str, nodes: Sequence[Expr]) -> RDom | None:
    found = domains(nodes)
    if len(found) > 1:
        raise HalideError(
            f"A definition of {name} uses two RDoms, {found[0]!r} and {found[1]!r}. Make one RDom "
            "with all the dimensions, or name the one to reduce over, as in sum(r, ...)."
        )
    return found[0] if found else None


def only_pure_vars_bare(args: Sequence[Node], func_vars: Sequence[str]) -> tuple[Node, ...]:
    """`f[x, x] = 1` becomes `f[x, x + 0] = 1`, since the IR takes each bare Var for a loop."""
    return tuple(
        node(Op.ADD, I32, (arg, const(I32, 0))) if arg.op is Op.VAR and arg.value != var else arg
        for arg, var in zip(args, func_vars, strict=True)
    )
