"""`looplab tune`: search for a fast schedule, and write it."""

import contextlib
import time
from typing import Any

import click

from loopc import HalideError
from looplab import units
from looplab.cli.loading import (
    PipelineArguments,
    load_schedule,
    name_device,
    read_case,
    takes_code,
    takes_pipeline,
    write_result,
)
from looplab.trials import tuning
from looplab.trials.cases import MEDIANS
from looplab.trials.history import History
from looplab.trials.problem import make_problem
from looplab.trials.trial import Backend


def _client(address: str | None) -> contextlib.AbstractContextManager[Any]:
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client

        return contextlib.closing(Client(address, timeout=10, set_as_default=False))
    except ImportError:
        raise HalideError("--scheduler needs Dask: pip install distributed.") from None
    except (OSError, ValueError) as error:
        raise HalideError(f"Cannot reach the Dask scheduler at {address}: {error}") from None


@click.command()
@takes_pipeline
@click.argument("schedule", required=False)
@click.option("--seconds", type=float, default=60.0, show_default=True, help="How long to search.")
@click.option("--pinned", metavar="FILE", help="A schedule for some Funcs, which is kept.")
@click.option("--history", metavar="FILE", help="Keep the trials here, and build on those there.")
@click.option("--tolerance", type=float, help="Error allowed, as a share of the largest output.")
@takes_code
@click.option(
    "--case",
    "cases",
    multiple=True,
    metavar='"WxH NAME=FILE..."',
    help="Further sizes and inputs. The winner has the least geometric mean of all the times.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Measure on this Dask cluster.")
@click.option("-o", "--output", metavar="FILE", help="Write the schedule here, not to the screen.")
def tune(
    given: PipelineArguments,
    schedule: str | None,
    seconds: float,
    pinned: str | None,
    history: str | None,
    tolerance: float | None,
    backend: Backend,
    any_size: bool,
    cases: tuple[str, ...],
    scheduler: str | None,
    output: str | None,
) -> None:
    """Search for a fast schedule by measurement.

    It starts from the autoscheduler's answer, and from the file SCHEDULE if there is one.
    Ctrl-C stops it early, with the best so far.
    """
    began = time.monotonic()
    tuning.check_seconds(seconds)
    start, kept = load_schedule(schedule), load_schedule(pinned)
    problem = make_problem(
        given.out,
        given.sizes,
        tolerance=tolerance,
        backend=backend,
        any_size=any_size,
        cases=[read_case(given.out, text) for text in cases],
        **given.keywords,
    )
    if scheduler is None:
        name_device(problem)
    trials = History(history)
    with _client(scheduler) as client:
        result = tuning.run_search(problem, trials, began, seconds, start, kept, client, True)
    if result.winner is None:
        cause = trials[-1].message if trials and trials[-1].timing is None else ""
        raise HalideError(f"No schedule was timed, so there is none to write. {cause}".strip())
    count = len(trials.within(result.winner.context))
    click.echo(f"Best of {count} trials: {result}", err=True)
    if medians := result.winner.details.get(MEDIANS):
        each = ", ".join(map(units.duration, medians))
        click.echo(f"That is the geometric mean of the cases' times: {each}.", err=True)
    write_result(result.winner.text, output)
