"""Put a barrier wherever there may be a dependence between the threads of a block.

Two uses of memory conflict if they overlap and one writes. The end of a loop's body may also
conflict with the start of the next iteration. A barrier that the first iteration needs goes before
the loop, so a load that is hoisted out of the loop stays after it.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import takewhile

from loopc.ir.program import Barrier, Block, For, If, Statement, Storage
from loopc.lowering.gpu.accesses import StorageUse, storage_uses


def with_barriers(
    body: Block, shared: Mapping[Storage, range], private: Collection[Storage]
) -> Block:
    """Threads diverge only inside a Produce, so barriers go between those and never in one."""

    def uses(block: Block) -> set[StorageUse]:
        return {use for use in storage_uses(block) if use.storage not in private}

    def conflict(a: StorageUse, b: StorageUse) -> bool:
        if not (a.writes or b.writes):
            return False
        if a.storage in shared and b.storage in shared:
            own, other = shared[a.storage], shared[b.storage]
            return own.start < other.stop and other.start < own.stop
        return a.storage is b.storage

    def carries_dependence(loop: For, body: Block, last: set[StorageUse]) -> bool:
        def is_independent(use: StorageUse) -> bool:
            """Each iteration of a pure loop updates different points of its own stage."""
            own = use.stage == loop.stage and use.storage.name == loop.stage.func
            return own and (use.atomic or not loop.reduction)

        first = uses(tuple(takewhile(lambda s: not isinstance(s, Barrier), body)))
        return any(
            conflict(a, b) and not (is_independent(a) and is_independent(b))
            for a in last
            for b in first
        )

    def insert(block: Block) -> tuple[Block, set[StorageUse]]:
        """The block with its barriers, and the uses since the last of them."""
        out: list[Statement] = []
        pending: set[StorageUse] = set()
        for s in block:
            touched = uses((s,))
            if any(conflict(a, b) for a in pending for b in touched):
                out.append(Barrier())
                pending = set()
            if isinstance(s, For | If):
                body, touched = insert(s.body)
                if isinstance(s, For) and carries_dependence(s, body, touched):
                    body, touched = (*body, Barrier()), set()
                s = replace(s, body=body)
            out.append(s)
            pending |= touched
        return tuple(out), pending

    return insert(body)[0]
