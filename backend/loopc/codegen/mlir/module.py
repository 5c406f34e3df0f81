"""The whole module: `@pipeline`, which is scope 0, and a private function for each other scope."""

from collections import defaultdict

from loopc.analysis.affine.division import divide
from loopc.codegen.mlir.function import quoted, scalar_type
from loopc.codegen.mlir.memrefs import memref_of
from loopc.codegen.mlir.statements import Module, ScopeWriter
from loopc.ir.program import Produce, Program, Role, Storage, statements


def module_text(program: Program, *, fma: bool) -> str:
    """`@pipeline` takes the inputs, the Params that no bound depends on, and then the outputs."""
    module = Module(divide(program), fma, program.fixed)
    writer, algorithm = ScopeWriter(module), program.algorithm
    notes = ["The arguments of @pipeline, with arrays in NumPy's order:"]

    def declare(role: Role, names: list[str]) -> None:
        for name in names:
            for storage in (s for s in program.storages if s.role is role and s.name == name):
                value = writer.argument(storage, name, memref_of(storage).type)
                mins = [low.value for low in reversed(storage.mins)]
                start = f", starting at {mins}" if any(mins) else ""
                flipped = [axis for axis, step in enumerate(storage.strides[::-1]) if step < 0]
                start += f", flipped along the axes {flipped}" if flipped else ""
                notes.append(f"  {value}: the {storage.type} {role.name.lower()}{start}")

    declare(Role.INPUT, list(algorithm.inputs))
    for name, parameter in algorithm.parameters.items():
        if name not in program.fixed:
            value = writer.argument(name, name, scalar_type(parameter.type))
            notes.append(f"  {value}: the {parameter.type} Param")
    declare(Role.OUTPUT, list(algorithm.outputs))
    notes += [f"Specialised on {quoted(name)} = {value}." for name, value in program.fixed.items()]
    first, last = _lifetimes(module)
    for step, rules in module.division.steps.items():
        for storage in first[step]:
            writer.allocate(storage)
        writer.top_level(rules)
        for storage in last[step]:
            writer.release(storage)
    main = writer.f.text(
        f"func.func @pipeline({writer.signature}) attributes {{llvm.emit_c_interface}}"
    )
    functions = "\n\n".join([main, *module.scopes])
    return "".join(f"// {note}\n" for note in notes) + f"module {{\n{functions}\n}}\n"


def _lifetimes(module: Module) -> list[dict[Produce, list[Storage]]]:
    """The buffers between steps that each step is the first to use, and the last."""
    division = module.division
    users: dict[Storage, list[Produce]] = defaultdict(list)
    for step in division.steps:
        for s in statements((step,)):
            named = [use.storage for use in division.uses[s]]
            for storage in (*named, *getattr(s, "storages", ()), getattr(s, "storage", None)):
                if storage is not None and storage.role is Role.ROOT:
                    users[storage].append(step)
    ends: list[dict[Produce, list[Storage]]] = [defaultdict(list), defaultdict(list)]
    for storage, steps in users.items():
        ends[0][steps[0]].append(storage)
        ends[1][steps[-1]].append(storage)
    return ends
