"""What each kind of work costs on a CPU, in cycles, for rules that rank only wide differences."""

import math

from loopc.cost.machine import Machine
from loopc.ir.expr import Expr
from loopc.ir.ops import MATHS_INSTRUCTIONS, Op
from loopc.ir.strides import SHUFFLED_STRIDE
from loopc.ir.types import BOOL, F64, INDEX

INSTRUCTION = 0.4  # two or three start in each cycle
GATHER = 1.0  # to load or store one lane by itself
LATENCY = 8  # before a value that was stored can be updated again
LOOP = 12  # to enter an inner loop and leave it
PRODUCTION = 30  # to work out the bounds of one
NEW_ROW = 120  # before the prefetcher has caught up with a new row of a large buffer
TASK = 400  # to start one
HEAP_ALLOCATION = 400
FORK = 12_000  # to wake the other cores and wait for them

_SQUARE_ROOT = 12  # in instructions


def lane_bytes(e: Expr) -> int:
    """How much of a register each lane of a node takes."""
    return 4 if e.type is INDEX else (e.args[0] if e.type == BOOL and e.args else e).type.bytes


def registers(lanes: int, size: int, machine: Machine) -> int:
    return math.ceil(lanes * size / machine.vector_bytes)


def operation_cycles(e: Expr, lanes: int, machine: Machine) -> float:
    """Of one node, without its operands, for a whole vector."""
    if e.op is Op.MATH and e.value in MATHS_INSTRUCTIONS:
        count = MATHS_INSTRUCTIONS[e.value][e.type == F64]
    elif e.op is Op.MATH:
        count = _SQUARE_ROOT if e.value == "sqrt" else 1
    elif e.op in (Op.DIV, Op.MOD):
        count = 10 if e.type.is_float else 3 if e.args[1].op is Op.CONST else 40
    else:
        count = e.op.is_foldable or e.op is Op.LINEAR
    return INSTRUCTION * count * registers(lanes, lane_bytes(e), machine)


def access_cycles(stride: float, size: int, lanes: int, machine: Machine) -> float:
    """To load or store a vector whose elements, of `size` bytes, lie `stride` elements apart."""
    if stride > SHUFFLED_STRIDE:
        return GATHER * lanes
    shuffles = 1 if stride in (0, 1) else 1.5 * max(stride, 1.5)
    return INSTRUCTION * registers(lanes, size, machine) * shuffles


def cycles_per_byte(working_set: float, machine: Machine) -> float:
    """To move data that is used again once `working_set` bytes have gone by."""
    if working_set <= machine.l1 / 2:  # inputs and outputs pass through it too
        return 0.01
    if working_set <= machine.l2:
        return 0.015 + 0.02 * working_set / machine.l2
    return min(0.035 * working_set / machine.l2, 0.2)
