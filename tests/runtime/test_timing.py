"""The clock here is made up, so nothing depends on how fast the machine is."""

import random
import threading
from types import SimpleNamespace

import pytest

import loopc as hl
from loopc.runtime import quiet, timing
from support.processes import printed_by, start_python


@pytest.fixture
def kernel(monkeypatch):
    """Makes runs that advance a false clock, with jitter, rare stalls and a shared slow drift."""
    clock, chance = SimpleNamespace(now=0.0, drift=1.0), random.Random(1)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def make(seconds, jitter=0.05):
        def run(repeats):
            clock.drift = clock.drift**0.99 * chance.lognormvariate(0, jitter / 3)
            stall = 3 if jitter and chance.random() < 0.05 else 1
            took = repeats * seconds * clock.drift * chance.lognormvariate(0, jitter) * stall
            clock.now += 1e-6 + took

        return run

    make.clock = clock
    return make


def test_the_interval_is_the_textbook_one():
    assert timing.median_interval(range(1, 101), 0.95) == (40, 61, True)
    assert timing.median_interval(range(1, 11), 0.95) == (2, 9, True)
    assert timing.median_interval(range(1, 6), 0.95) == (1, 5, False)


def test_the_interval_holds_the_true_median_of_skewed_times():
    chance = random.Random(0)
    found = [hl.Timing.of([chance.lognormvariate(0, 1) for _ in range(25)]) for _ in range(500)]
    assert 0.93 < sum(t.low <= 1 <= t.high for t in found) / 500 < 0.99


def test_a_short_run_is_repeated_until_the_calls_own_cost_vanishes(kernel):
    assert timing.benchmark(kernel(50e-9, 0), 0.05).median == pytest.approx(50e-9, rel=0.02)


def test_a_steady_kernel_stops_early_and_a_noisy_one_says_so(kernel):
    steady, wild = (timing.benchmark(kernel(1e-3, jitter), 0.3) for jitter in (0, 0.3))
    assert len(steady.samples) < 120 < len(wild.samples)
    assert (steady.noisy, wild.noisy) == (False, True)
    assert str(steady) == "1 ms ±0.0%"
    assert str(wild).endswith("(the machine is noisy)")


def test_a_long_run_is_made_once(kernel):
    assert str(timing.benchmark(kernel(3, 0), 0.02)) == "3 s (one run)"
    assert kernel.clock.now < 4


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "same"), (1.2, "slower"), (1 / 1.2, "faster")])
def test_verdicts_are_right_nineteen_times_in_twenty(kernel, ratio, verdict):
    found = [timing.compare(kernel(0.01, 0.1), kernel(0.01 * ratio, 0.1), 1) for _ in range(100)]
    assert sum(comparison.verdict == verdict for comparison in found) >= 95


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf"), "1"])
def test_a_bad_budget_is_refused(kernel, seconds):
    with pytest.raises(hl.HalideError, match="seconds must be"):
        timing.benchmark(kernel(1), seconds)


class Waited(Exception):
    pass


def refuse_to_wait():
    raise Waited


@pytest.fixture
def elsewhere():
    """Has another process hold one of the locks for the rest of the test."""
    others = []

    def hold(name):
        script = f"""
            from loopc.runtime import quiet
            with quiet.{name}():
                input("held\\n")
        """
        others.append(start_python(script))
        assert others[-1].stdout.readline() == "held\n"

    yield hold
    for other in others:
        other.stdin.write("\n")
        printed_by(other)


def test_while_another_process_times_only_realize_goes_ahead(elsewhere, monkeypatch):
    elsewhere("timing_lock")
    for lock in (quiet.timing_lock, quiet.compiling):
        with pytest.raises(Waited), lock(refuse_to_wait):
            pass
    monkeypatch.setattr(quiet, "time", SimpleNamespace(**vars(quiet.time) | {"sleep": None}))
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x + 880_123
    assert f.realize([2])[1] == 880_124


def test_nothing_is_timed_while_another_process_compiles(elsewhere, monkeypatch):
    elsewhere("compiling")
    waits, runs = iter([None, None]), []
    with pytest.raises(StopIteration):
        timing.benchmark(runs.append, 0.01, lambda: next(waits))
    assert runs == []
    monkeypatch.setattr(quiet, "PATIENCE", 0.01)
    assert timing.benchmark(lambda repeats: threading.Event().wait(0.001), 0).noisy


def test_a_sample_that_a_compile_disturbed_is_taken_again():
    results = [1.0, 9.0]

    def run():
        if len(results) == 2:
            with quiet.compiling(patient=False):
                pass
        return results.pop()

    with quiet.timing_lock() as watch:
        assert (watch.measure(run), watch.disturbed) == (1.0, False)
