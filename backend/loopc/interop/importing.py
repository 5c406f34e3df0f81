"""From a Halide pipeline, live or in a file, to a Snapshot."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from loopc.interop.algorithm_import import ImportedAlgorithm
from loopc.interop.expressions import Unsupported
from loopc.interop.hlpipe import READ_ERRORS, open_pipeline
from loopc.interop.live import LivePipeline, is_live
from loopc.interop.schedule_import import ImportedSchedule
from loopc.ir.directives import Directive
from loopc.ir.errors import HalideError
from loopc.ir.snapshot import Snapshot
from loopc.schedule.canonical import in_making_order
from loopc.schedule.edits import repaired
from loopc.schedule.errors import DirectiveError
from loopc.schedule.levels import level_text
from loopc.schedule.value import Schedule

MOST_BYTES = (1 << 31) - 1  # the most that a FlatBuffer can hold


def import_pipeline(source: Any, *, schedule: bool) -> tuple[Snapshot, list[str]]:
    """The pipeline, and a sentence for each thing that was dropped or moved."""
    live = LivePipeline(source) if is_live(source) else None
    data = live.data if live else _read(source)
    dropped: list[str] = []
    refused: list[DirectiveError] = []
    try:
        pipeline = open_pipeline(data)
        imported = ImportedAlgorithm(pipeline, scheduled=schedule)
        directives: Iterable[Directive] = ()
        if schedule:
            found = ImportedSchedule(pipeline, imported)
            directives, dropped = found.directives, found.dropped
            imported.values |= dict.fromkeys(found.spare_params, 0)  # unless they have their own
        if pipeline.requirements:
            dropped.append("add_requirement: loopc does not read it from Halide.")
        algorithm = imported.algorithm()
        if live:
            live.complete(imported)
            algorithm = replace(algorithm, inputs=imported.inputs, parameters=imported.parameters)
        # Halide checks a schedule only when it compiles, so what it stored may be illegal.
        stored = Schedule(directives, algorithm=algorithm)
        legal = repaired(stored, refused.append)
    except Unsupported as error:
        raise HalideError(f"loopc cannot represent this pipeline: {error}.") from None
    except READ_ERRORS as error:
        if live:
            raise
        raise HalideError(
            f"{source} is not a .hlpipe file, or is damaged ({str(error)[:100]}). Write it again "
            "with Halide 21's serialize_pipeline."
        ) from None
    directives = tuple(in_making_order(legal.directives))
    changes = [*(f"dropped {sentence}" for sentence in dropped), *map(_repair_text, refused)]
    return Snapshot(algorithm, directives, imported.arrays, imported.values), changes


def _repair_text(error: DirectiveError) -> str:
    if error.legal and error.directive.name == "compute_at":
        return f"moved {error.directive.stage.func} to {level_text(error.legal[-1])}, from {error}"
    return f"dropped {error}"


def _read(path: Any) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise HalideError(
            "from_halide takes a halide.Func, a halide.Pipeline or the path of a .hlpipe file, "
            f"not a {type(path).__module__}.{type(path).__name__}."
        )
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MOST_BYTES:
                raise HalideError(f"{path} is larger than a .hlpipe file can be, which is 2 GiB.")
            return file.read(size)
    except OSError as error:
        raise HalideError(f"Cannot read {path}: {error.strerror}.") from None
