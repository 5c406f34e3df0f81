"""This machine's ceilings, measured with pipelines that do nothing else."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loopc.api.runner import Runner
from loopc.ir.hardware import level_holding, level_names
from loopc.ir.host import host
from loopc.ir.snapshot import snapshot
from loopc.ir.target import Target
from loopc.lang.buffer import Buffer
from loopc.lang.func import Func
from loopc.lang.variables import RDom, RVar, Var
from loopc.runtime.quiet import Checkpoint, carry_on
from loopc.runtime.resources import memory_limit
from loopc.runtime.timing import Timing, benchmark
from loopc.schedule.resolve import resolve

_CHAINS = 12  # independent sums: enough to hide an FMA's latency, few enough for 16 registers
_STEPS = 20_000
_MOST_BYTES = 1 << 29
_KEPT_SHARE = 0.75  # of a cache; buffers that fill all of it are evicted by whatever else runs
_BYTES_TO_A_TASK = 16 << 20  # at least, so that starting the task and filling its cache vanish
_REMEASURE_AFTER = 5.0  # seconds


@dataclass(frozen=True)
class Roofline:
    """`peak` is float32 operations a second, and the others are bytes read a second."""

    peak: float
    bandwidth: float  # of the nearest level that holds all the kernel's buffers
    bandwidths: dict[str, float]  # of "L1", "L2", "L3" and "memory"

    def attainable(self, intensity: float) -> float:
        """The most operations a second at this many operations to the byte of `bandwidth`."""
        return min(self.peak, intensity * self.bandwidth)


class _Ceiling(NamedTuple):
    rate: float  # the highest seen, since other work on the machine can only lower it
    noisy: bool
    when: float


_Measure = Callable[..., tuple[float, Timing]]
_ceilings: dict[Hashable, _Ceiling] = {}


def _ceiling(measure: _Measure, *key: Hashable, remeasure: bool) -> float:
    """`measure(*key)` gives an amount of work, and the time that it took."""
    old = _ceilings.get((measure, key))
    if old is None or ((remeasure or old.noisy) and time.monotonic() > old.when + _REMEASURE_AFTER):
        amount, timing = measure(*key)
        rate = max(amount / min(timing.samples), old.rate if old else 0.0)
        _ceilings[measure, key] = _Ceiling(rate, timing.noisy, time.monotonic())
    return _ceilings[measure, key].rate


def peak(target: Target, cores: int, *, remeasure: bool = False) -> float:
    return _ceiling(_arithmetic, target, cores, remeasure=remeasure)


def _arithmetic(target: Target, cores: int) -> tuple[float, Timing]:
    x, task, sums = Var("x"), Var("task"), Func("sums")
    lanes, tasks = target.machine.vector_bytes // 4, 8 * cores
    # The operands come from Buffers, so that the compiler cannot fold the arithmetic away.
    factors = Buffer(np.linspace(0.25, 0.75, _CHAINS * lanes, dtype=np.float32), "factors")
    sums[x, task] = factors[x]
    steps = RDom([(0, _STEPS)], "steps")
    scale = Buffer(np.full(_STEPS, 0.5, np.float32), "scale")[steps.x]
    sums[x, task] = sums[x, task] * scale + scale
    out = _in_registers(sums, x, task, [steps.x], lanes)
    timing = _timing(out, [_CHAINS * lanes, tasks], target, cores, 0.06)
    return 2 * _CHAINS * lanes * tasks * _STEPS, timing


def _streaming(target: Target, cores: int, footprint: int) -> tuple[float, Timing]:
    """Each core adds up its own part of `footprint` bytes, over and over."""
    x, task, sums = Var("x"), Var("task"), Func("sums")
    lanes = target.machine.vector_bytes // 4
    width = 8 * lanes
    rows = max(footprint // (4 * width * cores), 1)
    repeats = max(_BYTES_TO_A_TASK // (4 * width * rows), 1)
    r = RDom([(0, rows), (0, repeats)], "r")
    sums[x, task] += Buffer(np.ones((cores, rows, width), np.int32), "source")[x, r.x, task]
    out = _in_registers(sums, x, task, [r.x, r.y], lanes)
    size = 4 * width * rows * repeats * cores
    return size, _timing(out, [width, cores], target, cores, max(0.02, size / 4e9))


def _in_registers(sums: Func, x: Var, task: Var, steps: list[RVar], lanes: int) -> Func:
    out = Func("out")
    out[x, task] = sums[x, task]
    sums.compute_at(out, task).vectorize(x, lanes).unroll(x)
    sums.update().reorder(x, *steps).vectorize(x, lanes).unroll(x)
    return out.parallel(task).vectorize(x, lanes)


def _timing(out: Func, sizes: list[int], target: Target, cores: int, seconds: float) -> Timing:
    taken = snapshot(out)
    runner = Runner(resolve(taken.algorithm, taken.directives), target, cores)
    outputs = runner.new_outputs(runner.regions(sizes), taken.inputs, {})
    return benchmark(runner.prepare(taken.inputs, {}, outputs).run, seconds, carry_on)


def capacities(cores: int) -> list[int]:
    """What each of this machine's levels can keep from run to run. Cores share only the last."""
    *own, shared = (int(_KEPT_SHARE * cache.bytes) for cache in host().caches)
    return [*(size * cores for size in own), max(shared, own[-1] * cores)]


def roofline(
    target: Target, cores: int, footprint: int, checkpoint: Checkpoint, *, remeasure: bool = False
) -> Roofline:
    """The ceilings for work on `footprint` bytes.

    They are measured once, and again if the machine was busy or the caller asks to `remeasure`.
    """
    first, second, last = sizes = capacities(cores)
    beyond = min(5 * last, _MOST_BYTES, memory_limit() // 8)
    footprints = first // 2, second // 2, min(4 * second, (second + last) // 2), beyond
    bandwidths = {}
    for name, size in zip(level_names(sizes), footprints, strict=True):
        checkpoint()
        bandwidths[name] = _ceiling(_streaming, target, cores, size, remeasure=remeasure)
    own = bandwidths[level_holding(footprint, sizes)]
    return Roofline(peak(target, cores, remeasure=remeasure), own, bandwidths)
