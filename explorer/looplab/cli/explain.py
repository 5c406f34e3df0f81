"""`looplab profile`, `advice` and `report`: why a schedule takes its time, and what would help."""

import textwrap

import click

import loopc
from loopc import HalideError
from looplab.cli.loading import (
    PipelineArguments,
    load_schedule,
    takes_code,
    takes_pipeline,
    write_result,
)
from looplab.explorer import explore
from looplab.pages.files import page_path
from looplab.session.text import schedule_file_text
from looplab.trials import tasks
from looplab.trials.history import History
from looplab.trials.problem import make_problem
from looplab.trials.process import Fault
from looplab.trials.runner import TrialRunner
from looplab.trials.trial import Backend

_LEAST_SHARE = 0.05  # of the time, for a stage to have its verdict spelled out


@click.command()
@takes_pipeline
@click.argument("schedule", required=False)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600),
    default=0.25,
    show_default=True,
    help="Time to spend sampling.",
)
@click.option("--assembly", "stages", multiple=True, metavar="STAGE", help="List its code too.")
def profile(
    given: PipelineArguments, schedule: str | None, seconds: float, stages: tuple[str, ...]
) -> None:
    """Print each stage's time and what bounds it, the cache misses, and what each loop touches.

    With no SCHEDULE file, the directives on the Funcs are used.
    """
    problem = make_problem(given.out, given.sizes, **given.keywords)
    plan = problem.lower(load_schedule(schedule))
    if problem.seeded:
        click.echo(f"Filled with seeded noise: {', '.join(problem.seeded)}.", err=True)
    with TrialRunner(problem) as runner:
        try:
            listings = [runner.call(tasks.stage_code, plan.schedule, stage) for stage in stages]
            found = runner.call(tasks.profile, plan.schedule, seconds)
            misses = runner.call(tasks.cache_misses, plan.schedule)
        except Fault as fault:
            raise HalideError(fault.message) from None
    slowest = sorted(found.items(), key=lambda item: -item[1].share)
    verdicts = "\n".join(
        textwrap.fill(f"{name}: {stage.verdict}", 100, subsequent_indent="  ")
        for name, stage in slowest
        if stage.share >= min(_LEAST_SHARE, slowest[0][1].share)
    )
    parts = found, verdicts, misses, plan.loop_nest.with_footprints(), *listings
    click.echo("\n\n".join(str(part).rstrip() for part in parts))


@click.command()
@takes_pipeline
@click.argument("schedule", required=False)
@click.option("-o", "--output", metavar="FILE", help="Write the schedule with the first fix here.")
def advice(given: PipelineArguments, schedule: str | None, output: str | None) -> None:
    """Print what holds a schedule back, best first. It compiles nothing.

    With no SCHEDULE file, the directives on the Funcs are used.
    """
    plan = loopc.lower(given.out, given.sizes, load_schedule(schedule), **given.keywords)
    items = "\n".join(f"{n}. {item}" for n, item in enumerate(plan.advice, 1))
    click.echo(items or "Nothing to suggest.", err=output == "-")
    if output is not None:
        write_result(str(plan.advice[0].fix if plan.advice else plan.schedule), output)


@click.command()
@takes_pipeline
@click.argument("schedules", nargs=-1)
@click.option("--history", metavar="FILE", help="Show the trials here too, and add to them.")
@click.option("--tolerance", type=float, help="Error allowed, as a share of the largest output.")
@takes_code
@click.option(
    "-o", "--output", metavar="FILE", default="report.html", show_default=True, help="The page."
)
def report(
    given: PipelineArguments,
    schedules: tuple[str, ...],
    history: str | None,
    tolerance: float | None,
    backend: Backend,
    any_size: bool,
    output: str,
) -> None:
    """Write one HTML page about a schedule, which opens with no network.

    Several SCHEDULES are each checked and timed, and the page is about the last.
    """
    path, texts = page_path(output), [*map(schedule_file_text, schedules)]
    options = {"tolerance": tolerance, "backend": backend, "any_size": any_size, **given.keywords}
    for file, text in zip(schedules, texts, strict=True):
        try:
            loopc.lower(given.out, given.sizes, text, **given.keywords)
        except HalideError as error:
            raise HalideError(f"{file}: {error}") from None
    first = texts[0] if texts else None
    with explore(given.out, given.sizes, first, history=History(history), **options) as explorer:
        for number, file in enumerate(schedules):
            if number:
                explorer.schedule = texts[number]
            if (trial := explorer.wait()).status == "illegal":
                raise HalideError(f"{file}: {trial.message}")
            explorer.history.mark(trial, name=file)
        explorer.save(path)
    click.echo(f"Wrote {path}.", err=True)
