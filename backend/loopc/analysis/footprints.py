"""Footprints as integers: the boxes that are computed and read in one iteration of a loop.

Lowering's boxes are expressions of loop counters. Here each counter is fixed at the middle of its
loop, `trips // 2`, which is called the sample iteration. A site is a loop, or the root.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache, reduce

from loopc.ir.expr import MEMORY, Expr
from loopc.ir.extremes import greatest
from loopc.ir.intervals import Box, Interval, between, intervals
from loopc.ir.ops import Op
from loopc.lowering import bounds
from loopc.lowering.footprints import footprint
from loopc.lowering.tree import Loop, Lowered, Nest, Realization

Span = tuple[int, int]  # both ends are included
Extents = tuple[Span, ...]


def lengths(box: Extents) -> list[int]:
    return [max(hi - lo + 1, 0) for lo, hi in box]


def volume(box: Extents) -> int:
    return math.prod(lengths(box))


def hull(a: Extents | None, b: Extents) -> Extents:
    if a is None:
        return b
    return tuple((min(p[0], q[0]), max(p[1], q[1])) for p, q in zip(a, b, strict=True))


class Footprints:
    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered
        self._counters: dict[Loop, dict[int, Span]] = {lowered.root: {}}
        self._trips: dict[Loop, int] = {lowered.root: 1}
        self._domains: dict[tuple[Nest, Loop], Extents] = {}
        self._held: dict[tuple[Realization, Loop], Extents] = {}
        self._read: dict[tuple[Nest, str, Loop], Extents] = {}

    def counters(self, loop: Loop) -> dict[int, Span]:
        """The counter of each loop, by depth, in the sample iteration of this one."""
        if loop not in self._counters:
            assert loop.parent is not None
            outer = self.counters(loop.parent)
            trips = self._trips[loop] = max(ranges_over([loop.extent], outer)[0][1], 1)
            self._counters[loop] = outer | {loop.depth: (trips // 2, trips // 2)}
        return self._counters[loop]

    def trips(self, loop: Loop) -> int:
        self.counters(loop)
        return self._trips[loop]

    def sample(self, box: Box, site: Loop) -> Extents:
        """A box in the sample iteration. A side that depends on data has its greatest extent."""
        found = ranges_over([end for side in box for end in side], self.counters(site))
        return tuple(
            (lo, min(hi, lo + greatest(side.extent) - 1) if side.uses & MEMORY else hi)
            for side, (lo, _), (_, hi) in zip(box, found[::2], found[1::2], strict=True)
        )

    def around(self, sides: Sequence[Sequence[Expr]], domain: Extents) -> Extents:
        """The box around coordinates of a body, as its variables cover `domain`."""
        return tuple(_around(tuple(side), domain) for side in sides)

    @cached_property
    def _inside(self) -> dict[Loop, list[Realization]]:
        found: dict[Loop, list[Realization]] = {}
        for realizations in self.lowered.realizations.values():
            for r in realizations:
                for loop in r.compute.path:
                    found.setdefault(loop, []).append(r)
        return found

    def inside(self, site: Loop) -> list[Realization]:
        """What is computed at a site or further in, consumers first."""
        return self._inside.get(site, [])

    @cached_property
    def readers(self) -> dict[str, list[Nest]]:
        """The stages that load from each input or stored Func, other than its own updates."""
        found: dict[str, list[Nest]] = {}
        for r in self.inside(self.lowered.root):
            for nest in r.nests:
                for name in nest.body.reads.keys() - {r.function.name}:
                    found.setdefault(name, []).append(nest)
        return found

    def swept(self, nest: Nest, moving: Collection[Loop]) -> Extents:
        """The points of a stage that some of its loops visit while the others are fixed."""
        counters = dict(self.counters(nest.loops[-1]))
        for loop in moving:
            counters[loop.depth] = 0, max(ranges_over([loop.extent], counters)[0][1] - 1, 0)
        return tuple(ranges_over(nest.coordinates, counters))

    def domain(self, nest: Nest, site: Loop) -> Extents:
        """The points of a stage that one iteration of a loop around it, or in it, needs."""
        key = nest, site
        if key not in self._domains:
            if site in nest.domains:
                self._domains[key] = self.sample(nest.domains[site], site)
            elif site in nest.loops:
                swept = self.swept(nest, nest.loops[nest.loops.index(site) + 1 :])
                limits = self.domain(nest, nest.realization.compute)  # guards clip it to these
                self._domains[key] = tuple(
                    (min(max(lo, first), last), min(max(hi, first), last))
                    for (lo, hi), (first, last) in zip(swept, limits, strict=True)
                )
            else:
                self._infer_domains(site)
        return self._domains[key]

    def _infer_domains(self, site: Loop) -> None:
        """Run bounds inference at a loop that lowering skipped, as nothing is computed there."""
        for r in self.inside(site):
            box = as_box(self.read(r.uses, r.function.name, site))
            domains = bounds.stage_domains([nest.body for nest in r.nests], box)
            self._domains |= {
                (n, site): as_extents(d) for n, d in zip(r.nests, domains, strict=True)
            }

    def _read_by(self, nest: Nest, source: str, site: Loop) -> Extents:
        if (key := (nest, source, site)) not in self._read:
            self._read[key] = self.around(nest.body.reads[source], self.domain(nest, site))
        return self._read[key]

    def read(self, nests: Sequence[Nest], source: str, site: Loop) -> Extents:
        """What some stages read of a Func or input in one iteration of a site."""
        return reduce(hull, [self._read_by(nest, source, site) for nest in nests])

    def read_inside(self, sources: Iterable[str], site: Loop) -> Extents:
        """The same for all the stages inside a site, and the box around several sources."""
        uses = ((nest, name) for name in sources for nest in self.readers.get(name, ()))
        boxes = [self._read_by(n, name, site) for n, name in uses if encloses(site, n.loops[-1])]
        return reduce(hull, boxes)

    def held(self, r: Realization, site: Loop) -> Extents:
        """The box of a Func at its compute site, its store site or the root."""
        if (r, site) not in self._held:
            box = self.sample(r.required[site], site)
            for nest in r.nests if len(r.nests) > 1 else ():
                box = hull(box, self.around(nest.body.writes, self.domain(nest, site)))
            self._held[r, site] = box
        return self._held[r, site]


def as_box(extents: Extents) -> Box:
    return tuple(between(lo, hi) for lo, hi in extents)


def as_extents(box: Sequence[Interval]) -> Extents:
    return tuple((side.lo.lo, side.hi.hi) for side in box)


@lru_cache(maxsize=8192)
def _around(side: tuple[Expr, ...], domain: Extents) -> Span:
    """Cached, since most stages are the same from one schedule to the next."""
    return as_extents(footprint([side], as_box(domain)))[0]


def encloses(site: Loop, loop: Loop) -> bool:
    while loop.depth > site.depth and loop.parent:
        loop = loop.parent
    return loop is site


def ranges_over(roots: Sequence[Expr], counters: dict[int, Span]) -> Extents:
    """The range of each root, given those of the loop counters by depth."""

    def leaf(e: Expr) -> Interval | None:
        known = counters.get(e.value.depth) if e.op is Op.LOOP else None
        return known and between(*known)

    return as_extents(intervals(roots, -1, leaf))
