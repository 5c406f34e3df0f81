"""Recurrences and ragged sums: `autoschedule` beside the loop that one would write in C.

python benchmarks/recurrences.py speed    # needs a C compiler
python benchmarks/recurrences.py tiles    # with and without tiles over time
python benchmarks/recurrences.py memory
"""

import argparse
import ctypes
import resource
import statistics
import subprocess
import tempfile
from functools import partial

import numpy as np
from measuring import fastest, in_fresh_process

import loopc as hl

x, y, z, t = hl.vars("x y z t")
rng = np.random.default_rng(0)


def whole(high, *shape):
    return rng.integers(0, high, shape).astype(np.int32)


def real(*shape):
    return rng.random(shape, np.float32)


def ending(table, *at):
    out = hl.Func("out")
    out[at[:-1]] = table[at]
    return out


def heat(n=256, steps=32):
    start, u, r = real(n, n, n), hl.Func("u"), hl.RDom([(1, n - 2)] * 3 + [(1, steps)], "r")
    u[x, y, z, t] = hl.Buffer(start, "start")[x, y, z]
    moves = [np.roll([d, 0, 0], axis) for axis in range(3) for d in (-1, 1)]
    u[r.x, r.y, r.z, r.w] = sum(u[r.x + i, r.y + j, r.z + k, r.w - 1] for i, j, k in moves) * 0.125
    c = f"""enum {{ N = {n}, P = N * N }};
    void run(float *a, const float *start, float *b) {{
        memcpy(a, start, 4L * P * N), memcpy(b, start, 4L * P * N);
        for (int t = 0; t < {steps}; t++) {{
            float *restrict to = t % 2 ? a : b, *restrict at = t % 2 ? b : a;
            for (int z = 1; z < N - 1; z++) for (int y = 1; y < N - 1; y++)
                for (int i = z * P + y * N + 1, end = i + N - 2; i < end; i++)
                    to[i] = (at[i-1] + at[i+1] + at[i-N] + at[i+N] + at[i-P] + at[i+P]) * 0.125f;
        }}
    }}"""
    return ending(u, x, y, z, steps), start.shape, c, [start, start.copy()]


def torus(n=2048, steps=32):
    start, u, r = real(n, n), hl.Func("u"), hl.RDom([(0, n), (0, n), (1, steps)], "r")
    u[x, y, t] = hl.Buffer(start, "start")[x, y]
    moves = (-1, 0), (1, 0), (0, -1), (0, 1)
    u[r.x, r.y, r.z] = sum(u[(r.x + i) % n, (r.y + j) % n, r.z - 1] for i, j in moves) * 0.25
    c = f"""enum {{ N = {n} }};
    void run(float *a, const float *start, float *b) {{
        memcpy(a, start, 4L * N * N);
        for (int t = 0; t < {steps}; t++) for (int y = 0; y < N; y++) {{
            float *from = t % 2 ? b : a, *restrict to = (t % 2 ? a : b) + y * N, *at = from + y * N;
            float *up = from + (y + N - 1) % N * N, *down = from + (y + 1) % N * N;
            to[0] = (at[N - 1] + at[1] + up[0] + down[0]) * 0.25f;
            for (int x = 1; x < N - 1; x++) to[x] = (at[x-1] + at[x+1] + up[x] + down[x]) * 0.25f;
            to[N - 1] = (at[N - 2] + at[0] + up[N - 1] + down[N - 1]) * 0.25f;
        }}
    }}"""
    return ending(u, x, y, steps), start.shape, c, [start, start.copy()]


def subsequence(n=10_000):
    texts, best, r = whole(4, 2, n), hl.Func("best"), hl.RDom([(1, n), (1, n)], "r")
    text = hl.Buffer(texts, "texts")
    best[x, y] = 0
    longer = hl.max(best[r.x - 1, r.y], best[r.x, r.y - 1])
    same = text[r.x - 1, 0] == text[r.y - 1, 1]
    best[r.x, r.y] = hl.select(same, best[r.x - 1, r.y - 1] + 1, longer)
    c = f"""void run(int *restrict row, const int *text) {{
        memset(row, 0, 4 * ({n} + 1));
        for (int y = 0; y < {n}; y++) for (int x = 1, corner = 0, left = 0; x <= {n}; x++) {{
            int up = row[x], longer = up > left ? up : left;
            row[x] = left = text[x - 1] == text[{n} + y] ? corner + 1 : longer, corner = up;
        }}
    }}"""
    return ending(best, x, n), [n + 1], c, [texts]


def warping(n=8000):
    series, cost, r = real(2, n), hl.Func("cost"), hl.RDom([(1, n), (1, n)], "r")
    s = hl.Buffer(series, "series")
    cost[x, y] = hl.f32(1e30)
    cost[0, 0] = hl.f32(0)
    least = hl.min(cost[r.x - 1, r.y], cost[r.x, r.y - 1], cost[r.x - 1, r.y - 1])
    cost[r.x, r.y] = hl.abs(s[r.x - 1, 0] - s[r.y - 1, 1]) + least
    c = f"""void run(float *restrict row, const float *s) {{
        for (int x = 0; x <= {n}; x++) row[x] = 1e30f;
        for (int y = 0; y < {n}; y++) {{
            float corner = y ? 1e30f : 0, left = 1e30f;
            for (int x = 1; x <= {n}; x++) {{
                float up = row[x], m = up < corner ? up : corner;
                m = m < left ? m : left;
                row[x] = left = __builtin_fabsf(s[x - 1] - s[{n} + y]) + m, corner = up;
            }}
        }}
    }}"""
    return ending(cost, x, n), [n + 1], c, [series]


def knapsack(room=200_000, count=1000):
    items, best, r = (
        whole(999, 2, count) + 1,
        hl.Func("best"),
        hl.RDom([(0, room), (1, count)], "r"),
    )
    item = hl.Buffer(items, "items")
    weight, price = hl.clamp(item[r.y - 1, 0], 0, 1000), item[r.y - 1, 1]
    best[x, y] = 0
    taken = hl.select(r.x >= weight, best[r.x - weight, r.y - 1] + price, 0)
    best[r.x, r.y] = hl.max(best[r.x, r.y - 1], taken)
    c = f"""void run(int *a, const int *item, int *b) {{
        memset(a, 0, 4 * {room});
        for (int k = 0; k < {count}; k++) {{
            int *restrict to = k % 2 ? a : b, *restrict at = k % 2 ? b : a, w = item[k];
            memcpy(to, at, 4 * w);
            for (int x = w; x < {room}; x++) {{
                int taken = at[x - w] + item[{count} + k];
                to[x] = taken > at[x] ? taken : at[x];
            }}
        }}
    }}"""
    return ending(best, x, count), [room], c, [items, whole(1, room)]


def relaxation(n=2048, sweeps=16):
    """Gauss-Seidel, in place."""
    start, u, r = real(n, n), hl.Func("u"), hl.RDom([(1, n - 2), (1, n - 2), (0, sweeps)], "r")
    u[x, y] = hl.Buffer(start, "start")[x, y]
    u[r.x, r.y] = (u[r.x + 1, r.y] + u[r.x, r.y - 1] + u[r.x, r.y + 1] + u[r.x - 1, r.y]) * 0.25
    c = f"""enum {{ N = {n} }};
    void run(float *u, const float *start) {{
        memcpy(u, start, 4L * N * N);
        for (int t = 0; t < {sweeps}; t++) for (int y = 1; y < N - 1; y++)
            for (int i = y * N + 1; i < y * N + N - 1; i++)
                u[i] = (u[i + 1] + u[i - N] + u[i + N] + u[i - 1]) * 0.25f;
    }}"""
    return u, start.shape, c, [start]


def sparse(n=40_000, width=1, mean=160):
    starts = np.append(0, rng.geometric(1 / mean, n).cumsum()).astype(np.int32)
    arrays = [starts, whole(n, starts[-1]), real(starts[-1]), real(n, width)]
    first, columns, values, dense = map(hl.Buffer, arrays, ["first", "columns", "values", "dense"])
    out, r = hl.Func("out"), hl.RDom([(first[y], first[y + 1] - first[y])], "r")
    k, at = hl.clamp(r.x, 0, int(starts[-1]) - 1), (x, y)[width == 1 :]
    out[at] = hl.f32(0)
    out[at] += values[k] * dense[x if width > 1 else 0, hl.clamp(columns[k], 0, n - 1)]
    c = f"""void run(float *restrict out, const int *first, const int *columns, const float *values,
                     const float *dense) {{
        for (int y = 0; y < {n}; y++) {{
            float sum[{width}] = {{0}};
            for (int k = first[y]; k < first[y + 1]; k++) for (int x = 0; x < {width}; x++)
                sum[x] += values[k] * dense[columns[k] * {width} + x];
            memcpy(out + y * {width}, sum, sizeof sum);
        }}
    }}"""
    return out, (n, width)[: 1 + (width > 1)], c, arrays


JOBS = {job.__name__: job for job in (heat, torus, subsequence, warping, knapsack, relaxation)}
JOBS |= {"long rows": sparse, "sparse × dense": partial(sparse, width=32, mean=24)}


def compiled_c(source):
    with tempfile.TemporaryDirectory() as folder:
        flags = "-O3", "-march=native", "-shared", "-fPIC", "-include", "string.h"
        command = ["cc", *flags, "-xc", "-", "-o", f"{folder}/c.so"]
        subprocess.run(command, input=source, text=True, check=True)
        return ctypes.CDLL(f"{folder}/c.so").run


def timed(out, shape, schedule):
    kernel = hl.lower(out, shape[::-1], schedule).compile()
    result = kernel()
    return fastest(partial(kernel, out=result), least=3), result


def speed():
    ratios = []
    for name, job in JOBS.items():
        out, shape, source, arrays = job()
        ours, result = timed(out, shape, hl.autoschedule(out, shape[::-1]))
        expected = np.empty_like(result)
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (expected, *arrays))
        theirs = fastest(partial(compiled_c(source), *pointers), least=3)
        np.testing.assert_allclose(result, expected, rtol=1e-4)
        ratios.append(ours / theirs)
        print(f"{name:16} C {theirs * 1e3:7.1f} ms   ours {ours * 1e3:7.1f} ms   {ratios[-1]:.2f}")
    print(f"geomean {statistics.geometric_mean(ratios):.2f}")


def tiles():
    """The untiled time is the best over vectors, tasks and blocks in space."""
    out, shape, *_ = heat()
    rest = "out.vectorize(x, 8).parallel(z, 4)\nu.compute_root().vectorize(x, 8).parallel(z, 4)\n"
    blocks = [f"tile(r.y, r.z, yi, zi, {n}, 32).parallel(r.z)" for n in (16, 64)]
    untiled = min(
        timed(out, shape, f"{rest}u.update(0).vectorize(r.x, {lanes}).{tasks}")[0]
        for lanes in (8, 32)
        for tasks in ("parallel(r.z)", "parallel(r.z, 16)", *blocks)
    )
    tiled = timed(out, shape, hl.autoschedule(out, shape[::-1]))[0]
    print(f"untiled {untiled * 1e3:.0f} ms   tiled {tiled * 1e3:.0f} ms   {untiled / tiled:.2f}×")


def peak_megabytes(name, options):
    out, shape, *_ = JOBS[name](**options)
    hl.lower(out, shape[::-1], hl.autoschedule(out, shape[::-1])).compile()()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def memory():
    """Of the whole process, with Python and LLVM."""
    runs = [("subsequence", {"n": 100_000}), *(("heat", {"n": 128, "steps": n}) for n in (8, 512))]
    for name, options in runs:
        print(f"{name} {options}: {in_fresh_process(peak_megabytes, name, options):.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "tiles", "memory"])
    globals()[parser.parse_args().what]()
