"""Gather neighbouring elements together, as one wider word for each lane.

src[3*i], src[3*i + 1] and src[3*i + 2], with a different i in each lane, are one gather of 32 bits.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from loopc.ir import build, index, vectors
from loopc.ir.expr import Expr, const, node
from loopc.ir.ops import Op
from loopc.ir.program import Storage
from loopc.ir.strides import elements_in_word
from loopc.ir.types import U16, U32, U64

_WORDS = {word.bytes: word for word in (U16, U32, U64)}


class Word(NamedTuple):
    """An element is at `place` in a word of `size` elements, whose last may be out of bounds."""

    place: int
    size: int
    overhangs: bool = False


def words_for(storage: Storage, steps: Collection[int]) -> Iterator[tuple[int, Word]]:
    """Cover the elements at these distances from one base, all of which are in bounds."""
    most = elements_in_word(storage.type.bytes)
    first, last = storage.span
    left, least, greatest = sorted(steps), min(steps), max(steps)
    if greatest - least < most - 1 and last.lo - first.hi < most - 1:
        most = 2  # the whole storage may be shorter than a word
    while left:
        own = [step for step in left if step < left[0] + most]
        left, size = left[len(own) :], 1 << (own[-1] - own[0]).bit_length()
        start = max(min(own[0], greatest + 1 - size), least)
        if len(own) > 1:
            yield from ((n, Word(n - start, size, start + size > greatest + 1)) for n in own)


def shared_words(loads: Iterable[Expr]) -> dict[Expr, Word]:
    """For scalar loads that all run in the same iterations, on memory that does not change."""
    groups: dict[tuple[Storage, Expr], dict[int, Expr]] = {}
    for e in loads:
        parts, step = index.terms(e.args[0])
        groups.setdefault((e.value, index.linear(parts, 0)), {})[step] = e
    return {
        group[step]: word
        for (storage, _), group in groups.items()
        for step, word in words_for(storage, group)
    }


def from_word(gather: Expr, word: Word) -> Expr:
    """The same values as `gather`."""
    storage, element = gather.value, gather.type
    type_, start = _WORDS[word.size * element.bytes], index.plus(gather.args[0], -word.place)
    if word.overhangs:  # at the storage's end, read from one element earlier
        within = index.minimum(start, index.plus(storage.span.hi, 1 - word.size))
        moved = build.cast(type_, index.times(index.sub(start, within), element.bits))
        moved = build.binary(Op.AND, moved, const(type_, element.bits))
        whole = build.binary(Op.SHR, node(Op.LOAD, type_, (within,), storage), moved)
    else:
        whole = node(Op.LOAD, type_, (start,), storage)
    if element.is_float or element.bytes == 4:
        parts = vectors.reinterpret(element, whole)
        return vectors.shuffle([parts], range(word.place, parts.lanes, word.size))
    return build.cast(element, build.binary(Op.SHR, whole, const(type_, word.place * element.bits)))
