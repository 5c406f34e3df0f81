"""The operations that looplab needs beyond loopc's public names. None is promised to users.

`loopc._tooling.types` names what they give back and raise.
"""

from loopc._tooling.controls.stage import Controls
from loopc._tooling.graph import stage_graph
from loopc._tooling.host import gpu_options, this_host
from loopc._tooling.kernels import rank, stage_shares
from loopc._tooling.order import evaluation_order
from loopc._tooling.pipeline import BoundPipeline, algorithm_of, estimated_sizes
from loopc._tooling.plans import (
    estimate,
    iteration_space,
    lowered_text,
    recomputation,
    scoped_loop_nest,
)
from loopc.api.generators import generated
from loopc.api.kernel import stage_code
from loopc.ir.files import write_file
from loopc.runtime.memory import poisoned
from loopc.runtime.quiet import compiling

__all__ = [
    "BoundPipeline",
    "Controls",
    "algorithm_of",
    "compiling",
    "estimate",
    "estimated_sizes",
    "evaluation_order",
    "generated",
    "gpu_options",
    "iteration_space",
    "lowered_text",
    "poisoned",
    "rank",
    "recomputation",
    "scoped_loop_nest",
    "stage_code",
    "stage_graph",
    "stage_shares",
    "this_host",
    "write_file",
]
