"""The directives that shape the loops of one stage. A Func has them for its pure stage."""

from collections.abc import Sequence
from typing import Any, Self

from loopc.ir.directives import LoopAlignStrategy, Partition, PrefetchBoundStrategy, TailStrategy
from loopc.ir.errors import HalideError
from loopc.ir.target import DeviceAPI
from loopc.lang.absent import lacking
from loopc.lang.coercion import also_named, is_sequence, listed
from loopc.lang.expr import Expr
from loopc.lang.recording import Named, expect_type, int_argument, mark_changed, unless_default
from loopc.lang.variables import RDom, RVar, Var, VarOrRVar, loop_name

_AUTO = TailStrategy.Auto
_VARIABLES = (Var, RVar, RDom, VarOrRVar)


def loop_names(variables: Sequence[Any]) -> tuple[str, ...]:
    """Variables that were given one by one or as one list."""
    given = listed(variables)
    return tuple(map(loop_name, listed(given[0]) if len(given) == 1 else given))


class StageDirectives:
    """Each method records a directive and returns its stage, so that calls chain."""

    _branch: tuple[Expr, ...] = ()  # the conditions, if it is a specialization

    def _stage(self) -> tuple[Named, int]:
        raise NotImplementedError

    def _record(self, name: str, *args: Any) -> Self:
        func, number = self._stage()
        func._add_directive(number, name, args, branch=self._branch)
        return self

    def split(
        self, old: Any, outer: Any, inner: Any, factor: Any, tail: TailStrategy = _AUTO
    ) -> Self:
        """`for old` -> `for outer: for inner`, where `inner` takes `factor` steps."""
        names = loop_names((old, outer, inner))
        return self._record(
            "split", *names, int_argument(factor, "split"), *unless_default(tail, _AUTO)
        )

    def fuse(self, inner: Any, outer: Any, fused: Any) -> Self:
        """`for outer: for inner` -> `for fused`."""
        return self._record("fuse", *loop_names((inner, outer, fused)))

    def skew(self, var: Any, by: Any, factor: int = 1) -> Self:
        """Make the loop `var` count `var + factor * by`, for wavefronts and tiles over time."""
        return self._record("skew", *loop_names((var, by)), int_argument(factor, "skew"))

    def rename(self, old_name: Any, new_name: Any) -> Self:
        """`for old_name` -> `for new_name`."""
        return self._record("rename", *loop_names((old_name, new_name)))

    def reorder(self, *variables: Any, vars: Sequence[Any] = ()) -> Self:
        """Put these loops in this order, innermost first. The others stay where they are."""
        return self._record("reorder", *loop_names(variables or vars))

    def _tiling(self, name: str, args: Sequence[Any], tail: TailStrategy) -> Self:
        def convert(item: Any) -> Any:
            if is_sequence(item):
                return tuple(map(convert, listed(item)))
            return loop_name(item) if isinstance(item, _VARIABLES) else int_argument(item, name)

        if args and isinstance(args[-1], TailStrategy):
            *args, tail = args
        return self._record(name, *convert(args), *unless_default(tail, _AUTO))

    def tile(self, *args: Any, tail: TailStrategy = _AUTO, **named: Any) -> Self:
        """`tile(x, y, [xo, yo,] xi, yi, xfactor, yfactor)`: `for yo: for xo: for yi: for xi`.

        For more dimensions: `tile(previous, [outers,] inners, factors)`, each a list.
        """
        order = "x y previous xo yo outers xi yi inners xfactor yfactor factors"
        return self._tiling("tile", _positional(args, named, order), tail)

    def _set_loop_kind(self, name: str, var: Any, factor: Any, tail: TailStrategy) -> Self:
        if factor is None:
            return self._record(name, loop_name(var))
        return self._record(
            name, loop_name(var), int_argument(factor, name), *unless_default(tail, _AUTO)
        )

    def vectorize(self, var: Any, factor: Any = None, tail: TailStrategy = _AUTO) -> Self:
        """Run a loop, or each `factor` steps of it, as one vector."""
        return self._set_loop_kind("vectorize", var, factor, tail)

    def unroll(self, var: Any, factor: Any = None, tail: TailStrategy = _AUTO) -> Self:
        """Write out the body once for each step of a loop, or for each `factor` steps of it."""
        return self._set_loop_kind("unroll", var, factor, tail)

    def parallel(self, var: Any, task_size: Any = None, tail: TailStrategy = _AUTO) -> Self:
        """Make each step of a loop, or each `task_size` steps, a task for the thread pool."""
        return self._set_loop_kind("parallel", var, task_size, tail)

    def serial(self, var: Any) -> Self:
        """Make a loop a plain one again."""
        return self._record("serial", loop_name(var))

    def partition(self, var: Any, partition_policy: Partition) -> Self:
        """Whether to peel a loop's first and last steps, so that its steady state has no clamps."""
        return self._record("partition", loop_name(var), expect_type(partition_policy, Partition))

    def never_partition(self, *variables: Any, vars: Sequence[Any] = ()) -> Self:
        return self._record("never_partition", *loop_names(variables or vars))

    def always_partition(self, *variables: Any, vars: Sequence[Any] = ()) -> Self:
        return self._record("always_partition", *loop_names(variables or vars))

    def never_partition_all(self) -> Self:
        return self._record("never_partition_all")

    def always_partition_all(self) -> Self:
        return self._record("always_partition_all")

    def atomic(self, override_associativity_test: bool = False) -> Self:
        """Let an associative update run in parallel or in vectors along its RDom."""
        return self._record("atomic", *unless_default(bool(override_associativity_test), False))

    def allow_race_conditions(self) -> Self:
        """Take the user's word that the steps of an update are independent."""
        return self._record("allow_race_conditions")

    def compute_with(
        self, stage: Any = None, var: Any = None, align: Any = None, *, loop_level: Any = None
    ) -> Self:
        """Share the loops of another stage, from the outermost down to `var`."""
        level = stage if loop_level is None else loop_level
        if isinstance(level, LoopLevel):
            align = var if align is None else align
        else:
            level = LoopLevel(expect_type(stage, StageDirectives), var)
        if is_sequence(align):
            given = map(listed, listed(align))
            pairs = tuple((loop_name(v), expect_type(how, LoopAlignStrategy)) for v, how in given)
            return self._record("compute_with", level, pairs)
        default = LoopAlignStrategy.Auto
        return self._record("compute_with", level, *unless_default(align or default, default))

    @also_named(image="func", **{"from": "from_"})
    def prefetch(
        self,
        func: Any,
        at: Any,
        from_: Any,
        offset: Any = 1,
        strategy: PrefetchBoundStrategy = PrefetchBoundStrategy.GuardWithIf,
    ) -> Self:
        """In the loop `at`, fetch what `func` must supply `offset` steps of `from_` later."""
        steps = int_argument(offset, "prefetch")
        rest = (steps, *unless_default(strategy, PrefetchBoundStrategy.GuardWithIf))
        usual = len(rest) == 1 and isinstance(steps, int) and steps == 1
        source = expect_type(func, Named)
        return self._record("prefetch", source, *loop_names((at, from_)), *(() if usual else rest))

    def _gpu_loops(self, name: str, args: Sequence[Any], named: dict[str, Any], api: Any) -> Self:
        order = "block_x block_y block_z thread_x thread_y thread_z"
        return self._record(
            name, *loop_names(_without_device_api(_positional(args, named, order), api))
        )

    def gpu_blocks(self, *variables: Any, device_api: Any = None, **named: Any) -> Self:
        """Make up to three loops the blocks of a GPU launch."""
        return self._gpu_loops("gpu_blocks", variables, named, device_api)

    def gpu_threads(self, *variables: Any, device_api: Any = None, **named: Any) -> Self:
        """Make up to three loops the threads of each block."""
        return self._gpu_loops("gpu_threads", variables, named, device_api)

    def gpu(self, *variables: Any, device_api: Any = None, **named: Any) -> Self:
        """`gpu_blocks` of the first half of the variables, and `gpu_threads` of the second."""
        return self._gpu_loops("gpu", variables, named, device_api)

    def gpu_single_thread(self, device_api: Any = None) -> Self:
        """Run the stage on the GPU, in one thread."""
        return self._record("gpu_single_thread", *_without_device_api((), device_api))

    def gpu_tile(
        self, *args: Any, tail: TailStrategy = _AUTO, device_api: Any = None, **named: Any
    ) -> Self:
        """Tile, with the outer loops as blocks and the inner ones as threads."""
        order = "x y z bx by bz tx ty tz x_size y_size z_size"
        return self._tiling(
            "gpu_tile", _without_device_api(_positional(args, named, order), device_api), tail
        )

    gpu_lanes = lacking("gpu_lanes", "Use `gpu_threads`.")
    hexagon = lacking("hexagon", "Its targets are x86-64, AArch64, and NVIDIA and AMD GPUs.")
    specialize_fail = lacking("specialize_fail", "Use `Pipeline.add_requirement`.")


def _positional(args: Sequence[Any], named: dict[str, Any], order: str) -> list[Any]:
    """The arguments, with the named ones last and in `order`."""
    if unknown := named.keys() - set(order.split()):
        raise TypeError(f"Unknown argument {min(unknown)}. The names are: {order}.")
    return [*args, *(named[key] for key in order.split() if key in named)]


def _without_device_api(args: Sequence[Any], device_api: Any) -> Sequence[Any]:
    if args and isinstance(args[-1], DeviceAPI):
        *args, device_api = args
    if device_api not in (None, DeviceAPI["Default_GPU"], DeviceAPI["CUDA"]):
        raise HalideError(f"loopc lacks Halide's {device_api}. Leave it out: the Target chooses.")
    return args


class LoopLevel:
    """A loop of a Func, the root, or inline. `LoopLevel()` can be `set` after it is used."""

    def __init__(self, func: Any = None, var: Any = None, stage_index: int = -1) -> None:
        self._func: Named | None = None
        self._var: str | None = None  # with no Func: "root", "inline", or None until it is set
        self._number = stage_index
        if func is not None:
            self._func, number = expect_type(func, StageDirectives)._stage()
            self._var = loop_name(var)
            if func is not self._func:
                self._number = number

    @staticmethod
    def root() -> "LoopLevel":
        level = LoopLevel()
        level._var = "root"
        return level

    @staticmethod
    def inlined() -> "LoopLevel":
        level = LoopLevel()
        level._var = "inline"
        return level

    def set(self, other: "LoopLevel") -> None:
        self._func, self._var, self._number = other._func, other._var, other._number
        mark_changed()

    def stage_index(self) -> int:
        return self._number

    def __repr__(self) -> str:
        return f"<loopc.LoopLevel {f'{self._func.name()}.' if self._func else ''}{self._var}>"
