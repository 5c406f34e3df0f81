import numpy as np
import pytest

import loopc as hl
from loopc.api.automatic import scheduling_problem
from loopc.auto.design import Designer
from loopc.auto.scheduling import designer_for
from loopc.runtime.memory import poisoned
from loopc.schedule.resolved import INLINE
from support import unscheduled as u
from support.unscheduled import KINDS, plain_answer, x, y

AVX2, AVX512, NEON = "x86-64-linux-avx2", "x86-64-linux-avx512", "arm-64-linux"


def planned(pipeline, target=AVX2, cores=4, **options):
    out, sizes = pipeline
    schedule = hl.autoschedule(out, sizes, target=target, cores=cores, **options)
    return hl.lower(out, sizes, schedule, target=target, cores=cores)


@pytest.mark.parametrize("kind", KINDS)
def test_the_first_design_and_the_chosen_one_give_the_plain_answer_from_their_text(kind):
    out, sizes = KINDS[kind]()
    design = designer_for(scheduling_problem(out, sizes, cores=3)).design()
    for schedule in {design.schedule, hl.autoschedule(out, sizes, cores=3)}:
        with poisoned():
            result = hl.lower(out, sizes, str(schedule)).compile()()
        np.testing.assert_array_equal(result, plain_answer(out, sizes))


def test_the_funcs_are_neither_changed_nor_heeded():
    out, sizes = u.chain()
    first = hl.autoschedule(out, sizes)
    assert hl.Schedule.of(out) == hl.Schedule()
    out.unroll(x, 2)
    assert hl.autoschedule(out, sizes) == first


def test_a_chain_of_stencils_slides_in_parallel_strips():
    plan = planned(u.chain(1000, 2000))
    assert plan.features["out"].inner_parallelism >= 4
    for name in ("f0", "f1"):
        features = plan.features[name]
        assert features.points_computed_total < 1.15 * features.points_computed_minimum
        assert plan._lowered.realizations[name][0].folds == {1: 4}
        assert features.vector_size >= 16


def test_one_core_or_little_work_gets_no_parallel_loop():
    assert "parallel" not in str(planned(u.chain(1000, 2000), cores=1).schedule)
    assert "parallel" not in str(planned(u.chain(32, 32)).schedule)


@pytest.mark.parametrize(
    ("target", "lanes", "registers"), [(AVX2, 8, 16), (AVX512, 16, 32), (NEON, 4, 32)]
)
@pytest.mark.parametrize("inline", [False, True])
def test_a_product_fills_most_of_the_targets_registers(target, lanes, registers, inline):
    update = planned(u.product(960, inline=inline), target).features["dot.update(0)"]
    assert update.vector_size == lanes
    assert registers / 2 < update.unrolled_loop_extent < registers
    assert update.bytes_at_production == update.unrolled_loop_extent * lanes * 4


def test_an_operand_that_lies_the_wrong_way_is_packed():
    update = planned(u.product(960, turned=True)).features["dot.update(0)"]
    assert update.scalar_loads_per_vector <= 1  # a gather would take eight


def test_a_histogram_is_factored_into_parallel_strips():
    plan = planned(u.histogram(1000, 1000))
    assert plan.features["counts_intm.update(0)"].inner_parallelism >= 4


@pytest.mark.parametrize("along", ["x", "y"])
def test_a_scan_is_vectorized_across_the_other_dimension(along):
    update = planned(u.recurrence(along, 1024, 1024)).features["scan.update(0)"]
    assert update.vector_size >= 8
    assert update.scalar_loads_per_vector == 0


def test_a_float_sum_is_reordered_only_if_that_is_allowed():
    assert planned(u.row_sums())._resolved.reassociated
    assert "rfactor" in str(planned(u.row_sums(np.int32), reassociate=False).schedule)
    out, sizes = u.row_sums()
    strict, free = (hl.autoschedule(out, sizes, reassociate=flag) for flag in (False, True))
    expected = plain_answer(out, sizes)
    np.testing.assert_array_equal(hl.lower(out, sizes, strict).compile()(), expected)
    np.testing.assert_allclose(hl.lower(out, sizes, free).compile()(), expected, rtol=1e-5)


def test_a_costly_table_is_computed_once():
    assert planned(u.table_lookup()).features["curve"].points_computed_total == 256


def test_interleaved_channels_are_unrolled_under_vectors_of_pixels():
    out = planned(u.interleaved()).features["out"]
    assert (out.unrolled_loop_extent, out.vector_size >= 16) == (3, True)


def test_a_diamond_of_pointwise_funcs_is_inlined():
    shared, left, right, out = hl.funcs("shared left right out")
    shared[x, y] = hl.exp(u.data("src", (200, 300))[x, y])
    left[x, y], right[x, y] = shared[x, y] + 1, shared[x, y] * 2
    out[x, y] = left[x, y] / right[x, y]
    assert list(planned((out, [300, 200]))._lowered.realizations) == ["out"]


def test_an_intermediate_too_large_to_store_is_inlined():
    n, k = 20_000, hl.Var("k")
    a, (term, out) = hl.ImageParam(hl.Float(32), 2, "a"), hl.funcs("term out")
    term[x, y, k] = a[k, y] * a[x, k]
    out[x, y] = hl.sum(term[x, y, hl.RDom([(0, n)]).x])
    assert planned((out, [n, n]))._resolved.funcs["term"].compute == INLINE


def test_a_thousand_funcs_in_a_chain():
    f = hl.ImageParam(hl.Int(32), 1, "src")
    for n in range(1000):
        old, f = f, hl.Func(f"f{n}")
        f[x] = old[x] + old[x + n % 2]
    features = planned((f, [4000])).features.values()
    assert max(s.points_computed_total / s.points_computed_minimum for s in features) < 2


@pytest.mark.parametrize("sizes", [[0, 5], [1, 1], [3, 1000], [(-7, 1000), (5, 2)]])
def test_odd_sizes(sizes):
    out, _ = u.chain()
    result = hl.lower(out, sizes, hl.autoschedule(out, sizes)).compile()()
    np.testing.assert_array_equal(result, plain_answer(out, sizes))


def test_new_loops_avoid_the_users_names():
    yo, yi, f = hl.Var("yo"), hl.Var("yi"), hl.Func("f")
    f[yi, y, yo] = hl.sqrt(hl.f32(yi + y + yo))
    assert "split(y, yo2, yi2" in str(planned((f, [500, 5000, 1])).schedule)


def test_a_design_that_does_not_lower_gives_way_to_a_plainer_one(monkeypatch):
    real = Designer.design

    def spoilt(self, overrides=None, *, fuse=True):
        design = real(self, overrides, fuse=fuse)
        return design._replace(schedule=hl.Schedule.parse("out.vectorize(z)")) if fuse else design

    monkeypatch.setattr(Designer, "design", spoilt)
    text = str(planned(u.chain()).schedule)
    assert "f0.compute_root()" in text and "vectorize" in text


def test_an_input_that_is_too_small_is_the_users_error():
    out, _ = u.transpose()
    with pytest.raises(hl.HalideError, match="src is too small"):
        hl.autoschedule(out, [999, 999])
