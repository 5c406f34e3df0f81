"""A short digest of an algorithm, by which a schedule file notices that it has changed."""

import hashlib
from weakref import WeakKeyDictionary

from loopc.ir.algorithm import Algorithm
from loopc.ir.expr import Expr, walk
from loopc.ir.ops import FAST_MATHS, Op

_known: WeakKeyDictionary[Algorithm, str] = WeakKeyDictionary()


def _value(e: Expr) -> object:
    """A schedule for `exp` suits `fast_exp` too."""
    return FAST_MATHS.get(e.value, e.value) if e.op is Op.MATH else e.value


def fingerprint(algorithm: Algorithm) -> str:
    """Depends on the definitions and their names, and not on data, estimates or the process."""
    if algorithm not in _known:
        parts: list[object] = [algorithm.outputs]
        for name, function in sorted(algorithm.functions.items()):
            for d in function.definitions:
                bounds = [end for axis in d.rvars for end in (axis.min, axis.extent)]
                roots = [*d.args, *d.values, d.predicate, *bounds]
                indices = {e: i for i, e in enumerate(walk(roots))}
                parts.append((name, d.variables, [indices[root] for root in roots]))
                parts += (
                    (e.op.name, str(e.type), _value(e), [indices[a] for a in e.args])
                    for e in indices
                )
        _known[algorithm] = hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
    return _known[algorithm]
