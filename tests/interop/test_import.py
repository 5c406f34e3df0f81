import contextlib
import re
import subprocess
import sys
import warnings
from itertools import permutations
from pathlib import Path

import halide
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopc
from loopc import Schedule

FIXTURE = Path(__file__).with_name("halide-21.hlpipe")
RAMP = np.arange(12, dtype=np.int32)


def fixture_pipeline():
    """What halide-21.hlpipe holds: `serialize_pipeline(fixture_pipeline(), path)`."""
    x, (f, out), r = halide.Var("x"), halide.funcs("f out"), halide.RDom([(0, 3)], "r")
    src, n = halide.ImageParam(halide.Int(32), 1, "src"), halide.Param(halide.Int(32), "n")
    weights = halide.Buffer(RAMP[1:4], name="weights")
    f[x] = halide.BoundaryConditions.repeat_edge(src)[x] << 1
    out[x] = n
    out[x] += f[x + r.x] * weights[r.x]
    f.store_root().compute_at(out, x)
    out.update().unroll(r.x)
    return halide.Pipeline(out)


def test_a_pipeline_imports_with_its_schedule(example, realized):
    ours, theirs = example(loopc), example(halide)
    ours.tune()
    theirs.tune()
    with warnings.catch_warnings(action="error"):
        out = loopc.from_halide(theirs.out)
    assert realized(out, ours.sizes) == realized(ours.out, ours.sizes)
    nests = [loopc.lower(f, ours.sizes)._resolved.funcs for f in (out, ours.out)]
    for name in nests[1].keys() - {"hist", "hist_intm"}:  # an rfactor arrives already applied
        assert nests[0][name].compute == nests[1][name].compute
        assert [s.dims for s in nests[0][name].stages] == [s.dims for s in nests[1][name].stages]


def test_names_do_not_drift_with_halides_counters(example):
    schedules = []
    for _ in range(3):
        theirs = example(halide)
        theirs.tune()
        schedules.append(Schedule.of(loopc.from_halide(theirs.out)))
    assert schedules[0] == schedules[1] == schedules[2] != Schedule()
    assert Schedule.of(loopc.from_halide(theirs.out, schedule=False)).directives == ()


def test_a_lambda_whose_name_halide_counted_twice_is_still_a_lambda(examples):
    expected = loopc.lower(loopc.from_halide(examples["sharpen"](halide).out), [8, 8, 3])
    x = halide.Var("x")
    latest = int(re.findall(r"\d+", halide.lambda_func(x, x).name())[0])
    halide.Func(f"lambda_{latest + 1}")  # as a collision of hashes does, once in some hundreds
    found = loopc.lower(loopc.from_halide(examples["sharpen"](halide).out), [8, 8, 3])
    assert list(found.features) == list(expected.features)
    assert "src_reflected" in found.features


def test_a_file_needs_no_halide():
    script = f"""
import sys
sys.modules["halide"] = None
import loopc, numpy as np
out = loopc.from_halide({str(FIXTURE)!r}, {{"src": np.arange(4, dtype=np.int32), "n": 100}})
print(np.array(out.realize([4])).tolist(), loopc.Schedule.of(out))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines()[:3] == [
        "[116, 128, 134, 136] # looplab schedule 1",
        "f.store_root().compute_at(out, x)",
        "out.update(0).unroll(r.x)",
    ]
    assert Schedule.of(loopc.from_halide(fixture_pipeline())) == Schedule.parse(
        printed.partition("]")[2]
    )


def test_intrinsics_mean_what_they_do_in_halide(realized):
    hl, x, out = halide, halide.Var("x"), halide.Func("out")
    a, b, n, real = hl.u8(x * 37), hl.u8(x * 91 + 5), x * 1001 - 7000, hl.f32(x) * 0.25 - 1
    out[x] = (
        hl.lerp(a, b, hl.u8(x * 17)),
        hl.saturating_add(a, b) ^ hl.rounding_halving_add(a, b) | hl.absd(a, b) & ~a,
        hl.widening_mul(a, b) >> hl.u16(x % 5),
        hl.i8_sat(n // 16),
        hl.div_round_to_zero(n, 7) + hl.mod_round_to_zero(n, 7) + hl.i32(hl.abs(n)) + (n << 3),
        hl.mux(x % 3, [n, x, hl.count_leading_zeros(x + 1)]),
        hl.round(real) + hl.floor(real) * hl.sqrt(real * real),
        hl.strict_float(real * real + real),
        hl.is_nan(hl.strict_float(hl.sqrt(real))) | (x >= 12),
        hl.reinterpret(hl.UInt(32), real),
        hl.random_uint(),
        hl.require(x < 99, hl.unsafe_promise_clamped(x, 0, 99), x),
    )
    assert realized(loopc.from_halide(out), [16]) == realized(out, [16])


def test_a_print_still_prints(capfd):
    x, out = halide.Var("x"), halide.Func("out")
    out[x] = halide.print_when(x == 2, x * 10, "at", x)
    loopc.from_halide(out).realize([4])
    assert "".join(capfd.readouterr()).split() == ["20", "at", "2"]


@pytest.mark.parametrize("axes", list(permutations(range(3))))
@pytest.mark.parametrize("step", [1, -2])
def test_a_buffer_keeps_its_layout_and_mins(axes, step):
    array = np.arange(60, dtype=np.int16).reshape(3, 4, 5).transpose(axes)[:, ::step]
    (x, y, c), out, buffer = halide.vars("x y c"), halide.Func("out"), halide.Buffer(array)
    buffer.set_min([5, -1, 0])
    out[x, y, c] = buffer[x + 5, y - 1, c]
    src, copy = halide.ImageParam(halide.Int(16), 3, "src"), halide.Func("copy")
    src.set(buffer)
    copy[x, y, c] = src[x + 5, y - 1, c]
    for f in (out, copy):
        assert np.array_equal(loopc.from_halide(f).realize(array.shape[::-1]), array)


def test_outputs_estimates_and_limits_come_along():
    x, (f, g) = halide.Var("x"), halide.funcs("f g")
    src, gain = (
        halide.ImageParam(halide.Float(32), 1, "src"),
        halide.Param(halide.Float(32), "gain", 2.0),
    )
    src.set_estimates([(0, 64)])
    gain.set_range(0.0, 4.0)
    f[x] = src[x] * gain
    g[x] = f[x] + f.output_buffer().dim(0).extent()
    f.set_estimates([(0, 32)])
    g.set_estimates([(0, 16)])
    pipeline = loopc.from_halide(halide.Pipeline([f, g]))
    plan = loopc.lower(pipeline, None)
    assert plan._program.sizes.inputs["src"].extents == (64,)
    first, second = plan.compile()({"src": np.ones(64, np.float32)})
    assert (first.tolist(), second.tolist()) == ([2.0] * 32, [34.0] * 16)
    with pytest.raises(loopc.HalideError, match="gain"):
        plan.compile()({"src": np.ones(64, np.float32), "gain": 5.0})


def test_a_where_survives_an_rfactor_of_every_rvar(realized):
    (x, u), f, r = halide.vars("x u"), halide.Func("f"), halide.RDom([(0, 12)])
    r.where(halide.Buffer(RAMP)[r.x] % 3 == 0)
    f[x] = 0
    f[x] += r.x
    f.update().rfactor(r.x, u).compute_root()
    assert realized(loopc.from_halide(f), [1]) == [[0 + 3 + 6 + 9]]


def test_a_reordered_float_sum_keeps_its_order(realized):
    x, f, r = halide.Var("x"), halide.Func("f"), halide.RDom([(0, 3), (0, 2)], "r")
    f[x] = 0.0
    f[x] += halide.f32(r.x + r.y)
    f.update().reorder(r.y, r.x)
    out = loopc.from_halide(f)
    assert Schedule.of(out) == Schedule.parse("f.update(0).atomic().reorder(r.y, r.x)")
    assert realized(out, [1]) == [[9.0]]


def test_a_directive_that_we_lack_is_dropped_by_name(realized):
    x, (f, g, out) = halide.Var("x"), halide.funcs("f g out")
    f[x], g[x] = x, x * x
    out[x] = f[x] + g[x]
    f.compute_root().memoize().trace_realizations()
    g.vectorize(x, 4)
    out.specialize(halide.Param(halide.Bool(), "fast"))
    out.specialize_fail("too slow")
    with pytest.warns(UserWarning) as caught:
        imported = loopc.from_halide(out)
    named = {re.search(r"dropped (\w+\.\w+)", str(warning.message))[1] for warning in caught}
    assert named == {"f.trace_realizations", "out.specialize_fail", "g.vectorize"}
    assert Schedule.of(imported) == Schedule.parse(
        "f.compute_root().memoize()\nout.specialize(fast)"
    )
    assert realized(imported, [3]) == [[0, 2, 6]]


def test_a_param_that_only_a_specialization_uses_is_still_an_input():
    x, out = halide.Var("x"), halide.Func("out")
    out[x] = 2 * x
    out.specialize(halide.Param(halide.Bool(), "wide")).specialize(
        halide.Param(halide.Int(32), "n") > 4
    )
    imported = loopc.from_halide(out)
    loopc.Schedule().apply(imported)
    kernel = loopc.lower(imported, [3]).compile()
    assert kernel().tolist() == kernel({"wide": True, "n": 9}).tolist() == [0, 2, 4]


def test_an_async_producer_runs_in_order_and_says_so():
    x, (f, out) = halide.Var("x"), halide.funcs("f out")
    f[x] = x * x
    out[x] = f[x] + f[x + 1]
    f.compute_root().async_()
    imported = loopc.from_halide(out)
    plan = loopc.lower(imported, [3])
    assert plan.compile()().tolist() == [1, 5, 13]
    assert "compute f  async, but run in order" in str(plan.loop_nest)
    assert loopc.Schedule.parse(str(plan.schedule)) == plan.schedule
    assert "f.compute_root().async_()" in loopc.export(imported, [3], format="halide")


def test_an_imported_fold_that_is_too_small_is_widened():
    x, y, (f, out) = halide.Var("x"), halide.Var("y"), halide.funcs("f out")
    f[x, y] = x + 10 * y
    out[x, y] = f[x, y] + f[x, y + 2]
    f.store_root().compute_at(out, y).fold_storage(y, 2)
    imported = loopc.from_halide(out)
    plan = loopc.lower(imported, [1, 9])
    assert plan.compile()().ravel().tolist() == list(range(20, 200, 20))
    assert "1×4, folded along y, widened from a fold of 2" in str(plan.loop_nest)
    assert ".fold_storage(y, 4)" in loopc.export(imported, [1, 9], format="halide")


def test_what_we_cannot_represent_is_refused_with_the_cause():
    x, (pointer, extern, undefined) = halide.Var("x"), halide.funcs("pointer extern undefined")
    pointer[x] = halide.reinterpret(halide.Handle(), halide.u64(x))
    extern.define_extern("my_filter", [], halide.Int(32), 1)
    for source, message in (
        (pointer, "Func pointer.*(handle|void)"),
        (extern, "extern stage, which calls `my_filter`"),
        (undefined, "could not serialize"),
        (x, "not a Var"),
        (loopc.Func("f"), "takes a halide.Func"),
        ("missing.hlpipe", "No such file"),
        (__file__, "not a .hlpipe file"),
    ):
        with pytest.raises(loopc.HalideError, match=message):
            loopc.from_halide(source)


def test_a_long_chain_and_a_long_sum_import(realized):
    x, f = halide.Var("x"), halide.Func()
    f[x] = sum(x * k for k in range(1200))
    for _ in range(1100):
        f, before = halide.Func(), f
        f[x] = before[x] + 1
    assert realized(loopc.from_halide(f), [2]) == [[1100, 1100 + sum(range(1200))]]


@halide.generator(name="test_import_pyramid")
class Pyramid:
    picture = halide.InputBuffer(halide.Int(32), 1)
    offset = halide.InputScalar(halide.Int(32))
    result = halide.OutputBuffer(halide.Int(32), 1)

    def generate(self):
        x = halide.Var()

        def resized(f, name, at):
            g = halide.Func(name)
            g[x] = f[at(x)] + f[at(x) + 1]
            return g

        f = halide.BoundaryConditions.repeat_edge(self.picture)
        for name, at in (("down", lambda x: 2 * x), ("up", lambda x: x // 2)):
            f = resized(resized(f, name, at), name, at)
        self.result[x] = f[x] + self.offset


def test_a_generator_is_rescheduled_and_the_export_applies_to_the_original(realized, capfd):
    def generate():
        with halide.GeneratorContext(halide.get_host_target()):
            return Pyramid.call(halide.Buffer(RAMP), 5)

    out = loopc.from_halide(generate())
    text = "result.split(v0, o, i, 4)\ndown_2.compute_root().vectorize(v0, 4)\n"
    text += "up.compute_at(result, o)"
    names, original = {}, generate()
    exec(loopc.export(out, [12], text, format="halide"), names)
    names["apply_schedule"](original)
    assert realized(original, [11]) == realized(out, [11])
    original.print_loop_nest()
    produced = re.findall(r"produce (\w+)", "".join(capfd.readouterr()))
    assert produced == ["down", "result", "up", "up"]  # in the fast path, and in the guarded one


@pytest.mark.parametrize("scheduler", ["Mullapudi2016", "Adams2019"])
def test_what_halides_autoschedulers_print_applies(realized, scheduler):
    def blur(hl):
        (x, y), out, r = hl.vars("x y"), hl.Func(), hl.RDom([(0, 5)])
        src = hl.ImageParam(hl.Int(32), 2, "src")
        src.set_estimates([(0, 256), (0, 256)])
        edge, rows = hl.BoundaryConditions.repeat_edge(src), hl.Func()
        rows[x, y] = 0
        rows[x, y] += edge[x + r.x, y]
        out[x, y] = rows[x, y - 1] + rows[x, y] + rows[x, y + 1]
        out.set_estimates([(0, 256), (0, 256)])
        return out

    root = Path(halide.install_dir())
    halide.load_plugin(str(next(root.glob(f"lib*/libautoschedule_{scheduler.lower()}.*"))))
    options = halide.AutoschedulerParams(scheduler, {"parallelism": 4})
    result = halide.Pipeline(blur(halide)).apply_autoscheduler(halide.get_host_target(), options)
    inputs = {"src": np.arange(256 * 256, dtype=np.int32).reshape(256, 256) % 101}
    plans = [
        loopc.lower(blur(loopc), [256, 256], s, inputs=inputs)
        for s in (result.schedule_source, None)
    ]
    assert len(plans[0].schedule.directives) > 4
    assert np.array_equal(*(plan.compile()() for plan in plans))


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, 1 << 16), st.integers(0, 255)), max_size=4),
    st.integers(0, 60_000),
)
def test_a_damaged_file_is_read_or_refused_cleanly(tmp_path_factory, changes, end):
    data = bytearray(FIXTURE.read_bytes())
    for place, byte in changes:
        data[place * 7919 % len(data)] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.hlpipe"
    path.write_bytes(data[:end] if end % 4 == 0 else data)
    with contextlib.suppress(loopc.HalideError), warnings.catch_warnings(action="ignore"):
        out = loopc.from_halide(path, {"src": RAMP, "n": 1})
        assert loopc.lower(out, [4]).schedule == Schedule.of(out)


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.hlpipe", "wb") as file:
        file.truncate(1 << 32)
    with pytest.raises(loopc.HalideError, match="2 GiB"):
        loopc.from_halide(tmp_path / "huge.hlpipe")


def test_an_update_of_the_diagonal_imports():
    x, y, f = halide.Var("x"), halide.Var("y"), halide.Func("f")
    f[x, y] = 0
    f[x, x] = 1
    np.testing.assert_array_equal(loopc.from_halide(f).realize([3, 3]), np.eye(3))


def test_a_level_that_is_illegal_is_said_to_be_moved():
    (x, y), (f, out) = halide.vars("x y"), halide.funcs("f out")
    f[x] = x
    out[x] = f[x]
    f.compute_at(out, y)
    with pytest.warns(UserWarning, match=r"from_halide moved f to out\.x, from f\.compute_at"):
        assert Schedule.of(loopc.from_halide(out)) == Schedule.parse("f.compute_at(out, x)")
