import itertools
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loopc as hl
from loopc.ir import index
from loopc.ir.program import Role, Storage
from loopc.ir.types import U8
from loopc.runtime import memory
from loopc.runtime.memory import poisoned
from support.processes import run_python

x, y = hl.vars("x y")


def storage(size):
    return Storage("f", U8, Role.ROOT, (), (index.number(size),), (index.ONE,))


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 4), st.integers(1, 9000)), max_size=12))
def test_buffers_that_are_alive_together_never_overlap(buffers):
    spans = {storage(size): (first, first + length) for first, length, size in sorted(buffers)}
    offsets, total = memory.pack(spans)
    assert all(at % 64 == 0 and at + s.bytes <= total for s, at in offsets.items())
    for a, b in itertools.combinations(spans, 2):
        if spans[b][0] <= spans[a][1]:
            assert offsets[a] + a.bytes <= offsets[b] or offsets[b] + b.bytes <= offsets[a]


def test_a_chain_of_any_length_needs_two_buffers():
    links = [storage(640) for _ in range(50)]
    assert memory.pack(memory.lifetimes(list(itertools.pairwise(links))))[1] == 2 * 640


def test_buffers_that_fit_one_by_one_but_not_together_are_refused(monkeypatch):
    small, wide, out = hl.funcs("small wide out")
    small[x, y] = x - y
    wide[x, y] = x + y
    out[x, y] = small[x, y] + wide[x, y] + wide[x + 1024, y]
    monkeypatch.setattr(memory, "memory_limit", lambda: 20_000)
    schedule = "small.compute_root()\nwide.compute_at(out, y)\nout.parallel(y)"
    assert hl.lower(out, [256, 8], schedule, cores=2).compile()()[7, 0] == 1031
    with pytest.raises(hl.HalideError, match="wide needs 5 KiB"):
        hl.lower(out, [256, 8], schedule, cores=3).compile()


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not enforce RLIMIT_AS")
def test_an_allocation_that_the_system_refuses_is_reported_and_the_next_run_works():
    script = """
        import resource, psutil, loopc as hl
        x, y = hl.vars("x y")
        wide, out = hl.funcs("wide out")
        wide[x, y] = x + y
        out[x, y] = wide[x, y] + wide[x + 2**14, y + 2**14]
        inside = "wide.compute_at(out, y)"
        tasks = "out.parallel(y)"
        schedules = ["wide.compute_root()", inside, inside + "\\n" + tasks, tasks]
        *large, small = (hl.lower(out, [4, 4], s, cores=2).compile() for s in schedules)
        small()
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29, -1))
        for kernel in large:
            try:
                kernel()
            except hl.HalideError as error:
                print(*str(error).split()[:2])
        print(small()[0, 0])
    """
    assert run_python(script).splitlines() == [*["wide needs"] * 3, "32768"]


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not enforce RLIMIT_AS")
def test_a_refusal_names_the_limit_that_caused_it():
    script = """
        import resource, psutil, loopc as hl
        x, y = hl.vars("x y")
        wide, out = hl.funcs("wide out")
        wide[x, y] = x + y
        out[x, y] = wide[x, y] + wide[x + 2**15, y + 2**15]
        out.realize([1, 1])
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**28, -1))
        for func, sizes in (wide, [2**15] * 2), (out, [4, 4]):
            try:
                wide.compute_root()
                func.realize(sizes)
            except hl.HalideError as error:
                print(error)
    """
    output, buffer = run_python(script).splitlines()
    assert all("`ulimit -v` allows this process" in line for line in (output, buffer))
    assert output.startswith("wide needs 4 GiB") and buffer.startswith("wide needs 4.001 GiB")


def test_an_output_that_cannot_fit_is_refused():
    out = hl.Func("out")
    out[x, y] = x
    with pytest.raises(hl.HalideError, match=r"out needs 3\.638 TiB"):
        out.realize([10**6, 10**6])


def test_poison_shows_a_buffer_that_was_never_written():
    f, out = hl.funcs("f out")
    f[x] = x
    out[x] = f[x] + 1
    plan = hl.lower(out, [5], "f.compute_root()")

    def run(steps):
        call = plan._call(replace(plan._program, steps=steps))
        call.run(1, print)
        return call.outputs[0].array.tolist()

    with poisoned():
        assert run(plan._program.steps) == [1, 2, 3, 4, 5]
        assert run(plan._program.steps[1:]) == [0] * 5  # f is all ones in binary
        assert run(plan._program.steps[:1]) == [-1] * 5


def test_arrays_over_two_gibibytes_are_read_and_written_at_their_far_end():
    side = 2**16 + 2**10
    source, result = (np.zeros((side, side), np.uint8) for _ in range(2))  # pages come when touched
    source[::2048, -1] = np.arange(33)
    out = hl.Func("out")
    out[x, y] = hl.Buffer(source)[x + side - 16, 2048 * y] + 1
    hl.lower(out, [16, 33], "out.vectorize(x, 8)").compile()(out=result[::2048, :16])
    assert result[::2048, 15].tolist() == list(range(1, 34))
