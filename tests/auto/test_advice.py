import pickle
from itertools import starmap

import numpy as np

import loopc as hl
from support.fuzz import difference
from support.random_plans import random_plans
from support.small_pipelines import box_blur, histogram, product, reading, transpose

SIZES = [1024, 1024]
FAST = "out.vectorize(x, 16).parallel(y, 16)\n"
STRIPS = "out.split(y, yo, yi, 64).parallel(yo).vectorize(x, 16)\n"


def plan_of(out, schedule, sizes=SIZES, cores=4):
    return hl.lower(out, sizes, schedule, target="x86-64-linux-avx2", cores=cores)


def advised(kind, out, schedule, sizes=SIZES):
    """The first item of a kind, and the features after its fix."""
    plan = plan_of(out, schedule, sizes)
    item = next(item for item in plan.advice if item.kind == kind)
    assert item.features and item.features.items() <= plan.features[item.stage].as_dict().items()
    return item, plan_of(out, item.fix, sizes).features


def work(features):
    return features.points_computed_total / features.points_computed_minimum


def test_a_good_schedule_gets_no_advice():
    schedule = STRIPS + "rows.store_at(out, yo).compute_at(out, yi).vectorize(x, 16)"
    assert plan_of(box_blur(), schedule).advice == ()


def test_scalar_stages_are_vectorized_together_and_come_first():
    plan = plan_of(box_blur(), "rows.compute_root()")
    assert [item.kind for item in plan.advice[:2]] == ["scalar", "few_tasks"]
    after = plan_of(box_blur(), plan.advice[0].fix).features
    assert all(after[stage].num_scalars == 0 for stage in ("rows", "out"))
    assert all(after[stage].vector_size >= 16 for stage in ("rows", "out"))
    assert "vector_size = 1" in str(plan.advice[0])
    assert pickle.loads(pickle.dumps(plan.advice)) == plan.advice


def test_a_narrow_vector_is_widened():
    item, after = advised("narrow_vector", box_blur(), "out.vectorize(x, 4).parallel(y)")
    assert item.text == "out uses 4 lanes, where a vector holds 16."
    assert after["out"].vector_size == 16


def test_the_width_that_advice_asks_for_is_the_one_that_it_cites():
    x, y = hl.vars("x y")
    wide, out = hl.funcs("wide out")
    wide[x, y] = hl.f32(hl.Buffer(np.zeros(SIZES, np.uint8), name="src")[x, y])
    out[x, y] = hl.sqrt(wide[x, y])
    item, after = advised("narrow_vector", out, "out.vectorize(x, 4).parallel(y)")
    assert item.text == "out uses 4 lanes, where a vector holds 8."
    assert item.features["native_vector_size"] == after["out"].vector_size == 8


def test_a_gather_is_mended_by_vectorizing_along_the_rows():
    item, after = advised("gather", box_blur(), "out.vectorize(y, 16)")
    assert "gathers from src and scatters" in item.text
    assert after["out"].scalar_loads_per_vector == 0 < after["out"].num_vectors


def test_a_gather_from_a_func_is_mended_by_its_layout():
    schedule = FAST + "copy.compute_root().reorder_storage(y, x).vectorize(x, 16).parallel(y)"
    item, after = advised("gather", reading(lambda x, y: (x, y)), schedule)
    assert item.action == "Store copy with x innermost"
    assert after["out"].scalar_loads_per_vector == 0


def test_a_strided_inner_loop_is_moved_out():
    item, _ = advised("stride", box_blur(), "out.reorder(y, x)")
    assert "out.y jumps" in item.text
    assert str(plan_of(box_blur(), item.fix).loop_nest).endswith("for x ×1024")


def test_a_sum_gets_a_block_of_registers():
    schedule = "dot.compute_root().update(0).reorder(k.x, j, i).vectorize(j, 8)"
    _, after = advised("reload", product(400), schedule, [400, 400])
    sums = after["dot.update(0)"].unrolled_loop_extent
    assert 8 <= sums <= 14  # enough to hide an FMA's latency, and within sixteen registers
    # The sum's own load, and the operand's, which several rows share.
    assert after["dot.update(0)"].vector_loads_per_vector <= 1 + 1 / 4


def test_an_inline_sum_gets_its_consumers_vectors_and_then_a_block_of_its_own():
    x, y = hl.vars("x y")
    a, b = (hl.ImageParam(hl.Float(32), 2, name) for name in "ab")
    k, out = hl.RDom([(0, 400)], "k"), hl.Func("out")
    out[x, y] = hl.sum(a[k.x, y] * b[x, k.x])
    item, after = advised("scalar", out, "", [400, 400])
    assert item.action == "Vectorize out along x by 16"
    assert after["sum.update(0)"].vector_size == 16
    _, after = advised("reload", out, item.fix, [400, 400])
    assert 8 <= after["sum.update(0)"].unrolled_loop_extent <= 14


def test_one_core_is_not_told_to_use_threads():
    for cores in (1, 2):
        kinds = [item.kind for item in plan_of(box_blur(), "", cores=cores).advice]
        assert ("few_tasks" in kinds) == (cores == 2)


def test_too_few_tasks_are_cut_smaller():
    item, after = advised("few_tasks", box_blur(), "out.vectorize(x, 16).parallel(y, 512)")
    assert item.text == "out has 2 tasks for 4 cores."
    assert after["out"].inner_parallelism >= 16


def test_threads_keep_a_window_sliding():
    schedule = "out.vectorize(x, 16)\nrows.store_root().compute_at(out, y).vectorize(x, 16)"
    _, after = advised("few_tasks", box_blur(), schedule)
    assert after["out"].inner_parallelism >= 4 and work(after["rows"]) < 1.05


def test_a_histogram_is_factored_for_threads():
    item, after = advised("few_tasks", histogram(1024, 1024), "counts.compute_root()", [256])
    assert "rfactor" in item.action
    assert after["counts_intm.update(0)"].inner_parallelism == 16


def test_a_float_sum_is_never_reassociated():
    r, out = hl.RDom([(0, 1 << 20)], "r"), hl.Func("out")
    out[()] = hl.f32(0)
    out[()] += hl.ImageParam(hl.Float(32), 1, "src")[r.x]
    assert plan_of(out, "", []).advice == ()


def test_tiny_tasks_move_outwards():
    item, after = advised("small_tasks", box_blur(), "out.vectorize(x, 16).parallel(x)")
    assert "65,536 tasks of 16 points" in item.text
    assert after["out"].bytes_at_task >= 2048 and after["out"].inner_parallelism >= 4


def test_an_inlined_stencil_is_stored():
    x, y = hl.vars("x y")
    heavy, out = hl.funcs("heavy out")
    heavy[x, y] = hl.exp(hl.ImageParam(hl.Float(32), 2, "src")[x, y])
    out[x, y] = sum(heavy[x + i, y + j] for i in range(3) for j in range(3))
    item, after = advised("recomputation", out, FAST)
    assert item.stage == "heavy" and "8.96× the least work" in item.text
    assert after["heavy"].inlined_calls == 0 and work(after["heavy"]) < 1.2
    assert after["heavy"].vector_size > 1


def test_overlapping_regions_are_made_to_slide():
    item, after = advised("recomputation", box_blur(), STRIPS + "rows.compute_at(out, yi)")
    assert "2.99× the least work" in item.text
    assert work(after["rows"]) < 1.05


def test_a_buffer_past_the_cache_moves_into_its_consumer():
    schedule = FAST + "rows.compute_root().vectorize(x, 16).parallel(y, 16)"
    item, after = advised("working_set", box_blur(), schedule, [4096, 4096])
    assert "32.02 MiB at root" in item.text
    assert after["out"].working_set_at_root < 1.01 * 4096 * 4096 * 2


def test_an_automatic_fix_leaves_the_other_funcs_and_their_threads_alone():
    x, y = hl.vars("x y")
    first, heavy, out = hl.funcs("first heavy out")
    first[x, y] = hl.ImageParam(hl.Float(32), 2, "src")[x, y] * 2
    heavy[x, y] = hl.exp(first[x, y])
    out[x, y] = sum(heavy[x + i, y + j] for i in range(3) for j in range(3))
    own = "first.compute_root().vectorize(x, 8).unroll(y, 2)"
    item, after = advised("recomputation", out, f"{own}\nout.vectorize(x, 8)", [256, 256])
    assert item.action.startswith("Autoschedule heavy") and own in str(item.fix)
    assert all(stage.inner_parallelism == 1 for stage in after.values())


def test_heap_allocation_in_each_task_is_found():
    schedule = """
    out.vectorize(x, 16).parallel(y)
    copy.compute_at(out, y).store_in(MemoryType.Heap).vectorize(x, 16)
    """
    item, after = advised("allocation", reading(lambda x, y: (x, y)), schedule, [512, 4096])
    assert "from the heap in each of 4,096 tasks" in item.text
    assert after["copy"].outer_parallelism <= 4096 / 16


def test_a_buffer_for_every_few_points_moves_outwards():
    schedule = "out.parallel(y, 16).split(x, x, xi, 2)\ncopy.compute_at(out, x)"
    item, after = advised("allocation", reading(lambda x, y: (x, y)), schedule)
    assert item.features["num_realizations"] == 1 << 19
    assert after["copy"].num_realizations <= 1 << 17


def test_says_why_a_window_did_not_slide():
    schedule = "copy.store_root().compute_at(out, y)"
    item, after = advised("slide", reading(lambda x, y: (x, 0)), schedule, [64, 64])
    assert item.text == "copy does not slide in out.y: its region does not move."
    assert work(after["copy"]) == 1


def test_says_why_a_buffer_did_not_fold():
    x, y = hl.vars("x y")
    first, out = hl.funcs("first out")
    first[x, y] = x * y
    out[x, y] = first[x, y] + first[x + 1, y]
    schedule = "out.vectorize(x, 8)\nfirst.store_at(out, y).compute_at(out, x).vectorize(x, 8)"
    item, _ = advised("fold", out, schedule)
    assert item.text == "first is not folded: x is vectorized."


def check(seed, plan):
    """Returns how many fixes were run."""
    if plan._resolved.reassociated or not plan.advice:
        return 0
    expected = plan.compile()()
    for item in plan.advice:
        assert item.fix != plan.schedule
        sizes = plan._regions if len(plan._regions) > 1 else plan._regions[0]
        actual = hl.lower(plan._snapshot, sizes, str(item.fix)).compile()()
        arrays = [list(x) if isinstance(x, tuple) else [np.asarray(x)] for x in (actual, expected)]
        assert not difference(*arrays), (seed, item)
    return len(plan.advice)


def test_fixes_of_random_schedules_are_legal_and_keep_the_answer():
    assert sum(starmap(check, random_plans(range(15), cores=4))) > 8


def test_tiles_past_the_cache_shrink():
    schedule = STRIPS.replace("64", "1024") + "rows.compute_at(out, yo).vectorize(x, 16)"
    item, after = advised("working_set", box_blur(), schedule, [4096, 4096])
    assert "8.016 MiB at out.yo" in item.text
    assert after["rows"].bytes_at_production <= 512 << 10


def test_conflict_misses_are_named_with_the_padding_that_cures_them():
    schedule, out = "copy.compute_root().vectorize(x, 8)", reading(lambda x, y: (y, x))
    item, _ = advised("conflict", out, schedule, [512, 512])
    assert "512 rows of copy that are 2 KiB apart" in item.text and "528 values" in item.text
    assert "align_storage(x, 528)" in str(item.fix)
    before, after = (plan_of(out, s, [512, 512]).cache_misses() for s in (schedule, item.fix))
    assert after[1]["copy"] < before[1]["copy"] / 8
    assert "conflict" not in [item.kind for item in plan_of(out, schedule, [528, 528]).advice]


def test_an_input_with_conflicts_gets_its_padding_named_and_a_fix_in_the_schedule():
    item, _ = advised("conflict", transpose(), "out.tile(x, y, xi, yi, 64, 64)")
    assert "1 of the 64 sets of L1" in item.text and "1040 values" in item.text
    assert plan_of(transpose(), item.fix).cache_misses()[0]["src"] <= 2 * 1024 * 64
