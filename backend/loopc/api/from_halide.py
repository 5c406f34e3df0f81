"""`from_halide`: Halide's own pipeline, as loopc's Funcs."""

from collections.abc import Mapping
from typing import Any

from loopc.api.arguments import snapshot_with
from loopc.api.generators import generated
from loopc.ir.errors import warn
from loopc.lang.func import Func
from loopc.lang.pipeline import Pipeline
from loopc.lang.restore import restore


def from_halide(
    source: Any, inputs: Mapping[str, Any] | None = None, *, schedule: bool = True
) -> Func | Pipeline:
    """The output Func of a `halide.Func`, a `halide.Pipeline`, a Generator or a `.hlpipe` file.

    Several outputs give a Pipeline. `inputs` maps names to arrays and scalars, and overrides those
    already bound. A directive that loopc lacks is dropped with a warning, and `schedule=False`
    drops them all.
    """
    from loopc.interop.importing import import_pipeline

    source, inputs = generated(source, inputs, "host")
    taken, changes = import_pipeline(source, schedule=schedule)
    out = restore(snapshot_with(taken, inputs))
    for sentence in changes:
        warn(f"from_halide {sentence}")
    return out
