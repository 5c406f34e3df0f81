"""A mistake in an algorithm is refused where it is written, with its cause and a way out."""

import numpy as np
import pytest

import loopc as hl

SETTING = """
x, y = hl.vars("x y")
f, g, h = hl.funcs("f g h")
r, s = hl.RDom([(0, 4)], "r"), hl.RDom([(0, 4), (0, 4)], "s")
image = hl.ImageParam(hl.UInt(8), 2, "image")
f[x, y] = x + y
"""


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("g[x] = h[x]", "h is used before it is defined"),
        ("g[x] = h[x] + 1", "h is used before it is defined"),
        ("g[x] = (h[x] + 1) * x", "h is used before it is defined"),
        ("g[x] = 2 * (h[x] + 1)", "h is used before it is defined"),
        ("g[x] = g[x - 1] + 1", "For a scan"),
        ("g[x] = 2 * g[x - 1]", "a recurrence is an update over an RDom"),
        ("f[1:-1, y]", r"a\[1:-1\] is a\[x \+ 1\]"),
        ("hl.Buffer(np.ones(4))[::2]", "not a slice"),
        ("f.gpu(x, y, x); f.realize([1, 1])", r"gpu\(block_x, thread_x\)"),
        ("g.realize([1])", "g is used before it is defined"),
        ("g[x] = y", "uses the Var y, which does not stand alone"),
        ("g[x, x] = 0", "x stands twice"),
        ("g[x + 1] = 0", r"must be over Vars, not x \+ 1"),
        ("g[x] = x + r", "an RDom may only be used in an update"),
        ("g[x] = f[x]", "f has 2 dimensions, but is called with 1"),
        ("g[x] = f[x, 0.5]", r"An index of f is float32.*i32\(...\)"),
        ("g[x] = f[x, hl.i64(x)]", "An index of f is int64"),
        ("g[x] = (x, x); h[x] = g[x] * x + 1", r"g has 2 values. Pick one"),
        ("g[x] = (x, x); g[x][2]", "none at index 2"),
        ("f[y, x] = 0", r"A Var must keep its position: f\[x, y\]"),
        ("f[x, y] = f[x - 1, y]", "For a scan, put an RDom in the place of x"),
        ("f[x + 1, y] = 0", "uses the Var x"),
        ("f[x, y] += 0.5", "f holds int32, but this definition gives float32"),
        ("f[x, y] += r + s.x", "uses two RDoms"),
        ("v = hl.Var('r.x'); g[v] += r", "a Var and an RVar that are both r.x"),
        ("f[x, y] += s", "cannot stand for one variable"),
        ("f[x, y] += r.y", "none at index 1"),
        ("f[x, y] += hl.RVar('ri')", "belongs to no RDom"),
        ("g[x] = f[x, x]; f[x, y] += 1", "because g already calls it"),
        ("f[x, y] += r; r.where(r < 2)", "Call `where` before"),
        ("r.where(r < y); f[x, 0] += r", "uses the Var y"),
        ("f[x, 0] += hl.RDom([(0, y)]).x", "uses the Var y"),
        ("f.split(x, x, y, x + 1)", "may use only constants, Params and the shapes"),
        ("hl.sum(x)", "uses 0 RDoms"),
        ("hl.u8(x) + 256", "256 does not fit uint8"),
        ("hl.select(x, 1, 2)", "needs a bool, not int32"),
        ("hl.select(x > 0, hl.u8(x), x)", "uint8 and int32"),
        ("hl.cast(hl.Float(8), x)", "lacks the type float8"),
        ("hl.Buffer(np.zeros(3, complex))", "lacks the type complex128"),
        ("hl.BoundaryConditions.repeat_edge(f)", "f has no edges"),
        ("image.set(np.zeros((2, 2)))", "takes uint8 in 2 dimensions, but was given float64"),
        ("hl.Param(hl.UInt(8), 'p').set(300)", "p is uint8, and 300 is not"),
        ("f.update()", r"0 updates, so there is no update\(0\)"),
        ("f.vectorize(x, 2.5)", "vectorize takes a whole number, not 2.5"),
        ("f.vectorize(x, y)", "depends on y"),
        ("g[x] = f.output_buffer().width(); g.realize([1])", "f is not an output"),
        ("g[x] = f[x, x]; f.compute_at(hl.LoopLevel()); g.realize([1])", "never `set`"),
        ("g[x] = f[x, x]; f.compute_at(hl.Func('g'), x); g.realize([1])", "defined anew"),
        ("g[x] = image[x, x]; g.compile_to_callable([])", "uses image. List it"),
        ("f.compile_to_callable([])()", "takes f, each once"),
    ],
)
def test_mistake(source, message):
    with pytest.raises(hl.HalideError, match=message):
        exec(SETTING + source, {"hl": hl, "np": np})


def test_a_refused_definition_leaves_the_func_as_it_was():
    x, y = hl.vars("x y")
    f = hl.Func("f")
    with pytest.raises(hl.HalideError):
        f[x] += y
    f[x] = 2 * x
    with pytest.raises(hl.HalideError):
        f[x] = f[x + 1]
    assert np.asarray(f.realize([3])).tolist() == [0, 2, 4]


@pytest.mark.parametrize("source", ["x < 1 and x > 0", "max(x, 1)", "0 < x < 5", "1 if x else 2"])
def test_python_cannot_branch_on_an_expr(source):
    with pytest.raises(ValueError, match="select for `if`"):
        eval(source, {"x": hl.Var("x")})
