"""`looplab bench`: check, time and rank schedule files."""

import contextlib
import csv
import io
import json
from dataclasses import asdict, astuple, dataclass, fields, replace
from pathlib import Path

import click
from tqdm import tqdm

from loopc import HalideError, Schedule, _tooling
from looplab.cli.loading import Subject, load_schedule, takes_pipeline, write_result
from looplab.trials import bench as jobs
from looplab.trials.history import inert
from looplab.trials.problem import pose
from looplab.trials.process import Fault
from looplab.trials.runner import Runner

REPORT_VERSION = 1

_CLOSE = 1.25  # times nearer than this to the best are run in turns with it before they are ranked
_BAR = 24  # characters


@dataclass(frozen=True)
class Row:
    """One file's result. Times are in seconds, and only a row that is "ok" has them."""

    rank: int | None
    file: str
    status: str
    median: float | None = None
    low: float | None = None
    high: float | None = None
    ratio: float | None = None  # of its time to the best's
    verdict: str = ""  # "best", "same" or "slower"
    noisy: bool = False
    message: str = ""


def measure(runner: Runner, file: str | None, seconds: float | None) -> tuple[Row, Schedule | None]:
    name = "(as written)" if file is None else file
    try:
        schedule = load_schedule(file)
    except HalideError as error:
        return Row(None, name, "illegal", message=str(error)), None
    trial = runner.run(schedule, seconds=seconds)
    row = Row(None, name, trial.status, message=trial.message)
    if (timing := trial.timing) is None:
        return row, None
    timed = replace(row, median=timing.median, low=timing.low, high=timing.high, noisy=timing.noisy)
    return timed, trial.schedule


def rank(runner: Runner, results: list[tuple[Row, Schedule | None]]) -> list[Row]:
    """Fastest first, then the failures. Only runs taken in turns can tell close times apart."""
    timed = sorted(
        ((row.median, row, schedule) for row, schedule in results if row.median),
        key=lambda entry: entry[0],
    )
    rows = []
    for place, (median, row, schedule) in enumerate(
        tqdm(timed, "ranking", leave=False, disable=None), 1
    ):
        least, _, best = timed[0]
        verdict = "slower" if place > 1 else "best"
        if place > 1 and median < _CLOSE * least:
            verdict = "same"
            with contextlib.suppress(Fault, HalideError):
                if (
                    schedule != best
                    and runner.call(jobs.compare, best, schedule).verdict == "slower"
                ):
                    verdict = "slower"
        rows.append(replace(row, rank=place, ratio=median / least, verdict=verdict))
    return rows + [row for row, _ in results if not row.median]


def table(rows: list[Row]) -> str:
    """Each bar is solid up to the low end of the time's interval, and shaded to its high end."""
    width = max(len(row.file) for row in rows)
    longest = max((row.high for row in rows if row.high), default=1.0)
    lines = []
    for row in rows:
        if row.median and row.low and row.high:
            solid, whole = (max(round(_BAR * t / longest), 1) for t in (row.low, row.high))
            spread = f"±{(row.high - row.low) / 2 / row.median:.1%}" if row.low < row.high else ""
            notes = ["within noise of the best"] * (row.verdict == "same") + ["noisy"] * row.noisy
            lines.append(
                f"{row.rank:>3}  {row.file:{width}}  {_tooling.duration_text(row.median):>8} "
                f"{spread:>6}  {row.ratio:6.2f}×  {('█' * solid).ljust(whole, '░'):{_BAR}}  "
                + ", ".join(notes)
            )
        else:
            lines.append(f"  -  {row.file:{width}}  {row.status}")
            lines += (" " * 7 + line for line in row.message.splitlines())
    return "\n".join(line.rstrip() for line in lines)


def csv_text(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(Row))
    for row in rows:
        writer.writerow(astuple(replace(row, file=inert(row.file), message=inert(row.message))))
    return text.getvalue()


@click.command()
@takes_pipeline
@click.argument("schedules", nargs=-1)
@click.option("--seconds", type=click.FloatRange(0, 3600), help="Time to spend timing each.")
@click.option("--tolerance", type=float, help="Error allowed, as a share of the largest output.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json"]),
    help="[default: by the output's extension, or else table]",
)
@click.option("-o", "--output", metavar="FILE", help="Write the ranking here too.")
def bench(
    subject: Subject,
    schedules: tuple[str, ...],
    seconds: float | None,
    tolerance: float | None,
    form: str | None,
    output: str | None,
) -> None:
    """Check, time and rank schedule files.

    Each must give the plain schedule's output before its time counts. A file that fails is
    reported and the rest go on; the exit status is then 1.
    """
    problem = pose(subject.out, subject.sizes, tolerance=tolerance, **subject.keywords)
    if problem.seeded:
        click.echo(f"Filled with seeded noise: {', '.join(problem.seeded)}.", err=True)
    files: list[str | None] = [*schedules] or [None]
    results = []
    with Runner(problem) as runner:
        try:
            for file in (progress := tqdm(files, unit="schedule", leave=False, disable=None)):
                progress.set_postfix_str(file or "")
                results.append(measure(runner, file, seconds))
        except KeyboardInterrupt:  # what has been measured is still reported
            runner.close()
        results += [(Row(None, str(file), "cancelled"), None) for file in files[len(results) :]]
        rows = rank(runner, results)
    form = form or Path(output or "").suffix.lower().removeprefix(".")
    if form == "json":
        report = {"version": REPORT_VERSION, "context": asdict(problem.context)}
        text = json.dumps(report | {"schedules": [asdict(row) for row in rows]}, indent=2)
    else:
        text = csv_text(rows) if form == "csv" else table(rows)
    if output not in (None, "-"):
        click.echo(table(rows))
    write_result(text, output)
    if any(row.status != "ok" for row in rows):
        raise click.exceptions.Exit(1)
