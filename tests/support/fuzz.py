"""Check random pipelines and schedules against the interpreter, the plain schedule and Halide.

    PYTHONPATH=tests python -m support.fuzz 0 1000     # cases 0 to 999
    PYTHONPATH=tests python -m support.fuzz --reduce 417

Cases run in a child process, so a crash or a hang is a finding like any other.
"""

import argparse
import ast
import faulthandler
import math
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import loopc
from loopc._tooling import poisoned
from loopc.lang.snapshot import snapshot
from loopc.schedule.plain import plain_schedule
from support.generator import laid_out, random_case
from support.interpreter import Interpreter

SECONDS_A_CASE = 20
SCHEDULES = 8  # cases in a row that share an algorithm, and so a reference


class Verdict(NamedTuple):
    status: str  # "ok", "refused", or what went wrong
    detail: str = ""

    @property
    def failed(self):
        return self.status not in ("ok", "refused")


def run(out, case, schedule, target):
    """The outputs as a flat list, computed into guarded and poisoned arrays."""
    kernel = loopc.lower(out, case.sizes, schedule, target=target).compile()
    algorithm, rng = snapshot(out).algorithm, np.random.default_rng(case.seed)
    arrays = [
        laid_out(np.full([n for _, n in reversed(region)], 77, type_.dtype), rng)
        for name, region in zip(algorithm.outputs, case.regions, strict=True)
        for type_ in algorithm.functions[name].types
    ]
    with poisoned():
        kernel(out=arrays if len(arrays) > 1 else arrays[0])
    return arrays


def difference(actual, expected, *, signed_zeros=True):
    """Where two lists of arrays first differ, or None. Any NaN equals any other."""
    for number, (a, b) in enumerate(zip(actual, expected, strict=True)):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return f"output {number} is {a.dtype}{a.shape}, not {b.dtype}{b.shape}"
        same = a == b
        if a.dtype.kind == "f":
            same = (same & (np.signbit(a) == np.signbit(b)) if signed_zeros else same) | (
                np.isnan(a) & np.isnan(b)
            )
        if not same.all():
            at = tuple(int(n) for n in np.argwhere(~same)[0])
            where = f"{np.sum(~same)} of {a.size} points, first at offset {list(at[::-1])}"
            return f"output {number} differs at {where}: {a[at]}, not {b[at]}"
    return None


def for_halide(array):
    """Halide knows 64-bit integers only as C's `long long`."""
    return array.view({"l": "q", "L": "Q"}.get(array.dtype.char, array.dtype))


def run_halide(case, taken):
    """Halide's outputs, or None if it refuses: its bounds are sometimes looser than ours."""
    import halide

    def buffer(array, mins):
        array = for_halide(array)
        made = halide.Buffer(array) if array.ndim else halide.Buffer(array[None]).sliced(0, 0)
        made.set_min(list(mins))
        return made

    names, algorithm = case.define(halide), taken.algorithm
    dense = {name: np.array(binding.array, order="C") for name, binding in taken.inputs.items()}
    for name, array in dense.items():
        names[name].set(buffer(array, taken.inputs[name].mins))
    for directive in plain_schedule(algorithm).directives:
        if directive.stage.func in names:
            names[directive.stage.func].compute_root()
    outputs = [
        (np.zeros([n for _, n in reversed(region)], type_.dtype), [low for low, _ in region])
        for name, region in zip(algorithm.outputs, case.regions, strict=True)
        for type_ in algorithm.functions[name].types
    ]
    try:
        target = halide.get_host_target().with_feature(halide.TargetFeature.StrictFloat)
        names["out"].realize([buffer(*output) for output in outputs], target)
    except halide.HalideError:
        return None
    return [array for array, _ in outputs]


def reference(case, halide, target):
    """The output Func, the plain schedule's result, and what the other judges say of that."""
    try:
        out = case.build()
        taken = snapshot(out)
        plain = run(out, case, plain_schedule(taken.algorithm), target)
    except loopc.HalideError as error:
        return None, None, Verdict("plain schedule refused", str(error))
    if not case.exact:
        return out, plain, Verdict("ok")
    interpreter = Interpreter(taken, case.sizes)
    if found := difference(plain, interpreter.run()):
        return out, plain, Verdict("differs from the interpreter", found)
    if not (halide and interpreter.portable) or (theirs := run_halide(case, taken)) is None:
        return out, plain, Verdict("ok", "interpreter")
    if found := difference(plain, theirs, signed_zeros=False):
        return out, plain, Verdict("differs from Halide", found)
    return out, plain, Verdict("ok", "interpreter and Halide")


def check(case, *, halide=False, target="host", known=None):
    """`known` is the case's reference, if another schedule of its algorithm has found it."""
    out, plain, verdict = known or reference(case, halide, target)
    if verdict.failed:
        return verdict
    try:
        scheduled = run(out, case, case.schedule, target)
    except loopc.HalideError as error:
        # No tail strategy may ask more of an input than the plain schedule does.
        return Verdict("wrongly refused" if "is too small" in str(error) else "refused", str(error))
    if found := difference(scheduled, plain):
        return Verdict("differs from the plain schedule", found)
    return verdict


def _serve(jobs, judge, pipe):
    faulthandler.disable()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for job in jobs:
        signal.alarm(SECONDS_A_CASE)
        try:
            verdict = judge(job)
        except Exception as error:
            frames = traceback.format_exception(error, limit=-3)
            verdict = Verdict(f"raised {type(error).__name__}", "".join(frames))
        pipe.send(verdict)


def isolated(judge, jobs):
    """Yield the verdict of each job. A child that dies is replaced."""
    context, jobs = multiprocessing.get_context("fork"), list(jobs)
    done = 0
    while done < len(jobs):
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(jobs[done:], judge, theirs))
        child.start()
        theirs.close()
        try:
            while done < len(jobs):
                verdict = ours.recv()
                done += 1
                yield verdict
        except EOFError:
            child.join()
            done += 1
            yield Verdict("hung" if child.exitcode == -signal.SIGALRM else "crashed")
        finally:
            child.kill()
            child.join()


def numbered_case(number):
    return random_case(*divmod(number, SCHEDULES))


def check_numbers(numbers, *, halide_every=0, target="host"):
    """Yield each number with the verdict on its case."""
    references = {}

    def judge(number):
        case = numbered_case(number)
        if case.seed not in references:
            references.clear()
            with_halide = bool(halide_every) and case.seed % halide_every == 0
            references[case.seed] = reference(case, with_halide, target)
        return check(case, target=target, known=references[case.seed])

    return zip(numbers, isolated(judge, numbers), strict=True)


def _simpler_lines(line):
    """The line with one part of its right side replaced by something inside that part."""
    if not re.match(r"f\d+\[", line):
        return
    start = line.index("] = ") + 4
    for part in ast.walk(ast.parse(line).body[0].value):
        for inner in (
            [*ast.iter_child_nodes(part)] if isinstance(part, ast.BinOp | ast.Call) else ()
        ):
            inside = isinstance(inner, ast.expr) and inner is not getattr(part, "func", None)
            text = ast.get_source_segment(line, inner) if inside else ""
            if (
                text
                and part.col_offset >= start
                and not line[part.col_offset :].startswith("hl.str")
            ):
                text = f"({text})" if isinstance(inner, ast.BinOp | ast.Compare) else text
                yield line[: part.col_offset] + text + line[part.end_col_offset :]


def _simpler(case):
    """Lists of smaller cases. Each list changes one part, the boldest change first."""
    for func in dict.fromkeys(d.stage.func for d in case.directives):
        yield [replace(case, directives=tuple(d for d in case.directives if d.stage.func != func))]
    for n in reversed(range(len(case.directives))):
        yield [replace(case, directives=case.directives[:n] + case.directives[n + 1 :])]
    for n in reversed(range(len(case.lines))):
        before, after = case.lines[:n], case.lines[n + 1 :]
        options = [(), *((line,) for line in _simpler_lines(case.lines[n]))]
        yield [replace(case, lines=(*before, *option, *after)) for option in options]
    for n, region in enumerate(case.regions):
        for d, (low, extent) in enumerate(region):
            spans = [(0, extent)] * bool(low) + [(low, k) for k in (1, 2, 4, 9) if k < extent]
            regions = ([*region[:d], span, *region[d + 1 :]] for span in spans)
            yield [
                replace(case, regions=(*case.regions[:n], r, *case.regions[n + 1 :]))
                for r in regions
            ]


def reduce(case, **options):
    """A smaller case that fails in the same way, and its verdict."""

    def kind(verdict):
        words = re.sub(r"\w*\d\S*", "", verdict.detail).split()
        return verdict.status, words[-4:] if "refused" in verdict.status else None

    def judge(candidate):
        try:
            snapshot(candidate.define()["out"])
        except Exception:
            return Verdict("malformed")
        return check(candidate, **options)

    (verdict,) = isolated(judge, [case])
    place, since_progress = 0, 0
    while verdict.status != "ok" and since_progress < len(groups := list(_simpler(case))):
        group = groups[place % len(groups)]
        for candidate, found in zip(group, isolated(judge, group), strict=True):
            if kind(found) == kind(verdict):
                case, verdict, since_progress = candidate, found, 0
                break
        else:
            place, since_progress = place + 1, since_progress + 1
    return case, verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int, nargs="?", help="the first case that is not run")
    parser.add_argument("--halide-every", type=int, default=10, metavar="N", help="0 for never")
    parser.add_argument("--target", default="host")
    parser.add_argument("--reduce", action="store_true", help="print a small case for each failure")
    parser.add_argument("--refusals", action="store_true", help="treat refusals as findings too")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds
    numbers = range(args.start, args.start + 1 if args.stop is None else args.stop)
    tally, failed = Counter(), False
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        for number, verdict in check_numbers(
            numbers, halide_every=args.halide_every, target=args.target
        ):
            judges = f" (also by {verdict.detail})" * (
                verdict.status == "ok" and bool(verdict.detail)
            )
            tally[verdict.status + judges] += 1
            failed |= verdict.failed
            if verdict.failed or (args.refusals and verdict.status == "refused"):
                if args.reduce:
                    halide = "Halide" in verdict.status
                    case, verdict = reduce(numbered_case(number), halide=halide, target=args.target)
                    print(case)
                print(f"case {number}: {verdict.status}: {verdict.detail}", flush=True)
            if time.monotonic() > deadline:
                print(f"stopped before case {number + 1}")
                break
    print(*(f"{count:6} {status}" for status, count in tally.most_common()), sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
