"""Run one program's steps: find room for its ROOT storages, fill a frame, and hand it a script.

`loopc_run` follows the script as it does for the JIT. A frame's values start with native/
library.ll's %Call.
"""

from loopc.aot import abi, runtime
from loopc.aot.call import MESSAGE, NULL, CallWriter
from loopc.aot.constants import data
from loopc.aot.events import event_handler
from loopc.aot.images import memory_image
from loopc.aot.linking import include
from loopc.aot.machines import attributes
from loopc.codegen.cpu import Unit, unit
from loopc.codegen.fingerprint import Slot
from loopc.codegen.llvm.function import Module, Value, constant
from loopc.ir import index
from loopc.ir.expr import Expr
from loopc.ir.layout import Layout
from loopc.ir.ops import Op
from loopc.ir.program import Allocate, Program, Role, Storage, statements
from loopc.ir.snapshot import Binding
from loopc.ir.target import Target
from loopc.runtime import memory

_FRAME_HEAD = 5  # the cells of native.ll's %Frame
_USER_CONTEXT, _MESSAGE, _STATUS = range(3)  # those of %Call


def run_steps(w: CallWriter, program: Program, target: Target) -> Value:
    """Gives the call's status."""
    f, units = w.f, [unit(step, target) for step in program.steps]
    offsets, size = _arena_layout(units)
    arena = NULL
    if offsets:
        arena = f.effect("ptr", f.call_text("ptr", runtime.symbol("borrow"), w.value(size)))
        w.require(
            f.compare("icmp ne", arena, NULL),
            abi.Error.OUT_OF_MEMORY,
            *("Out of memory: the Funcs that are computed at root need ", size, " bytes. "),
            "Compute some inside a loop of their consumers, or ask for a smaller output.",
        )

    def value_of(slot: Slot) -> Value:
        if not isinstance(slot, Storage):
            value = w.scalar(slot) if isinstance(slot, str) else w.symbols[slot]
            return f.convert("zext", value, "i8") if value.type == "i1" else value
        if slot.role is Role.ROOT:
            return f.offset(arena, "i8", w.value(offsets[slot]))
        if slot.name in w.library.embedded:
            return _embedded(f.module, slot, w.library.embedded[slot.name])
        return w.field(w.library.argument(slot.name, slot.element), "ptr", abi.HOST)

    values = [w.user_context(), MESSAGE, constant("i32", 0)]
    places: dict[Slot, int] = {}
    words: list[str] = []
    starts: list[int] = []
    for step in units:
        context = _USER_CONTEXT  # any cell will do for a step that has no events
        if step.events:
            context = len(values)
            values.append(event_handler(f.module, w.library.name, step.events))
        for slot in step.slots:
            if slot not in places:
                places[slot] = len(values)
                values.append(value_of(slot))
        starts.append(len(words))
        words.append(f"ptrtoint ({_function(f.module, step)} to i64)")
        words += map(str, (1 + len(step.slots), context, *map(places.get, step.slots)))

    script = _script(f.module, words)
    frame = f.at_entry("ptr", f"alloca [{_FRAME_HEAD + len(values)} x i64]")
    cells = f.at_entry("ptr", f"alloca [{1 + max((len(u.slots) for u in units), default=0)} x i64]")
    pointers = [
        f.offset(frame, "i64", constant("i64", _FRAME_HEAD + n)) for n in range(len(values))
    ]
    for value, pointer in zip(values, pointers, strict=True):
        f.store(value, pointer, 8, frame)
    failed = f.effect("ptr", f.call_text("ptr", runtime.symbol("launch"), frame, script, cells))
    if offsets:
        f.call(runtime.symbol("give_back"), arena)
    for step, start in zip(units, starts, strict=True):
        made = (s.storages[0].name for s in statements((step.step,)) if isinstance(s, Allocate))
        if names := ", ".join(dict.fromkeys(made)):
            w.require(
                f.compare("icmp ne", failed, f.offset(script, "i64", constant("i64", start))),
                abi.Error.OUT_OF_MEMORY,
                f"Out of memory for {names}, in the loops of {step.step.stages[0]}.",
            )
    return f.load("i32", pointers[_STATUS], 8, frame)


def _function(module: Module, step: Unit) -> Value:
    """Steps that differ only in names share their code, as in the JIT."""
    prefix = f"step.{step.key[:16]}.{step.target}".replace("-", "_")
    if prefix not in module.declarations:
        module.declarations[prefix] = ""
        include(module, step.llvm_ir(), prefix, runtime.entry_points(), attributes(step.target))
    return Value("ptr", f"@{prefix}.run")


def _script(module: Module, words: list[str]) -> Value:
    name = f"script.{len(module.functions)}"
    array = f"[{len(words) + 1} x i64] [{''.join(f'i64 {word}, ' for word in words)}i64 0]"
    module.declarations[name] = f"@{name} = private constant {array}"
    return Value("ptr", f"@{name}")


def _embedded(module: Module, storage: Storage, binding: Binding) -> Value:
    layout = Layout(binding.mins, storage.extents, storage.strides)
    content, start = memory_image(binding.array, storage.type, layout)
    return Value("ptr", f"getelementptr (i8, {data(module, content, 64)}, i64 {start})")


def _arena_layout(units: list[Unit]) -> tuple[dict[Storage, Expr], Expr]:
    """The byte offset of each ROOT storage, and the arena's size."""
    spans = memory.lifetimes([step.slots for step in units])
    if all(storage.element_count.op is Op.CONST for storage in spans):
        packed, total = memory.pack(spans)
        return {storage: index.number(at) for storage, at in packed.items()}, index.number(total)
    # Sizes cannot be compared yet, so storages that are never alive together share a whole block.
    blocks: list[list[Storage]] = []
    for storage, (first, _) in spans.items():
        block = next((block for block in blocks if spans[block[-1]][1] < first), None)
        if block is None:
            blocks.append([storage])
        else:
            block.append(storage)
    offsets, end = {}, index.ZERO
    for block in blocks:
        largest = index.ZERO
        for storage in block:
            offsets[storage] = end
            largest = index.maximum(largest, index.times(storage.element_count, storage.type.bytes))
        # The odd cache lines keep equal indices of neighbours out of one cache set.
        end = index.weighted([(end, 1), (index.div(index.plus(largest, 4095), 4096), 4096)], 320)
    return offsets, end
