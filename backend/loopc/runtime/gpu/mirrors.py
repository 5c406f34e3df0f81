"""Arrays with a copy on the host and one on the device, each updated only when it is used."""

import ctypes
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from loopc.codegen.gpu.kernel import GLOBAL_ALIGNMENT
from loopc.ir.arithmetic import round_up
from loopc.ir.errors import ScheduleError
from loopc.ir.program import Role, Storage
from loopc.ir.text import size_text
from loopc.runtime import memory
from loopc.runtime.gpu.card import Card
from loopc.runtime.gpu.emulator import Emulator, elements_before_mins
from loopc.runtime.gpu.queue import Queue

Device = Card | Emulator | Queue
HOST, DEVICE = "host", "device"


class _LinearMemory:
    """A device's memory by storage, where the device itself knows only bytes and addresses.

    Copies take the host's address of a storage's first byte.
    """

    def __init__(self, device: Card | Emulator) -> None:
        self._device = device
        self._starts: dict[Storage, int] = {}

    def allocate(self, storage: Storage) -> int:
        """There is room to spare at the end, since a narrow atomic works on a whole word."""
        below = _bytes_before_mins(storage)
        lead = round_up(below, GLOBAL_ALIGNMENT)
        address = self._device.allocate(lead + storage.bytes - below + 4) + lead
        self._starts[storage] = address - below
        return address

    def upload(self, storage: Storage, source: int) -> None:
        self._device.upload(self._starts[storage], source, storage.bytes)

    def download(self, storage: Storage, target: int) -> None:
        self._device.download(target, self._starts[storage], storage.bytes)


def _bytes_before_mins(storage: Storage) -> int:
    return elements_before_mins(storage) * storage.type.bytes


class Mirrors:
    """Addresses are those of the element at a storage's mins."""

    def __init__(self, device: Device, given: Mapping[Storage, int], read: Set[Storage]) -> None:
        """`read` are those of `given` whose values a run starts from."""
        self._memory = device if isinstance(device, Queue) else _LinearMemory(device)
        self._read = read
        self._addresses: dict[str, dict[Storage, int]] = {HOST: dict(given), DEVICE: {}}
        self._arrays: list[Any] = []
        #: The side that has a storage's latest values, if the other's copy is stale.
        self._newest = dict.fromkeys(read, HOST)

    def address(self, storage: Storage, side: str, *, writes: bool = False) -> int:
        known = self._addresses[side]
        if storage not in known:
            known[storage] = self._on_host(storage) if side == HOST else self._on_device(storage)
        if self._newest.get(storage, side) != side:
            self._copy(storage, side)
            del self._newest[storage]
        if writes:
            self._newest[storage] = side
        return known[storage]

    def forget_results(self) -> None:
        """A run starts from its inputs, so what an earlier one left need not be copied."""
        self._newest = {s: side for s, side in self._newest.items() if s in self._read}

    def _on_host(self, storage: Storage) -> int:
        try:
            self._arrays.append(memory.Arena(storage.bytes))
        except MemoryError:
            raise memory.does_not_fit(storage) from None
        address = int(self._arrays[-1].address)
        if memory.Switches.poison:
            ctypes.memset(address, memory.POISON, storage.bytes)
        return address

    def _on_device(self, storage: Storage) -> int:
        try:
            return self._memory.allocate(storage)
        except MemoryError:
            raise ScheduleError(
                f"The GPU has no room for the {size_text(storage.bytes)} of {storage.name} "
                "beside the rest. Store fewer Funcs at root, or ask for a smaller output."
            ) from None

    def _copy(self, storage: Storage, side: str) -> None:
        below, size = _bytes_before_mins(storage), storage.bytes
        host = self._addresses[HOST][storage] - below
        if side == DEVICE:
            self._memory.upload(storage, host)
        elif (
            storage.role is not Role.OUTPUT or size == np.prod(storage.extents) * storage.type.bytes
        ):
            self._memory.download(storage, host)
        else:  # a strided output, such as out[:, ::2]: the bytes between its points must stay
            whole = np.empty(size, np.uint8)
            self._memory.download(storage, whole.ctypes.data)
            strides = [stride * storage.type.bytes for stride in storage.strides]
            target, source = (
                np.ndarray(storage.extents, storage.type.dtype, data, below, strides)
                for data in (memoryview((ctypes.c_uint8 * size).from_address(host)), whole.data)
            )
            target[...] = source
