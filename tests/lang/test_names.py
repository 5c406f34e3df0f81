"""Each name that Halide offers works in loopc, or says that loopc lacks it."""

import inspect
import re
from pathlib import Path

import halide
import numpy as np
import pytest

import loopc
from loopc.lang import public
from loopc.lang.absent import ADVICE

DIFFERENCES = (Path(__file__).parents[2] / "docs/halide-differences.md").read_text()
NAMES = [n for n in dir(halide) if n != "halide_" and (n[0] != "_" or re.fullmatch(r"_\d?", n))]
NAMES = [name for name in NAMES if name != "imageio"]


def examples():
    x, f, r = loopc.Var("x"), loopc.Func("f"), loopc.RDom([(0, 1)] * 4)
    f[x] = x
    f[x] += 1
    image, buffer = loopc.ImageParam(loopc.Int(32), 1), loopc.Buffer(np.zeros(1))
    things = [x, f, r, r.x, x + 1, f[x], f[x][0], f.update(), f.output_buffer(), image, buffer]
    things += [image.dim(0), buffer.dim(0), loopc.Param(loopc.Int(32)), loopc.Pipeline(f)]
    things += [loopc.Int(8), loopc.LoopLevel(), loopc.VarOrRVar(x), loopc.Range(), f.values()]
    things += [loopc.Target("host")]
    things += [loopc.AutoschedulerParams()]
    found = {type(thing).__name__: thing for thing in things}
    declared = {"InputBuffer": image, "InputScalar": found["Param"], "OutputBuffer": f}
    return found | declared | {"OutputScalar": f}  # as a Generator's methods see them


def test_every_top_level_name_is_public_or_refuses():
    assert set(NAMES) - set(loopc.__all__) == set(ADVICE)


def test_the_language_makes_no_name_public_that_halide_lacks():
    names = {name for name in dir(public) if not name.startswith("_")}
    assert names - set(NAMES) == set()


@pytest.mark.parametrize("name", [n for n in NAMES if n not in (*ADVICE, "TargetFeature")])
def test_every_member_is_there(name):
    theirs, ours = getattr(halide, name), examples().get(name, getattr(loopc, name))
    if inspect.isclass(theirs) or inspect.ismodule(theirs):
        members = {m for m in dir(theirs) if not m.startswith("_")} - {"name", "value", "None"}
        assert [m for m in sorted(members) if not hasattr(ours, m)] == []


def test_what_is_lacking_says_so_and_is_listed_in_the_manual():
    lacking = {name: getattr(loopc, name) for name in ADVICE}
    for thing in examples().values():
        members = {m: getattr(thing, m) for m in dir(thing) if not m.startswith("_")}
        lacking |= {m: f for m, f in members.items() if getattr(f, "__name__", "") == "refuse"}
    assert {"specialize_fail", "ring_buffer", "define_extern", "Module"} <= lacking.keys()
    for refuse in lacking.values():
        with pytest.raises(loopc.HalideError, match=r"^loopc lacks Halide's .*\. \S"):
            refuse()
    assert [name for name in lacking if f"`{name}`" not in DIFFERENCES] == []


def test_a_target_feature_that_is_lacking_says_so():
    assert loopc.TargetFeature.AVX2.name == "AVX2"
    with pytest.raises(loopc.HalideError, match=r"lacks TargetFeature\.WasmSimd128"):
        _ = loopc.TargetFeature.WasmSimd128


def test_a_class_that_is_lacking_can_be_neither_a_base_nor_asked_for_a_member():
    with pytest.raises(loopc.HalideError, match="Use `compile_to_static_library`"):

        class Mine(loopc.Module):
            pass

    with pytest.raises(loopc.HalideError, match="Use `compile_to_static_library`"):
        _ = loopc.OutputFileType.object
