"""Write a maths function out as arithmetic."""

from collections.abc import Callable
from functools import partial

from loopc.codegen.maths import angles, exponentials, fast, logarithms, trigonometry
from loopc.codegen.maths.numbers import Number
from loopc.ir.expr import Expr
from loopc.ir.types import F32

_FUNCTIONS: dict[str, Callable[..., Number]] = {
    **{name: getattr(exponentials, name) for name in ("exp", "sinh", "cosh", "tanh", "erf")},
    **{name: getattr(logarithms, name) for name in ("log", "asinh", "acosh", "atanh")},
    **{name: getattr(trigonometry, name) for name in ("sin", "cos", "tan")},
    **{name: getattr(trigonometry, name) for name in ("asin", "acos", "atan", "atan2")},
    **{f"fast_{name}": getattr(fast, name) for name in ("exp", "log", "sin", "cos")},
    "pow": logarithms.power,
}
#: For the float32 functions that otherwise use float64, forms that are a little less exact.
_WITHOUT_FLOAT64 = {
    **{
        name: partial(_FUNCTIONS[name], far=angles.far_in_integers)
        for name in ("sin", "cos", "tan")
    },
    "pow": partial(logarithms.power, single=logarithms.plain_power),
}


def expanded(e: Expr, *, fma: bool, has_float64: bool = True) -> Expr:
    """A MATH node stays as it is if machines have an instruction for it."""
    function = _FUNCTIONS.get(e.value)
    if e.type == F32 and not has_float64:
        function = _WITHOUT_FLOAT64.get(e.value, function)
    return function(*(Number(arg, fma) for arg in e.args)).e if function else e
