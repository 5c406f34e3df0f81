import sys
from pathlib import Path

import pytest

import loopc as hl
from loopc.cost.bottleneck import Limits, Measured, verdict
from loopc.cost.cpu import CpuModel
from loopc.cost.machine import machine_of
from support.small_pipelines import transpose

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import bottlenecks

#: Two cores at 3 GHz, so that no verdict here rests on the machine that runs the test.
LIMITS = Limits(192e9, {"L1": 380e9, "L2": 190e9, "L3": 100e9, "memory": 30e9})


def verdict_of(out, sizes, stage, schedule, measured=None):
    plan = hl.lower(out, sizes, schedule, target="x86-64-linux-avx2", cores=2)
    caches = [(32 << 10, 8), (512 << 10, 8), (32 << 20, 16)]
    served = plan.cache_misses(caches=caches).served(stage, [48 << 10, 768 << 10, 24 << 20])
    model = CpuModel(plan._info, machine_of(plan.target, 2))
    return verdict(
        model, next(s for s in model.info.by_stage if str(s) == stage), served, LIMITS, measured
    )


@pytest.mark.parametrize(
    ("build", "label"),
    [
        (bottlenecks.main_memory, "main memory"),
        (bottlenecks.cache, "memory at L3"),
        (bottlenecks.nearest_cache, "memory at L1"),
        (bottlenecks.arithmetic, "arithmetic"),
        (bottlenecks.chain, "a chain of dependent operations"),
        (bottlenecks.gathers, "gathers or shuffles"),
        (bottlenecks.threads, "too few threads"),
    ],
)
def test_a_kernel_gets_the_verdict_that_it_was_made_for_and_its_fix_needs_less(build, label):
    *kernel, slow, fixed = build()
    before, after = verdict_of(*kernel, slow), verdict_of(*kernel, fixed)
    assert before.label == label
    assert max(after.needs.values()) < 0.8 * max(before.needs.values())


def test_a_serial_transpose_gains_more_from_its_caches_than_from_a_second_thread():
    found = verdict_of(transpose(), [2048, 2048], "out", "")
    assert found.bound == "memory" and "Most of each line goes unused" in found.remedy


def test_a_resource_that_needs_nearly_as_long_is_named_with_its_own_remedy():
    *kernel, slow, _ = bottlenecks.nearest_cache()
    assert "Close behind" not in verdict_of(*kernel, slow).evidence
    rolled = "out.update(0).parallel(y, 32).reorder(x, k.x).vectorize(x, 8)"
    found = verdict_of(*kernel, rolled)
    assert found.label == "arithmetic" and found.needs["L1"] > 0.75 * found.needs["arithmetic"]
    assert "Close behind comes memory at L1." in found.evidence
    assert "For memory at L1: unroll" in found.remedy


def test_threads_that_were_seen_idle_count_though_there_are_tasks_for_all():
    *kernel, _, fixed = bottlenecks.threads()
    assert "uneven" in verdict_of(*kernel, fixed, Measured(1e-4, 1.1)).evidence


def test_a_verdict_that_explains_little_of_the_time_says_so():
    *kernel, _, fixed = bottlenecks.threads()
    needed = sum(verdict_of(*kernel, fixed).needs.values())
    assert "only 10% of its time" in verdict_of(*kernel, fixed, Measured(10 * needed, 2)).evidence
    assert "doubt" not in verdict_of(*kernel, fixed, Measured(needed, 2)).evidence
