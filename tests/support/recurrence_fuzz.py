"""Random recurrences, skews, folds and ragged rows, checked bit for bit against the interpreter.

python -m support.recurrence_fuzz FIRST LAST
"""

import faulthandler
import random
import sys
import traceback
from collections import Counter

import numpy as np

import loopc as hl
from loopc.ir.errors import ScheduleError
from loopc.ir.snapshot import snapshot
from loopc.runtime.memory import poisoned
from loopc.schedule.dependences import OrderError
from loopc.schedule.text import stage_text
from support.fuzz import difference
from support.guarded import guarded
from support.interpreter import interpret

TARGET = "host-strict_float"
PATIENCE = 120  # seconds for one case, after which it has hung


def table(rng, name, size, low=0, high=100, ordered=False):
    values = np.random.default_rng(rng.getrandbits(32)).integers(low, high, size)
    return hl.Buffer(guarded((np.sort(values) if ordered else values).astype(np.int32)), name)


def mixed(rng, terms):
    """Something in which every term matters, and so does their order."""
    value = terms[0]
    for term in terms[1:]:
        value = rng.choice([value * 3 + term, value - term * 5, hl.min(value, term) + term + 1])
    return value


def recurrence(rng):
    """Its dimensions come in any order, and each may be swept backwards."""
    rank, type_ = rng.choice([1, 2, 2, 2, 2, 3, 3]), rng.choice([hl.i32, hl.i32, hl.u8, hl.f32])
    extents = [rng.randint(1, 40 // rank**2 + 8) for _ in range(rank)]
    lows, signs = ([rng.choice(own) for _ in extents] for own in ((0, 1, 1, -3), (1, 1, 1, -1)))
    steps = hl.Param(hl.Int(32), "steps", extents[-1]) if rng.random() < 0.2 else extents[-1]
    r = hl.RDom([*zip(lows, [*extents[:-1], steps], strict=True)], "r")
    batch = rng.random() < 0.2
    variables = [*hl.vars(" ".join([*"xy"[: rank - 1], "t"])), *[hl.Var("c")] * batch]
    order = rng.sample(range(len(variables)), len(variables)) if rng.random() < 0.3 else None
    u, seed, out = hl.funcs("u seed out")
    data = hl.BoundaryConditions.repeat_edge(table(rng, "data", 23))
    seed[variables[0]] = data[variables[0]] * 3 + 1

    def at(*point):
        return tuple(point[d] for d in order or range(len(point)))

    def start(point):
        return type_(mixed(rng, [rng.choice([data, seed])[point[0]], *point[1:]]) % 50)

    timeless = [v for d, v in enumerate(variables) if d != rank - 1] or [hl.i32(1)]
    u[at(*variables)] = start(rng.choice([variables, timeless]))
    for d in rng.sample(range(rank), rng.choice([0, 0, 0, 1, min(2, rank)])):
        edge, along = list(variables), hl.RDom([(rng.randint(-2, 2), rng.randint(1, 9))], "e")
        edge[d] = hl.i32(signs[d] * (lows[d] - rng.randint(0, 1)))
        if rank > 1 and rng.random() < 0.4:
            edge[(d + 1) % rank] = along.x
        u[at(*edge)] = start(edge[::-1])
    here = [*(r[d] if signs[d] > 0 else -r[d] for d in range(rank)), *variables[rank:]]
    in_place = rank > 1 and rng.random() < 0.12
    terms = []
    for _ in range(rng.randint(1, 4)):
        lags = [*(rng.randint(-2, 2) for _ in range(rank - 1)), rng.choice([0, 1, 1, 1, 2, 3])]
        if not lags[-1] and rng.random() < 0.9:
            lags = list(map(abs, lags))
        point = [*(here[d] - signs[d] * lags[d] for d in range(rank)), *variables[rank:]]
        if rank > 1 and rng.random() < 0.12:
            point[0] = rng.choice([point[0] % 7, hl.clamp(point[0] - data[r[1]] % 5, -4, 30)])
        terms.append(point)
    if in_place:
        for point in (here, *terms):
            point[rank - 1] = hl.i32(0)
    value = mixed(rng, [*(u[at(*point)] for point in terms), type_(data[r[0] + r[rank - 1]] % 9)])
    u[at(*here)] = type_(value * 0.125 if type_ is hl.f32 else value)
    last = 0 if in_place else signs[-1] * (lows[-1] + steps - 1)

    def read(time):
        return u[at(*variables[: rank - 1], time, *variables[rank:])]

    kind = rng.choice(["end", "end", "end", "two", "past", "all", "itself"])
    sides = zip(signs, lows, extents, strict=True)
    reach = [(min(s * low, s * (low + n)) - 2, n + 4) for s, low, n in sides]
    sizes = [*reach, *[(0, rng.randint(1, 9))] * batch]
    if kind == "itself":
        return u, list(at(*sizes))
    if kind == "all":
        out[variables] = u[at(*variables)]
        return out, sizes
    other = {"end": last, "two": last - signs[-1] * rng.randint(1, 3), "past": last + signs[-1]}
    kept = [v for d, v in enumerate(variables) if d != rank - 1]
    out[kept or [variables[0]]] = read(last) - read(other[kind]) * 2
    return out, [size for d, size in enumerate(sizes) if d != rank - 1] or [2]


def stencils(rng):
    (x, y), (a, b, out) = hl.vars("x y"), hl.funcs("a b out")
    data = hl.BoundaryConditions.repeat_edge(table(rng, "data", (9, 11)))
    a[x, y] = data[x, y] + x * y
    for source, f in ((a, b), (b, out)):
        taps = [source[x + rng.randint(-2, 2), y + rng.randint(-2, 2)] for _ in range(3)]
        f[x, y] = mixed(rng, taps)
        if rng.random() < 0.2:
            f[x, y] = f[x, y] * 3 + source[x, y]
    return out, [(rng.randint(-3, 3), rng.randint(1, 20)) for _ in range(2)]


def ragged(rng):
    """Half of the offsets are bad: they fall, or lie outside the values."""
    (i, j), (offsets, f, out), rows = hl.vars("i j"), hl.funcs("offsets f out"), rng.randint(1, 20)
    good = rng.random() < 0.5
    first = table(rng, "first", rows + 1, 0 if good else -30, 60 if good else 90, ordered=good)
    values = table(rng, "values", 60)
    offsets[i] = first[hl.clamp(i, 0, rows)]
    if rng.random() < 0.25:
        scan = hl.RDom([(1, rows)], "scan")
        offsets[scan] = offsets[scan - 1] + offsets[scan] % 6
    ends = rng.choice([first, offsets])
    spans = [(ends[i], ends[i + 1] - ends[i]), (i, rows - i), (0, ends[i] % 11), (ends[i], 5)]
    region = rng.choices(spans, k=rng.choice([1, 1, 1, 2]))
    if rng.random() < 0.2:
        region.insert(rng.randint(0, len(region)), (0, 3))
    r = hl.RDom(region, "r")
    if rng.random() < 0.2:
        r.where(rng.choice([r.x % 3 != 1, values[hl.clamp(r.x, 0, 59)] > 30, i < rows - 1]))
    term = mixed(rng, [values[hl.clamp(values[hl.clamp(v, 0, 59)] - 9, 0, 59)] for v in r]) + j
    kind = rng.choice(["sum", "sum", "ordered", "inline", "search"])
    f[j, i] = j - i
    if kind in ("sum", "ordered"):
        f[j, i] = (f[j, i] if kind == "sum" else f[j, i] * 3) + term
    extra = {"inline": lambda: hl.sum(r, term), "search": lambda: sum(hl.argmax(r, term))}
    out[j, i] = f[j, i] + extra.get(kind, int)()
    return out, [rng.randint(1, 9), rows]


def random_loops(rng, stage, definition):
    """Directives for one stage, and the names of its loops."""
    count = len(definition.rvars)
    loops = {name: n < count for n, name in enumerate(definition.variables)}
    calls, inner = [], []
    for n in range(rng.choice([0, 1, 2, 2, 3, 4]) if loops else 0):
        loop = rng.choice([*loops])
        kin = [other for other in loops if loops[other] == loops[loop] and other != loop]
        step = rng.choice(["skew", "skew", "skew", "split", "split", "split", "fuse"])
        if step == "skew" and kin and not definition.rows:
            calls.append(f"skew({loop}, {rng.choice(kin)}, {rng.choice([1, 1, 1, 2, 3])})")
        elif step == "fuse" and kin and rng.random() < 0.5:
            other = rng.choice(kin)
            calls.append(f"fuse({loop}, {other}, f{n})")
            loops[f"f{n}"] = loops.pop(loop)
            del loops[other]
        else:
            calls.append(f"split({loop}, o{n}, i{n}, {rng.choice([2, 3, 4, 8, 20])})")
            loops |= dict.fromkeys((f"i{n}", f"o{n}"), loops.pop(loop))
            inner.append(f"i{n}")
    if len(loops) > 1 and rng.random() < 0.5:
        calls.append(f"reorder({', '.join(rng.sample([*loops], rng.randint(2, len(loops))))})")
    short = [name for name in inner if name in loops]
    if short and rng.random() < 0.5:
        calls.append(f"{rng.choice(['vectorize', 'vectorize', 'unroll'])}({short[-1]})")
    elif loops and rng.random() < 0.4:
        calls.append(f"vectorize({rng.choice([*loops][:2])}, {rng.choice([4, 8])})")
    if loops and rng.random() < 0.25:
        calls.append(f"parallel({rng.choice([*loops])})")
    return [f"{stage_text(stage)}.{call}" for call in calls], [*loops]


def random_schedule(rng, algorithm):
    lines, sites = [], []
    for name, function in reversed(algorithm.functions.items()):
        is_output, last = name in algorithm.outputs, function.stages[-1]
        if function.boundary or (not is_output and rng.random() < 0.25 and name != "u"):
            continue
        if sites and rng.random() < (0.1 if name == "u" else 0.5):
            lines.append(f"{name}.compute_at({rng.choice(sites)})")
            lines += [f"{name}.store_root()"] * (rng.random() < 0.4)
        elif not is_output:
            lines.append(f"{name}.compute_root()")
        if name == "u" and rng.random() < 0.15:
            lines.append(f"u.{rng.choice(['fold_storage', 'fold_storage_at_least'])}(t, 4)")
        for stage, definition in zip(function.stages, function.definitions, strict=True):
            if definition.rows and rng.random() < 0.25:
                made, text = f"{name}_lanes", stage_text(stage)
                lines += [f"{text}.split(r.x, steps, lanes, {rng.choice([3, 4, 8])})"]
                lines += [f"{made} = {text}.rfactor(lanes, lane)", f"{made}.compute_root()"]
                lines += [f"{made}.update(0).vectorize(lane)"] * (rng.random() < 0.7)
            elif stage == last or rng.random() < 0.3:
                own, loops = random_loops(rng, stage, definition)
                lines += own
                sites = [f"{stage_text(stage)}, {loop}" for loop in loops]
    return lines


def lowered(rng, out, sizes, any_size):
    """The first of several schedules that is legal. A skew that an error offers must work."""
    algorithm = snapshot(out).algorithm
    for _ in range(12 if rng.random() < 0.95 else 0):
        lines, skewed = random_schedule(rng, algorithm), set()
        while True:
            try:
                return hl.lower(out, sizes, "\n".join(lines), target=TARGET, any_size=any_size)
            except OrderError as error:
                stage = stage_text(error.conflict.stage)
                assert stage not in skewed, f"the skews did not help: {lines}"
                if not error.skews or any_size:
                    break
                skewed.add(stage)
                lines[:0] = [f"{stage}.skew({s.var}, {s.by}, {s.factor})" for s in error.skews]
            except ScheduleError:
                break
    return hl.lower(out, sizes, hl.autoschedule(out, sizes, reassociate=False), target=TARGET)


def check(seed):
    """What the case had in it."""
    rng = random.Random(seed)
    make = rng.choice([recurrence] * 6 + [stencils] + [ragged] * 3)
    out, sizes = make(rng)
    expected = interpret(snapshot(out), sizes)
    plan = lowered(rng, out, sizes, any_size=rng.random() < 0.15)
    array = guarded(np.full(expected[0].shape, 77, expected[0].dtype))
    with poisoned():
        plan.compile()(out=array)
    assert difference([array], expected) is None, plan.schedule
    if seed % 8 == 0:
        assert plan.features
        assert str(plan.loop_nest)
        assert all(item.gain > 0 for item in plan.advice)
    notes = " ".join(note.text for note in plan._program.notes if note.done)
    found = {"skew": "skew" in str(plan.schedule), "ring": " along t" in notes}
    found |= {"wavefronts": "wavefronts" in notes, "any size": plan.any_size}
    return [make.__name__, *(name for name, has in found.items() if has)]


def main(first, last):
    counts = Counter()
    for seed in range(first, last):
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        try:
            counts.update(check(seed))
        except Exception:
            counts["failed"] += 1
            print(f"case {seed}: {traceback.format_exc(-3, chain=False)}", flush=True)
    print(dict(counts))
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
