"""What the operations of `_tooling` give back and raise."""

from loopc._tooling.controls.factors import Factor as Factor
from loopc._tooling.controls.factors import FactorKey as FactorKey
from loopc._tooling.controls.loops import Edit as Edit
from loopc._tooling.controls.loops import LoopControls as LoopControls
from loopc._tooling.controls.loops import Menu as Menu
from loopc._tooling.graph import GraphNode as GraphNode
from loopc._tooling.kernels import AnyKernel as AnyKernel
from loopc.analysis.affine.scopes import Scope as Scope
from loopc.analysis.iterations import Arrow as Arrow
from loopc.analysis.iterations import IterationSpace as IterationSpace
from loopc.analysis.order.record import Grid as Grid
from loopc.analysis.order.record import Order as Order
from loopc.api.cache_misses import CacheMisses as CacheMisses
from loopc.api.profile import Profile as Profile
from loopc.auto.moves import Candidate as Candidate
from loopc.cost.bottleneck import Verdict as Verdict
from loopc.interop.halide_compiler import RefusedByHalide as RefusedByHalide
from loopc.ir.algorithm import Algorithm as Algorithm
from loopc.ir.algorithm import StageId as StageId
from loopc.ir.directives import Directive as Directive
from loopc.ir.errors import RaceError as RaceError
from loopc.runtime.gpu.card import CardLostError as CardLostError
from loopc.runtime.gpu.pressure import Pressure as Pressure
from loopc.runtime.gpu.resources import Resources as Resources
from loopc.runtime.listing import StageCode as StageCode
from loopc.schedule.dependences import OrderError as OrderError
