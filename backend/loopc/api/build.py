"""What `Plan.build` does."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from loopc.aot.benchmark import Case, benchmark_files
from loopc.aot.compiled import Compiled
from loopc.aot.header import header_text
from loopc.aot.library import Library, Version, check_name
from loopc.aot.python_module import check_module_name, check_replaceable, module_text
from loopc.aot.shared import link_shared, shared_name
from loopc.aot.targets import checked_targets
from loopc.api.any_size import variants
from loopc.api.layouts import with_declared_strides
from loopc.api.noise import noise
from loopc.api.planned import Planned
from loopc.api.runner import Runner
from loopc.api.signature import signature
from loopc.ir.errors import HalideError
from loopc.ir.expr import TRUE
from loopc.ir.files import write_file
from loopc.ir.target import Target, TargetArch, TargetFeature
from loopc.lowering.driver import lower_resolved


def build(
    plan: Planned,
    folder: str | PathLike[str],
    name: str,
    arguments: Sequence[Any] | None,
    targets: Sequence[Target | str] | None,
    *,
    shared: bool,
    benchmark: bool,
) -> list[Path]:
    """Every file is made before any is written, so that a refusal leaves the folder as it was."""
    check_name(name)
    chosen = checked_targets([plan.target] if targets is None else targets)
    if shared:
        check_module_name(name)
        check_replaceable(Path(folder, f"{name}.py"))
        _refuse(chosen[0], "shared", TargetFeature.NoRuntime, TargetFeature.NoBoundsQuery)
    if benchmark:
        _refuse(chosen[0], "benchmark", TargetFeature.NoRuntime)
    passed, embedded = signature(plan._snapshot, arguments)
    versions = [version for target in chosen for version in _versions(plan, target, embedded)]
    library = Library(name, passed, embedded, tuple(versions))
    compiled = Compiled(library)
    files: dict[str, str | bytes] = {f"{name}.h": header_text(library)}
    files[f"{name}.a"] = compiled.archive()
    if shared:
        files[shared_name(library)] = link_shared(library, compiled.object_code)
        files[f"{name}.py"] = module_text(library)
    if benchmark:
        source, data = benchmark_files(library, _case(plan, chosen))
        files |= {f"{name}_benchmark.c": source, f"{name}_benchmark.data": data}
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise HalideError(f"Cannot make the folder {folder}: {reason}.") from None
    for file, content in files.items():
        write_file(Path(folder, file), content)
    return [Path(folder, file) for file in files]


def _refuse(target: Target, option: str, *features: TargetFeature) -> None:
    for feature in filter(target.has_feature, features):
        raise HalideError(
            f"`{option}` needs what the feature {feature.value} leaves out. Take it out of the "
            f"target, or build without `{option}`."
        )


def _versions(plan: Planned, target: Target, embedded: Collection[str]) -> list[Version]:
    if plan.any_size:
        each = variants(plan._snapshot, plan._resolved, plan._sizes, target, embedded)
        return [Version(target, *variant) for variant in each]
    if target == plan.target:
        return [Version(target, TRUE, plan._program)]
    return [Version(target, TRUE, lower_resolved(plan._resolved, plan._sizes, target).program)]


def _case(plan: Planned, targets: Sequence[Target]) -> Case:
    """The Plan's own sizes and data, with the answers that the JIT gives on this machine."""
    found, algorithm = plan._program.sizes, plan._program.algorithm
    declared = with_declared_strides(algorithm, found, plan._sizes)
    sizes = replace(found, inputs={**found.inputs, **declared.inputs})
    for name in algorithm.parameters.keys() - sizes.parameters.keys():
        raise HalideError(
            f"The benchmark needs a value for the Param {name}. Give `lower` one, as in "
            f"inputs={{{name!r}: 1}}."
        )
    inputs = {
        name: plan._snapshot.inputs.get(name) or noise(name, source.type.dtype, sizes.inputs[name])
        for name, source in algorithm.inputs.items()
    }
    answers = []
    for target in dict.fromkeys(map(_rounding_alike, targets)):
        runner = Runner(plan._resolved, target, plan.cores)
        outputs = runner.new_outputs(plan._regions, inputs, sizes.parameters)
        runner.prepare(inputs, sizes.parameters, outputs).run()
        answers.append(outputs)
    return Case(sizes, inputs, answers)


def _rounding_alike(target: Target) -> Target:
    """A target that runs here and fuses multiplies and adds as this one does, if there is one."""
    here = Target("host")
    if here.arch is TargetArch.X86 and not target.machine.fma:
        here = Target(here.os, here.arch, here.bits)
    here.set_feature(TargetFeature.StrictFloat, target.has_feature(TargetFeature.StrictFloat))
    return here
