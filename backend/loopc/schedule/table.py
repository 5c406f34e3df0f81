"""The table of directives: what each concerns, and the arguments that it takes.

Schedule files, export and the explorer's menu all read it.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

from loopc.ir.directives import LoopAlignStrategy, PrefetchBoundStrategy


class Argument(Enum):
    """What an argument stands for."""

    LOOP = auto()  # of the stage
    NEW_LOOP = auto()
    DIMENSION = auto()  # of the Func
    HOST = auto()  # a Func or a stage, whose loops the directive refers to
    HOST_LOOP = auto()
    FUNC = auto()  # a Func or an input
    FACTOR = auto()  # a positive integer
    INTEGER = auto()
    CONDITION = auto()  # over shapes and Params
    FLAG = auto()
    TAIL = auto()
    MEMORY = auto()
    PARTITION = auto()
    ALIGNMENT = auto()
    PREFETCH_BOUNDS = auto()


@dataclass(frozen=True)
class ListOf:
    item: Argument | tuple[Argument, Argument]


class Formal(NamedTuple):
    name: str  # Halide's
    kind: Argument | ListOf
    default: Any = None  # None if it is required


Signature = tuple[Formal, ...]


class Aspect(IntEnum):
    """What a directive sets. A stage's directives are written in this order."""

    DECLARATION = auto()  # pasted C++ finds Funcs and loops by number; see `binding`
    HOIST_LEVEL = auto()
    STORE_LEVEL = auto()
    COMPUTE_LEVEL = auto()
    MEMORY = auto()
    LAYOUT = auto()
    BOUNDS = auto()
    RACES = auto()
    LOOPS = auto()
    SHARED_LOOPS = auto()
    LOAD_TRACE = auto()
    STORE_TRACE = auto()
    ASYNC = auto()
    MEMOIZE = auto()
    WRAPPER = auto()


LEVELS = (Aspect.HOIST_LEVEL, Aspect.STORE_LEVEL, Aspect.COMPUTE_LEVEL)
#: What each specialization of a stage has for itself.
OF_BRANCHES = (Aspect.RACES, Aspect.LOOPS)
_OF_STAGES = (Aspect.DECLARATION, Aspect.RACES, Aspect.LOOPS, Aspect.SHARED_LOOPS)


class Spec:
    """One directive. `keywords` are further spellings of its arguments, for pasted code."""

    def __init__(
        self,
        aspect: Aspect,
        *signatures: Signature,
        variadic: bool = False,
        splits: bool = False,
        makes_func: bool = False,
        deferred: bool = False,
        keywords: tuple[str, ...] = (),
    ) -> None:
        self.aspect, self.signatures, self.keywords = aspect, signatures or ((),), keywords
        self.variadic = variadic  # its one parameter repeats
        self.splits = splits  # with a factor it splits loops, and may end with a TailStrategy
        self.makes_func = makes_func
        self.deferred = deferred  # it names the loops that the stage has after all its transforms
        self.of_func = aspect not in _OF_STAGES


def _all(kind: Argument | ListOf, names: str, default: Any = None) -> Signature:
    return tuple(Formal(name, kind, default) for name in names.split())


def _loops(names: str) -> Signature:
    return _all(Argument.LOOP, names)


def _split(loops: str, new: str, factors: str) -> Signature:
    return _loops(loops) + _all(Argument.NEW_LOOP, new) + _all(Argument.FACTOR, factors)


def _list_split(new: str) -> Signature:
    lists = (Argument.LOOP, "previous"), (Argument.NEW_LOOP, new), (Argument.FACTOR, "factors")
    return tuple(p for role, names in lists for p in _all(ListOf(role), names))


def _marking(factor: str) -> Spec:
    return Spec(Aspect.LOOPS, _loops("var"), _split("var", "", factor), splits=True)


def _by_axes(*prefixes: str) -> Spec:
    names = (" ".join(f"{p}_{axis}" for p in prefixes for axis in n) for n in ("x", "xy", "xyz"))
    return Spec(Aspect.LOOPS, *map(_loops, names))


def _level(aspect: Aspect) -> Spec:
    signature = _all(Argument.HOST, "f") + _all(Argument.HOST_LOOP, "var")
    return Spec(aspect, signature, keywords=("f rvar", "loop_level"))


_DIM, _VAR = _all(Argument.DIMENSION, "dim"), _all(Argument.DIMENSION, "var")
_SHARED = _all(Argument.HOST, "stage") + _loops("var")
_CONSUMERS = _all(Argument.FUNC, "f"), _all(ListOf(Argument.FUNC), "fs")

DIRECTIVES: dict[str, Spec] = {
    "split": Spec(Aspect.LOOPS, _split("old", "outer inner", "factor"), splits=True),
    "tile": Spec(
        Aspect.LOOPS,
        _split("x y", "xo yo xi yi", "xfactor yfactor"),
        _split("x y", "xi yi", "xfactor yfactor"),
        _list_split("outers inners"),
        _list_split("inners"),
        splits=True,
    ),
    "fuse": Spec(Aspect.LOOPS, _split("inner outer", "fused", "")),
    "skew": Spec(Aspect.LOOPS, _loops("var by"), _split("var by", "", "factor")),
    "rename": Spec(Aspect.LOOPS, _split("old_name", "new_name", "")),
    "reorder": Spec(Aspect.LOOPS, _loops("vars"), variadic=True),
    "serial": Spec(Aspect.LOOPS, _loops("var")),
    "parallel": _marking("task_size"),
    "vectorize": _marking("factor"),
    "unroll": _marking("factor"),
    "partition": Spec(Aspect.LOOPS, _loops("var") + _all(Argument.PARTITION, "partition_policy")),
    "never_partition": Spec(Aspect.LOOPS, _loops("vars"), variadic=True),
    "always_partition": Spec(Aspect.LOOPS, _loops("vars"), variadic=True),
    "never_partition_all": Spec(Aspect.LOOPS),
    "always_partition_all": Spec(Aspect.LOOPS),
    "gpu_blocks": _by_axes("block"),
    "gpu_threads": _by_axes("thread"),
    "gpu": _by_axes("block", "thread"),
    "gpu_single_thread": Spec(Aspect.LOOPS),
    "gpu_tile": Spec(
        Aspect.LOOPS,
        _split("x y", "bx by tx ty", "x_size y_size"),
        _split("x", "tx", "x_size"),
        _split("x", "bx tx", "x_size"),
        _split("x y", "tx ty", "x_size y_size"),
        _split("x y z", "tx ty tz", "x_size y_size z_size"),
        _split("x y z", "bx by bz tx ty tz", "x_size y_size z_size"),
        splits=True,
    ),
    "rfactor": Spec(
        Aspect.LOOPS,
        _all(ListOf((Argument.LOOP, Argument.NEW_LOOP)), "preserved"),
        makes_func=True,
        keywords=("r v",),
    ),
    "specialize": Spec(Aspect.LOOPS, _all(Argument.CONDITION, "condition")),
    "prefetch": Spec(
        Aspect.LOOPS,
        _all(Argument.FUNC, "func")
        + _loops("at from")
        + _all(Argument.INTEGER, "offset", 1)
        + _all(Argument.PREFETCH_BOUNDS, "strategy", PrefetchBoundStrategy.GuardWithIf),
        deferred=True,
    ),
    "atomic": Spec(
        Aspect.RACES, _all(Argument.FLAG, "override_associativity_test", False), deferred=True
    ),
    "allow_race_conditions": Spec(Aspect.RACES, deferred=True),
    "compute_with": Spec(
        Aspect.SHARED_LOOPS,
        _SHARED + _all(Argument.ALIGNMENT, "align", LoopAlignStrategy.Auto),
        _SHARED + _all(ListOf((Argument.LOOP, Argument.ALIGNMENT)), "align"),
        deferred=True,
    ),
    "hoist_storage": _level(Aspect.HOIST_LEVEL),
    "hoist_storage_root": Spec(Aspect.HOIST_LEVEL),
    "store_at": _level(Aspect.STORE_LEVEL),
    "store_root": Spec(Aspect.STORE_LEVEL),
    "compute_at": _level(Aspect.COMPUTE_LEVEL),
    "compute_root": Spec(Aspect.COMPUTE_LEVEL),
    "compute_inline": Spec(Aspect.COMPUTE_LEVEL),
    "store_in": Spec(Aspect.MEMORY, _all(Argument.MEMORY, "memory_type")),
    "reorder_storage": Spec(Aspect.LAYOUT, _all(Argument.DIMENSION, "dims"), variadic=True),
    "fold_storage": Spec(
        Aspect.LAYOUT,
        _DIM + _all(Argument.FACTOR, "extent") + _all(Argument.FLAG, "fold_forward", True),
    ),
    "fold_storage_at_least": Spec(Aspect.LAYOUT, _DIM + _all(Argument.FACTOR, "extent")),
    "align_storage": Spec(Aspect.LAYOUT, _DIM + _all(Argument.FACTOR, "alignment")),
    "bound_storage": Spec(Aspect.LAYOUT, _DIM + _all(Argument.FACTOR, "bound")),
    "bound": Spec(Aspect.BOUNDS, _VAR + _all(Argument.INTEGER, "min extent")),
    "bound_extent": Spec(Aspect.BOUNDS, _VAR + _all(Argument.INTEGER, "extent")),
    "align_bounds": Spec(
        Aspect.BOUNDS,
        _VAR + _all(Argument.FACTOR, "modulus") + _all(Argument.INTEGER, "remainder", 0),
    ),
    "align_extent": Spec(Aspect.BOUNDS, _VAR + _all(Argument.FACTOR, "modulus")),
    "trace_loads": Spec(Aspect.LOAD_TRACE),
    "trace_stores": Spec(Aspect.STORE_TRACE),
    "async_": Spec(Aspect.ASYNC),
    "memoize": Spec(Aspect.MEMOIZE),
    "in_": Spec(Aspect.WRAPPER, (), *_CONSUMERS, makes_func=True),
    "clone_in": Spec(Aspect.WRAPPER, *_CONSUMERS, makes_func=True),
    "get_func": Spec(Aspect.DECLARATION, _all(Argument.INTEGER, "index")),
    "get_loop": Spec(
        Aspect.DECLARATION, _all(Argument.NEW_LOOP, "var") + _all(Argument.INTEGER, "index")
    ),
}
#: Halide has these and we do not.
UNSUPPORTED = frozenset(
    {"specialize_fail", "ring_buffer", "gpu_lanes", "hexagon"} | {"copy_to_device", "copy_to_host"}
)
