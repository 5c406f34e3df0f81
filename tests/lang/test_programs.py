"""Programs that are written once, and give the same result in loopc and in Halide."""

import halide
import numpy as np
import pytest

import loopc

IMAGE = np.random.default_rng(0).integers(0, 256, (7, 9), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (3, 7, 9), np.uint8)
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def plain(result):
    """Buffers, arrays and numbers as nested lists, with their types."""
    if isinstance(result, tuple | list):
        return [plain(item) for item in result]
    array = np.asarray(result)
    return str(array.dtype), array.tolist()


@program
def implicit_variables(hl, x, y):
    f, g, h = hl.funcs("f g h")
    f[hl._] = hl.Buffer(COLOUR)[hl._] // 2
    g[x, hl._] = f[8 - x, hl._] + f[0, hl._]
    h[hl._, y] = g[hl._, 1] + hl.u8(y)
    return h.realize([9, 7, 2]), h.dimensions(), [var.name() for var in g.args()]


@program
def lambdas_and_wrapped_images(hl, x, y):
    doubled = hl.lambda_func(x, y, hl.Func(hl.Buffer(IMAGE))[x, y] * 2)
    return hl.lambda_func(hl._, doubled[hl._] + 1).realize([9, 7]), hl.Func(hl._0 * hl._1).realize(
        [3, 2]
    )


@program
def typed_and_zero_dimensional_funcs(hl, x, y):
    total, f = hl.Func("total"), hl.Func(hl.Float(32), 1, "f")
    before = f.dimensions(), str(f.type()), f.defined()
    r = hl.RDom(hl.Buffer(IMAGE))
    total[()] = 0
    total[()] += hl.Buffer(IMAGE)[r.x, r.y]
    f[x] = hl.f32(total[()] + x)
    return before, f.realize([3]), total.realize()


@program
def accumulation_without_a_pure_definition(hl, x, y):
    sums, products, counts, negated = hl.funcs("sums products counts negated")
    r, image = hl.RDom([(0, 7)]), hl.Buffer(IMAGE)
    sums[x] += hl.u16(image[x, r])
    products[x] *= hl.f64(image[x, r] % 4 + 1)
    counts[image[0, r] % 5, y] += y
    negated[x] -= x
    return sums.realize([9]), products.realize([9]), counts.realize([5, 3]), negated.realize([3])


@program
def tuples(hl, x, y):
    f, g = hl.funcs("f g")
    r = hl.RDom([(1, 6)])
    f[x] = (x, hl.f32(x) * 0.5, x % 2 == 0)
    f[r.x] = (f[r - 1][0] + f[r.x][0], f[r - 1][1] + f[r - 1][0], ~f[r - 1][2])
    g[x] = hl.select(f[x][2], (f[x][0], f[x][1]), (-1, 0.0))
    return g.realize([8]), hl.lambda_func(x, f[x][1]).realize([8]), f.outputs(), len(f[x])


@program
def a_tuple_update_reads_the_old_values(hl, x, y):
    fibonacci, r = hl.Func("fibonacci"), hl.RDom([(0, 10)])
    fibonacci[x] = (x, 1)
    fibonacci[x] = (fibonacci[x][1], fibonacci[x][0] + fibonacci[x][1] + 0 * r)
    return fibonacci.realize([3])


@program
def the_first_point_where_a_test_fails(hl, x, y):
    f, r = hl.Func("f"), hl.RDom([(1, 5)])
    f[x, y] = hl.Tuple([x, 0.5])
    f[x, r.x] = (f[x, r - 1][0] * 2, f[x, r - 1][1] + 1)
    return f.realize([3, 6]), hl.lambda_func(x, hl.argmin(f[x, r.x][0] < 9)[0]).realize([3])


@program
def summed_area_table(hl, x, y):
    f, r = hl.Func("f"), hl.RDom([(0, 9), (0, 7)])
    f[x, y] = 0
    f[r.x, r.y] = (
        hl.Buffer(IMAGE)[r.x, r.y] + f[r.x - 1, r.y] + f[r.x, r.y - 1] - f[r.x - 1, r.y - 1]
    )
    return hl.lambda_func(x, y, f[x, y]).realize([9, 7])


@program
def where(hl, x, y):
    f, r = hl.Func("f"), hl.RDom([(0, 9), (0, 7)])
    f[x, y] = x + y
    r.where((r.x - 4) * (r.x - 4) + (r.y - 3) * (r.y - 3) <= 9)
    r.where(f[r.x, r.y] % 3 != 0)
    f[r.x, r.y] *= 10
    return f.realize([9, 7])


@program
def inline_reductions(hl, x, y):
    image, r, box = hl.Buffer(IMAGE), hl.RDom([(0, 7)]), hl.RDom([(0, 2), (0, 7)])
    f, column = hl.Func("f"), image[x, r]
    f[x] = (
        *(reduce(column) for reduce in (hl.sum, hl.product, hl.minimum, hl.maximum)),
        *hl.argmin(column // 64),
        *hl.argmax(hl.f32(image[x + box.x, box.y] // 32)),
    )
    return f.realize([8])


@program
def nested_reductions(hl, x, y):
    image, r, s = hl.Buffer(IMAGE), hl.RDom([(0, 3)]), hl.RDom([(0, 4)])
    f = hl.Func("f")
    f[x] = hl.maximum(hl.sum(r, hl.i32(image[x + r, s]), "rows"))
    f[x] += hl.sum(r, r * s + x)
    return f.realize([7])


@program
def boundary_conditions(hl, x, y):
    results, conditions = [], hl.BoundaryConditions
    image, ramp = hl.Buffer(IMAGE), hl.lambda_func(x, y, 100 * y + x)
    image.set_min([2, -1])
    for source in ([image], [ramp, [(1, 3), (0, 1)]], [ramp, [(hl.Expr(), hl.Expr()), (2, 2)]]):
        results.append(conditions.constant_exterior(source[0], 7, *source[1:]))
        for name in ("repeat_edge", "repeat_image", "mirror_image", "mirror_interior"):
            results.append(getattr(conditions, name)(*source))
    f = hl.Func("f")
    f[x, y] = tuple(result[x - 21, y - 17] for result in results)
    return f.realize([50, 40])


@program
def params_and_image_params(hl, x, y):
    image, gain = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Float(32), "gain", 0.5)
    shift, flip, f = hl.Param(hl.Int(32)), hl.Param(hl.Bool(), "flip", False), hl.Func("f")
    value = image[hl.select(flip, image.width() - 1 - x, x), hl.min(y + shift, image.bottom())]
    f[x, y] = value * gain + image.dim(1).stride()
    results = []
    for array, scale, rows in ((IMAGE, 0.5, 0), (IMAGE, 2.0, 3), (COLOUR[1, :, :8], 0.25, 1)):
        image.set(hl.Buffer(array))
        gain.set(scale)
        shift.set(rows)
        flip.set(rows == 3)
        results.append(f.realize([8, 7]))
    return results


@program
def output_shapes_and_mins(hl, x, y):
    f = hl.Func(hl.Int(32), 2, "f")
    shape = f.output_buffer()
    f[x, y] = x * 1000 + y * 100 + shape.width() * 10 + shape.dim(1).min()
    result = hl.Buffer(hl.Int(32), [3, 2])
    result.set_min([5, -4])
    f.realize(result)
    return result, result[6, -3]


@program
def several_outputs(hl, x, y):
    f, g = hl.funcs("f g")
    f[x, y] = hl.Buffer(IMAGE)[x, y] + 1
    g[x] = (f[x, 0], hl.f32(f[x, 1]))
    outputs = [
        hl.Buffer(hl.UInt(8), [9, 7]),
        hl.Buffer(hl.UInt(8), [4]),
        hl.Buffer(hl.Float(32), [4]),
    ]
    hl.Pipeline([f, g]).realize(outputs)
    return outputs


@program
def callables(hl, x, y):
    image, offset = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.UInt(8), "offset")
    f = hl.Func("brighter")
    f[x, y] = image[x, y] + offset + hl.Buffer(IMAGE)[0, y]
    call = f.compile_to_callable([image, offset])
    first, second = np.zeros((7, 9), np.uint8), hl.Buffer(hl.UInt(8), [2, 3])
    call(IMAGE, 5, first)
    call(hl.Buffer(COLOUR[2]), brighter=second, offset=200)
    return first, second


@program
def inferred_input_bounds(hl, x, y):
    image, f = hl.ImageParam(hl.Float(32), 2), hl.Func("f")
    image.set_estimates([(0, 100), (0, 100)])
    f[x, y] = image[2 * x - 1, y // 2] + image[x, y + 3]
    regions = []
    for request in ([10, 6], hl.Buffer(hl.Float(32), [4, 4]).translated([10, -8])):
        image.reset()
        f.infer_input_bounds(request)
        regions += [(image.get().dim(d).min(), image.get().dim(d).extent()) for d in (0, 1)]
    return regions


@program
def evaluation(hl, x, y):
    values = [hl.Expr(7) / -2, hl.u8(200) + 100, hl.f32(1) / 4, hl.Expr(3) < 4]
    return [float(hl.evaluate(value)) for value in values]


@program
def buffer_views(hl, x, y):
    whole = hl.Buffer(COLOUR).copy().translated([1, 2, 3])
    views = [
        whole.cropped(0, 3, 4),
        whole.cropped([(2, 2), (3, 5)]),
        whole.sliced(1, 4),
        whole.sliced(2),
        whole.transposed(0, 2),
        whole.transposed([1, 2, 0]),
        whole.reverse_axes(),
        hl.Buffer(COLOUR, reverse_axes=False),
        hl.Buffer.make_interleaved(hl.Int(16), 5, 4, 3),
        hl.Buffer(hl.Int(16), [5, 4, 3], [1, 2, 0]),
        hl.Buffer.make_with_shape_of(whole),
    ]
    for view in views[-3:]:
        view.fill(3)
    views[-1].copy_from(views[1])
    views[0][4, 3, 3] = 99

    def facts(v):
        dims = [(v.dim(d).min(), v.dim(d).max(), v.dim(d).stride()) for d in range(v.dimensions())]
        sizes = v.channels(), v.number_of_elements(), v.size_in_bytes()
        return dims, sizes, v.contains([3, 3]), v.all_equal(3), np.asarray(v)

    return [facts(view) for view in views], whole.embedded(1, 5).dim(1).min()


@pytest.mark.parametrize("name", PROGRAMS)
def test_same_as_halide(name):
    ours, theirs = (PROGRAMS[name](hl, *hl.vars("x y")) for hl in (loopc, halide))
    assert plain(ours) == plain(theirs)
