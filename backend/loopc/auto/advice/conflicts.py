"""Conflict misses: rows a power of two apart, which evict each other from a cache that has room."""

from collections.abc import Iterator
from itertools import pairwise

from loopc.analysis.program_info import StageRun
from loopc.analysis.touched import Touched, touched_by_loops
from loopc.auto.advice.situation import CpuSituation, Finding, Remedy, call
from loopc.auto.advice.strides import interchanges
from loopc.ir.algorithm import StageId
from loopc.ir.arithmetic import floor_power
from loopc.ir.directives import Directive
from loopc.ir.hardware import LINE_BYTES, Cache, level_names
from loopc.ir.program import Role, Storage
from loopc.ir.text import size_text
from loopc.lowering.tree import Loop
from loopc.schedule.names import func_names

#: Lines count as reused if the loop around them touches under this share of them anew.
_REUSED = 0.6


def _collisions(s: CpuSituation, run: StageRun) -> Iterator[tuple[Loop, Storage, Touched, int]]:
    """From the innermost loop outwards, with the number of the cache. The last is too large."""
    caches = s.problem.target.caches[:2]
    for (loop, inner, _), (around, outer, _) in pairwise(touched_by_loops(s.info, run)):
        total = sum(part.rows * part.length for part in inner.values())
        for storage, part in inner.items():
            if outer[storage].lines < _REUSED * s.trips(around) * part.lines:
                for level, cache in enumerate(caches):
                    if total <= cache.bytes and part.collides_in(cache):
                        yield loop, storage, part, level


def _padding(storage: Storage, pitch: int) -> dict[int, int]:
    """New extents for the dimensions inside those rows, which make them an odd number of lines."""
    order = sorted(range(len(storage.strides)), key=lambda d: abs(storage.strides[d]))
    line, extents = max(LINE_BYTES // storage.type.bytes, 1), dict[int, int]()
    for d, outer in pairwise(order):
        if abs(storage.strides[outer]) * storage.type.bytes <= pitch:
            room = abs(storage.strides[outer]) // max(abs(storage.strides[d]), 1)
            extents[d] = room | 1 if extents else (-(-room // line) | 1) * line
    return extents


def _remedies(
    s: CpuSituation, run: StageRun, loop: Loop, storage: Storage, part: Touched, cache: Cache
) -> Iterator[Remedy]:
    name, padded = storage.name, _padding(storage, part.pitch)
    if storage.role in (Role.ROOT, Role.LOCAL):
        args = s.algorithm.functions[name].args
        aligned = [call(StageId(name), "align_storage", args[d], n) for d, n in padded.items()]
        yield s.remedy(f"Pad {name} to {'×'.join(map(str, padded.values()))} values", aligned)
    if loop.nest is run.nest:
        fitting = floor_power(cache.bytes / part.room(cache.bytes // cache.ways) * s.trips(loop))
        yield from s.resized(run.nest, [loop], lambda _: fitting)
        if loop is s.model.inner_loop(run.nest):
            yield from interchanges(s, run, loop)
    if storage.role is Role.INPUT and name not in {d.stage.func for d in s.schedule.directives}:
        copy = StageId(func_names(s.algorithm).after(name, "_padded"))
        directives = [Directive(StageId(name), "in_", (), copy.func), call(copy, "compute_root")]
        directives += [call(copy, "align_storage", f"_{d}", n) for d, n in padded.items()]
        directives.append(call(copy, "vectorize", f"_{next(iter(padded))}", s.native_lanes(run)))
        yield s.remedy(f"Read a padded copy of {name}", directives)


def conflicts(s: CpuSituation) -> Iterator[Finding]:
    for run in s.runs:
        cost = s.model.costs[run]
        if cost.memory < cost.arithmetic / 4 or not (found := next(_collisions(s, run), None)):
            continue
        loop, storage, part, level = found
        cache, padded = s.problem.target.caches[level], _padding(storage, part.pitch)
        if not padded:
            continue
        way = cache.bytes // cache.ways
        sets = way * part.rows * part.length // part.room(way) // LINE_BYTES
        cure = f"Rows padded to {'×'.join(map(str, padded.values()))} values would spread over all."
        if storage.role in (Role.INPUT, Role.OUTPUT):
            cure += " A slice of an array that wide has such rows."
        yield Finding(
            "conflict",
            run.nest.stage,
            f"Conflict misses: {loop.label} walks {part.rows:,} rows of {storage.name} that are "
            f"{size_text(part.pitch)} apart, so they crowd into {max(sets, 1)} of the "
            f"{way // LINE_BYTES} sets of {level_names(s.problem.target.caches)[level]}, which "
            f"have {cache.ways} ways. {cure}",
            ("unique_lines_read_per_realization", "innermost_bytes_at_root"),
            cost.memory / cost.threads * 0.5,
            [*_remedies(s, run, loop, storage, part, cache)],
        )
