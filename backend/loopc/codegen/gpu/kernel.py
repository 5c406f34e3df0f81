"""A launch with its kernel's arguments and cache key."""

from loopc.codegen.fingerprint import fingerprint
from loopc.ir.errors import HalideError
from loopc.ir.expr import walk
from loopc.ir.ops import Op
from loopc.ir.program import Block, Event, Produce, Storage, expressions, statements, written
from loopc.ir.types import Type
from loopc.lowering.gpu.accesses import storage_uses
from loopc.lowering.gpu.tasks import Launch

#: The element at a global storage's mins lies at a multiple of this.
GLOBAL_ALIGNMENT = 256


class GpuKernel:
    def __init__(self, launch: Launch) -> None:
        self.launch, self.written = launch, written(launch.body)
        #: `slots` are the global storages and the Params, in the order of the kernel's arguments.
        code, self.slots, self.events = fingerprint(Produce(launch.stages, launch.body))
        self.buffers = [slot for slot in self.slots if isinstance(slot, Storage)]
        self.parameter_types = parameter_types(launch.body)
        #: Of every space, in order of first use.
        self.storages = tuple(dict.fromkeys(use.storage for use in storage_uses(launch.body)))
        spaces = [(launch.space(s).value, launch.shared.get(s)) for s in self.storages]
        labels = [id(event.label) for event in self.events]
        #: Equal for launches that differ only in names.
        self.key = f"{code} {launch.grid} {launch.threads} {spaces} {[*map(labels.index, labels)]}"

    def event_number(self, event: Event) -> int:
        """Passes copy an Event, but keep its label and its types."""
        kind = event.label, [arg.type for arg in event.args]
        return next(
            number
            for number, own in enumerate(self.events)
            if own.label is kind[0] and [arg.type for arg in own.args] == kind[1]
        )


def refuse_events(kernel: GpuKernel) -> None:
    if kernel.events:
        raise HalideError(
            f"{kernel.launch.stage} prints, traces or has a `require`, and a GPU kernel cannot. "
            "Use compile(emulate=True), or compute that stage on the host."
        )


def parameter_types(block: Block) -> dict[str, Type]:
    nodes = walk([e for s in statements(block) for e in expressions(s)])
    return {e.value: e.type for e in nodes if e.op is Op.ARG}
