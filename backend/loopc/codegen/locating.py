"""A step's module with a line table, so that its assembly can be traced back to stages.

Each instruction's "line" is the number of a Place. Line tables do not change the code.
"""

from itertools import count
from typing import NamedTuple, cast

from loopc.codegen.cpu import CpuWriter, Given, Unit
from loopc.codegen.llvm.function import Module
from loopc.codegen.typical import Typical
from loopc.ir.algorithm import StageId
from loopc.ir.program import Block, For, If, Statement, Store, statements

_HEADER = """\
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: DebugDirectivesOnly)
!1 = !DIFile(filename: "places", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DISubroutineType(types: !{})"""
_FUNCTION = (
    '!{} = distinct !DISubprogram(name: "f", file: !1, type: !3, unit: !0, '
    "spFlags: DISPFlagDefinition | DISPFlagOptimized)"
)


class Place(NamedTuple):
    stage: StageId
    times: float  # about how often it is reached in a run, or 0 if only near an edge


def located_ir(unit: Unit) -> tuple[str, list[Place]]:
    """Line n is item n - 1 of the list."""
    module = _LocatedModule()
    return unit.written(_LocatingWriter, module), list(module.lines)


class _LocatedModule(Module):
    def __init__(self) -> None:
        super().__init__()
        self.declarations["lines"] = _HEADER
        self.lines: dict[Place, int] = {}
        self.scopes = count(_HEADER.count("\n"))
        self.at = Typical()
        self.around: list[Statement] = []  # the block that is being written


class _LocatingWriter(CpuWriter):
    def __init__(
        self, module: Module, cells: dict[Given, int], parent: CpuWriter | None = None
    ) -> None:
        super().__init__(module, cells, parent)
        self.module = cast(_LocatedModule, module)
        self.scope = next(self.module.scopes)
        module.declarations[f"!{self.scope}"] = _FUNCTION.format(self.scope)

    def function(self, header: str, body: Block) -> None:
        super().function(f"{header} !dbg !{self.scope}", body)

    def block(self, block: Block) -> None:
        module, outer = self.module, self.module.at
        around = module.around[-1] if module.around else None
        if isinstance(around, For):
            module.at = outer.inside(around)
        elif isinstance(around, If):
            module.at = outer.sides(around)[block is not around.body]
        for s in block:
            stages = (x.stage for x in statements((s,)) if isinstance(x, Store | For))
            if stage := next(stages, None):
                self._locate(stage)
            module.around.append(s)
            super().block((s,))
            module.around.pop()
        if isinstance(around, For):
            self._locate(around.stage)  # for the branch back to its start
        module.at = outer

    def _locate(self, stage: StageId) -> None:
        lines = self.module.lines
        line = lines.setdefault(Place(stage, self.module.at.times), len(lines) + 1)
        self.f.location = f", !dbg !DILocation(line: {line}, scope: !{self.scope})"
