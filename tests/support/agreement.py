"""Check a schedule against the plain one and the interpreter, between guard pages."""

import numpy as np

import loopc
from loopc.ir.snapshot import snapshot
from loopc.runtime.memory import poisoned
from loopc.schedule.plain import plain_schedule
from support.fuzz import difference
from support.guarded import guarded
from support.interpreter import interpret


def image(shape, dtype=np.int32, name="src", high=100):
    """A seeded Buffer that ends at a guard page. `shape` is in Var order."""
    values = np.random.default_rng(len(name)).integers(0, high, shape[::-1])
    return loopc.Buffer(guarded(values.astype(dtype)), name)


def outputs(out, sizes, schedule):
    """The arrays of one output Func. A size is an extent or a (min, extent) pair."""
    shape = [size if np.ndim(size) == 0 else size[1] for size in reversed(sizes)]
    arrays = [guarded(np.full(shape, 77, str(type_))) for type_ in out.types()]
    with poisoned():
        loopc.lower(out, sizes, schedule).compile()(out=arrays if len(arrays) > 1 else arrays[0])
    return arrays


def assert_agrees(out, sizes, schedule=None):
    """The interpreter is a judge only where floats are neither fused nor approximated."""
    taken = snapshot(out)
    plain = outputs(out, sizes, plain_schedule(taken.algorithm))
    assert difference(plain, interpret(taken, sizes)) is None
    assert difference(outputs(out, sizes, schedule), plain) is None
    return plain[0]


def region_read(plan, name):
    """The (min, extent) pairs of what a Plan reads of an input."""
    return tuple((side.lo.value, side.extent.value) for side in plan._program.regions[name])
