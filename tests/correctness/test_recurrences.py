"""Folding along time, skews and ragged RDoms."""

import random

import numpy as np
import pytest

import loopc as hl
from loopc._tooling import evaluation_order
from loopc.analysis.iterations import scheduled_space
from loopc.auto import sweeping
from loopc.ir.algorithm import StageId
from loopc.ir.expr import evaluate
from loopc.ir.snapshot import snapshot
from loopc.schedule import conflicts, edits, loop_edits
from loopc.schedule.dependences import OrderError
from looplab.views.dependences import dependences
from support import recurrence_fuzz
from support.agreement import assert_agrees, image
from support.fuzz import difference
from support.interpreter import interpret

x, y, t = hl.vars("x y t")
ROOT = "u.compute_root()\nu.update(0)."
DIAGONAL = ROOT + "skew(r.y, r.x).vectorize(r.x, 8)"


def stepping(width=40, steps=30, back=1, start=None):
    u, out = hl.funcs("u out")
    r = hl.RDom([(1, width - 2), (2, steps)], "r")
    u[x, t] = image([width])[x] if start is None else start
    u[r.x, r.y] = u[r.x - 1, r.y - 1] * 3 + u[r.x + 1, r.y - 1] - u[r.x, r.y - back]
    out[x] = u[x, steps + 1]
    return out


def table(n=40, whole=False):
    u, out = hl.funcs("u out")
    r = hl.RDom([(1, n), (1, n)], "r")
    u[x, t] = x + 2 * t
    u[r.x, r.y] = u[r.x - 1, r.y] * 3 - u[r.x, r.y - 1] + u[r.x - 1, r.y - 1]
    out[(x, t)[: 1 + whole]] = u[x, t if whole else n]
    return out


def rows(offsets, clamped=True, count=50):
    first, values = hl.Buffer(np.array(offsets, np.int32), "first"), image([count], name="values")
    out, r = hl.Func("out"), hl.RDom([(first[x], first[x + 1] - first[x])], "r")
    out[x] = 0
    out[x] += values[hl.clamp(r.x, 0, count - 1) if clamped else r.x]
    return out, np.asarray(values)


def stored(out, sizes, schedule):
    plan = hl.lower(out, sizes, schedule)
    return next(s.extents for s in plan._program.storages if s.name == "u")


# In the last two, the first conflict is sought among loops that are as long as a ragged RVar's.
@pytest.mark.parametrize("seed", [*range(40), 1049, 6724, 47414])
def test_random_cases_equal_the_interpreter(seed):
    assert recurrence_fuzz.check(seed)


@pytest.mark.parametrize(("back", "ring"), [(1, 2), (2, 2), (3, 3)])
@pytest.mark.parametrize("start", [None, x * t])
def test_only_the_steps_that_are_needed_are_stored(back, ring, start):
    for steps in (30, 1_000_000):
        assert stored(stepping(40, steps, back, start), [40], "u.compute_root()") == (40, ring)
    assert_agrees(stepping(40, 30, back, start), [40], ROOT + "vectorize(r.x, 8)")


@pytest.mark.parametrize("schedule", ["u.compute_root()", DIAGONAL.replace("(0)", "(1)")])
def test_a_tuple_is_folded_whole(schedule):
    u, out = hl.funcs("u out")
    r = hl.RDom([(1, 30), (1, 30)], "r")
    u[x, t] = x - t, hl.u8(x)
    u[x, 0] = 5, hl.u8(7)
    left, up = u[r.x - 1, r.y], u[r.x, r.y - 1]
    u[r.x, r.y] = left[0] * 3 + up[1] + u[r.x, r.y][0], hl.u8(up[0]) + left[1]
    out[x] = u[x, 30][0] + u[x, 29][1]
    assert stored(out, [33], schedule) == (33, 2)
    assert_agrees(out, [33], schedule)


def test_a_ring_grows_with_the_steps_that_are_under_way():
    tiles = ROOT + "tile(r.x, r.y, xi, yi, 8, 4)"
    assert [stored(table(), [41], s)[1] for s in ("u.compute_root()", DIAGONAL, tiles)] == [2, 3, 8]
    assert_agrees(table(), [41], tiles)


def test_a_fold_that_suits_a_long_run_suits_one_shorter_than_it():
    out, schedule = stepping(steps=3, back=3), "u.compute_root().fold_storage(t, 4)"
    assert stored(out, [40], schedule) == (40, 4)
    assert_agrees(out, [40], schedule)


def test_a_fold_can_be_asked_for_and_turned_off():
    assert stored(stepping(), [40], "u.compute_root().fold_storage(t, 5)") == (40, 5)
    assert stored(stepping(), [40], "u.compute_root().fold_storage(t, 64)") == (40, 31)
    with pytest.raises(hl.HalideError, match=r"overwritten while it is still needed\. Fold by 2"):
        hl.lower(stepping(), [40], "u.compute_root().fold_storage(t, 1)")


@pytest.mark.parametrize("whole", [False, True])
def test_a_diagonal_is_dense(whole):
    sizes = [41] * (1 + whole)
    assert_agrees(table(whole=whole), sizes, DIAGONAL)
    plan = hl.lower(table(whole=whole), sizes, DIAGONAL)
    assert "stored by wavefronts" in str(plan.loop_nest)
    assert plan.features["u.update(0)"].points_computed_total == 1600
    assert not [
        item for item in plan.advice if item.stage == "u.update(0)" and item.kind == "gather"
    ]


@pytest.mark.parametrize(
    ("build", "refused", "skew"),
    [
        (table, "vectorize(r.x, 8)", "skew(r.y, r.x, 1)"),
        (stepping, "tile(r.x, r.y, xi, yi, 8, 4)", "skew(r.x, r.y, 1)"),
    ],
)
def test_a_refusal_names_the_skew_that_would_allow_it(build, refused, skew):
    with pytest.raises(hl.HalideError) as raised:
        hl.lower(build(), [40], ROOT + refused)
    assert str(raised.value).endswith(f"u.update(0).{skew}.")
    assert_agrees(build(), [40], f"{ROOT}{skew}.{refused}")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("skew(r.x, r.x)", "by itself"),
        ("skew(r.x, r.y, 65)", "from 1 to 64"),
        ("skew(r.x, r.y, 0)", "at least 1"),
        ("skew(r.x, r.y)" + ".skew(r.x, r.y)" * 8, "at most 8 skews"),
        ("skew(r.y, r.x).vectorize(r.x, 8)", "cannot be vectorized|change the answer"),
    ],
)
def test_bad_skews_are_refused(call, message):
    with pytest.raises(hl.HalideError, match=message):
        hl.lower(stepping(), [40], ROOT + call)


def test_constant_distances_never_allow_what_the_solver_refuses(monkeypatch):
    def is_legal(out, lines):
        try:
            hl.lower(out, [40], "\n".join(["u.compute_root().trace_loads()", *lines]))
        except OrderError:
            return False
        return True

    rng, cases = random.Random(0), []
    for out in [stepping(), table()] * 15:
        definition = hl.lower(out, [40])._resolved.algorithm.definition(StageId("u", 1))
        lines = recurrence_fuzz.random_loops(rng, StageId("u", 1), definition)[0]
        cases.append((out, lines, is_legal(out, lines)))
    assert {legal for *_, legal in cases} == {False, True}
    monkeypatch.setattr(conflicts, "is_kept", lambda *_: False)
    assert all(is_legal(out, lines) == legal for out, lines, legal in cases)


def test_a_skew_is_added_and_taken_back_without_moving_other_loops():
    before = hl.lower(stepping(), [40], ROOT + "vectorize(r.x, 8)").schedule
    after = loop_edits.skew(before, StageId("u", 1), "r.x", "r.y", 2)
    assert hl.Schedule.parse(str(after)) == after != before
    at = next(n for n, d in enumerate(after.directives) if d.name == "skew")
    assert edits.without(after, at) == before


def test_the_views_show_the_wavefront():
    plan = hl.lower(table(5000), [5001], DIAGONAL)
    space = scheduled_space(plan._lowered, StageId("u", 1), evaluate)
    assert space.steps[1, 3] == space.steps[2, 2] == space.steps[3, 1] == 3
    assert "r.x + r.y = 4" in dependences(space).html
    order = evaluation_order(plan)
    assert order.complete
    assert "only the last 3 are kept" in order.note


@pytest.mark.parametrize("offsets", [[0, 3, 3, 50], [40, 10, -5, 70], [2**31 - 9, 2**31 - 1, 5, 0]])
@pytest.mark.parametrize(
    "schedule",
    [
        "out.update(0).parallel(x)",
        "out.update(0).unroll(r.x, 4)",
        "out.update(0).split(r.x, o, i, 8)\nlanes = out.update(0).rfactor(i, v)\n"
        "lanes.compute_at(out, x).update(0).vectorize(v)",
    ],
)
def test_no_offsets_lead_outside_a_buffer(offsets, schedule):
    out, values = rows(offsets)
    spans = map(range, offsets, offsets[1:])
    expected = [sum(int(values[min(max(k, 0), 49)]) for k in span) for span in spans]
    assert hl.lower(out, [3], schedule).compile()().tolist() == expected


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("out.update(0).reorder(x, r.x)", "must stay inside x"),
        ("out.update(0).split(r.x, o, i, 4).fuse(i, o, f)", "cannot be fused"),
        ("out.update(0).rfactor(r.x, v)", "Split it, and keep the inner loop"),
    ],
)
def test_a_ragged_loop_must_be_able_to_end(schedule, message):
    with pytest.raises(hl.HalideError, match=message):
        hl.lower(rows([0, 3, 3, 50])[0], [3], schedule)


def test_a_coordinate_from_offsets_needs_a_clamp():
    with pytest.raises(hl.HalideError, match="Clamp them"):
        hl.lower(rows([0, 3], clamped=False)[0], [1])


def test_a_triangle_needs_no_clamp():
    out, r, values = hl.Func("out"), hl.RDom([(0, x + 1)]), image([20])
    out[x] = hl.sum(values[r])
    assert np.array_equal(out.realize([20]), np.cumsum(values))


def test_bounds_may_not_read_the_func_that_changes():
    f = hl.Func("f")
    f[x] = x
    with pytest.raises(hl.HalideError, match="read f, which this update changes"):
        f[x] += hl.RDom([(0, f[x])]).x


def test_rows_are_counted_at_their_mean_length():
    out, _ = rows(range(0, 1001, 10), count=1010)
    plan = hl.lower(out, [100])
    assert plan.features["out.update(0)"].points_computed_total == 1000
    misses = plan.cache_misses()
    assert (misses.sampled, misses[0]["values"]) == (False, 63)  # 1,000 values of 4 bytes


@pytest.mark.parametrize(
    ("build", "size", "wanted"),
    [
        (lambda: table(300), 301, ["skew(r.y, r.x, 1)", "vectorize(r.x"]),
        (lambda: stepping(600_000, 8), 600_000, ["skew(r.x, r.y, 1)", "tile(", "parallel("]),
        (lambda: rows(range(0, 90_001, 300), count=90_000)[0], 300, ["rfactor", "parallel("]),
    ],
)
def test_autoschedule_uses_all_three(build, size, wanted):
    out, target = build(), hl.Target("host", caches=[(32 << 10, 8), (512 << 10, 8)])
    schedule = hl.autoschedule(out, [size], target=target, cores=2)
    assert [word for word in wanted if word not in str(schedule)] == []
    plain = "u.compute_root()" if "skew" in wanted[0] else ""
    assert np.array_equal(*(hl.lower(out, [size], s).compile()() for s in (schedule, plain)))


@pytest.mark.parametrize("steps", [512, 1024])
def test_automatic_tiles_over_time_keep_the_ring_short(steps):
    (u, out), z = hl.funcs("u out"), hl.Var("z")
    r = hl.RDom([(1, 126)] * 3 + [(1, steps)], "r")
    u[x, y, z, t] = hl.cast(hl.Float(32), x + y + z)
    moves = [np.roll([d, 0, 0], axis) for axis in range(3) for d in (-1, 1)]
    u[r.x, r.y, r.z, r.w] = sum(u[r.x + i, r.y + j, r.z + k, r.w - 1] for i, j, k in moves) * 0.125
    out[x, y, z] = u[x, y, z, steps]
    caches = [(32 << 10, 8), (1 << 20, 8), (32 << 20, 16)]
    target, sizes = hl.Target("x86-64-linux-avx512", caches=caches), [128] * 3
    schedule = hl.autoschedule(out, sizes, target=target, cores=2)
    storages = hl.lower(out, sizes, schedule, target=target)._program.storages
    assert max(storage.bytes for storage in storages) <= 3 * 4 * 128**3


@pytest.mark.parametrize("width", [38, 64])
def test_a_tile_that_spans_the_whole_side_needs_no_skew_and_no_longer_ring(width):
    def lowered(schedule):
        return hl.lower(stepping(steps=300), [40], ROOT + schedule)

    plain, tiled = lowered("unroll(r.x, 2)"), lowered(f"tile(r.x, r.y, xi, ti, {width}, 8)")
    assert [s.bytes for s in tiled._program.storages] == [s.bytes for s in plain._program.storages]
    assert np.array_equal(tiled.compile()(), plain.compile()())
    with pytest.raises(OrderError):
        lowered("tile(r.x, r.y, xi, ti, 37, 8)")


def test_a_row_too_short_to_hold_a_neighbour_is_tiled_over_time():
    tiles = ROOT + "tile(r.x, r.y, xi, ti, 1, 8)"
    out = stepping(width=3)
    assert np.array_equal(*(hl.lower(out, [3], s).compile()() for s in (tiles, "")))


def test_time_may_be_the_first_dimension():
    u, out = hl.funcs("u out")
    r = hl.RDom([(1, 998), (1, 50)], "r")
    u[t, x] = x % 7
    u[r.y, r.x] = u[r.y - 1, r.x - 1] - u[r.y - 1, r.x + 1]
    out[x] = u[50, x]
    schedule = hl.autoschedule(out, [1000], cores=1)
    assert "reorder_storage(x, t)" in str(schedule)
    assert "vectorize(r.x" in str(schedule)
    expected = np.arange(1000, dtype=np.int32) % 7
    for _ in range(50):
        expected[1:-1] = expected[:-2] - expected[2:]
    assert np.array_equal(hl.lower(out, [1000], schedule).compile()(), expected)


@pytest.mark.parametrize("seed", range(20))
def test_automatic_schedules_of_random_recurrences_keep_the_answer(seed, monkeypatch):
    """The thresholds are lowered, so that small cases get vectors, tiles and tasks."""
    for name in ("_LEAST_WORK", "_LEAST_FORK", "SMALL"):
        monkeypatch.setattr(sweeping, name, 1)
    rng = random.Random(seed)
    out, sizes = rng.choice([recurrence_fuzz.recurrence, recurrence_fuzz.ragged])(rng)
    schedule = hl.autoschedule(out, sizes, reassociate=False, cores=2)
    kernel = hl.lower(out, sizes, schedule, target=recurrence_fuzz.TARGET).compile()
    assert difference([kernel()], interpret(snapshot(out), sizes)) is None


def test_advice_finds_the_diagonal():
    best = hl.lower(table(300), [301], "u.compute_root()").advice[0]
    assert (best.kind, best.stage) == ("scalar", "u.update(0)")
    assert "skew" in best.action


@pytest.mark.parametrize(
    ("build", "schedule", "message"),
    [
        (table, DIAGONAL, "Halide has no skew"),
        (table, "u.compute_root().fold_storage(t, 2)", "Halide cannot fold u along t"),
        (lambda: rows(range(5))[0], "", "Halide has no ragged RDoms"),
    ],
)
def test_halide_is_refused_what_our_own_formats_hold(build, schedule, message, tmp_path):
    out = build()
    with pytest.raises(hl.HalideError, match=message):
        hl.export(out, [4], schedule, format="halide")
    plan, module = hl.lower(out, [4], schedule, any_size=True), {}
    expected = hl.lower(out, [4], schedule).compile()()
    assert np.array_equal(plan.compile()(), expected)
    inputs = {name: binding.array for name, binding in plan._snapshot.inputs.items()}
    exec(hl.export(out, [4], schedule, algorithm=True), module)
    assert np.array_equal(module["run"](inputs), expected)
    assert all(path.stat().st_size for path in plan.build(tmp_path, "stepped"))
