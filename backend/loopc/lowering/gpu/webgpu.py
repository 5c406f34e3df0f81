"""What a WebGPU adapter must have to run a program: types, bindings and room in each buffer.

WGSL cannot store fewer than 32 bits. So each 8-bit or 16-bit value that a kernel writes takes a
word of its own. Buffers that kernels only read stay packed, and so does shared memory that would
not fit otherwise.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from loopc.ir import index
from loopc.ir.adapter import INT64_ATOMICS, Adapter
from loopc.ir.directives import LoopKind
from loopc.ir.errors import ScheduleError
from loopc.ir.expr import Expr, walk
from loopc.ir.program import Block, For, Storage, Store, children, statements
from loopc.ir.text import size_text
from loopc.ir.types import F64, I64, U64, Type
from loopc.lowering.gpu.accesses import accessed_points, storage_uses
from loopc.lowering.gpu.coordinates import Coordinates
from loopc.lowering.gpu.tasks import DeviceProgram, Launch, Space

WORD_BYTES = 4
#: The blocks along each axis of a dispatch, on every adapter. A longer grid is folded.
MAX_GRID = 65535
_MAX_BLOCKS = 2**31 - 1
_MAX_PRIVATE_BYTES = 8192  # of a function's variables, as WGSL promises


def unpacked_bytes(storage: Storage) -> int:
    return storage.bytes // storage.type.bytes * max(storage.type.bytes, WORD_BYTES)


def buffer_bytes(storage: Storage, written: Collection[Storage]) -> int:
    return unpacked_bytes(storage) if storage in written else storage.bytes


def atomic_storages(block: Block) -> set[Storage]:
    return {s.storages[0] for s in statements(block) if isinstance(s, Store) and s.atomic}


class Form(NamedTuple):
    """How a storage is kept in shared memory. Only those of one kind can reuse each other's."""

    bytes: int
    kind: object = None


def shared_forms(storages: list[Storage], body: Block) -> Iterator[dict[Storage, Form]]:
    """First with a word for each narrow value, and then packed, which takes atomics to write.

    In WGSL, storages that overlap are one array, so its elements must suit them all.
    """
    atomic = atomic_storages(body)
    forms = {s: Form(unpacked_bytes(s), (s.type.bytes > WORD_BYTES, s in atomic)) for s in storages}
    yield forms
    narrow = (s for s in storages if s.bytes < forms[s].bytes and s not in atomic)
    yield forms | {s: Form(s.bytes, "packed") for s in narrow}


def beyond(adapter: Adapter, roots: Iterable[Expr]) -> Expr | None:
    """A node whose type the adapter lacks."""
    lacking = {type_ for type_ in (I64, U64, F64) if adapter.lacks(type_)}
    return next((e for e in walk(roots) if e.type in lacking), None) if lacking else None


def has_atomics(adapter: Adapter, type_: Type) -> bool:
    return type_.bits < 64 or INT64_ATOMICS in adapter.features


def check_program(program: DeviceProgram, adapter: Adapter) -> None:
    for launch in program.launches:
        _check_types(launch, adapter)
        _check_buffers(launch, program.written, adapter)
        _check_private(launch, adapter)
        if launch.blocks > _MAX_BLOCKS:
            raise ScheduleError(
                f"{launch.stage} would launch {launch.blocks:,} blocks, and the limit is "
                f"{_MAX_BLOCKS:,}. Use larger tiles."
            )


def _check_types(launch: Launch, adapter: Adapter) -> None:
    coordinates = Coordinates(launch.body)
    for s in statements(launch.body):
        stage = s.stage if isinstance(s, Store) else launch.stage
        if found := beyond(adapter, coordinates.of(s)):
            feature = min(adapter.lacks(found.type))
            why = ", or has a coordinate that may need it" * (found.type == I64)
            raise ScheduleError(
                f"{stage} computes in {found.type}{why}, and {adapter.name} lacks that "
                f"({feature}). Use 32-bit types, or compute {stage.func} on the host, at root "
                "with no GPU loops."
            )
        if isinstance(s, Store) and s.atomic and not has_atomics(adapter, s.storages[0].type):
            raise ScheduleError(
                f"{stage}.atomic(): {adapter.name} has no 64-bit atomics ({INT64_ATOMICS}). "
                "Use a 32-bit type, or rfactor."
            )


def _check_private(launch: Launch, adapter: Adapter) -> None:
    arrays = _indexed_at_run_time(launch.body, 0)
    for storages, most, kind in (
        (launch.private, _MAX_PRIVATE_BYTES, "of its own"),
        ([s for s in launch.private if s in arrays], adapter.array_bytes, "in arrays of its own"),
    ):
        if most is not None and (size := sum(map(unpacked_bytes, storages))) > most:
            largest = max(storages, key=unpacked_bytes).name
            raise ScheduleError(
                f"Each thread of {launch.stage} needs {size:,} bytes {kind}, most of all for "
                f"{largest}, and {adapter.name} allows {most:,}. Compute {largest} further in, "
                "at the innermost block loop, or at root."
            )


def _indexed_at_run_time(block: Block, unrolled: int) -> set[Storage]:
    """`unrolled` has the bit of each unrolled loop around the block."""
    found = set()
    for s in block:
        found |= {x for x, at in accessed_points(s) if any(e.uses & ~unrolled for e in at)}
        bit = index.loop_bit(s.depth) if isinstance(s, For) and s.kind is LoopKind.UNROLLED else 0
        found |= _indexed_at_run_time(children(s), unrolled | bit)
    return found


def _check_buffers(launch: Launch, written: Collection[Storage], adapter: Adapter) -> None:
    used = dict.fromkeys(use.storage for use in storage_uses(launch.body))
    buffers = [storage for storage in used if launch.space(storage) is Space.GLOBAL]
    if len(buffers) > adapter.buffers:
        names = ", ".join(dict.fromkeys(storage.name for storage in buffers))
        raise ScheduleError(
            f"The kernel of {launch.stage} uses {len(buffers)} buffers, and {adapter.name} allows "
            f"{adapter.buffers}: {names}. Compute a Func that reads some of them at root, or "
            "put several inputs in one array."
        )
    for storage in buffers:
        if (size := buffer_bytes(storage, written)) > adapter.buffer_bytes:
            why = f", at {WORD_BYTES} bytes a value" * (size > storage.bytes)
            raise ScheduleError(
                f"{storage.name} takes {size_text(size)} on the GPU{why}, and {adapter.name} "
                f"allows {size_text(adapter.buffer_bytes)} in one buffer. Use smaller sizes, or "
                "compute a Func inside its consumer's blocks."
            )
