"""What a program needs of a GPU, real or emulated."""

from typing import Protocol

from loopc.runtime.events import Handler


class Device(Protocol):
    """One caller's use of a GPU. Addresses are integers, and memory lasts until the use ends."""

    def allocate(self, size: int) -> int:
        """Memory aligned to GLOBAL_ALIGNMENT. Raises MemoryError if there is not that much."""

    def upload(self, target: int, source: int, size: int) -> None: ...

    def download(self, target: int, source: int, size: int) -> None:
        """Waits for the launches before it."""

    def launch(self, number: int, cells: bytes, on_event: Handler) -> None:
        """Start the program's launch of this number. Each of its slots has 8 bytes of `cells`."""

    def finish(self) -> None:
        """Wait for every launch, and raise if one failed."""
