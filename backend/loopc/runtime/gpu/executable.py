"""A Program for a GPU target: its launches, the host's work, and the copies between them."""

import ctypes
import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from loopc.codegen.fingerprint import fingerprint
from loopc.codegen.gpu.kernel import GpuKernel, parameter_types
from loopc.codegen.wgsl.shader import Shader, shader_of
from loopc.ir.adapter import adapter, why_no_adapter
from loopc.ir.algorithm import Algorithm, Input, Parameter, StageId
from loopc.ir.errors import HalideError
from loopc.ir.expr import Expr, evaluate
from loopc.ir.ops import Op
from loopc.ir.program import Produce, Program, Role, Storage, Store, statements, written
from loopc.ir.rewriting import Rewriter
from loopc.ir.target import Gpu, Target, TargetFeature
from loopc.ir.types import U64
from loopc.lowering.gpu.chips import chip_of
from loopc.lowering.gpu.host import device_program
from loopc.lowering.gpu.tasks import HostIf, HostLoop, Launch, Task
from loopc.runtime.events import Handler, cell_format, report, requirements_only
from loopc.runtime.executable import Executable, array_arguments
from loopc.runtime.gpu.assembler import assemble, kernel_ir
from loopc.runtime.gpu.card import EMULATE, LoadedKernels, card_name
from loopc.runtime.gpu.emulator import EmulatedKernels, Emulator
from loopc.runtime.gpu.mirrors import DEVICE, HOST, Device, Mirrors
from loopc.runtime.gpu.queue import LoadedShaders
from loopc.runtime.gpu.resources import Resources, resources_of
from loopc.runtime.listing import Line, StageCode
from loopc.runtime.quiet import Checkpoint, carry_on

Arguments = Sequence[int | float]


def device_name(gpu: Gpu) -> str | None:
    """What its kernels would run on here, if anything."""
    if gpu.vendor == "webgpu":
        return None if why_no_adapter() else str(adapter())
    return card_name() if gpu.vendor == "nvidia" else None


class _HostWork:
    """What the CPU does between launches. `executable` takes `storages`, then `parameters`."""

    def __init__(
        self, step: Produce, whole: Program, target: Target, cores: int, checkpoint: Checkpoint
    ) -> None:
        self.storages = [slot for slot in fingerprint(step).slots if isinstance(slot, Storage)]
        self.written = written(step.body)
        self.parameters = parameter_types(step.body)
        rewriter, arrays = Rewriter(), {}
        for number, storage in enumerate(self.storages):
            role = Role.OUTPUT if storage in self.written else Role.INPUT
            passed = replace(storage, name=f"{number} {storage.name}", element=0, role=role)
            rewriter.storages[storage] = passed, tuple
            arrays[passed.name] = Input(passed.name, passed.type, ())
        values = {name: Parameter(name, type_) for name, type_ in self.parameters.items()}
        steps = (Produce(step.stages, rewriter.block(step.body)),)
        program = Program(steps, (), Algorithm({}, (), arrays, values), whole.sizes, whole.fixed)
        self.executable = Executable(program, target, cores, checkpoint)


class GpuExecutable:
    """`run` takes what a CPU Executable's does. No card is looked for until it is called."""

    def __init__(
        self,
        program: Program,
        target: Target,
        cores: int,
        checkpoint: Checkpoint = carry_on,
        *,
        emulate: bool,
    ) -> None:
        assert target.gpu is not None
        self.program, self.target, self.chip = program, target, chip_of(target.gpu)
        self.device_program = device_program(program, target)
        self.kernels = [GpuKernel(launch) for launch in self.device_program.launches]
        self.numbers = {kernel.launch: number for number, kernel in enumerate(self.kernels)}
        self.formats = [
            "=" + cell_format(k.parameter_types[s] if isinstance(s, str) else U64 for s in k.slots)
            for k in self.kernels
        ]
        self.host_work = {
            task: _HostWork(task, program, target, cores, checkpoint)
            for task in self.device_program.work
            if isinstance(task, Produce)
        }
        self.emulate = emulate
        self._emulated: EmulatedKernels | None = None
        if self.kernels and not emulate:
            self._listings = self._compiled(checkpoint)
        elif not target._missing_here():
            self._emulated = EmulatedKernels(self.kernels, target, checkpoint)

    @cached_property
    def _listings(self) -> list[str]:
        return self._compiled(carry_on)

    def _compiled(self, checkpoint: Checkpoint) -> list[str]:
        if self.chip.adapter:
            return [shader.text for shader in self._shaders]
        return assemble(self.kernels, self.chip, self.target, checkpoint)

    @cached_property
    def _shaders(self) -> list[Shader]:
        """Lowering keeps no trace of where `strict_float` was, so it holds for all or for none."""
        assert self.chip.adapter is not None
        definitions = (d for f in self.program.algorithm.functions.values() for d in f.definitions)
        strict = self.target.has_feature(TargetFeature.StrictFloat) or any(
            e.op is Op.STRICT for definition in definitions for e in definition.nodes
        )
        written = self.device_program.written
        return [shader_of(k, written, self.chip.adapter, strict=strict) for k in self.kernels]

    @cached_property
    def _loaded(self) -> LoadedKernels | LoadedShaders:
        if self.chip.adapter:
            return LoadedShaders(self.kernels, self._shaders, self.device_program.written)
        if self.chip.vendor != "nvidia":
            raise HalideError(f"loopc compiles for AMD GPUs but does not launch on them. {EMULATE}")
        return LoadedKernels(self.kernels, self._listings)

    def _device(self) -> AbstractContextManager[Device]:
        if missing := self.target._missing_here():
            raise HalideError(
                f"This machine cannot be the host of {self.target}: it lacks {', '.join(missing)}. "
                'Use a target such as "host-cuda".'
            )
        return nullcontext(Emulator(self._emulated)) if self._emulated else self._loaded.use()

    def run(self, arguments: Arguments, repeats: int = 1, on_event: Handler = report) -> None:
        with self._device() as device:
            interpreter = _Interpreter(self, device, arguments, on_event)
            interpreter.repeat(repeats)
            interpreter.download_outputs()

    @contextmanager
    def timed(self, arguments: Arguments) -> Iterator[Callable[[int], float | None]]:
        """A function that runs so many times, and gives the card's seconds if it used one.

        The inputs are on the card before the clock starts, and the outputs stay there.
        """
        if self.emulate and self.kernels:
            raise HalideError(
                "An emulated kernel has no time worth knowing: it runs one thread at a time and "
                "checks each access. Compare Kernel.resources and Plan.features, or use a card."
            )
        if not self.kernels:
            with self._device() as device:
                yield _Interpreter(self, device, arguments, requirements_only).repeat
            return
        with self._loaded.use() as card:
            interpreter = _Interpreter(self, card, arguments, requirements_only)
            interpreter.repeat(1)
            card.finish()
            yield lambda repeats: card.seconds(lambda: interpreter.repeat(repeats))

    @property
    def timing_note(self) -> str:
        """What must be said beside its times, once it has been timed."""
        return self._loaded.note if self.kernels and isinstance(self._loaded, LoadedShaders) else ""

    @cached_property
    def resources(self) -> list[Resources]:
        pairs = zip(self.kernels, self._listings, strict=True)
        return [resources_of(kernel.launch, self.chip, listing) for kernel, listing in pairs]

    def _launch_text(self, launch: Launch, comment: str, texts: Sequence[str]) -> str:
        text, title = texts[self.numbers[launch]], f"{comment} {launch}\n"
        return title + text.removeprefix(title)

    def _listing(self, comment: str, texts: Sequence[str], kind: str) -> str:
        parts = []
        for task in self.device_program.work:
            if isinstance(task, Launch):
                parts.append(self._launch_text(task, comment, texts))
            else:
                parts.append(getattr(self.host_work[task].executable, kind))
        return "\n".join(parts)

    @cached_property
    def llvm_ir(self) -> str:
        texts = [
            "; This launch is WGSL, and has no LLVM IR.\n"
            if self.chip.adapter
            else kernel_ir(kernel, self.chip, self.target)
            for kernel in self.kernels
        ]
        return self._listing(";", texts, "llvm_ir")

    @cached_property
    def assembly(self) -> str:
        """The GPU's, even under emulation."""
        return self._listing(self._comment, self._listings, "assembly")

    @property
    def _comment(self) -> str:
        return ";" if self.chip.vendor == "amd" else "//"

    def code_of(self, stages: Collection[StageId]) -> StageCode:
        """Each launch that computes one of them is given whole, with no hot loop."""
        lines: list[Line] = []
        for task in self.device_program.work:
            body = task.body if isinstance(task, Launch) else (task,)
            if not any(isinstance(s, Store) and s.stage in stages for s in statements(body)):
                continue
            if isinstance(task, Launch):
                lines += map(
                    Line, self._launch_text(task, self._comment, self._listings).split("\n")
                )
            else:
                lines += self.host_work[task].executable.code_of(stages).lines
        return StageCode(tuple(lines))


class _Interpreter:
    """Goes through the tasks for one set of arguments."""

    def __init__(
        self, owner: GpuExecutable, device: Device, arguments: Arguments, on_event: Handler
    ) -> None:
        self.owner, self.device, self.on_event = owner, device, on_event
        algorithm, storages = owner.program.algorithm, owner.program.storages
        names = array_arguments(algorithm)
        addresses = dict(zip(names, map(int, arguments), strict=False))
        arrays = {s: addresses[s.name, s.element] for s in storages if s.role is not Role.ROOT}
        read = {
            s
            for s in arrays
            if s.role is Role.INPUT or algorithm.functions[s.name].starts_undefined
        }
        self.mirrors = Mirrors(device, arrays, read)
        self.values = dict(zip(algorithm.parameters, arguments[len(names) :], strict=True))

    def repeat(self, repeats: int) -> None:
        for _ in range(repeats):
            self.mirrors.forget_results()
            self._do(self.owner.device_program.tasks)

    def download_outputs(self) -> None:
        self.device.finish()
        for storage in self.owner.program.storages:
            if storage.role is Role.OUTPUT:
                self.mirrors.address(storage, HOST)

    def _do(self, tasks: tuple[Task, ...]) -> None:
        for task in tasks:
            match task:
                case Launch():
                    self._launch(self.owner.numbers[task])
                case Produce():
                    self._work(self.owner.host_work[task])
                case HostIf():
                    self._do(task.body if self._value(task.condition) else ())
                case HostLoop():
                    start = self._value(task.min)
                    for iteration in range(start, start + self._value(task.extent)):
                        self.values[task.counter] = iteration
                        self._do(task.body)

    def _launch(self, number: int) -> None:
        kernel = self.owner.kernels[number]
        cells = [
            self.values[str(slot)]
            if not isinstance(slot, Storage)
            else self.mirrors.address(slot, DEVICE, writes=slot in kernel.written)
            for slot in kernel.slots
        ]
        self.device.launch(number, struct.pack(self.owner.formats[number], *cells), self.on_event)

    def _work(self, work: _HostWork) -> None:
        addresses = [self.mirrors.address(s, HOST, writes=s in work.written) for s in work.storages]
        values = [self.values[name] for name in work.parameters]
        self.device.on_host(lambda: work.executable.run([*addresses, *values], 1, self.on_event))

    def _value(self, e: Expr) -> Any:
        return evaluate(
            e, lambda leaf: self._read(leaf) if leaf.op is Op.LOAD else self.values[leaf.value]
        )

    def _read(self, load: Expr) -> Any:
        """A bound may depend on a point of an input."""
        storage: Storage = load.value
        sides = zip(load.args, storage.mins, storage.strides, strict=True)
        offset = sum((self._value(at) - low.value) * stride for at, low, stride in sides)
        address = self.mirrors.address(storage, HOST) + offset * storage.type.bytes
        data = ctypes.string_at(address, storage.type.bytes)
        return np.frombuffer(data, storage.type.dtype).item()
