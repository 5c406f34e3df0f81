"""Write a maths function out as arithmetic."""

from collections.abc import Callable

from loopc.codegen.maths import exponentials, fast, logarithms, trigonometry
from loopc.codegen.maths.numbers import Number
from loopc.ir.expr import Expr

_FUNCTIONS: dict[str, Callable[..., Number]] = {
    **{name: getattr(exponentials, name) for name in ("exp", "sinh", "cosh", "tanh", "erf")},
    **{name: getattr(logarithms, name) for name in ("log", "asinh", "acosh", "atanh")},
    **{name: getattr(trigonometry, name) for name in ("sin", "cos", "tan")},
    **{name: getattr(trigonometry, name) for name in ("asin", "acos", "atan", "atan2")},
    **{f"fast_{name}": getattr(fast, name) for name in ("exp", "log", "sin", "cos")},
    "pow": logarithms.power,
}


def expanded(e: Expr, *, fma: bool) -> Expr:
    """A MATH node stays as it is if machines have an instruction for it."""
    function = _FUNCTIONS.get(e.value)
    return function(*(Number(arg, fma) for arg in e.args)).e if function else e
