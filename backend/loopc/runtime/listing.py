"""One stage's part of a module's assembly, with its hot loop and that loop's kinds of instruction.

It reads the comments that LLVM writes on loops and spills, and a line table from `locating`.
"""

import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loopc.codegen.locating import Place
from loopc.ir.algorithm import StageId
from loopc.runtime.mnemonics import KINDS, kind_of

_BLOCK = re.compile(r"(\.?LBB\w+|[\w.\"]+):|\W+%bb\.\d+:")
_LOOP = re.compile(r"in Loop: Header=(\w+)|This (?:Inner )?Loop Header")
_LINE_NUMBER = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_MADE_UP = re.compile(r"\.?L(tmp|func_|CPI|loh)|lCPI")  # labels that start no block


class Line(NamedTuple):
    text: str
    kind: str = ""  # one of KINDS, if it is an instruction
    hot: bool = False
    shared: bool = False  # whether it is another stage's, in a block that both use


@dataclass(frozen=True)
class StageCode:
    """`mix` counts the instructions of one pass through the hot loop, by kind."""

    lines: tuple[Line, ...] = ()
    mix: dict[str, int] = field(default_factory=dict)
    passes: float = 0  # about how many there are in a run

    def __str__(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)


class _Instruction(NamedTuple):
    text: str
    kind: str
    place: Place | None


@dataclass(eq=False)
class _Block:
    label: str
    loop: str  # the header of the innermost loop around it, or else its function
    is_rare: bool = False
    instructions: list[_Instruction] = field(default_factory=list)

    @property
    def times(self) -> float:
        """The median, since LLVM moves some instructions in from elsewhere."""
        known = [place.times for *_, place in self.instructions if place]
        return statistics.median_low(known) if known and not self.is_rare else 0

    def places(self, stages: Collection[StageId]) -> list[Place]:
        return [place for *_, place in self.instructions if place and place.stage in stages]


def _blocks(assembly: str, places: Sequence[Place], arch: str) -> Iterator[_Block]:
    comment = re.compile("#" if arch == "x86" else "//|;")
    block, function, place = _Block("", ""), "", None
    for line in assembly.splitlines():
        code, *notes = comment.split(line, maxsplit=1)
        code, note = code.rstrip(), "".join(notes)
        if (start := _BLOCK.match(line)) and not _MADE_UP.match(line):
            yield block
            function = start[1] if start[1] and "LBB" not in start[1] else function
            block = _Block(code, function, bool(re.search(r"%rare\d+$", note)))
        if loop := _LOOP.search(note):
            block.loop = loop[1] or block.label.removeprefix(".").removeprefix("L").rstrip(":")
        if number := _LINE_NUMBER.match(code):
            place = places[int(number[1]) - 1] if int(number[1]) else None
        elif re.match(r"\s+[a-z]", code):
            block.instructions.append(_Instruction(code, kind_of(code, note, arch), place))
    yield block


def stage_code(
    assembly: str, places: Sequence[Place], stages: Collection[StageId], arch: str, comment: str
) -> StageCode:
    """The basic blocks that hold instructions of some stages. `comment` starts a comment."""
    blocks = [block for block in _blocks(assembly, places, arch) if block.instructions]
    heat: Counter[str] = Counter()
    for block in blocks:
        if own := block.places(stages):
            times = block.times
            heat[block.loop] += round(sum(min(place.times, times) for place in own))
    if not heat:
        return StageCode()
    hottest = max(heat, key=heat.__getitem__)
    loop = [block for block in blocks if block.loop == hottest]
    passes = max(block.times for block in loop)
    hot = [block for block in loop if block.times == passes]
    counts = Counter(kind for block in hot for _, kind, _ in block.instructions)
    mix = {kind: counts[kind] for kind in KINDS if counts[kind]}
    lines: list[Line] = []
    skipped = False
    for block in blocks:
        is_glue = block.loop in heat and not any(place for *_, place in block.instructions)
        if not (block in hot or block.places(stages) or is_glue):
            skipped = bool(lines)
            continue
        lines += [Line(f"{comment} ...")] * skipped
        if block is hot[0]:
            kinds = ", ".join(f"{kind} {count}" for kind, count in mix.items())
            lines.append(Line(f"{comment} hot loop: {kinds}", hot=True))
        lines += [Line(block.label, hot=block in hot)] * bool(block.label)
        lines += [
            Line(text, kind, block in hot, bool(place and place.stage not in stages))
            for text, kind, place in block.instructions
        ]
        lines += [Line(f"{comment} end of the hot loop", hot=True)] * (block is hot[-1])
        skipped = False
    return StageCode(tuple(lines), mix, passes)
