"""The memref that stands for a Storage."""

from itertools import pairwise
from typing import NamedTuple

from loopc.codegen.mlir.function import scalar_type
from loopc.ir import index
from loopc.ir.expr import Expr
from loopc.ir.layout import dense
from loopc.ir.program import Role, Storage
from loopc.ir.types import BOOL


class Memref(NamedTuple):
    """Its dimensions are outermost first. Bools are bytes, since a vector of `i1` is packed."""

    order: tuple[int, ...]  # which dimension of the storage each one is
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    element: str

    @property
    def type(self) -> str:
        packed = self.strides[::-1] == dense((), self.shape[::-1]).strides
        layout = "" if packed else f", strided<{list(self.strides)}>"
        return f"memref<{''.join(f'{n}x' for n in self.shape)}{self.element}{layout}>"

    @property
    def span(self) -> int:
        return 1 + sum(s * (n - 1) for n, s in zip(self.shape, self.strides, strict=True))

    def subscripts(self, at: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(at[d] for d in self.order)

    def offset(self, subscripts: tuple[Expr, ...]) -> Expr:
        return index.weighted(list(zip(subscripts, self.strides, strict=True)))


def memref_of(storage: Storage) -> Memref:
    """An input or output has NumPy's shape. Others follow their storage order, padding included."""
    element = "i8" if storage.type == BOOL else scalar_type(storage.type)
    extents, strides = storage.extents, storage.strides
    order = tuple(reversed(range(len(extents))))
    if storage.role in (Role.INPUT, Role.OUTPUT):
        return Memref(order, extents[::-1], tuple(map(abs, strides[::-1])), element)
    order = tuple(sorted(order, key=lambda d: (strides[d], extents[d]), reverse=True))
    inner = (strides[a] // max(strides[b], 1) for a, b in pairwise(order))
    shape = (*(extents[d] for d in order[:1]), *inner)
    return Memref(order, shape, dense((), shape[::-1]).strides[::-1], element)
