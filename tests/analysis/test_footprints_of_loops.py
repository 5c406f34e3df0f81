import re

import loopc as hl
from support.small_pipelines import box_blur, pyramid, transpose

AVX2 = "x86-64-linux-avx2"  # with caches of 32 KiB, 512 KiB and 8 MiB


def footprints(out, sizes, schedule):
    rows = hl.lower(out, sizes, schedule, target=AVX2).loop_nest.rows
    return {row.name: tuple(row.footprint) for row in rows if row.footprint}


def test_each_loop_has_the_lines_that_it_touches_and_the_level_that_holds_them():
    assert footprints(transpose(), [1200, 1200], "out.tile(x, y, xi, yi, 16, 16)") == {
        "y": (2 * 1200 * 1200 * 4, "memory", ""),
        "x": (2 * 1200 * 16 * 4, "L2", ""),
        "yi": (2 * 16 * 64, "L1", ""),
        "xi": (16 * 64 + 64, "L1", ""),
    }


def test_rows_a_power_of_two_apart_do_not_fit_a_level_that_has_the_bytes():
    found = footprints(transpose(), [1024, 1024], "out.tile(x, y, xi, yi, 16, 16)")
    assert found["yi"] == (2 * 16 * 64, "L2", "L1")


def test_a_loop_counts_the_stages_inside_it_and_a_buffer_that_it_reuses_once():
    found = footprints(box_blur(), [30, 64], "rows.store_root().compute_at(out, y)")
    assert found["out.y"][0] == (66 + 4 + 60) * 64


def test_a_loop_inside_a_vector_loop_touches_the_rows_of_all_its_lanes():
    found = footprints(transpose(), [160, 160], "out.vectorize(y, 16)")
    assert found["x"][0] == 2 * 160 * 16 * 4


def test_the_picture_has_them_and_the_text_only_on_request():
    nest = hl.lower(transpose(), [1024, 1024], target=AVX2).loop_nest
    assert "conflicts in L2" in nest.html() and "8 MiB · L3  │ for y" in nest.with_footprints()
    assert "L3" not in str(nest)


def test_a_long_nest_folds_all_but_what_changed_or_is_asked_for():
    at_root = "\n".join(f"f_{n}.compute_root()" for n in range(100))
    before, after = (
        hl.lower(pyramid(), [256, 256], at_root + more).loop_nest
        for more in ("", "\nf_50.vectorize(x, 4)")
    )
    html = after.html(previous=before, fold={"f_7"})
    shown = re.sub("<details.*?</details>", "", html)
    assert set(re.findall('data-func="(.*?)"', shown)) == {"f_7", "f_50"}
    assert html.count("data-func") == len(after.rows)
