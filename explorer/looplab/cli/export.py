"""`looplab export`: a schedule as code for loopc, Halide's Python or C++, or a plan as MLIR."""

import click

import loopc
from looplab.cli.loading import (
    PipelineArguments,
    load_schedule,
    sizes_of_outputs,
    takes_pipeline,
    write_result,
)


@click.command()
@takes_pipeline
@click.argument("schedule", required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(["loopc", "halide", "cpp", "mlir"]),
    default="loopc",
    show_default=True,
)
@click.option("--algorithm", is_flag=True, help="Write a whole module, with the algorithm too.")
@click.option(
    "--min-sizes",
    multiple=True,
    metavar="WxH...",
    help="Promise that the output is never smaller, so that Halide needs no guards.",
)
@click.option("-o", "--output", metavar="FILE", help="Write here instead of to the screen.")
def export(
    given: PipelineArguments,
    schedule: str | None,
    form: str,
    algorithm: bool,
    min_sizes: tuple[str, ...],
    output: str | None,
) -> None:
    """Write a schedule as code.

    With no SCHEDULE file, the directives on the Funcs are used.
    """
    chosen, keywords = load_schedule(schedule), given.keywords
    if form == "mlir":  # it always holds the algorithm
        code = loopc.lower(given.out, given.sizes, chosen, **keywords).to_mlir()
    else:
        least = sizes_of_outputs(given.out, min_sizes, "--min-sizes")
        code = loopc.export(
            given.out,
            given.sizes,
            chosen,
            format=form,
            algorithm=algorithm,
            min_sizes=least,
            **keywords,
        )
    write_result(code, output)
