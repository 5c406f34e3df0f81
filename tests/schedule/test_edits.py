"""Legal choices, and the edits that take them."""

import random

import pytest

import loopc as hl
from loopc import Schedule
from loopc._tooling import stage_graph
from loopc.ir.algorithm import StageId
from loopc.ir.directives import LoopKind
from loopc.ir.snapshot import snapshot
from loopc.schedule import edits, loop_edits
from loopc.schedule.branches import flattened
from loopc.schedule.choices import Choices
from loopc.schedule.levels import level_text
from loopc.schedule.loops import legal_tails
from loopc.schedule.resolve import resolve
from loopc.schedule.resolved import INLINE, ROOT, Level
from loopc.schedule.value import as_schedule
from support.generator import random_case

OUT = StageId("out")
TUNED = """\
out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 4)
rows.store_at(out, yo).compute_at(out, yi)
"""


def test_choices_of_level_and_kind(blur, resolved):
    choices = Choices(resolved(blur, TUNED))
    assert [*map(level_text, choices.compute_levels("rows"))] == [
        "root",
        "out.yo",
        "out.yi",
        "out.x",
        "out.x_vec",
        "inline",
    ]
    assert [*map(level_text, choices.store_levels("rows"))] == ["out.yo", "out.yi"]
    assert choices.compute_levels("out") == [ROOT]
    assert [loop.name for loop in choices.loops(OUT)] == ["yo", "yi", "x", "x_vec"]
    kinds = choices.kinds(OUT, "yi")
    assert [kind for kind in kinds if not kinds[kind]] == [LoopKind.SERIAL, LoopKind.UNROLLED]
    assert "would race" in kinds[LoopKind.PARALLEL]


def test_choices_for_a_reduction_loop(matmul, resolved):
    choices, stage = Choices(resolved(matmul, "acc.compute_root()")), StageId("acc", 1)
    assert "rfactor" in choices.kinds(stage, "k.x")[LoopKind.PARALLEL]
    assert choices.moves(stage, "k.x") == {1: None, -1: "k.x is already innermost."}
    assert choices.can_rfactor(stage)
    assert hl.TailStrategy.RoundUp not in legal_tails(stage, choices.loops(stage)[-1])


def test_the_stage_graph_has_inputs_and_made_funcs(blur):
    graph = stage_graph(hl.lower(blur, [8, 8], "copy = rows.in_(out)\ncopy.compute_at(out, y)"))
    assert {name: (node.sources, node.level) for name, node in graph.items()} == {
        "src": ((), "input"),
        "src_edge": (("src",), "inline"),
        "rows": (("src_edge",), "inline"),
        "copy": (("rows",), "at out.y"),
        "out": (("copy",), "output"),
    }


@pytest.mark.parametrize(
    ("edit", "out", "rows"),
    [
        (
            lambda s: loop_edits.set_split(s, OUT, "yi", factor=16),
            "split(y, yo, yi, 16).parallel(yo).vectorize(x, 4)",
            None,
        ),
        (
            lambda s: loop_edits.set_kind(s, OUT, "x", LoopKind.VECTOR, 8),
            "split(y, yo, yi, 8).parallel(yo).vectorize(x, 8)",
            None,
        ),
        (
            lambda s: loop_edits.set_kind(s, OUT, "x_vec", LoopKind.UNROLLED),
            "split(y, yo, yi, 8).parallel(yo).unroll(x, 4)",
            None,
        ),
        (
            lambda s: loop_edits.set_kind(s, OUT, "x_vec", LoopKind.SERIAL),
            "split(y, yo, yi, 8).parallel(yo)",
            None,
        ),
        (
            lambda s: edits.without(s, 0),
            "parallel(y).vectorize(x, 4)",
            "store_at(out, y).compute_at(out, y)",
        ),
        (
            lambda s: loop_edits.fuse(s, OUT, "yi", "yo"),
            "split(y, yo, yi, 8).fuse(yi, yo, yi_yo).parallel(yi_yo).vectorize(x, 4)",
            "store_at(out, yi_yo).compute_at(out, yi_yo)",
        ),
        (lambda s: edits.set_store(s, "rows", Level("out", "yi")), None, "compute_at(out, yi)"),
        (lambda s: edits.set_compute(s, "rows", INLINE), None, ""),
        (
            lambda s: edits.repaired(edits.set_compute(s, "rows", ROOT)),
            None,
            "compute_root()",
        ),
        (
            lambda s: edits.repaired(edits.set_compute(s, "rows", Level("out", "gone"))),
            None,
            "store_at(out, yo).compute_at(out, x)",
        ),
        (
            lambda s: edits.with_funcs(
                s, ["rows"], Schedule.parse("rows.compute_root()\nout.unroll(x, 2)")
            ),
            None,
            "compute_root()",
        ),
    ],
)
def test_an_edit_rewrites_only_what_it_must(blur, edit, out, rows):
    before = TUNED.splitlines()
    expected = [
        before[0] if out is None else f"out.{out}",
        before[1] if rows is None else rows and f"rows.{rows}",
    ]
    edited = edit(as_schedule(snapshot(blur), TUNED))
    assert str(edited).splitlines()[1:] == [line for line in expected if line]


def test_an_edit_and_its_inverse_leave_no_trace(blur):
    tiled = loop_edits.tile(Schedule.of(blur), OUT, ("x", "y"), (8, 4))
    assert tiled == Schedule.parse("out.tile(x, y, xo, yo, xi, yi, 8, 4)")
    assert loop_edits.move(loop_edits.move(tiled, OUT, "xi", 2), OUT, "xi", -2) == tiled
    assert edits.without(tiled, 0) == Schedule()


@pytest.mark.parametrize(
    ("before", "index", "after"),
    [
        ("split(y, yo, yi, 32).unroll(yi, 4)", 0, "unroll(y, 4)"),
        ("split(y, yo, yi, 32).unroll(yi, 4)", 1, "split(y, yo, yi, 32)"),
        ("split(y, yo, yi, 32).parallel(yo).unroll(yi, 4)", 0, "unroll(y, 4).parallel(y)"),
        ("split(y, yo, yi, 4).unroll(yi).vectorize(x, 4)", 0, "vectorize(x, 4)"),
        ("tile(x, y, xo, yo, xi, yi, 64, 8).vectorize(xi, 16)", 0, "vectorize(x, 16)"),
        ("tile(x, y, xi, yi, 64, 8).vectorize(xi, 16)", 1, "tile(x, y, xi, yi, 64, 8)"),
        ("vectorize(x, 4).unroll(x, 2)", 0, "unroll(x, 2)"),
        ("vectorize(x, 4).unroll(x, 2)", 1, "vectorize(x, 4)"),
        ("fuse(x, y, t).parallel(t)", 0, "parallel(y)"),
        ("rename(x, u).vectorize(u, 4)", 0, "vectorize(x, 4)"),
        (
            "tile(x, y, xo, yo, xi, yi, 32, 32).tile(xi, yi, a, b, c, d, 4, 2).vectorize(c)",
            0,
            "tile(x, y, a, b, c, d, 4, 2).vectorize(c)",
        ),
    ],
)
def test_removing_a_directive_keeps_the_others(blur, before, index, after):
    edited = edits.without(as_schedule(snapshot(blur), f"out.{before}"), index)
    assert edited == Schedule.parse(f"out.{after}")


def test_removing_an_rfactor_removes_the_schedule_of_its_func(matmul):
    schedule = Schedule.parse("part = acc.update(0).rfactor(k.x, u)\npart.compute_root()")
    assert edits.remove(schedule, 0) == Schedule()


@pytest.mark.parametrize("seed", range(60))
def test_offered_choices_are_legal_and_respelling_keeps_the_loops(seed):
    case, rng = random_case(seed), random.Random(seed)
    algorithm = snapshot(case.define()["out"]).algorithm
    schedule = edits.repaired(
        Schedule(flattened(case.schedule.directives, {}), algorithm=algorithm)
    )
    for _ in range(8):
        before = resolve(algorithm, schedule.directives)
        choices = Choices(before)
        func = rng.choice(list(before.funcs))
        stage = rng.choice(before.algorithm.functions[func].stages)
        level = rng.choice(choices.compute_levels(func))
        moved = edits.repaired(edits.set_compute(schedule, func, level))
        assert resolve(algorithm, moved.directives).funcs[func].compute == level
        if not (loops := choices.loops(stage)):
            schedule = moved
            continue
        loop = rng.choice(loops)
        same = resolve(algorithm, loop_edits.move(schedule, stage, loop.name, 0).directives)
        assert (
            same.funcs[func].stages[stage.number].dims
            == before.funcs[func].stages[stage.number].dims
        )
        options = [
            loop_edits.split(schedule, stage, loop.name, 3, rng.choice(legal_tails(stage, loop)))
        ]
        if schedule.directives:
            options.append(edits.without(schedule, seed % len(schedule.directives)))
        for kind, objection in choices.kinds(stage, loop.name).items():
            if objection is None and not loop.name.endswith(("_vec", "_unr")):
                options.append(loop_edits.set_kind(schedule, stage, loop.name, kind))
                resolve(algorithm, options[-1].directives)
        schedule = edits.repaired(rng.choice(options))
