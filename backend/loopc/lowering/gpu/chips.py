"""What each GPU offers, and how many waves of a kernel it can keep resident.

A wave is what NVIDIA calls a warp. Occupancy counts them for each SM there, and for each SIMD on
AMD, as each maker's tools do. WebGPU gives an adapter's limits but nothing of its cores, so for
features and advice its chip has those of a typical laptop's GPU.
"""

import functools
from dataclasses import dataclass
from typing import Literal

from loopc.ir.adapter import Adapter, adapter
from loopc.ir.arithmetic import round_up
from loopc.ir.errors import HalideError
from loopc.ir.target import Gpu

MAX_THREADS = 1024
MAX_PRIVATE_BYTES = 64 << 10
_SIMDS = 4  # in an SM, in a compute unit, and in RDNA's pair of them


@dataclass(frozen=True)
class Chip:
    name: str
    vendor: Literal["nvidia", "amd", "webgpu"]
    units: int  # SMs or compute units, on a typical card
    lanes: int
    max_waves: int
    max_blocks: int  # on one SM or compute unit
    shared_pool: int  # bytes on one SM or compute unit
    register_file: int  # for each lane of one SIMD
    register_step: int  # a thread's registers are granted in multiples of this
    shared_reserve: int = 0  # bytes that the driver takes for each block
    shared_step: int = 1  # the granularity of shared memory, which LLVM ignores on AMD
    adapter: Adapter | None = None

    @property
    def max_threads(self) -> int:
        return self.adapter.threads if self.adapter else MAX_THREADS

    @property
    def max_block(self) -> tuple[int, int, int]:
        """The threads along each axis."""
        return self.adapter.block if self.adapter else (MAX_THREADS, MAX_THREADS, 64)

    @property
    def shared_limit(self) -> int:
        """The bytes that one block may declare."""
        if self.adapter:
            return self.adapter.shared_bytes
        return 48 << 10 if self.vendor == "nvidia" else 64 << 10

    @property
    def wave_name(self) -> str:
        return "warps per SM" if self.vendor == "nvidia" else "waves per SIMD"

    @property
    def waves_in_unit(self) -> int:
        return self.max_waves * _SIMDS // self._simds_counted

    def waves_by_registers(self, registers: int) -> int:
        granted = round_up(max(registers, 1), self.register_step)
        return min(self.register_file // granted * self._simds_counted, self.max_waves)

    def register_steps(self) -> dict[int, int]:
        """For each occupancy, the most registers that a thread may use."""
        counts = range(self.register_step, min(self.register_file, 512) + 1, self.register_step)
        most = 512 if self.register_file == 512 and self.vendor == "amd" else 256
        return {self.waves_by_registers(count): count for count in counts if count <= most}

    def ceilings(self, threads: int, shared_bytes: int, registers: int | None) -> dict[str, int]:
        """The occupancy that each resource alone would allow. Only whole blocks are resident."""
        waves, simds = -(-threads // self.lanes), _SIMDS // self._simds_counted

        def resident(blocks: int) -> int:
            return min(-(-blocks * waves // simds), self.max_waves)

        # On AMD a block of one wave needs no barrier, and barriers are what run out.
        slots = self.max_blocks if waves > 1 or self.vendor != "amd" else self.waves_in_unit
        found = {"block size": resident(min(self.waves_in_unit // waves, slots))}
        if shared_bytes:
            granted = round_up(shared_bytes + self.shared_reserve, self.shared_step)
            found["shared memory"] = resident(self.shared_pool // granted)
        if registers is not None:
            most = self.waves_by_registers(registers)
            found["registers"] = most - most % waves if self.vendor != "amd" else most
        return found

    @property
    def _simds_counted(self) -> int:
        """How many SIMDs one figure of occupancy covers."""
        return _SIMDS if self.vendor != "amd" else 1


def _nvidia(number: int, sms: int, warps: int, blocks: int, shared_kib: int) -> Chip:
    name, grants = f"sm_{number}", (1024, 128) if number >= 80 else (0, 256)
    return Chip(name, "nvidia", sms, 32, warps, blocks, shared_kib << 10, 512, 8, *grants)


CHIPS = {
    chip.name: chip
    for chip in (
        _nvidia(50, 5, 64, 32, 64),
        _nvidia(61, 28, 64, 32, 96),
        _nvidia(70, 80, 64, 32, 96),
        _nvidia(75, 40, 32, 16, 64),
        _nvidia(80, 108, 64, 32, 164),
        _nvidia(86, 82, 48, 16, 100),
        _nvidia(89, 128, 48, 24, 100),
        _nvidia(90, 132, 64, 32, 228),
        _nvidia(100, 148, 64, 32, 228),
        _nvidia(120, 170, 48, 24, 100),
        Chip("gfx906", "amd", 60, 64, 10, 16, 64 << 10, 256, 4),
        Chip("gfx90a", "amd", 104, 64, 8, 16, 64 << 10, 512, 8),
        Chip("gfx942", "amd", 304, 64, 8, 16, 64 << 10, 512, 8),
        Chip("gfx1100", "amd", 48, 32, 16, 32, 128 << 10, 1536, 24),
    )
}


@functools.cache
def _webgpu(own: Adapter) -> Chip:
    pool = max(own.shared_bytes, 64 << 10)
    return Chip(own.name, "webgpu", 16, 32, 48, 16, pool, 512, 8, adapter=own)


def chip_of(gpu: Gpu) -> Chip:
    if gpu.vendor == "webgpu":
        return _webgpu(adapter())
    if gpu.chip not in CHIPS:
        known = ", ".join(name for name, chip in CHIPS.items() if chip.vendor == gpu.vendor)
        raise HalideError(f"loopc cannot compile for the GPU {gpu.chip}. It knows: {known}.")
    return CHIPS[gpu.chip]
