"""A slice of the fuzzer, and checks that it can tell right from wrong."""

import ctypes
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from loopc import Schedule
from loopc.ir import index
from loopc.ir.algorithm import StageId
from loopc.ir.directives import Directive, TailStrategy
from loopc.ir.intervals import Interval
from loopc.ir.snapshot import snapshot
from loopc.lowering import sliding
from loopc.schedule.table import DIRECTIVES
from support import fuzz
from support.fuzz import checks, reducing
from support.generator import Case, random_case
from support.guarded import guarded

BATCH = 50
WINDOW = (
    'x, f1, f2 = hl.Var("x"), hl.Func("f1"), hl.Func("f2")',
    "f1[x] = x * x + 3",
    "f2[x] = (f1[20 - x] * 3 + f1[21 - x]) ^ 5",
    "out = f2",
)


@pytest.mark.parametrize("start", range(0, 4 * BATCH, BATCH))
def test_random_schedules_give_the_answer_of_every_judge(start):
    def judge(number):
        case = random_case(*divmod(number, 8))
        return checks.check(case, ["interpreter", "schedule", *["halide"] * (number % 32 == 0)])

    verdicts = dict(enumerate(fuzz.isolated(judge, range(start, start + BATCH)), start))
    assert {number: verdict for number, verdict in verdicts.items() if verdict.failed} == {}
    assert Counter(verdict.status for verdict in verdicts.values())["ok"] >= 0.7 * BATCH


def skewed(number):
    """A case whose Funcs' pure stages are skewed before all else is done to them."""
    case, rng = random_case(*divmod(number, 8)), random.Random(number)
    functions = snapshot(case.define()["out"]).algorithm.functions
    skews = [
        Directive(StageId(name), "skew", (*rng.sample(function.args, 2), rng.randint(1, 3)))
        for name, function in functions.items()
        if len(function.args) > 1 and rng.random() < 0.7
    ]
    return replace(case, directives=(*skews, *case.directives))


def test_skews_mix_with_every_other_directive():
    verdicts = [*fuzz.isolated(lambda n: checks.check(skewed(n), ["schedule"]), range(BATCH))]
    assert {n: verdict for n, verdict in enumerate(verdicts) if verdict.failed} == {}
    assert Counter(verdict.status for verdict in verdicts)["ok"] >= 0.5 * BATCH


def test_the_generator_uses_every_cpu_directive_and_tail_strategy():
    directives = [d for seed in range(200) for d in random_case(seed).directives]
    unused = DIRECTIVES.keys() - {d.name for d in directives} - {"get_func", "get_loop"}
    assert {name for name in unused if not name.startswith(("gpu", "trace"))} <= {
        "allow_race_conditions",  # which may change the answer
        "skew",  # which Halide lacks, so it is added in a test of its own
        *("compute_inline", "never_partition", "always_partition"),  # other spellings
    }
    tails = {arg for d in directives for arg in d.args if isinstance(arg, TailStrategy)}
    assert tails == set(TailStrategy)


def test_a_planted_fault_is_found_and_reduced(monkeypatch):
    def one_short(*args):
        lo, hi = less_previous(*args)
        return Interval(index.plus(lo, 1), hi)

    text = "f1.store_root().compute_at(f2, x).align_storage(x, 2)\nf2.never_partition_all()"
    case = Case(0, WINDOW, {}, ([(0, 9)],), True)
    case = replace(case, directives=Schedule.parse(text).directives)
    verdict = checks.check(case, ["interpreter", "halide", "schedule"])
    assert verdict.made == ("interpreter agreed", "Halide agreed", "schedule run")
    less_previous = sliding._less_previous
    monkeypatch.setattr(sliding, "_less_previous", one_short)
    small, verdict = reducing.reduce(case, ["schedule"])
    assert verdict.status == "schedule differs from the plain schedule"
    assert {d.name for d in small.directives} == {"store_root", "compute_at"}
    assert len(str(small)) < len(str(case))


@pytest.mark.parametrize("at_end", [True, False])
def test_a_read_just_outside_a_guarded_array_is_a_crash_that_the_run_survives(at_end):
    array = guarded(np.arange(5, dtype=np.uint8), at_end=at_end)

    def read(offset):
        return fuzz.Verdict("ok", ctypes.string_at(array.ctypes.data + offset, 1).hex())

    verdicts = list(fuzz.isolated(read, [0, 5 if at_end else -1, 4]))
    assert [verdict[:2] for verdict in verdicts] == [("ok", "00"), ("crashed", ""), ("ok", "04")]
