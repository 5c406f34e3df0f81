"""`looplab grade`: check a folder of schedule files against a challenge."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
from tqdm import tqdm

from loopc import HalideError, Schedule
from looplab import units
from looplab.cli.loading import PipelineArguments, name_device, takes_pipeline, write_result
from looplab.trials.history import escape_formula
from looplab.trials.problem import make_problem
from looplab.trials.runner import TrialRunner

if TYPE_CHECKING:
    from looplab.challenges import Goal

_SECONDS = 0.1  # of timing for each file


class Grade(NamedTuple):
    file: str
    result: str  # "passed", "failed", or the status of a trial that was not right
    values: Sequence[float] = ()  # one for each goal
    median: float | None = None
    message: str = ""


def _graded(runner: TrialRunner, goals: "Sequence[Goal]", path: Path, name: str) -> Grade:
    try:
        plan = runner.problem.lower(Schedule.load(path))
    except HalideError as error:
        return Grade(name, "illegal", message=str(error))
    trial = runner.run(plan, seconds=_SECONDS)
    if not trial.is_right:
        return Grade(name, trial.status, message=trial.message)
    try:
        values = [goal.value(plan) for goal in goals]
    except Exception as error:  # in the challenge's own code
        return Grade(name, "failed", message=f"A goal could not be measured: {error!r}")
    unmet = [goal.text for goal, value in zip(goals, values, strict=True) if not goal.allows(value)]
    median, message = trial.timing.median if trial.timing else None, "; ".join(unmet)
    return Grade(
        name, "failed" if unmet else "passed", values, median, message and f"Not met: {message}"
    )


def _met(grade: Grade, goals: "Sequence[Goal]") -> int:
    return sum(goal.allows(value) for goal, value in zip(goals, grade.values, strict=False))


def table(grades: Sequence[Grade], goals: "Sequence[Goal]") -> str:
    rows = [["file", "result", "goals", *(f"({n + 1})" for n in range(len(goals))), "time", ""]]
    for grade in grades:
        values = [goal.value_text(value) for goal, value in zip(goals, grade.values, strict=False)]
        time = units.duration(grade.median) if grade.median else "-"
        met, message = f"{_met(grade, goals)}/{len(goals)}", " ".join(grade.message.split())
        rows.append([grade.file, grade.result, met, *(values or ["-"] * len(goals)), time, message])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += ["", *(f"({n}) {goal.text}: {goal.limits}" for n, goal in enumerate(goals, 1))]
    passed = sum(grade.result == "passed" for grade in grades)
    return "\n".join([*lines, f"{passed} of {len(grades)} passed."])


def csv_text(grades: Sequence[Grade], goals: "Sequence[Goal]") -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    titles = (escape_formula(goal.text) for goal in goals)
    writer.writerow(["file", "result", "goals_met", *titles, "median", "message"])
    for grade in grades:
        file, message = escape_formula(grade.file), escape_formula(grade.message)
        values = [*map(repr, grade.values)] or [""] * len(goals)
        writer.writerow([file, grade.result, _met(grade, goals), *values, grade.median, message])
    return text.getvalue()


@click.command()
@takes_pipeline
@click.argument("submissions", nargs=-1, required=True, metavar="FOLDER")
@click.option("--tolerance", type=float, help="Error allowed, as a share of the largest output.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv"]),
    help="[default: by the output's extension, or else table]",
)
@click.option("-o", "--output", metavar="FILE", help="Write the grades here too.")
def grade(
    given: PipelineArguments,
    submissions: tuple[str, ...],
    tolerance: float | None,
    form: str | None,
    output: str | None,
) -> None:
    """Check each .sched file in a folder, and those below it, against a challenge.

    PIPELINE is FILE.py:NAME for a Challenge. A file passes if it gives the right output and meets
    every goal. With a plain pipeline there are no goals.
    """
    files = _files(submissions)
    tolerance = given.tolerance if tolerance is None else tolerance
    problem = make_problem(given.out, given.sizes, tolerance=tolerance, **given.keywords)
    if problem.why_not_run:
        raise HalideError(f"{problem.why_not_run} So no output can be checked: use --target host.")
    grades = []
    name_device(problem)
    with TrialRunner(problem) as runner:
        try:
            for name, path in tqdm(files.items(), unit="schedule", leave=False, disable=None):
                grades.append(_graded(runner, given.goals, path, name))
        except KeyboardInterrupt:  # what has been graded is still written
            grades += [Grade(name, "cancelled") for name in [*files][len(grades) :]]
    if output not in (None, "-"):
        click.echo(table(grades, given.goals))
    is_csv = (form or Path(output or "").suffix.lower().removeprefix(".")) == "csv"
    write_result((csv_text if is_csv else table)(grades, given.goals), output)
    if any(grade.result == "cancelled" for grade in grades):
        raise click.exceptions.Exit(1)


def _files(submissions: Sequence[str]) -> dict[str, Path]:
    """By the name to show. Hidden files, such as JupyterLab's checkpoints, are left out."""
    found: dict[str, Path] = {}
    for given in map(Path, submissions):
        if given.is_file():
            found[str(given)] = given
            continue
        if not given.is_dir():
            raise HalideError(f"There is no folder {given}.")
        inside = sorted(p.relative_to(given) for p in given.rglob("*") if not p.is_dir())
        shown = (p for p in inside if not any(part.startswith(".") for part in p.parts))
        if not (own := [path for path in shown if path.suffix.lower() == ".sched"]):
            raise HalideError(f"There is no .sched file in {given}, or in a folder below it.")
        found |= {str(p if len(submissions) == 1 else given / p): given / p for p in own}
    return found
