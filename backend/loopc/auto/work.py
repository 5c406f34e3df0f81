"""The cycles for one point of a stage that has no loops yet."""

from functools import lru_cache
from typing import NamedTuple

from loopc.auto.dag import DagLoad, DagStage
from loopc.cost.machine import Machine
from loopc.cost.prices import INSTRUCTION, access_cycles, lane_bytes, operation_cycles
from loopc.ir.ops import Op
from loopc.ir.strides import NONLINEAR
from loopc.ir.types import INDEX


class Work(NamedTuple):
    """Cycles for one point."""

    arithmetic: float  # in vectors
    loads: float  # in vectors
    scalar: float  # all of it, without vectors
    lanes: int  # that fill a register with the narrowest type

    @property
    def vector(self) -> float:
        return self.arithmetic + self.loads


def load_price(access: DagLoad, stage: DagStage, machine: Machine) -> float:
    """Cycles a point."""
    lanes = machine.vector_bytes  # enough to fill whole registers with any type
    return access_cycles(stage.lane_stride(access), access.load.type.bytes, lanes, machine) / lanes


@lru_cache(maxsize=4096)
def work(stage: DagStage, machine: Machine) -> Work:
    var = stage.vector
    arithmetic, scalar = 0.0, INSTRUCTION
    narrowest = min(type_.bytes for type_ in stage.func.function.types)
    for e, slopes in stage.slopes.items():
        if not slopes or (e.type is INDEX and NONLINEAR not in slopes.values()):
            continue  # addresses are mostly worked out once for a row
        scalar += operation_cycles(e, 1, machine) + INSTRUCTION * (e.op is Op.LOAD)
        if var in slopes or stage.rvars:
            arithmetic += operation_cycles(e, machine.vector_bytes, machine) / machine.vector_bytes
            narrowest = min(narrowest, lane_bytes(e))
    loads = sum(load_price(access, stage, machine) for access in stage.accesses)
    store = INSTRUCTION * stage.func.point_bytes / machine.vector_bytes
    return Work(arithmetic + store, loads, scalar, max(machine.vector_bytes // narrowest, 1))
