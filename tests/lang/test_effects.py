"""Random numbers, printing, checks at run time, and files."""

import numpy as np
import pytest

import loopc as hl
import loopc.imageio

x, y = hl.vars("x y")


def test_random_numbers_are_uniform_and_independent():
    f, g, out = hl.funcs("f g out")
    shared = hl.random_float()
    f[x, y] = (shared, hl.random_float(), shared)
    g[x, y] = shared
    out[x, y] = (*f[x, y], g[x, y], f[x + 1, y][0], f[x, y + 1][0], f[y, x][0])
    first, second, again, *others = (np.asarray(b).ravel() for b in out.realize([256, 256]))
    assert np.array_equal(first, again) and 0 <= first.min() < first.max() < 1
    assert np.all(np.abs(np.histogram(first, 16, (0, 1))[0] - 4096) < 5 * 64)
    assert all(abs(np.corrcoef(first, other)[0, 1]) < 0.02 for other in (second, *others))


def test_random_numbers_depend_on_the_seed_and_not_on_the_schedule():
    f, out = hl.funcs("f out")
    seed, r = hl.Param(hl.Int(32), "seed", 1), hl.RDom([(0, 2)])
    f[x] = hl.random_int(seed)
    out[x] = f[x]
    out[x] ^= hl.i32(hl.random_uint()) + 0 * r  # two equal draws would cancel
    inlined = np.asarray(out.realize([100]))
    f.compute_root().vectorize(x, 8)
    assert np.array_equal(out.realize([100]), inlined)
    assert not np.any(np.asarray(f.realize([100])) == inlined)
    seed.set(2)
    assert not np.any(np.asarray(out.realize([100])) == inlined)


def test_print_shows_each_value_as_it_is_computed(capsys):
    f = hl.Func("f")
    f[x] = hl.print(x * 2, "at", x) + hl.print_when(x == 1, hl.f32(x) / 2, "is a half")
    assert np.asarray(f.realize([3])).tolist() == [0, 2.5, 5]
    lines = ["0 at 0", "2 at 1", "0.500000 is a half", "4 at 2"]
    assert capsys.readouterr().out.splitlines() == lines


def test_tracing_shows_stores_and_loads_in_order(capsys):
    f, g = hl.funcs("f g")
    f[x] = x * 10
    g[x] = f[x + 1]
    f.compute_root().trace_stores().trace_loads()
    g.realize([2])
    lines = [line for line in capsys.readouterr().out.splitlines() if " = " in line]
    assert lines == [
        "Store f.0(1) = 10",
        "Store f.0(2) = 20",
        "Load f.0(1) = 10",
        "Load f.0(2) = 20",
    ]


def test_require_fails_the_run_with_its_message():
    f = hl.Func("f")
    f[x] = hl.require(x < 4, x, "x reached", x)
    assert np.asarray(f.realize([4])).tolist() == [0, 1, 2, 3]
    with pytest.raises(hl.HalideError, match="x reached 4"):
        f.realize([5])


def test_requirements_ranges_and_constraints_are_checked_before_a_run():
    image, p = hl.ImageParam(hl.Int(32), 1, "image"), hl.Param(hl.Int(32), "p", 1)
    f = hl.lambda_func(x, image[x] + p)
    pipeline = hl.Pipeline(f)
    pipeline.add_requirement(p != 2, "p must not be", p)
    p.set_range(0, 3)
    image.dim(0).set_extent(f.output_buffer().width())
    image.set(np.arange(3, dtype=np.int32))
    assert np.asarray(pipeline.realize([3])).tolist() == [1, 2, 3]
    for value, size, message in ((2, 3, "p must not be 2"), (4, 3, "p"), (1, 2, "extent")):
        p.set(value)
        with pytest.raises(hl.HalideError, match=message):
            pipeline.realize([size])


def test_the_loop_nest_and_lowered_program_can_be_read(capsys, tmp_path):
    f = hl.Func("<f>")
    f[x, y] = x + y
    f.parallel(y).print_loop_nest()
    assert "parallel" in capsys.readouterr().out
    f.compile_to_lowered_stmt(str(tmp_path / "f.html"), [], hl.StmtOutputFormat.HTML)
    page = (tmp_path / "f.html").read_text()
    assert "&lt;f&gt;" in page and "<f>" not in page


def test_a_buffer_shares_its_arrays_memory_and_keeps_it_alive():
    buffer = hl.Buffer(np.arange(6, dtype=np.int16).reshape(2, 3)[:, ::-1])
    np.asarray(buffer)[1, 0] = 50
    assert (buffer.width(), buffer.dim(0).stride(), buffer[0, 1], buffer[2, 0]) == (3, -1, 50, 0)
    with pytest.raises(IndexError):
        buffer[-1, 0]


@pytest.mark.parametrize("shape", [(3, 6, 5), (4, 6, 5), (6, 5)])
def test_an_image_comes_back_from_a_file_as_it_was_written(shape, tmp_path):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    loopc.imageio.imwrite(tmp_path / "a.png", hl.Buffer(image))
    read = loopc.imageio.imread(tmp_path / "a.png")
    assert np.array_equal(read, image) and read.flags.c_contiguous
    with pytest.raises(hl.HalideError, match="Cannot read the image"):
        loopc.imageio.imread(tmp_path / "missing.png")
