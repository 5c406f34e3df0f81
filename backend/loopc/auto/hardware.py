"""What the autoscheduler needs to know of a CPU."""

import functools
from dataclasses import dataclass
from pathlib import Path

from loopc.ir.host import host
from loopc.ir.target import Target

#: Bytes at levels 1 and 2 that nearly every CPU has, for one that we cannot ask.
_USUAL_CACHES = 32 << 10, 512 << 10
_CPU = Path("/sys/devices/system/cpu/cpu0/cache")


@dataclass(frozen=True)
class Hardware:
    cores: int
    vector_bytes: int
    registers: int  # of that size
    l1: int
    l2: int

    def cycles_per_byte(self, working_set: float) -> float:
        """The rough price of moving data that is reused once `working_set` bytes have gone by."""
        if working_set <= self.l1 / 2:  # inputs and outputs pass through it too
            return 0.01
        if working_set <= self.l2:
            return 0.015 + 0.02 * working_set / self.l2
        return min(0.035 * working_set / self.l2, 0.2)


def hardware_of(target: Target, cores: int) -> Hardware:
    machine = target.machine
    registers = 32 if machine.arch == "arm" or machine.vector_bytes == 64 else 16
    caches = cache_sizes() if target.arch == host().arch else _USUAL_CACHES
    return Hardware(cores, machine.vector_bytes, registers, *caches)


@functools.cache
def cache_sizes(folder: Path = _CPU) -> tuple[int, int]:
    """The bytes of one core's first two data caches."""
    found = dict(enumerate(_USUAL_CACHES, 1))
    for cache in folder.glob("index*"):
        try:
            level, kind, size = ((cache / n).read_text().strip() for n in ("level", "type", "size"))
            if kind != "Instruction":
                found[int(level)] = int(size.removesuffix("K")) << 10
        except (OSError, ValueError):  # virtual machines leave some of these out
            continue
    return found[1], found[2]
