"""What the explorer's views and its search read of a Plan."""

from loopc.analysis.affine.marks import with_scopes
from loopc.analysis.iterations import IterationSpace, refused_space, scheduled_space
from loopc.analysis.nest_rows import LoopNest
from loopc.api.planned import Planned
from loopc.cost import estimate as cost
from loopc.cost.cpu import CpuModel
from loopc.cost.gpu import GpuModel
from loopc.ir.algorithm import StageId
from loopc.ir.text import show_block
from loopc.schedule.dependences import OrderError


def estimate(plan: Planned) -> CpuModel | GpuModel:
    return cost.estimate(plan._info, plan.target, plan.cores)


def lowered_text(plan: Planned) -> str:
    return show_block(plan._made.program.steps)


def scoped_loop_nest(plan: Planned) -> LoopNest:
    return with_scopes(plan.loop_nest, plan.scopes)


def iteration_space(plan: Planned, of: StageId | OrderError) -> IterationSpace | None:
    """Of an update as it is scheduled, or as a refused schedule had it. None if it never runs."""
    constant = plan._program.sizes.value_of
    if isinstance(of, OrderError):
        return refused_space(of, constant)
    return scheduled_space(plan._lowered, of, constant)


def recomputation(plan: Planned, stage: str) -> float:
    info = plan._info
    return info.recomputation({str(each): each for each in info.minimum}[stage])
