import pickle
from pathlib import Path

import pytest

import loopc as hl
from support.small_pipelines import box_blur, histogram, product, reading

AVX2 = "x86-64-linux-avx2"


def features(out, sizes, schedule):
    return hl.lower(out, sizes, schedule, target=AVX2).features


def assert_fields(record, **expected):
    assert {name: record[name] for name in expected} == pytest.approx(expected)


def test_every_field_of_a_tiled_producer():
    schedule = """
    out.tile(x, y, xo, yo, xi, yi, 32, 4).parallel(yo).vectorize(xi, 16)
    rows.compute_at(out, xo).vectorize(x, 16)
    """
    tile, whole = 32 * 6, 64 * 42 * 2
    assert features(box_blur(), [64, 40], schedule)["rows"].as_dict() == {
        "num_realizations": 20,
        "num_productions": 20,
        "points_computed_per_realization": tile,
        "points_computed_per_production": tile,
        "points_computed_total": 20 * tile,
        "points_computed_minimum": 64 * 42,
        "innermost_loop_extent": 12,
        "innermost_pure_loop_extent": 12,
        "unrolled_loop_extent": 1,
        "inner_parallelism": 1,
        "outer_parallelism": 10,
        "bytes_at_realization": 2 * tile,
        "bytes_at_production": 2 * tile,
        "bytes_at_root": whole,
        "innermost_bytes_at_realization": 64,
        "innermost_bytes_at_production": 64,
        "innermost_bytes_at_root": 128,
        "inlined_calls": 0,
        "unique_bytes_read_per_realization": 34 * 6 * 2,
        "unique_lines_read_per_realization": 6,
        "allocation_bytes_read_per_realization": 66 * 42 * 2,
        "working_set": 0,
        "vector_size": 16,
        "native_vector_size": 16,
        "num_vectors": 240,
        "num_scalars": 0,
        "scalar_loads_per_vector": 0,
        "vector_loads_per_vector": 3,
        "scalar_loads_per_scalar": 3,
        "bytes_at_task": 2 * tile,
        "innermost_bytes_at_task": 64,
        "unique_bytes_read_per_vector": 18 * 2,
        "unique_lines_read_per_vector": 1,
        "unique_bytes_read_per_task": 0,
        "unique_lines_read_per_task": 0,
        "working_set_at_task": 2 * tile,
        "working_set_at_production": 2 * tile,
        "working_set_at_realization": 2 * tile,
        "working_set_at_root": 2 * tile + 64 * 40 * 2,
    }
    assert_fields(
        features(box_blur(), [64, 40], schedule)["out"],
        inner_parallelism=10,
        bytes_at_task=64 * 4 * 2,
        unique_bytes_read_per_task=66 * 6 * 2,
        unique_lines_read_per_task=6,
        unique_bytes_read_per_realization=2 * tile,
        unique_lines_read_per_vector=3,
    )


def test_a_sliding_window_counts_its_warm_up_and_each_row_once():
    assert_fields(
        features(box_blur(), [8, 10], "rows.store_root().compute_at(out, y)")["rows"],
        num_realizations=1,
        num_productions=12,
        points_computed_total=8 * 12,
        points_computed_per_production=8,
        bytes_at_production=8 * 3 * 2,
        bytes_at_realization=8 * 12 * 2,
    )


@pytest.mark.parametrize(
    ("tail", "points", "vectors"),
    [("ShiftInwards", 24, 3), ("RoundUp", 24, 3), ("GuardWithIf", 20, 2)],
)
def test_tails_are_counted_as_they_run(tail, points, vectors):
    schedule = f"rows.compute_root().vectorize(x, 8, TailStrategy.{tail})"
    assert_fields(
        features(box_blur(), [20, 3], schedule)["rows"],
        points_computed_total=5 * points,
        points_computed_minimum=5 * 20,
        num_vectors=5 * vectors,
        num_scalars=5 * (points - 8 * vectors),
    )


def test_counts_stay_exact_over_billions_of_guarded_iterations():
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = hl.u8(x)
    schedule = "out.split(x, xo, xi, 7, TailStrategy.GuardWithIf).vectorize(xi)"
    size = 2_000_000_011
    assert_fields(
        features(out, [size], schedule)["out"],
        points_computed_total=size,
        num_vectors=size // 7,
    )
    assert features(out, [size], schedule)["out"].num_scalars == size % 7


def test_an_inlined_stage_is_charged_to_its_consumer():
    found = features(box_blur(), [32, 10], "out.vectorize(x, 8).parallel(y)")
    assert_fields(
        found["rows"],
        inlined_calls=3 * 320,
        points_computed_total=0,
        points_computed_minimum=32 * 12,
        bytes_at_root=32 * 12 * 2,
        num_vectors=3 * 40,
        vector_size=8,
        outer_parallelism=10,
    )
    assert_fields(found["out"], vector_loads_per_vector=9, unique_bytes_read_per_vector=10 * 3 * 2)


def test_unrolling_shares_the_loads_of_an_update():
    schedule = """
    out.tile(j, i, jo, io, ji, ii, 16, 4)
    dot.compute_at(out, jo)
    dot.update(0).reorder(j, i, k.x).vectorize(j, 8).unroll(j).unroll(i)
    """
    found = features(product(50), [32, 8], schedule)
    assert list(found) == ["dot", "dot.update(0)", "out"]
    assert_fields(
        found["dot.update(0)"],
        points_computed_total=32 * 8 * 50,
        innermost_loop_extent=2 * 4 * 50,
        innermost_pure_loop_extent=8,
        unrolled_loop_extent=8,
        scalar_loads_per_vector=1 / 2,
        vector_loads_per_vector=1 + 1 / 4,
        unique_bytes_read_per_realization=4 * (16 * 50 + 50 * 4 + 16 * 4),
    )


@pytest.mark.parametrize(
    ("place", "scalar", "vector"),
    [
        (lambda x, y: (x, y), 0, 1),
        (lambda x, y: (3 * x, y), 0, 3),
        (lambda x, y: (x // 2, y), 0, 1),
        (lambda x, y: (63 - x, y), 0, 1),
        (lambda x, y: (hl.clamp(x - 1, 0, 63), y), 0, 1),
        (lambda x, y: (0, y), 1, 0),
        (lambda x, y: (5 * x, y), 8, 0),
        (lambda x, y: (y, x), 8, 0),
    ],
)
def test_loads_are_sorted_by_how_their_lanes_move(place, scalar, vector):
    assert_fields(
        features(reading(place), [64, 64], "out.vectorize(x, 8)\ncopy.compute_root()")["out"],
        scalar_loads_per_vector=scalar,
        vector_loads_per_vector=vector,
    )


def test_rows_follow_the_order_of_storage():
    schedule = "rows.compute_root().reorder_storage(y, x)"
    found = features(box_blur(), [8, 10], schedule)
    assert found["rows"].innermost_bytes_at_root == 12 * 2
    assert found["out"].unique_lines_read_per_realization == 8


def test_a_scatter_holds_all_that_it_may_write():
    assert_fields(
        features(histogram(30, 20), [16], "counts.compute_root()")["counts.update(0)"],
        points_computed_total=600,
        bytes_at_root=256 * 4,
        num_scalars=600,
    )


def test_where_counts_only_the_points_that_pass():
    x, y = hl.vars("x y")
    out, r = hl.Func("out"), hl.RDom([(0, 10), (0, 10)], "r")
    r.where(r.x * r.x + r.y * r.y < 10)
    out[x, y] = 0
    out[r.x, r.y] += 1
    assert features(out, [10, 10], "")["out.update(0)"].points_computed_total == 11


def test_a_stage_that_never_runs_has_zeros():
    found = features(product(0), [4, 4], "dot.compute_root()")["dot.update(0)"]
    assert found.points_computed_total == found.num_productions == 0


def test_a_long_chain_needs_no_deep_recursion():
    x, y = hl.vars("x y")
    chain = [hl.ImageParam(hl.Float(32), 2, "src")]
    for n in range(1000):
        chain.append(hl.Func(f"f{n}"))
        chain[-1][x, y] = chain[-2][x, y] + 1
    out = chain[-1].parallel(y)
    for f in chain[1:-1:2]:
        f.compute_at(out, x)
    found = hl.lower(out, [4, 4]).features
    assert found["f0"].points_computed_total == found["f1"].inlined_calls == 16
    assert found["f999"].unique_bytes_read_per_task == 16


def test_the_record_reads_like_halides_struct():
    record, other = features(box_blur(), [8, 10], "rows.compute_root()").values()
    assert record.num_features() == hl.ScheduleFeatures.num_features() == len(record) == 39
    assert record.version() == 3
    assert record[4] == record.points_computed_total == record["points_computed_total"] == 96
    assert list(record.as_dict().values()) == [record[n] for n in range(39)]
    assert record.equal(hl.ScheduleFeatures(**record.as_dict())) and not record.equal(other)
    assert pickle.loads(pickle.dumps(record)) == record
    assert record.dump().splitlines()[4].split() == ["points_computed_total:", "96", "points"]
    assert all(unit and meaning.endswith(".") for _, unit, meaning in record.fields)


def test_the_record_refuses_mistakes():
    record = hl.ScheduleFeatures(vector_size=8)
    with pytest.raises(AttributeError, match="no feature lanes"):
        record.lanes  # noqa: B018
    with pytest.raises(AttributeError, match="read-only"):
        record.vector_size = 4
    with pytest.raises(IndexError):
        record[39]
    with pytest.raises(hl.HalideError, match="lanes is not a feature"):
        hl.ScheduleFeatures(lanes=8)


def test_the_manual_lists_every_field_with_its_meaning():
    page = (Path(__file__).parents[2] / "docs/features.md").read_text(encoding="utf-8")
    for number, (name, unit, meaning) in enumerate(hl.ScheduleFeatures.fields):
        assert f"| {number} | `{name}` | {unit} | {meaning} |" in page
