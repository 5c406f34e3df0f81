"""Timing Halide's code, code for any size, and several cases."""

import sys

import numpy as np
import pytest

import loopc as hl
from loopc import Comparison, Timing
from looplab import History, explore, tune
from looplab.trials import cases, tasks
from looplab.trials.checking import share_beyond
from looplab.trials.problem import make_problem
from looplab.trials.runner import TrialRunner
from support import halide_faults
from support.controls import Controls
from support.exploring import SIZES, blur, made_up_trial

VECTORS = "out.vectorize(x, 8)"


def scaled():
    """Floats, a Tuple, a Param, a min that is not 0, and an input whose first stride is not 1."""
    (x, y), out = hl.vars("x y"), hl.Func("out")
    src = hl.Buffer(np.random.default_rng(0).random((12, 20), np.float32).T, name="src")
    out[x, y] = (hl.exp(src[x, y]) * hl.Param(hl.Float(32), "gain", 0.3) + 1, x > y)
    return out


def test_halide_compiles_a_schedule_once_and_its_floats_are_checked_with_a_tolerance():
    problem = make_problem(scaled(), [(2, 9), 20], backend="halide")
    with TrialRunner(problem) as runner:
        trial = runner.run(VECTORS, seconds=0)
        assert (trial.status, trial.context.backend) == ("ok", "halide"), trial.message
        assert trial.error < 1e-5
        runner.close()
        runner.call(halide_faults.forbid_compiling)
        assert runner.run(VECTORS, seconds=0).status == "ok"


def test_what_halide_refuses_or_aborts_on_costs_one_trial():
    x, (total, out) = hl.Var("x"), hl.funcs("total out")
    r = hl.RDom([(0, hl.Param(hl.Int(32), "n", 3))], "r")
    total[x] = 0
    total[x] += r.x * x
    out[x] = total[x]
    with TrialRunner(make_problem(out, [16], backend="halide")) as runner:
        refused = runner.run("total.update(0).unroll(r.x)")
        assert refused.status == "illegal"
        assert "Halide would not compile" in refused.message and "constant" in refused.message
        runner.call(halide_faults.abort_when_compiling)
        aborted = runner.run("out.unroll(x, 3)")
        assert aborted.status == "crashed" and "Halide was compiling" in aborted.message
        assert runner.run("", seconds=0).status == "ok"


def test_only_a_few_of_halides_values_may_be_far_off():
    reference = np.full(1000, 200, np.uint8)
    output = reference + 1
    output[:3] = 0
    assert share_beyond([output], [reference], 1e-3) == 0.003
    assert share_beyond([np.float32([1, 1.002, np.nan])], [np.ones(3, np.float32)], 1e-3) == 2 / 3
    state = tasks.WorkerState(print, bool)
    state.problem = make_problem(scaled(), [9, 20], backend="halide")
    state.reference = tasks.Reference(tasks.share([reference]), 0.0)
    assert tasks.check_outputs(state, [output], False)["status"] == "ok"
    output[:11] = 0
    assert "1.10% differ" in tasks.check_outputs(state, [output], False)["message"]
    state.problem = make_problem(blur(), SIZES, backend="halide")  # it has no floats
    assert tasks.check_outputs(state, [reference + 1], False)["status"] == "wrong"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"backend": "gcc"}, '"loopc" or "halide"'),
        ({"backend": "halide"}, r"pip install \"halide=="),
        ({"backend": "halide", "target": "host-cuda"}, "only on CPUs"),
        ({"any_size": True, "target": "host-cuda"}, "for CPUs"),
        ({"any_size": "yes"}, "True or False"),
        ({"schedule": "out.bound(x, 0, 96)", "cases": [([97, 9], None)]}, "In the case 97×9"),
        ({"cases": [[64, 48]]}, "Case 1 is not"),
        ({"cases": [([64, 48], {"source": 1})]}, "In case 1: .*source"),
    ],
)
def test_a_bad_request_says_what_would_work(monkeypatch, options, words):
    monkeypatch.setitem(sys.modules, "halide", None)
    with pytest.raises(hl.HalideError, match=words):
        tune(blur(), SIZES, 1, **options)


def test_the_explorer_keeps_each_codes_trials_apart_and_says_whose_code_it_shows():
    with explore(blur(), SIZES, VECTORS, history=History()) as explorer:
        ui, fixed = Controls(explorer), explorer.wait(60)
        ui.press("Export")
        ui.press("Time both compilers")
        assert ui.session.wait_idle(120)
        said = ui.words("ll-tab")
        assert "loopc's code for fixed sizes" in said and "The outputs are identical" in said
        ui.press("Setup")
        ui.choose("Timed code", "Halide's code")
        assert "identical" not in ui.words("ll-tab")
        theirs = explorer.wait(120)
        assert (theirs.status, theirs.context.backend, explorer.best) == ("ok", "halide", theirs)
        for tab in ("Code", "Profile"):
            ui.tab(tab)
            assert "loopc's code. The trials time Halide's" in ui.words("ll-tab")
        ui.choose("Timed code", "loopc's code for any size")
        general = explorer.wait(60)
        assert (general.status, general.context.any_size) == ("ok", True)
        assert explorer.plan.any_size and "any size" in ui.words("ll-header")
        ui.session.restore(fixed)
        assert explorer.best == fixed and not explorer.plan.any_size


def test_a_schedule_that_fails_in_one_case_has_no_time():
    with TrialRunner(make_problem(blur(), SIZES, cases=[([97, 64], None)])) as runner:
        trial = runner.run("out.bound(x, 0, 96)", seconds=0)
    assert (trial.status, trial.timing) == ("illegal", None)
    assert trial.message.startswith("In the case 97×64")


def test_cases_combine_by_their_geometric_mean():
    timings = [Timing.of([1.0] * 30), Timing.of([100.0] * 8)]
    timing = cases.with_timings(made_up_trial(1.0), timings).timing
    assert (timing.median, len(timing.samples)) == (pytest.approx(10), 8)
    # Twice as slow on the large case, and eight times as fast on the small one.
    both = cases.combined([Comparison.of([100] * 9, [200] * 9), Comparison.of([8] * 40, [1] * 40)])
    assert (both.ratio, both.verdict) == (pytest.approx(0.5), "faster")
