"""The operations of an expression, with the meaning of each."""

from enum import Enum, auto
from functools import cached_property

from loopc.ir.types import BOOL, Type


class Op(Enum):
    """Operands of a binary operation have one type. Integers wrap, signed ones too."""

    CONST = auto()  # value: an int (0 or 1 for bool) or a float

    # Found in algorithms only. Coordinates are int32.
    VAR = auto()  # value: the name of a pure variable
    RVAR = auto()  # value: the name of a reduction variable, such as "r.x"
    PARAM = auto()  # value: the name of a scalar parameter
    SHAPE = auto()  # value: (input or output name, dimension, "min" | "extent" | "stride")
    CALL = auto()  # args: coordinates; value: (Func name, element of its tuple)
    READ = auto()  # args: coordinates; value: the name of an input
    STRICT = auto()  # args[0], with its float arithmetic done exactly as written
    PRINT = auto()  # args: (result, condition, *shown); value: a text for each item, None if shown
    REQUIRE = auto()  # as PRINT, but the run fails with that message where the condition is false
    UNDEF = auto()  # in a pure definition, what was in memory; value: the element of its tuple
    PACKET = auto()  # `scatter` or `gather`; args: one for each point that the update writes

    # Found in lowered programs only. Coordinates have the type INDEX.
    LOOP = auto()  # value: a LoopVar
    COORD = auto()  # value: a Coord, which stands for a stage's variable until it has loops
    ARG = auto()  # value: the name of a scalar parameter that is passed at run time
    LOAD = auto()  # args: coordinates; value: a Storage
    LINEAR = auto()  # args: atoms; value: (a coefficient for each, a constant)
    FMA = auto()  # args[0] * args[1] + args[2], rounded once

    CAST = auto()  # to bool: != 0; float to integer: truncates, saturates, and NaN gives 0
    BITCAST = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()  # on integers Euclidean, and by zero gives zero
    MOD = auto()  # on integers as DIV; on floats a - b * floor(a / b)
    MIN = auto()  # a if a < b else b, so a NaN in either gives b
    MAX = auto()  # a if a > b else b
    EQ = auto()
    NE = auto()
    LT = auto()
    LE = auto()
    AND = auto()  # AND, OR, XOR and NOT are bitwise, and so logical on bool
    OR = auto()
    XOR = auto()
    NOT = auto()
    SHL = auto()  # a negative count shifts the other way; one past the width shifts all bits out
    SHR = auto()  # arithmetic on signed types
    SELECT = auto()  # args: (condition, if true, if false); both sides are evaluated. See RARELY.
    MATH = auto()  # value: a name in FLOAT_MATHS or BIT_MATHS; the result has the operands' type

    # Found in vectorized code only, where any operation above works lane by lane and a scalar
    # operand counts for every lane. A LOAD at a vector of offsets is a gather.
    LANES = auto()  # a constant vector of coordinates; value: one for each lane
    VECTOR_LOAD = auto()  # args: (first offset, *mask); value: (a Storage, lanes)
    SHUFFLE = auto()  # args: equally long vectors, end to end, or one scalar; value: lanes to pick
    # args: (row, start, lo, hi); value: (a Storage, lanes, scale, steps), the least step being 0.
    CLAMPED_LOAD = auto()  # lane n is at row + scale * clamp(start + steps[n], lo, hi)
    REINTERPRET = auto()  # the same bits as a vector of another type; value: its lanes
    REDUCE = auto()  # all lanes combined into a scalar, in any order; value: the Op
    INTRINSIC = auto()  # value: (the name of one of LLVM's, the lanes of its result)

    # Found in programs for any size only.
    SYMBOL = auto()  # a size that is known when the program is called; value: a Symbol

    __hash__ = object.__hash__  # Enum's own is written in Python, and every node's key has an Op

    @cached_property
    def number(self) -> int:
        """The same in every process, and quicker to read than `value`."""
        return int(self.value)

    @cached_property
    def is_arithmetic(self) -> bool:
        return self in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.MIN, Op.MAX)

    @cached_property
    def is_comparison(self) -> bool:
        return self in (Op.EQ, Op.NE, Op.LT, Op.LE)

    @cached_property
    def is_bitwise(self) -> bool:
        return self in (Op.AND, Op.OR, Op.XOR, Op.NOT, Op.SHL, Op.SHR)

    @cached_property
    def is_foldable(self) -> bool:
        """Whether `arithmetic.compute` gives its value from those of its operands."""
        others = (Op.FMA, Op.CAST, Op.BITCAST, Op.SELECT, Op.MATH)
        return self.is_arithmetic or self.is_comparison or self.is_bitwise or self in others

    def result_type(self, operand: Type) -> Type:
        return BOOL if self.is_comparison else operand


#: The value of a SELECT whose first side is so seldom taken that code may branch round it.
RARELY = "rarely"
#: `round` sends ties to even. `pow` and `atan2` take two operands.
FLOAT_MATHS = frozenset(
    {"abs", "sqrt", "floor", "ceil", "round", "trunc", "exp", "log", "pow", "erf", "atan2"}
    | {prefix + name for prefix in ("", "a") for name in ("sin", "cos", "tan")}
    | {prefix + name for prefix in ("", "a") for name in ("sinh", "cosh", "tanh")}
)
#: Less exact forms for float32, each with the function that it stands for.
FAST_MATHS = {f"fast_{name}": name for name in ("exp", "log", "sin", "cos")}
BIT_MATHS = frozenset({"popcount", "count_leading_zeros", "count_trailing_zeros"})
#: About how many instructions each runs, in float32 and in float64, if no machine has it as one.
MATHS_INSTRUCTIONS = {
    **dict.fromkeys(("exp", "tanh", "cosh", "asin", "acos", "atan"), (24, 30)),
    **dict.fromkeys(("sin", "cos", "tan"), (26, 32)),
    **dict.fromkeys(("log", "sinh", "asinh", "acosh", "atanh"), (35, 40)),
    **dict.fromkeys(("fast_exp", "fast_sin", "fast_cos"), (13, 13)),
    "fast_log": (21, 21),
    "erf": (43, 69),
    "atan2": (46, 52),
    "pow": (70, 147),
}

#: The operations by which a vector's lanes can be reduced.
COMBINERS = (Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR)
