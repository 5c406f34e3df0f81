"""What a trial learns of a GPU schedule without timing it."""

from collections.abc import Mapping
from typing import Any

from loopc import Kernel, _tooling

EMULATED = "Right under emulation, and free of races. With no GPU to run it on, it has no time."
#: About how many SMs a card has.
SMS = 80


def gpu_details(kernel: Kernel) -> dict[str, Any]:
    """For `Trial.details`. Occupancy is a share, of the launch that has the least."""
    shares = [launch.occupancy / launch.max_occupancy for launch in kernel.resources]
    transactions = _tooling.GpuModel(kernel.plan.survey, kernel.plan.target).global_transactions
    return {"launches": len(shares), "occupancy": min(shares, default=0), "traffic": transactions}


def as_vectors(row: Mapping[str, float]) -> dict[str, float]:
    """A stage's GPU features in the cost model's terms: a warp is a vector, and an SM a core."""
    points, blocks = row["points_computed_total"] + row["inlined_calls"], row["num_blocks"]
    lanes = 32 * row["warp_lane_utilization"] if row["num_active_warps_per_block"] else 32
    warps = points / lanes if blocks else 0
    counts = (
        f"num_{a}_mem_{b}s_per_block" for a in ("global", "shared") for b in ("load", "store")
    )
    spaces = ("global", "shared", "register")
    return {
        **row,
        "num_vectors": warps,
        "num_scalars": 0 if blocks else points,
        "vector_size": lanes,
        "native_vector_size": 32,
        "vector_loads_per_vector": sum(row[name] for name in counts) * blocks / max(warps, 1),
        "scalar_loads_per_vector": 0,
        "scalar_loads_per_scalar": 1,
        "unique_lines_read_per_realization": 0,  # the transactions have counted these
        "innermost_bytes_at_task": sum(row[f"{x}_innermost_bytes_at_task"] for x in spaces),
    }
