import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import loopc as hl
from loopc.ir.snapshot import snapshot
from looplab import History, gallery


def windows(image, radius, mode="edge"):
    """The square around each pixel, on two more axes."""
    padding = [(0, 0)] * (image.ndim - 2) + [(radius, radius)] * 2
    return sliding_window_view(np.pad(image, padding, mode), (2 * radius + 1,) * 2, (-2, -1))


def filtered(image, kernel, mode="edge"):
    return np.einsum("...ij,ij", windows(image, len(kernel) // 2, mode), np.asarray(kernel, float))


def blur(src):
    return np.floor(filtered(src, np.outer(*[[1, 4, 6, 4, 1]] * 2)) / 256 + 0.5)


def box(src):
    sums = np.pad(np.pad(src, 15, "edge").cumsum(0).cumsum(1), (1, 0))
    return (sums[31:, 31:] + sums[:-31, :-31] - sums[31:, :-31] - sums[:-31, 31:]) // 31**2


def convolution(src, weights):
    patches = sliding_window_view(src, (3, 3), (0, 1))
    return np.einsum("yxcij,ijco->yxo", patches, weights, optimize=True).clip(0)


def demosaic(src):
    y, x = np.indices(src.shape) % 2
    full, cross = np.outer([1, 2, 1], [1, 2, 1]), [[0, 1, 0], [1, 4, 1], [0, 1, 0]]
    planes = (x + y == 0, full), (x + y == 1, cross), (x + y == 2, full)
    return np.floor([filtered(src * mask, taps, "reflect") / 4 + 0.5 for mask, taps in planes])


def equalize(src):
    return (np.bincount(src.ravel(), minlength=256).cumsum() * 255 // src.size)[src]


def harris(src):
    padded = np.pad(src / 255, 2, "edge")
    gx, gy = (2 * part[1:-1, 1:-1] for part in np.gradient(padded)[::-1])
    a, b, c = (filtered(p, np.ones((3, 3)))[1:-1, 1:-1] for p in (gx * gx, gx * gy, gy * gy))
    return a * c - b * b - 0.05 * (a + c) ** 2


def mandelbrot():
    y, x = np.indices((480, 640))
    c = (x - 450 + 1j * (y - 240)) / 200
    z, last = 0 * c, 0 * x
    with np.errstate(all="ignore"):
        for step in range(48):
            z, last = z * z + c, np.where(abs(z) < 2, step, last)
    return 5 * last


def matmul(a, b):
    return a @ b


def median(src):
    return np.sort(windows(src, 1).reshape(*src.shape, 9), kind="stable")[..., 4]


def ranking(first, links, rank):
    return 0.15 + 0.85 * np.add.reduceat(rank[links].astype(float), first[:-1])


def ripple(src):
    old, now = src.astype(float), src.astype(float)
    for _ in range(24):
        around = now[1:-1, :-2] + now[1:-1, 2:] + now[:-2, 1:-1] + now[2:, 1:-1]
        old[1:-1, 1:-1] = 0.5 * around - old[1:-1, 1:-1]
        old, now = now, old
    return now


def spelling(texts):
    row = steps = np.arange(texts.shape[1] + 1)
    for letter in texts[1]:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (texts[0] != letter)))
        row = np.minimum.accumulate(row - steps) + steps
    return row


def resize(src):
    def matrix(size):
        centres = 2.5 * np.arange(size * 2 // 5)[:, None] + 0.75
        tent = (2.5 - abs(np.arange(-3, size + 3) - centres)).clip(0)
        return tent / tent.sum(1, keepdims=True)

    return matrix(1200) @ np.pad(src, [(0, 0), (3, 3), (3, 3)], "edge") @ matrix(1800).T


def rotate(src):
    y, x = np.indices((800, 1200))
    place = (x - 600 + 1j * (y - 400)) * np.exp(-1.2j)
    (i, s), (j, t) = (
        np.divmod((p + n).clip(0, 2 * n - 2), 1) for p, n in [(place.real, 600), (place.imag, 400)]
    )
    i, j = i.astype(int), j.astype(int)
    top, bottom = (src[:, row, i] * (1 - s) + src[:, row, i + 1] * s for row in (j, j + 1))
    return top * (1 - t) + bottom * t


def sharpen(src):
    bell = np.exp(-(np.arange(-4, 5) ** 2) / 8)
    light = np.tensordot([0.3, 0.59, 0.11], src, 1)
    soft = filtered(light, np.outer(bell, bell) / bell.sum() ** 2)
    return (src + 1.5 * (light - soft)).clip(0, 255)


@pytest.mark.parametrize("name", gallery.names())
def test_every_schedule_gives_what_numpy_does(name):
    example = gallery.load(name)
    first, *_, last = example.schedules
    assert (first, last) == ("plain", "best") and len(set(example.schedules.values())) >= 3
    plain, *others = (
        hl.lower(example.out, example.sizes, schedule).compile()()
        for schedule in example.schedules.values()
    )
    assert all(np.array_equal(plain, other) for other in others)
    inputs = {key: binding.array for key, binding in snapshot(example.out).inputs.items()}
    expected = globals()[name](**inputs)
    # Bytes that come from floats are rounded, and at the edge of Mandelbrot's set rounding decides.
    rounded = name in ("resize", "rotate", "sharpen")
    tolerance = 1.001 if rounded else 1e-5 * abs(expected).max()
    assert np.mean(abs(plain - expected) > tolerance) <= (1e-3 if name == "mandelbrot" else 0)


def test_one_line_opens_an_example_with_all_its_schedules():
    assert len(gallery.names()) >= 10
    with gallery.open("equalize", "best", history=History()) as explorer:
        assert explorer._session.wait_idle(60)
        assert explorer.schedule == gallery.load("equalize").schedules["best"]
        trials = {trial.name: trial.status for trial in explorer.history}
        assert trials == {"plain": "ok", "threads": "ok", "best": "ok"}


def test_unknown_names_list_the_known_ones():
    with pytest.raises(hl.HalideError, match=r"no '\.\./blur'.*harris"):
        gallery.load("../blur")
    with pytest.raises(hl.HalideError, match="plain, vectors, tiles, best"):
        gallery.open("blur", "fastest")
