"""Launching. The tests marked `gpu` need an NVIDIA card: `make gpu` runs them.

The others run those same tests, and the benchmark, through the real cuda-bindings against a mock
of the driver. That checks the calls and their order, and nothing about a card.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import loopc as hl
from support import gpu_pipelines, mock_cuda
from support.gpu_pipelines import PIPELINES, blur, emulated, x
from support.processes import run_python

TESTS = Path(__file__).parents[1]
TARGET = "host-cuda-cuda_capability_50"


@pytest.fixture
def card():
    if not hl.host_supports_target_device(TARGET):
        pytest.skip("needs an NVIDIA card")


@pytest.mark.gpu
@pytest.mark.parametrize("pipeline", [*PIPELINES, gpu_pipelines.every_kind_of_argument])
def test_a_card_gives_numpys_answer(card, pipeline):
    *planned, expected = pipeline()
    assert np.array_equal(hl.lower(*planned, target=TARGET).compile()(), expected)


@pytest.mark.gpu
def test_a_card_gives_the_emulators_bits(card):
    src, out = hl.Buffer(np.linspace(-9, 9, 999, dtype=np.float32), name="src"), hl.Func("out")
    out[x] = hl.exp(src[x]) / (hl.sqrt(hl.abs(src[x])) + 0.3) + hl.sin(src[x]) * 1e-3
    planned = out, [999], "out.gpu_tile(x, xi, 128)"
    assert np.array_equal(hl.lower(*planned, target=TARGET).compile()(), emulated(*planned)())


@pytest.mark.gpu
def test_realize_launches_from_any_thread(card):
    out, sizes, schedule, expected = blur()
    hl.Schedule.parse(schedule).apply(out)
    out.realize(sizes, target=hl.Target(TARGET))
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: np.asarray(out.realize(sizes)), range(4)))
    assert all(np.array_equal(result, expected) for result in results)


@pytest.mark.gpu
def test_a_card_times_a_kernel(card):
    kernel = hl.lower(*blur()[:3], target=TARGET).compile()
    assert 0 < kernel.benchmark(seconds=0.01).median < 0.1
    comparison = hl.compare(kernel, kernel, seconds=0.2)
    assert comparison.a.samples and comparison.b.samples
    assert comparison.verdict in ("same", "unknown")


@pytest.fixture(scope="module")
def library(program, tmp_path_factory):
    return mock_cuda.build(program("g++"), tmp_path_factory.mktemp("driver"))


@pytest.fixture
def with_mock(library):
    def run(source, version=13000):
        lines = [
            "import sys; from support import mock_cuda",
            f"mock = mock_cuda.install(sys.argv[1], {version})",
            *(line.removeprefix(" " * 8) for line in source.splitlines()),
        ]
        return run_python("\n".join(lines), library, PYTHONPATH=os.pathsep.join(sys.path))

    return run


def test_the_card_tests_and_the_benchmark_pass_against_a_mock_driver(with_mock):
    printed = with_mock(f"""
        import gc, runpy, pytest
        assert pytest.main(["-q", "-m", "gpu", "-p", "no:cacheprovider", {__file__!r}]) == 0
        sys.argv[1:] = ["--size", "128", "--seconds", "0.01"]
        sys.modules["cuda.pathfinder"].load_nvidia_dynamic_lib = mock_cuda.find_no_library
        runpy.run_path({str(TESTS.parent / "benchmarks" / "gpu.py")!r}, run_name="__main__")
        gc.collect()
        print("left over:", mock.memory, mock.events, mock.contexts, mock.modules)
    """)
    assert "9 passed" in printed and "Mock card, host-cuda-cuda_capability_86" in printed
    assert "blur, written: 2 ms ±0.0%, 100% of the speed of a copy" in printed
    assert printed.endswith("left over: {} {} [] {}")


def test_copies_are_made_once_and_left_out_of_the_time_and_failures_leak_nothing(with_mock):
    printed = with_mock("""
        import loopc as hl
        from support.gpu_pipelines import histogram
        kernel = hl.lower(*histogram()[:3], target="host-cuda").compile()
        kernel()
        print(*(call for call in mock.calls if call.startswith(("cuMemcpy", "cuLaunch"))))
        mock.calls.clear()
        print(kernel.benchmark(seconds=0.02), [c for c in mock.calls if c.startswith("cuMemcpy")])
        for mock.room, mock.failures in (2000, {}), (1 << 20, {"cuCtxSynchronize": 700}):
            try:
                kernel()
            except hl.HalideError as error:
                print(str(error).split(" beside")[0], mock.memory, mock.contexts)
    """)
    assert printed.splitlines() == [
        "cuLaunchKernel cuMemcpyHtoD cuLaunchKernel cuMemcpyDtoH",
        "4 ms ±0.0% ['cuMemcpyHtoD']",
        "The GPU has no room for the 2.256 KiB of src {} []",
        "cuCtxSynchronize failed with CUDA_ERROR_ILLEGAL_ADDRESS. The driver cannot go on after "
        "that: restart Python. {} []",
    ]


def test_an_older_driver_times_kernels_and_a_function_that_it_lacks_is_named(with_mock):
    source = """
        import loopc as hl
        from loopc.runtime.gpu.card import driver
        from support.gpu_pipelines import blur
        print(hl.lower(*blur()[:3], target="host-cuda").compile().benchmark(seconds=0.01))
        try:
            driver().call("cuCtxGetDevice")
        except hl.HalideError as error:
            print(error)
    """
    timing, refusal = with_mock(source, version=12020).splitlines()
    assert timing == "2 ms ±0.0%"
    assert refusal.startswith("The NVIDIA driver has no cuCtxGetDevice") and "nvidia-smi" in refusal


def test_memory_on_the_card_is_poisoned_while_a_trial_is_checked(with_mock):
    printed = with_mock("""
        import loopc as hl
        from loopc.runtime.memory import poisoned
        from support.gpu_pipelines import x
        out = hl.Func("out")
        out[x] = 0
        kernel = hl.lower(out, [32], "out.gpu_tile(x, xi, 32)", target="host-cuda").compile()
        mock.cuLaunchKernel = lambda *arguments: 0  # which stores nothing
        with poisoned():
            print(*set(kernel().tolist()))
        print(*set(kernel().tolist()))
    """)
    assert printed.split() == ["-1", "0"]


def test_trials_on_a_card_leave_out_the_context_find_races_and_outlive_a_lost_card(with_mock):
    printed = with_mock("""
        from looplab.trials import process
        from looplab.trials.problem import make_problem
        from looplab.trials.runner import TrialRunner
        from support.gpu_pipelines import histogram
        install = f"from support import mock_cuda; mock_cuda.install_slow({sys.argv[1]!r}); "
        process._START = process._START.replace("from looplab", install + "from looplab")
        out, sizes, schedule, _ = histogram()
        with TrialRunner(make_problem(out, sizes, target="host-cuda")) as runner:
            seen = []
            runner.run(schedule, seconds=0.01, report=seen.append)
            print(round(seen[-1].timing.median, 6))
            racy = runner.run("out.update(0).allow_race_conditions().gpu_blocks(r.y)")
            print(racy.status, racy.message[:6])
            for status in mock_cuda.STICKY:
                runner.call(mock_cuda.fail, "cuCtxSynchronize", status)
                lost, after = (runner.run(schedule, seconds=0.01) for _ in range(2))
                print(lost.status, "new worker" in lost.message, after.status)
    """)
    assert printed.splitlines() == ["0.004", "wrong A race", *["crashed True ok"] * 2]


@pytest.mark.parametrize("lacking", ["card", "package"])
def test_with_no_gpu_a_kernel_compiles_and_its_call_offers_emulation(with_mock, lacking):
    printed = with_mock(f"""
        import loopc as hl
        from support.gpu_pipelines import blur
        mock.failures["cuInit"] = 100
        if {lacking == "package"}:
            sys.modules["cuda.bindings"] = None
        kernel = hl.lower(*blur()[:3], target="host-cuda").compile()
        try:
            kernel()
        except hl.HalideError as error:
            print(hl.host_supports_target_device("host-cuda"), ".entry" in kernel.assembly, error)
    """)
    cause = "No NVIDIA driver and card" if lacking == "card" else "Running on a GPU needs cuda-bind"
    assert printed.startswith(f"False True {cause}") and "compile(emulate=True)" in printed


def test_an_amd_kernel_is_not_launched():
    with pytest.raises(hl.HalideError, match=r"does not launch on them.*emulate=True"):
        hl.lower(*blur()[:3], target="amdgpu-gfx90a").compile()()
