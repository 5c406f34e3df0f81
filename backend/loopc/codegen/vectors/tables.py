"""Look values up in a small table that is held in registers, by a shuffle whose picks are data."""

from typing import NamedTuple

from loopc.ir import build, index, vectors
from loopc.ir.expr import Expr, const
from loopc.ir.ops import Op
from loopc.ir.program import Storage
from loopc.ir.target import Cpu
from loopc.ir.types import U8, U16, U32, Type

#: Past this many shuffles for every eight lanes, a load for each lane is as fast.
_MOST_SHUFFLES = 3


class _Permute(NamedTuple):
    """An instruction that picks each of its lanes from so many entries."""

    name: str
    type: Type
    lanes: int
    entries: int


_PERMUTES = {
    "vbmi": [_Permute("llvm.x86.avx512.permvar.qi.512", U8, 64, 64)],
    "avx512": [
        _Permute("llvm.x86.avx512.permvar.si.512", U32, 16, 16),
        _Permute("llvm.x86.avx512.permvar.hi.512", U16, 32, 32),
    ],
    "avx2": [
        _Permute("llvm.x86.avx2.permd", U32, 8, 8),
        _Permute("llvm.x86.avx2.pshuf.b", U8, 32, 16),
    ],
    "ssse3": [_Permute("llvm.x86.ssse3.pshuf.b.128", U8, 16, 16)],
    "neon": [_Permute("llvm.aarch64.neon.tbl1.v16i8", U8, 16, 16)],
}


def looked_up(storage: Storage, base: Expr, offsets: Expr, machine: Cpu) -> Expr | None:
    """`storage[base + offsets]`. The whole range of the offsets must be in bounds."""
    entries, size = int(offsets.hi - offsets.lo + 1), storage.type.bytes

    def shuffles(permute: _Permute) -> float:
        """For every eight lanes. A narrower instruction takes the parts of a value in turn."""
        per_lane = -(-entries // permute.entries) * size / permute.type.bytes / permute.lanes
        return per_lane * max(offsets.lanes, permute.lanes) * 8 / offsets.lanes

    usable = [
        permute
        for extension, own in _PERMUTES.items()
        for permute in own
        if extension in machine.extensions and permute.type.bytes <= size and entries <= 256
    ]
    best = min(usable, key=shuffles, default=None)
    if best is None or shuffles(best) > _MOST_SHUFFLES or offsets.lanes.bit_count() > 1:
        return None
    # Loaded in pieces, as LLVM is slow to take shuffles of one vast vector apart.
    table, parts = [], size // best.type.bytes
    for start in range(0, entries, best.entries):
        first, count = index.plus(base, offsets.lo + start), min(best.entries, entries - start)
        table.append(vectors.reinterpret(best.type, vectors.dense_load(storage, first, count)))
    picks = build.cast(best.type, index.plus(offsets, -offsets.lo))
    planes = [_permuted(best, table, slice(n, None, parts), picks) for n in range(parts)]
    lanes = offsets.lanes
    joined = vectors.shuffle(planes, (n * lanes + i for i in range(lanes) for n in range(parts)))
    return vectors.reinterpret(storage.stored_type, joined)


def _permuted(permute: _Permute, table: list[Expr], plane: slice, picks: Expr) -> Expr:
    """A table of several registers is looked up in each, and the right result selected."""
    padded = vectors.shuffle(
        [picks], (n % picks.lanes for n in range(max(picks.lanes, permute.lanes)))
    )
    results = []
    for piece in vectors.slices(padded, permute.lanes):
        result = None
        for place, loaded in enumerate(table):
            start, own = place * permute.entries, range(loaded.lanes)[plane]
            part = vectors.shuffle(
                [loaded], (own[n % permute.entries % len(own)] for n in range(permute.lanes))
            )
            within = build.binary(Op.AND, piece, const(piece.type, permute.entries - 1))
            at = within if len(table) > 1 else piece
            found = vectors.intrinsic(permute.name, permute.type, permute.lanes, part, at)
            before = build.binary(Op.LT, piece, const(piece.type, start))
            result = build.select(before, result, found) if result else found
        assert result is not None
        results.append(result)
    return vectors.shuffle(results, range(picks.lanes))
