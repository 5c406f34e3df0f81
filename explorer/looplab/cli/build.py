"""`looplab build`: a pipeline under a schedule, as a library for C, C++ and Python."""

import click

import loopc
from loopc import _tooling
from looplab.cli.loading import PipelineArguments, load_schedule, takes_pipeline


@click.command()
@takes_pipeline
@click.argument("schedule", required=False)
@click.option(
    "-o",
    "--output",
    "folder",
    default=".",
    metavar="FOLDER",
    help="Write here.  [default: the current folder]",
)
@click.option("--name", help="Of the function and its files.  [default: the output Func's]")
@click.option(
    "--arguments",
    metavar="NAME,...",
    help="The inputs and Params in order.  [default: inputs, then Params, each by name]",
)
@click.option("--fixed-size", is_flag=True, help="Accept only the sizes and strides given.")
@click.option("--shared", is_flag=True, help="Also write a shared library and a Python module.")
@click.option("--benchmark", is_flag=True, help="Also write a C program that checks and times it.")
@click.option(
    "--fallback",
    "fallbacks",
    multiple=True,
    metavar="TARGET",
    help="An x86 target for CPUs that cannot run those before it. It may be given again.",
)
def build(
    given: PipelineArguments,
    schedule: str | None,
    folder: str,
    name: str | None,
    arguments: str | None,
    fixed_size: bool,
    shared: bool,
    benchmark: bool,
    fallbacks: tuple[str, ...],
) -> None:
    """Write a C header and a static library.

    It serves any size, and --sizes is the typical case. With no SCHEDULE file, the directives on
    the Funcs are used.
    """
    plan = loopc.lower(
        given.out, given.sizes, load_schedule(schedule), any_size=not fixed_size, **given.keywords
    )
    listed = None if arguments is None else [*filter(None, map(str.strip, arguments.split(",")))]
    paths = plan.build(
        folder,
        _tooling.algorithm_of(given.out).outputs[0] if name is None else name,
        arguments=listed,
        shared=shared,
        benchmark=benchmark,
        targets=[plan.target, *fallbacks],
    )
    click.echo("\n".join(map(str, paths)))
