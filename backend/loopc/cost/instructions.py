"""The kinds of instruction that the model tells apart."""

from dataclasses import dataclass


@dataclass
class Instructions:
    """In a whole run. Those on vectors count once for each register."""

    multiplies: float = 0
    simple: float = 0  # other arithmetic on vectors and floats
    shuffles: float = 0  # and conversions
    divides: float = 0  # and square roots
    integers: float = 0  # scalar arithmetic
    loads: float = 0
    stores: float = 0
    gathered: float = 0  # lanes
    scattered: float = 0
    spills: float = 0
    undecoded: float = 0  # those of huge bodies, again
    iterations: float = 0
    entries: float = 0  # of loops
    long_entries: float = 0
    productions: float = 0
    latency: float = 0  # the cycles of chains in which each step waits for the last

    @property
    def arithmetic(self) -> float:
        return self.multiplies + self.simple + self.shuffles + self.divides

    @property
    def total(self) -> float:
        lanes = self.gathered + self.scattered
        return self.arithmetic + self.integers + self.loads + self.stores + 2 * lanes

    def add(self, other: "Instructions", times: float) -> None:
        for name, count in vars(other).items():
            vars(self)[name] += times * count
