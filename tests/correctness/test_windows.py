"""Sliding and folding keep every value that is still needed."""

import re

import pytest

import loopc as hl
from support.agreement import assert_agrees, image, outputs

x, y = hl.vars("x y")
ACCESSES = {
    "reversed": (20 - y, 21 - y),
    "strided": (3 * y, 3 * y + 1),
    "overlapping strides": (2 * y - 1, 2 * y + 2),
    "upsampled": (y // 2, y // 2 + 1),
    "bilinear": (y // 2, y // 2 - 1 + 2 * (y % 2)),
    "clamped": (hl.clamp(y - 1, 2, 8), hl.clamp(y + 1, 2, 8)),
    "there and back": (hl.i32(hl.abs(y - 5)), hl.i32(hl.abs(y - 5)) + 1),
    "wrapped": (y % 4, (y + 1) % 4),
    "pinned": (0, y),
    "diverging": (y, -y),
}
SCHEDULES = [
    "f.store_root().compute_at(out, y)",
    "f.store_root().compute_at(out, x)",
    "out.split(y, yo, yi, 4)\nf.store_root().compute_at(out, yi).vectorize(y, 2)",
    "out.split(y, yo, yi, 4).parallel(yo)\nf.store_at(out, yo).compute_at(out, yi)",
]


def window(access):
    f, out = hl.funcs("f out")
    f[x, y] = x * 1000 + y * y * 7 + y
    first, second = ACCESSES[access]
    out[x, y] = f[x, first] * 3 + f[x + 1, second]
    return out


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("access", ACCESSES)
def test_sliding(access, schedule):
    assert_agrees(window(access), [3, (-1, 13)], schedule)


@pytest.mark.parametrize("schedule", SCHEDULES[::2])
@pytest.mark.parametrize("access", ACCESSES)
def test_the_smallest_fold_that_is_allowed_is_enough(access, schedule):
    with pytest.raises(hl.HalideError, match="in use at once") as refusal:
        outputs(window(access), [3, 13], f"{schedule}\nf.fold_storage(y, 1)")
    least = re.search(r"(\d+) points", str(refusal.value))[1]
    assert_agrees(window(access), [3, 13], f"{schedule}\nf.fold_storage(y, {least})")


@pytest.mark.parametrize("near", ["", "store_root().", "store_at(out, yo)."])
@pytest.mark.parametrize("far", ["", "store_root().", "store_at(out, yo)."])
def test_two_consumers_that_run_ahead_by_different_amounts(near, far):
    f, g, h, out = hl.funcs("f g h out")
    f[x, y] = image([4, 18])[x, y + 3]
    g[x, y] = f[x, y - 1] + 2 * f[x, y]
    h[x, y] = f[x, y + 2] - f[x, y - 2]
    out[x, y] = g[x, y] * g[x, y + 1] + h[x, y - 1] * h[x, y + 2] + f[x, y]
    schedule = f"""
        out.split(y, yo, yi, 4)
        f.store_root().compute_at(out, yi)
        g.{near}compute_at(out, yi)
        h.{far}compute_at(out, yi)"""
    assert_agrees(out, [4, 11], schedule)


def test_a_window_across_a_parallel_loop_is_refused():
    with pytest.raises(hl.HalideError, match="would race"):
        outputs(window("upsampled"), [3, 13], "out.parallel(y)\nf.store_root().compute_at(out, y)")
