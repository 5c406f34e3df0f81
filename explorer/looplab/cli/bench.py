"""`looplab bench`: check, time and rank schedule files."""

import csv
import io
import json
import math
from dataclasses import asdict, astuple, dataclass, fields, replace
from pathlib import Path

import click
from tqdm import tqdm

from loopc import Comparison, HalideError, Schedule, Timing
from looplab import units
from looplab.cli.loading import (
    PipelineArguments,
    load_schedule,
    name_device,
    takes_code,
    takes_pipeline,
    write_result,
)
from looplab.trials import tasks
from looplab.trials.history import escape_formula
from looplab.trials.problem import make_problem
from looplab.trials.process import Fault
from looplab.trials.runner import TrialRunner
from looplab.trials.trial import Backend, TrialContext

_BAR = 24  # characters
_NOTES = {"same": "same as the best", "slower": "slower", "unknown": "not known to be slower"}


@dataclass(frozen=True)
class BenchRow:
    """One file's result. Times are in seconds, and only a row that is "ok" has them."""

    rank: int | None
    file: str
    status: str
    median: float | None = None
    low: float | None = None
    high: float | None = None
    ratio: float | None = None  # of its time to the best's
    verdict: str = ""  # "best", or against the best "same", "slower" or "unknown"
    noisy: bool = False
    message: str = ""


def check(runner: TrialRunner, file: str | None) -> tuple[BenchRow, Schedule | None]:
    """A file's row, with a rough time, and its schedule. The schedule is None if the file fails."""
    name = "(as written)" if file is None else file
    try:
        schedule = load_schedule(file)
    except HalideError as error:
        return BenchRow(None, name, "illegal", message=str(error)), None
    trial = runner.run(schedule, seconds=0)
    row = BenchRow(None, name, trial.status, message=trial.message)
    return (row, None) if trial.timing is None else (_timed(row, trial.timing), trial.schedule)


def _timed(row: BenchRow, timing: Timing) -> BenchRow:
    return replace(row, median=timing.median, low=timing.low, high=timing.high, noisy=timing.noisy)


def rank(
    runner: TrialRunner, checked: list[tuple[BenchRow, Schedule | None]], seconds: float
) -> list[BenchRow]:
    """Fastest first, then the failures. If it is interrupted, the runs so far decide."""
    rows = [row for row, schedule in checked if schedule is not None]
    failures = [row for row, schedule in checked if schedule is None]
    schedules = [schedule for _, schedule in checked if schedule is not None]
    reports: list[list[Comparison]] = [[]]  # the last is the most complete
    try:
        if schedules:
            reports.append(runner.call(tasks.rank, schedules, seconds, report=reports.append))
    except (Fault, HalideError, KeyboardInterrupt) as error:
        click.echo(f"The runs in turns were cut short. {error}".strip(), err=True)
    if not reports[-1]:
        return [replace(row, verdict="unknown") for row in rows] + failures
    order = sorted(zip(reports[-1], rows, strict=True), key=lambda pair: pair[0].ratio)
    return [
        replace(_timed(row, c.b), rank=n, ratio=c.ratio, verdict=c.verdict if n > 1 else "best")
        for n, (c, row) in enumerate(order, 1)
    ] + failures


def table(rows: list[BenchRow]) -> str:
    """Each bar is solid up to the low end of the time's interval, and shaded to its high end."""
    width = max(len(row.file) for row in rows)
    longest = max((row.high for row in rows if row.high), default=1.0)
    lines = []
    for row in rows:
        if row.median and row.low and row.high:
            solid, whole = (max(round(_BAR * t / longest), 1) for t in (row.low, row.high))
            spread = f"±{(row.high - row.low) / 2 / row.median:.1%}" if row.low < row.high else ""
            notes = filter(None, [_NOTES.get(row.verdict), "noisy" * row.noisy])
            median = units.duration(row.median)
            ratio = f"{row.ratio:.2f}×" if row.ratio else ""
            lines.append(
                f"{row.rank or '-':>3}  {row.file:{width}}  {median:>8} "
                f"{spread:>6}  {ratio:>7}  {('█' * solid).ljust(whole, '░'):{_BAR}}  "
                + ", ".join(notes)
            )
        else:
            lines.append(f"  -  {row.file:{width}}  {row.status}")
            lines += (" " * 7 + line for line in row.message.splitlines())
    return "\n".join(line.rstrip() for line in lines)


def csv_text(rows: list[BenchRow]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(BenchRow))
    for row in rows:
        writer.writerow(
            astuple(
                replace(row, file=escape_formula(row.file), message=escape_formula(row.message))
            )
        )
    return text.getvalue()


def json_text(rows: list[BenchRow], context: TrialContext) -> str:
    """Version 1 is for loopc's fixed-size code, so its readers take no other times for that."""
    # JSON has no number for NaN or infinity.
    values = [(n, v if math.isfinite(v) else str(v)) for n, v in context.parameters]
    version = 2 if context.any_size else 1
    left_out = ("cases",) if version == 2 else ("cases", "backend", "any_size")
    given = {key: value for key, value in asdict(context).items() if key not in left_out}
    report = {"version": version, "context": given | {"parameters": values}}
    return json.dumps(report | {"schedules": [asdict(row) for row in rows]}, indent=2)


@click.command()
@takes_pipeline
@click.argument("schedules", nargs=-1)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 3600),
    default=0.25,
    show_default=True,
    help="Time to spend timing each.",
)
@click.option("--tolerance", type=float, help="Error allowed, as a share of the largest output.")
@takes_code
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json"]),
    help="[default: by the output's extension, or else table]",
)
@click.option("-o", "--output", metavar="FILE", help="Write the ranking here too.")
def bench(
    given: PipelineArguments,
    schedules: tuple[str, ...],
    seconds: float,
    tolerance: float | None,
    backend: Backend,
    any_size: bool,
    form: str | None,
    output: str | None,
) -> None:
    """Check, time and rank schedule files.

    Each must give the plain schedule's output before its time counts. A file that fails is
    reported and the rest go on; the exit status is then 1.
    """
    problem = make_problem(
        given.out,
        given.sizes,
        tolerance=tolerance,
        backend=backend,
        any_size=any_size,
        **given.keywords,
    )
    if problem.seeded:
        click.echo(f"Filled with seeded noise: {', '.join(problem.seeded)}.", err=True)
    if problem.any_size:
        click.echo(f"Timing {units.code(backend, True)}.", err=True)
    name_device(problem)
    files: list[str | None] = [*schedules] or [None]
    results = []
    with TrialRunner(problem) as runner:
        try:
            for file in (progress := tqdm(files, unit="schedule", leave=False, disable=None)):
                progress.set_postfix_str(file or "")
                results.append(check(runner, file))
        except KeyboardInterrupt:  # what has been checked is still ranked
            runner.close()
        results += [
            (BenchRow(None, str(file), "cancelled"), None) for file in files[len(results) :]
        ]
        rows = rank(runner, results, seconds)
    form = form or Path(output or "").suffix.lower().removeprefix(".")
    if form == "json":
        text = json_text(rows, problem.context)
    else:
        text = csv_text(rows) if form == "csv" else table(rows)
    if output not in (None, "-"):
        click.echo(table(rows))
    write_result(text, output)
    if any(row.status != "ok" for row in rows):
        raise click.exceptions.Exit(1)
