"""What every command takes: a pipeline from a file, with its sizes, inputs and target."""

import contextlib
import functools
import inspect
import re
import runpy
import shlex
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
import numpy as np

import loopc
from loopc import HalideError, Schedule, _tooling
from looplab.trials.trial import Backend

if TYPE_CHECKING:
    from looplab.challenges import Challenge, Goal
    from looplab.trials.problem import Problem

_SIZE = re.compile(r"(?:(-?\d{1,18}):)?(\d{1,18})")
Texts = dict[str, str]  # the value of each --input, by its name


@dataclass(frozen=True)
class PipelineArguments:
    """`lower(given.out, given.sizes, schedule, **given.keywords)` plans it."""

    out: Any
    sizes: Any  # None: the output's estimates
    keywords: dict[str, Any]  # inputs, target and cores
    goals: "tuple[Goal, ...]" = ()  # if it came from a Challenge
    tolerance: float | None = None  # the same


def join_sizes(args: list[str]) -> list[str]:
    """Let `--sizes 640 480` mean `--sizes 640,480`."""
    joined: list[str] = []
    for arg in args:
        if joined[-2:-1] in (["--sizes"], ["--min-sizes"]) and _SIZE.fullmatch(arg.strip(",")):
            joined[-1] += f",{arg}"
        else:
            joined.append(arg)
    return joined


def parse_sizes(text: str, option: str = "--sizes") -> list[tuple[int, int]]:
    words = re.split(r"[\sx×X,]+", text.strip("[]() "))
    found = [_SIZE.fullmatch(word) for word in words if word]
    if not all(found):
        raise HalideError(
            f"{option} {text}: give an extent, or MIN:EXTENT, for each Var, as in 1536x2560."
        )
    return [(int(size[1] or 0), int(size[2])) for size in found if size]


def sizes_of_outputs(out: Any, texts: Sequence[str], option: str = "--sizes") -> Any:
    """One text serves every output, or each has its own. None if there are no texts."""
    each = [parse_sizes(text, option) for text in texts]
    return each * len(_tooling.algorithm_of(out).outputs) if len(each) == 1 else each or None


def _is_challenge(value: Any) -> bool:
    """Without importing the widgets, unless the user's file has."""
    module = sys.modules.get("looplab.challenges")
    return module is not None and isinstance(value, module.Challenge)


def _from_challenge(
    challenge: "Challenge",
    sizes: Sequence[str],
    texts: Texts,
    target: str | None,
    cores: int | None,
) -> PipelineArguments:
    """With its explorer's sizes, inputs, target and cores, unless options give others."""
    problem = challenge.explorer._session.problem
    challenge.explorer.close()
    out = problem.snapshot
    cores = problem.cores if cores is None else cores
    keywords = {
        "inputs": read_inputs(out, texts),
        "target": target or problem.target,
        "cores": cores,
    }
    regions = sizes_of_outputs(out, sizes) or problem.regions
    return PipelineArguments(out, regions, keywords, challenge.goals, problem.tolerance)


def _is_pipeline(value: Any) -> bool:
    if _is_challenge(value):
        return True
    kinds = value.__mro__[1:] if isinstance(value, type) else type(value).__mro__
    ours = (k for k in kinds if k.__module__.partition(".")[0] in ("loopc", "halide"))
    return any(kind.__name__ in ("Func", "Pipeline", "Generator") for kind in ours)


def _in_users_code(path: Path, action: Callable[[], Any]) -> Any:
    """Run the user's code with its output on stderr. An error gives the file's line, no trace."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return action()
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        what = traceback.format_exception_only(error)[-1].strip()
        if isinstance(error, SyntaxError):
            lines = [f", line {error.lineno}"]
        raise HalideError(f"{path}{''.join(lines[-1:])}: {what}") from None


def load_pipeline(where: str, inputs: Texts, target: str) -> tuple[Any, Texts]:
    """Run FILE.py and take NAME from it, calling it if it is a function; or read a .hlpipe.

    A Generator takes its GeneratorParams from `inputs`. The others are given back.
    """
    if where.endswith(".hlpipe"):
        return loopc.from_halide(where), inputs
    file, _, name = (where, "", "") if where.endswith(".py") else where.rpartition(":")
    path = Path(file)
    if not path.is_file():
        raise HalideError(f"There is no file {file or where}. Give FILE.py:NAME or a .hlpipe file.")
    sys.path.insert(0, str(path.parent.resolve()))  # as for a script, its neighbours import
    names = _in_users_code(path, lambda: runpy.run_path(str(path), run_name=path.stem))
    found = names.get(name)
    if inspect.isfunction(found):
        found = _in_users_code(path, found)
    if not _is_pipeline(found):
        choices = ", ".join(key for key, value in names.items() if _is_pipeline(value))
        raise HalideError(
            f"{path} has no Func, Pipeline or Generator named {name!r}, nor a function that "
            "returns one. " + (f"Give {path}:NAME with one of: {choices}." if choices else "")
        )
    if _is_challenge(found):
        return found, inputs
    out, rest = _in_users_code(path, lambda: _tooling.generated(found, inputs, target))
    return out if isinstance(out, loopc.Func | loopc.Pipeline) else loopc.from_halide(out), rest


def _number(name: str, text: str) -> int | float:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    raise HalideError(f"--input {name}={text}: {name} is a Param, so it takes a number.")


def _array(path: str) -> Any:
    if not path.lower().endswith(".npy"):
        return loopc.imageio.imread(Path(path))  # a Path is never taken for a URL
    try:
        return np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise HalideError(f"Cannot read the array {path}: {error}") from None


def parse_inputs(pairs: Sequence[str]) -> Texts:
    texts = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise HalideError(f"--input {pair}: write NAME=FILE, or NAME=VALUE for a Param.")
        texts[name] = value
    return texts


def read_inputs(out: Any, texts: Texts) -> dict[str, Any]:
    algorithm, inputs = _tooling.algorithm_of(out), {}
    for name, value in texts.items():
        if name in algorithm.inputs:
            inputs[name] = _array(str(Path(value).expanduser()))
        else:  # binding refuses an unknown name, and lists the known ones
            inputs[name] = _number(name, value) if name in algorithm.parameters else value
    return inputs


def read_case(out: Any, text: str) -> tuple[Any, dict[str, Any]]:
    """Sizes and inputs from words such as `640x480 image=small.png`."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise HalideError(f"--case {text}: {error}.") from None
    if not words:
        raise HalideError('--case takes sizes, inputs or both, as in --case "640x480 gain=2".')
    sizes = sizes_of_outputs(out, [word for word in words if "=" not in word], "--case")
    return sizes, read_inputs(out, parse_inputs([word for word in words if "=" in word]))


def load_schedule(path: str | None) -> Schedule | None:
    return None if path is None else Schedule.load(path)


def write_result(text: str, path: str | None) -> None:
    """To a file, or to the screen if there is none. What cannot be saved is shown instead."""
    text = text.rstrip("\n") + "\n"
    if path is None or path == "-":
        click.echo(text, nl=False)
        return
    try:
        _tooling.write_file(path, text)
    except HalideError:
        click.echo(text, nl=False)
        raise


def _need_estimates(out: Any) -> None:
    try:
        _tooling.estimated_sizes(out)
    except HalideError as error:
        algorithm = _tooling.algorithm_of(out)
        shapes = (["512"] * len(algorithm.functions[name].args) for name in algorithm.outputs)
        example = " ".join(f"--sizes {'x'.join(shape) or '[]'}" for shape in shapes)
        raise HalideError(f"{error} Give them with --sizes, as in {example}.") from None


def takes_pipeline(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the PIPELINE argument and its options, which arrive as one value."""

    @functools.wraps(command)
    def loaded(
        pipeline: str,
        sizes: tuple[str, ...],
        inputs: tuple[str, ...],
        target: str | None,
        cores: int | None,
        **others: Any,
    ) -> None:
        out, texts = load_pipeline(pipeline, parse_inputs(inputs), target or "host")
        if _is_challenge(out):
            return command(_from_challenge(out, sizes, texts, target, cores), **others)
        keywords = {"inputs": read_inputs(out, texts), "target": target or "host", "cores": cores}
        if not sizes:
            _need_estimates(out)
        command(PipelineArguments(out, sizes_of_outputs(out, sizes), keywords), **others)

    options = [
        click.option("--cores", type=int, help="Threads to use.  [default: all]"),
        click.option("--target", help="A Halide target string.  [default: host]"),
        click.option(
            "--input",
            "inputs",
            multiple=True,
            metavar="NAME=FILE",
            help="An image or .npy file for an input, or NAME=VALUE for a Param or GeneratorParam.",
        ),
        click.option(
            "--sizes",
            multiple=True,
            metavar="WxH...",
            help="The output's sizes in Var order, once for each output.  [default: its estimates]",
        ),
        click.argument("pipeline"),
    ]
    return functools.reduce(lambda decorated, option: option(decorated), options, loaded)


def takes_code(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say which code is timed."""
    backend = click.option(
        "--backend",
        type=click.Choice(get_args(Backend)),
        default="loopc",
        show_default=True,
        help="The compiler whose code is timed.",
    )
    about = "Time loopc's code for every size, as `build` writes it. Halide's always is."
    return backend(click.option("--any-size", is_flag=True, help=about)(command))


def name_device(problem: "Problem") -> None:
    """Say which GPU the times are of."""
    if problem.on_device:
        caution = " These are no GPU's times." * problem.context.on_software
        click.echo(f"Timing on {_tooling.this_host().device(problem.target)}.{caution}", err=True)
