"""Where each buffer lies in a block's shared memory. Dead buffers' bytes are reused."""

from collections.abc import Iterable, Mapping

from loopc.ir.algorithm import StageId
from loopc.ir.arithmetic import round_up
from loopc.ir.errors import ScheduleError
from loopc.ir.program import Block, For, Produce, Storage, children
from loopc.lowering.gpu.accesses import storage_uses
from loopc.lowering.gpu.chips import Chip
from loopc.lowering.gpu.webgpu import Form, shared_forms

ALIGNMENT = 16  # of the widest load

_Lifetimes = dict[Storage, tuple[int, int]]


class SharedMemoryError(ScheduleError):
    func: str  # the Func that takes the most


def lay_out(
    body: Block, depths: Mapping[Storage, int], stage: StageId, chip: Chip
) -> dict[Storage, range]:
    """The bytes of each storage. `depths` counts the serial loops around each allocation."""
    if not depths:
        return {}
    lifetimes: _Lifetimes = {}
    _find_lifetimes(body, depths, 0, 0, lifetimes)
    for forms in shared_forms(list(lifetimes), body) if chip.adapter else [_plain(lifetimes)]:
        spans = _first_fit(forms, lifetimes)
        if (size := max((span.stop for span in spans.values()), default=0)) <= chip.shared_limit:
            return spans
    parts = ", ".join(
        f"{s.name} takes {len(spans[s]):,} for {' × '.join(map(str, s.extents))} points"
        for s in list(spans)[:4]
    )
    largest = next(iter(spans)).name
    error = SharedMemoryError(
        f"A block of {stage} needs {size:,} bytes of shared memory, and {chip.name} allows "
        f"{chip.shared_limit:,}: {parts}. Use a smaller tile, or compute {largest} further in or "
        "at root."
    )
    error.func = largest
    raise error


def _plain(storages: Iterable[Storage]) -> dict[Storage, Form]:
    return {storage: Form(storage.bytes) for storage in storages}


def _first_fit(forms: Mapping[Storage, Form], lifetimes: _Lifetimes) -> dict[Storage, range]:
    """The largest goes first."""
    spans: dict[Storage, range] = {}
    for storage in sorted(forms, key=lambda s: -forms[s].bytes):
        (first, last), (size, kind) = lifetimes[storage], forms[storage]
        taken = [
            span
            for other, span in spans.items()
            if (lifetimes[other][0] <= last and first <= lifetimes[other][1])
            or forms[other].kind != kind
        ]
        start = 0
        for span in sorted(taken, key=lambda span: span.start):
            if start + size > span.start:
                start = max(start, round_up(span.stop, ALIGNMENT))
        spans[storage] = range(start, start + size)
    return spans


def _find_lifetimes(
    block: Block, depths: Mapping[Storage, int], depth: int, now: int, lifetimes: _Lifetimes
) -> int:
    """Time counts Produces. A buffer allocated outside a loop that uses it is live throughout."""
    for s in block:
        start = now
        if isinstance(s, Produce):
            now += 1
        else:
            now = _find_lifetimes(children(s), depths, depth + isinstance(s, For), now, lifetimes)
        for storage in dict.fromkeys(use.storage for use in storage_uses((s,))):
            if storage in depths and (
                isinstance(s, Produce) or (isinstance(s, For) and depths[storage] <= depth)
            ):
                lifetimes[storage] = min(lifetimes.get(storage, (start,))[0], start), now - 1
    return now
