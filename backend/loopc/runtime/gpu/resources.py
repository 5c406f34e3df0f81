"""What a compiled kernel uses, as AMD's assembly states it or as NVIDIA's ptxas reports it."""

import functools
import importlib.util
import math
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from loopc.ir.errors import HalideError
from loopc.ir.text import size_text
from loopc.lowering.gpu.chips import Chip
from loopc.lowering.gpu.tasks import Launch, Shape
from loopc.runtime.gpu.pressure import Pressure, pressure_of
from loopc.runtime.quiet import compiling


@dataclass(frozen=True)
class Resources:
    """One launch. Registers and scratch are for each thread, and shared memory for each block.

    `occupancy` counts resident waves for each SIMD on AMD, and warps for each SM on NVIDIA.
    Without ptxas, NVIDIA's registers, scratch and spills are None and occupancy leaves them out.
    WebGPU reports none of those, and so has no occupancy either.
    """

    stage: str
    grid: Shape
    threads: Shape
    registers: int | None  # on AMD, VGPRs and AGPRs together
    scalar_registers: int | None  # AMD's SGPRs, for each wave
    shared_bytes: int
    scratch_bytes: int | None
    spilled_bytes: int | None  # written to scratch for lack of registers
    occupancy: int | None
    limited_by: str | None  # "registers", "scalar registers", "shared memory" or "block size"
    chip: Chip = field(repr=False)
    assembly: str = field(repr=False)

    @property
    def max_occupancy(self) -> int:
        return self.chip.max_waves

    @property
    def pressure(self) -> Pressure | None:
        """The live registers along an AMD kernel. PTX has no real registers to count."""
        return pressure_of(self.assembly) if self.chip.vendor == "amd" else None

    def __str__(self) -> str:
        name = "VGPRs" if self.chip.vendor == "amd" else "registers"
        parts = [f"{self.registers} {name}"] if self.registers is not None else []
        parts += [f"{self.scalar_registers} SGPRs"] if self.scalar_registers is not None else []
        parts += [f"{size_text(self.shared_bytes)} shared"] if self.shared_bytes else []
        parts += [f"{size_text(self.scratch_bytes)} of scratch"] if self.scratch_bytes else []
        if self.occupancy is None:
            parts.append(f"{math.prod(self.threads)} threads a block")
        else:
            parts.append(f"{self.occupancy} of {self.max_occupancy} {self.chip.wave_name}")
        parts += [f"limited by {self.limited_by}"] if self.limited_by else []
        return f"{self.stage}: {', '.join(parts)}"


@functools.cache
def find_ptxas() -> str | None:
    """The one that the `cuda` extra installs, or else the CUDA toolkit's."""
    spec = importlib.util.find_spec("nvidia")
    roots = spec.submodule_search_locations if spec else None
    folders = [str(Path(root, kit, "bin")) for kit in ("cuda_nvcc", "cu13") for root in roots or ()]
    return shutil.which("ptxas", path=os.pathsep.join([*folders, *os.get_exec_path()]))


@functools.cache
def _nearest_chip(ptxas: str, chip: str) -> str | None:
    """The oldest chip that this ptxas has and that runs `chip`'s PTX: CUDA 13's begin at sm_75."""
    usage = subprocess.run([ptxas, "--help"], capture_output=True, text=True).stdout
    known = map(int, re.findall(r"'sm_(\d+)'", usage))
    number = min((n for n in known if n >= int(chip.removeprefix("sm_"))), default=None)
    return None if number is None else f"sm_{number}"


@functools.lru_cache(maxsize=256)
def ptxas_report(ptx: str, chip: str) -> str:
    """Assemble a listing. The report is empty with no ptxas, or one older than the chip."""
    if (ptxas := find_ptxas()) is None or (nearest := _nearest_chip(ptxas, chip)) is None:
        return ""
    command = [ptxas, "--verbose", f"--gpu-name={nearest}", f"--output-file={os.devnull}", "-"]
    with compiling():
        done = subprocess.run(command, input=ptx, capture_output=True, text=True)
    if done.returncode:
        raise HalideError(f"{ptxas} could not assemble for {chip}:\n{done.stderr.strip()[-600:]}")
    return done.stdout + done.stderr


def _number(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return int(found[1]) if found else None


def resources_of(launch: Launch, chip: Chip, assembly: str) -> Resources:
    shape = str(launch.stage), launch.grid, launch.threads
    if chip.adapter:
        return Resources(
            *shape, None, None, launch.shared_bytes, None, None, None, None, chip, assembly
        )
    scalars = stated = None
    if chip.vendor == "nvidia":
        report, shared = ptxas_report(assembly, chip.name), launch.shared_bytes
        registers = _number(r"Used (\d+) registers", report)
        scratch = _number(r"(\d+) bytes stack frame", report)
        spilled = _number(r"(\d+) bytes spill stores", report)
    else:
        registers = _number(r"; TotalNumVgprs: (\d+)", assembly)
        registers = _number(r"; NumVgprs: (\d+)", assembly) if registers is None else registers
        scalars = _number(r"; TotalNumSgprs: (\d+)", assembly)
        shared = _number(r"; LDSByteSize: (\d+)", assembly) or 0
        scratch = _number(r"; ScratchSize: (\d+)", assembly)
        spilled = 4 * (_number(r"\.vgpr_spill_count: +(\d+)", assembly) or 0)
        stated = _number(r"; Occupancy: (\d+)", assembly)
    ceilings = chip.ceilings(launch.block_size, shared, registers)
    tightest = min(ceilings, key=ceilings.__getitem__)
    occupancy = ceilings[tightest] if stated is None else stated
    if occupancy < ceilings[tightest]:
        tightest = "scalar registers"
    limit = tightest if occupancy < chip.max_waves else None
    memory = shared, scratch, spilled
    return Resources(*shape, registers, scalars, *memory, occupancy, limit, chip, assembly)
