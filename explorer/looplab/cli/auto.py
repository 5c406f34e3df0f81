"""`looplab auto`: the autoscheduler's schedule, which takes no timing."""

import click

import loopc
from looplab.cli.loading import PipelineArguments, load_schedule, takes_pipeline, write_result
from looplab.trials.problem import make_problem


@click.command()
@takes_pipeline
@click.option("--pinned", metavar="FILE", help="A schedule for some Funcs, which is kept.")
@click.option("-o", "--output", metavar="FILE", help="Write the schedule here, not to the screen.")
def auto(given: PipelineArguments, pinned: str | None, output: str | None) -> None:
    """Write a schedule without running anything."""
    problem = make_problem(given.out, given.sizes, **given.keywords)
    schedule = loopc.autoschedule(
        problem.snapshot,
        problem.regions,
        pinned=load_schedule(pinned),
        target=problem.target,
        cores=problem.cores,
    )
    write_result(str(problem.read(schedule)), output)
