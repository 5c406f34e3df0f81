"""What a library's entry accepts, what it refuses, and how it answers a bounds query."""

import sys
from ctypes import c_float, c_int32

import numpy as np
import pytest

import loopc as hl
from support.libraries import (
    buffer_of,
    build_module,
    call,
    pixels,
    query_of,
    run,
    shade,
    shaded,
    shape_of,
)

pytestmark = pytest.mark.xdist_group("aot-calls")
x, y = hl.vars("x y")


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder, inputs = tmp_path_factory.mktemp("calls"), {"src": pixels(14, 8)}
    return {
        name: build_module(
            hl.lower(shade()[0], [13, 7], inputs=inputs, any_size=free), folder, name
        )
        for name, free in (("fixed", False), ("free_size", True))
    }


def spoilt(**fields):
    def spoil(buffer):
        for name, value in fields.items():
            setattr(buffer, name, value(getattr(buffer, name)) if callable(value) else value)

    return spoil


def reshaped(d, field, value):
    return lambda buffer: buffer.dim.__setitem__(4 * d + field, value)


MIN, EXTENT, STRIDE = range(3)
EITHER = [
    (
        "src",
        spoilt(type=2 | 32 << 8 | 1 << 16),
        -3,
        "src holds uint16, but its buffer holds float32",
    ),
    ("out", spoilt(type=32 << 8), -3, "holds int32 in 0 lanes"),
    ("src", spoilt(dimensions=1), -43, "src has 2 dimensions, but its buffer has 1"),
    ("src", spoilt(dim=None), -43, "src has a null dim"),
    ("out", spoilt(host=lambda host: host + 2), -24, "shade must be aligned to 4 bytes"),
    ("src", spoilt(flags=2), -44, "src is on a device"),
    ("src", spoilt(host=None, device=1), -34, "src has a null host"),
    ("out", reshaped(1, EXTENT, -1), -28, "shade.dim(1) has the negative extent -1"),
    ("out", reshaped(1, STRIDE, 12), -8, "shade overlaps itself: the stride 12 of its dimension 1"),
    ("out", reshaped(1, STRIDE, 0), -8, "shade overlaps itself"),
    (
        "src",
        reshaped(0, STRIDE, 2),
        -8,
        "src.dim(0) has the stride 2, but the library was built for 1",
    ),
]
CASES = [(name, *case) for name in ("fixed", "free_size") for case in EITHER] + [
    ("fixed", "out", reshaped(1, EXTENT, 6), -8, "extent 6, but the library was built for 7"),
    ("fixed", "src", reshaped(0, MIN, -1), -8, "src.dim(0) has the min -1"),
    ("free_size", "src", reshaped(1, EXTENT, 7), -4, "src is too small"),
    ("free_size", "src", reshaped(0, MIN, 1), -4, "src is too small"),
    ("free_size", "src", reshaped(0, EXTENT, 0), -4, "extent 0, but the least is 1"),
    ("free_size", "src", reshaped(1, EXTENT, 2**31 - 1), -6, "2147483647, but the most is"),
    ("free_size", "out", reshaped(0, MIN, -(2**31)), -6, "min -2147483648, but the least is"),
]


@pytest.mark.parametrize(("name", "which", "spoil", "code", "said"), CASES)
def test_a_wrong_buffer_is_named_and_nothing_is_written(libraries, name, which, spoil, code, said):
    library, out = libraries[name], np.full((7, 13), -1, np.int32)
    buffers = {"src": buffer_of(library, pixels(14, 8)), "out": buffer_of(library, out)}
    spoil(buffers[which])
    status, message = call(library, buffers["src"], c_int32(2), buffers["out"])
    assert status == code and said in message and message.startswith(f"{name}: ")
    assert (out == -1).all()


@pytest.mark.parametrize("name", ["fixed", "free_size"])
def test_null_buffers_params_out_of_range_and_empty_outputs(libraries, name):
    library, out = libraries[name], np.full((7, 13), -1, np.int32)
    src, result = buffer_of(library, pixels(14, 8)), buffer_of(library, out)
    assert call(library, None, c_int32(2), result) == (-12, f"{name}: The buffer for src is null.")
    low = f"{name}: The Param gain is -1, but must be at least 0."
    assert call(library, src, c_int32(-1), result) == (-9, low)
    assert call(library, src, c_int32(101), result)[0] == -10
    assert call(library, src, c_int32(2), buffer_of(library, out[:0])) == (0, "")
    assert (out == -1).all()
    assert call(library, src, c_int32(100), result) == (0, "")
    assert (out == shaded(src.array, 100)).all()


@pytest.mark.parametrize(("width", "height"), [(1, 1), (3, 2), (4, 1), (203, 57)])
def test_one_library_serves_any_extent_min_and_outer_stride(libraries, width, height):
    library, src = libraries["free_size"], pixels(width + 9, height + 4)[::-1]
    canvas = np.full((2 * height, width + 2), -1, np.int32)
    buffers = buffer_of(library, src, [-7, 98]), buffer_of(library, canvas[::2, 1:-1], [-4, 100])
    assert call(library, buffers[0], c_int32(3), buffers[1]) == (0, "")
    expected = np.full_like(canvas, -1)
    expected[::2, 1:-1] = shaded(src, 3)[2 : 2 + height, 3 : 3 + width]
    assert (canvas == expected).all()


def test_a_query_gives_a_fixed_librarys_layouts_and_anothers_regions(libraries):
    src, out = query_of(libraries["fixed"], 0, 0), query_of(libraries["fixed"], 100, 50)
    assert call(libraries["fixed"], src, c_int32(2), out) == (0, "")
    assert (shape_of(src), shape_of(out)) == ([(0, 14, 1), (0, 8, 14)], [(0, 13, 1), (0, 7, 13)])
    out = query_of(libraries["fixed"], 100, 50)
    out.dim[0] = -3
    assert call(libraries["free_size"], src, c_int32(2), out) == (0, "")
    assert shape_of(src) == [(-3, 101, 1), (0, 51, 101)]
    assert shape_of(out) == [(-3, 100, 1), (0, 50, 100)]
    assert (src.type, out.type) == (1 | 16 << 8 | 1 << 16, 32 << 8 | 1 << 16)


def test_declared_constraints_and_requirements_are_checked_and_shape_a_query(tmp_path):
    src, out, level = hl.ImageParam(hl.UInt(8), 3, "src"), hl.Func("out"), hl.Param(hl.Float(32))
    out[x, y] = hl.u8(src[x, y, 0] * level), src[x, y, 2]
    src.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
    src.dim(1).set_stride((src.dim(1).stride() + 15) // 16 * 16)
    pipeline = hl.Pipeline(out)
    pipeline.add_requirement(level != 0.5, "level is", level)
    plan = hl.lower(pipeline, [16, 9], inputs={"p": 1}, any_size=True)
    library = build_module(plan, tmp_path, "declared", arguments=[src, level])

    first, second = (buffer_of(library, np.zeros((5, 10), np.uint8)) for _ in range(2))
    query = query_of(library, 0, 0, 0)
    assert call(library, query, c_float(1), first, second) == (0, "")
    assert shape_of(query) == [(0, 10, 3), (0, 5, 32), (0, 3, 1)]
    memory = np.arange(160, dtype=np.uint8)
    query.host = memory.ctypes.data
    assert call(library, query, c_float(1), first, second) == (0, "")
    assert (second.array == memory.reshape(5, 32)[:, 2::3]).all()

    failed = -27, "declared: Requirement failed: level is 0.500000"
    assert call(library, query, c_float(0.5), first, second) == failed
    second.dim[1] = 9
    status, message = call(library, query, c_float(1), first, second)
    assert status == -8 and "out.1.dim(0) has the extent 9, but the rest of its tuple" in message
    query.dim[6] = 30
    status, message = call(library, query, c_float(1), first, first)
    assert status == -8 and "src.dim(1) is declared to have the stride 32, but has 30" in message


def test_a_query_widens_an_output_to_its_updates_and_never_narrows_it(tmp_path):
    src, counts = hl.ImageParam(hl.UInt(8), 1, "src"), hl.Func("counts")
    counts[x] = 0
    counts[hl.i32(src[hl.RDom([(0, 50)]).x])] += 1
    library = build_module(hl.lower(counts, [300], any_size=True), tmp_path, "histogram")
    data = buffer_of(library, np.zeros(50, np.uint8))
    for asked, needed in ((10, 256), (1000, 1000)):
        assert call(library, data, query := query_of(library, asked)) == (0, "")
        assert shape_of(query) == [(0, needed, 1)]
    assert call(library, data, buffer_of(library, np.zeros(10, np.int32)))[0] == -4


def test_a_fixed_library_takes_only_the_params_that_its_bounds_were_made_for(tmp_path):
    count, out = hl.Param(hl.Int(32), "count", 4), hl.Func("out")
    out[x] = hl.sum(x * hl.RDom([(0, count)]).x)
    library = build_module(hl.lower(out, [3]), tmp_path, "sums")
    assert library.sums(4).tolist() == [0, 6, 12]
    assert "count: int32, exactly 4" in (tmp_path / "sums.h").read_text()
    with pytest.raises(library.Error, match="count is 5, but the library was built for 4"):
        library.sums(5)


def test_specializations_are_chosen_and_a_workers_failed_requirement_is_returned(tmp_path):
    src, out = hl.ImageParam(hl.Int(32), 2, "src"), hl.Func("out")
    src.dim(0).set_stride(hl.Expr())
    out[x, y] = hl.require(src[x, y] >= 0, src[x, y] + 1, "at", x, y)
    out.parallel(y).specialize(src.dim(0).stride() == 1).vectorize(x, 4)
    data = np.arange(1200, dtype=np.int32).reshape(40, 30)
    plan = hl.lower(out, [30, 40], inputs={"src": data}, any_size=True)
    library = build_module(plan, tmp_path, "positive")
    assert (library.positive(data, sizes=[30, 40]) == data + 1).all()
    data[33, 5] = -1
    with pytest.raises(library.Error, match=r"^positive: Requirement failed: at 5 33$") as caught:
        library.positive(data, sizes=[30, 40])
    assert caught.value.code == -27


def test_a_steps_helper_functions_are_compiled_for_its_target(tmp_path):
    """A clamped load near an edge calls a function that returns a whole vector."""
    src, out, data = hl.ImageParam(hl.Float(32), 1, "src"), hl.Func("out"), np.arange(9, dtype="f4")
    out[x] = hl.BoundaryConditions.repeat_edge(src)[x - 2]
    plan = hl.lower(out, [12], "out.vectorize(x, 8)", inputs={"src": data}, any_size=True)
    shifted = build_module(plan, tmp_path, "shifted").shifted(data, sizes=[12])
    assert shifted.tolist() == [0, 0, *range(9), 8]


def test_root_storages_share_memory_only_when_they_are_never_alive_together(tmp_path):
    stages = hl.funcs("a b c d e")
    stages[0][x] = x
    for n, stage in enumerate(stages[1:]):
        stage[x] = stages[n][x] + stages[n][x + 1] + stages[max(n - 1, 0)][2 * x]
        stages[n].compute_root()
    expected = np.asarray(stages[-1].realize([5000]))
    library = build_module(hl.lower(stages[-1], [100], any_size=True), tmp_path, "chain")
    for size in (5000, 7, 3000):
        assert (library.chain(sizes=[size]) == expected[:size]).all()


STARVED = """
import resource, in_loop, at_root
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (200 << 20)
resource.setrlimit(resource.RLIMIT_AS, (size, size))
for module in at_root, in_loop:
    try:
        getattr(module, module.__name__)()
    except module.Error as error:
        print(error.code, error)
"""


def test_a_failed_allocation_is_an_error(tmp_path):
    huge, out = hl.funcs("huge out")
    huge[x, y] = x + y
    out[x] = huge[0, 0] + huge[9999, 9999]
    for name, level in (("at_root", "compute_root()"), ("in_loop", "compute_at(out, x)")):
        hl.lower(out, [2], f"huge.{level}").build(tmp_path, name, shared=True)
    first, second = run(sys.executable, "-c", STARVED, cwd=tmp_path).stdout.splitlines()
    assert first.startswith("-11 at_root: Out of memory") and "need 400000000 bytes" in first
    assert second == "-11 in_loop: Out of memory for huge, in the loops of out."
