import json
import math
import random
from collections import Counter
from itertools import starmap

import numpy as np
import pytest

import loopc as hl
from loopc._tooling import evaluation_order
from loopc._tooling.order import MOST_ACCESSES
from looplab import gallery
from support.random_plans import random_plans
from support.small_pipelines import box_blur, histogram, product, pyramid, transpose


def trace(schedule, sizes=(4, 4), **options):
    return evaluation_order(hl.lower(box_blur(), sizes, schedule), **options)


def steps_of(order, stage):
    return [step for step in order.steps if step.stage == stage]


def test_breadth_first_finishes_the_producer_before_the_consumer_starts():
    order = trace("rows.compute_root()")
    assert [(g.name, g.kind, g.extents) for g in order.grids] == [
        ("src", "input", (6, 6)),
        ("rows", "func", (4, 6)),
        ("out", "output", (4, 4)),
    ]
    assert [step.stage for step in order.steps] == ["rows"] * 24 + ["out"] * 16
    assert [step.stores for step in order.steps[:24]] == [(cell,) for cell in range(24)]
    assert order.steps[25].loads == ((1, (1, 5, 9)),)
    assert not any(step.again for step in order.steps)
    assert order.complete and order.note == ""


def test_overlapping_regions_show_as_recomputation_in_new_buffers():
    order = trace("rows.compute_at(out, y)")
    assert sum(len(step.again) for step in order.steps) == 4 * 12 - 24
    buffers = [buffer for buffer in order.buffers if buffer.grid == 1]
    assert [(b.start, b.end, b.points) for b in buffers] == [
        (16 * y, 16 * y + 15, 12) for y in range(4)
    ]


def test_a_folded_window_evicts_the_row_that_it_overwrites():
    rows = steps_of(trace("rows.store_root().compute_at(out, y)"), "rows")
    assert [step.evicted for step in rows] == [()] * 16 + [(cell,) for cell in range(8)]


def test_a_vector_is_one_step_and_tasks_overlap_in_time():
    order = trace("out.vectorize(x, 4).parallel(y)", (8, 4), threads=2)
    assert [(step.tick, step.task, step.thread) for step in order.steps] == [
        *[(0, 0, 0), (0, 1, 1), (1, 0, 0), (1, 1, 1)],
        *[(2, 2, 0), (2, 3, 1), (3, 2, 0), (3, 3, 1)],
    ]
    assert order.steps[1].stores == (8, 9, 10, 11)


def test_a_large_plan_shrinks_with_its_tiles_in_view():
    schedule = """
    out.tile(x, y, xo, yo, xi, yi, 256, 32).vectorize(xi, 16).parallel(yo)
    rows.compute_at(out, xo)
    """
    order = trace(schedule, (1536, 2560))
    width, height = order.grids[-1].extents
    assert max(width, height) <= 48 and f"out 1536×2560 → {width}×{height}" in order.note
    (lanes,) = {len(step.stores) for step in steps_of(order, "out")}
    assert lanes > 1 and f"xi by 16 → {lanes}" in order.note
    assert sum(buffer.grid == 1 for buffer in order.buffers) >= 2 * 4
    assert json.loads(json.dumps(order))[-1] == order.note


def repeats(order, name):
    place = next(place for place, grid in enumerate(order.grids) if grid.name == name)
    return sum(len(s.again) for s in order.steps if order.buffers[s.buffer].grid == place)


def tiles(width, height, sizes=(1200, 800)):
    """The trace, and the width and height in it of the first tile of `rows`."""
    schedule = f"out.tile(x, y, xo, yo, xi, yi, {width}, {height}); rows.compute_at(out, xo)"
    order = trace(schedule, sizes)
    first = steps_of(order, "rows")[0].buffer
    cells = [cell for step in order.steps if step.buffer == first for cell in step.stores]
    across = order.grids[1].extents[0]
    return order, len({c % across for c in cells}), len({c // across for c in cells}) - 2


def test_a_tile_that_spans_the_image_spans_the_drawing():
    wide, width, height = tiles(1200, 8)
    assert width == wide.grids[-1].extents[0] > height and repeats(wide, "rows") > 0
    tall, width, height = tiles(8, 800)
    assert height == tall.grids[-1].extents[1] > width and repeats(tall, "rows") == 0


def test_taller_strips_are_drawn_taller():
    shares = [
        (found := tiles(1200, rows))[2] / found[0].grids[-1].extents[1]
        for rows in (8, 32, 400, 800)
    ]
    assert shares == sorted(set(shares)) and shares[-2:] == [0.5, 1]


@pytest.mark.parametrize("seed", range(8))
def test_only_real_recomputation_is_drawn_and_tiles_keep_their_shape(seed):
    rng = random.Random(seed)
    width, height = (rng.choice([2, 3, 8, 50, 64, 200, 400]) for _ in "xy")
    order, drawn_width, drawn_height = tiles(width, height)
    assert bool(repeats(order, "out")) == bool(1200 % width or 800 % height)
    if max(width, height) >= 4 * min(width, height):
        assert (drawn_width > drawn_height) == (width > height)


def test_a_ring_wraps_in_the_drawing_of_a_large_plan():
    order = trace("rows.store_root().compute_at(out, y)", (1200, 800))
    assert any(step.evicted for step in order.steps) and not repeats(order, "rows")


@pytest.mark.parametrize("name", gallery.names())
def test_each_example_has_something_to_draw(name):
    example = gallery.load(name)
    order = evaluation_order(hl.lower(example.out, example.sizes, example.schedules["best"]))
    assert any(step.stores for step in order.steps)
    assert all(math.prod(grid.extents) for grid in order.grids if grid.kind != "input")


def test_long_reductions_are_shortened_and_are_not_called_repeats():
    order = evaluation_order(hl.lower(product(1000), [4, 4], "dot.compute_root()"))
    assert len(steps_of(order, "dot.update(0)")) == 4 * 4 * 16
    assert not any(step.again for step in order.steps)
    assert order.note == "Scaled: dot.update(0) k.x 1000 → 16."


def test_a_scatter_goes_where_the_data_sends_it():
    data = np.array([[3, 1], [3, 0]], np.uint8)
    plan = hl.lower(histogram(2, 2), [4], "counts.compute_root()", inputs={"src": data})
    steps = steps_of(evaluation_order(plan), "counts.update(0)")
    assert [step.stores for step in steps] == [(3,), (1,), (3,), (0,)]


def test_a_run_past_the_cap_gives_its_beginning():
    x, y = hl.vars("x y")
    far, out = hl.funcs("far out")
    far[x, y] = x + y
    out[x, y] = far[x, y] + far[x + 3000, y + 3000]
    order = evaluation_order(hl.lower(out, [4, 4], "far.compute_root()"))
    assert not order.complete and "Only the start" in order.note
    assert MOST_ACCESSES / 2 < len(order.steps) <= MOST_ACCESSES
    assert [step.stores for step in order.steps] == [(n,) for n in range(len(order.steps))]


def test_a_root_buffer_lives_from_the_first_store_of_any_task():
    schedule = "rows.compute_root().parallel(y, 4, TailStrategy.GuardWithIf)"
    order = trace(schedule)
    assert [(b.start, b.end) for b in order.buffers if b.grid == 1] == [(0, 31)]


def test_a_grid_too_large_to_draw_is_refused():
    with pytest.raises(hl.HalideError, match="side must be from 1 to 64"):
        trace("", side=1000)


def check(seed, plan):
    order = evaluation_order(plan, side=8)
    stored = Counter()
    for step in order.steps:
        buffer = order.buffers[step.buffer]
        assert buffer.start <= step.tick <= buffer.end, seed
        stored.update((buffer.grid, cell) for cell in step.stores)
    for place, grid in enumerate(order.grids):
        if grid.kind == "output" and order.complete:
            assert any(key[0] == place for key in stored), seed
    return len(order.steps)


def test_random_schedules_store_only_into_live_buffers():
    assert sum(starmap(check, random_plans(range(12)))) > 500


@pytest.mark.parametrize(
    ("schedule", "lines", "missed"),
    [("", 16, 24 * 24), ("", 32, 24 * 6), ("out.tile(x, y, xi, yi, 4, 4)", 16, 24 * 6)],
)
def test_a_toy_cache_misses_a_column_that_it_cannot_hold(schedule, lines, missed):
    order = evaluation_order(hl.lower(transpose(), [24, 24], schedule))
    sizes = [size for step in order.steps for grid, _, size in step.misses if grid == 0]
    assert sum(size >= lines for size in sizes) == missed


def test_in_a_large_pipeline_the_selected_stage_is_traced_at_a_size_of_its_own():
    schedule = "\n".join(f"f_{n}.compute_root()" for n in range(100) if n != 2)
    plan = hl.lower(pyramid(), [1024, 1024], schedule + "\nf_2.compute_at(f_3, y)")
    order = evaluation_order(plan, focus="f_2")
    assert [(g.name, g.kind) for g in order.grids] == [
        ("f_0", "source"),
        ("f_2", "func"),
        ("f_3", "output"),
    ]
    assert order.complete and all(10 <= n <= 48 for n in order.grids[-1].extents)
    assert len(order.omitted) == 99


def test_a_stage_that_data_steers_is_traced_with_its_real_producers():
    x, r, first = hl.Var("x"), hl.RDom([(0, 8)]), hl.Func("f0")
    first[x], funcs = x, [first]
    for n in range(1, 6):
        funcs.append(hl.Func(f"f{n}"))
        funcs[-1][x] = funcs[-2].compute_root()[x] + 1
    out = hl.Func("out")
    out[x] = 0
    out[hl.clamp(funcs[-1].compute_root()[r.x], 0, 15)] += 1
    order = evaluation_order(hl.lower(out, [16]), focus="out")
    assert [step.stores for step in steps_of(order, "out.update(0)")] == [
        (n,) for n in range(5, 13)
    ]


def test_every_stage_of_random_schedules_can_be_traced_as_an_excerpt(monkeypatch):
    monkeypatch.setattr("loopc._tooling.order.MOST_TRACED", 1)
    traced = 0
    for seed, plan in random_plans(range(12)):
        for name in plan._lowered.realizations:
            order = evaluation_order(plan, focus=name)
            assert all(step.stage.startswith(name) for step in order.steps), (seed, name)
            traced += bool(order.steps)
    assert traced > 20
