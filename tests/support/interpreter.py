"""The meaning of an Algorithm in plain NumPy: an oracle that shares no code with the compiler.

It infers no bounds. A Func is computed over a box when a call asks for it, and again over a larger
box if a later call asks for more. Each float operation is rounded by itself, so results match the
compiler's bit for bit only under `strict_float`, or where nothing is multiplied or divided.
"""

import itertools
import math

import numpy as np

from loopc.ir.expr import with_args
from loopc.ir.ops import Op

EXACT = {"abs": np.abs, "sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil, "round": np.rint}
EXACT["trunc"] = np.trunc
INEXACT = {
    **{name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "tan")},
    **{name: getattr(np, name) for name in ("sinh", "cosh", "tanh")},
    **{f"a{n}": getattr(np, f"arc{n}") for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "atan2": np.arctan2,
    "pow": np.power,
    "erf": np.vectorize(math.erf, otypes=[float]),
}
SIMPLE = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.EQ: np.equal,
    Op.NE: np.not_equal,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.NOT: np.invert,
    Op.MIN: lambda a, b: np.where(a < b, a, b),
    Op.MAX: lambda a, b: np.where(a > b, a, b),
    Op.SELECT: np.where,
}


def interpret(snapshot, sizes):
    """A flat list of arrays: one for each value of each output. `sizes` is as for `lower`."""
    return Interpreter(snapshot, sizes).run()


def in_order(roots):
    order, seen, stack = [], set(), [(root, False) for root in roots]
    while stack:
        e, ready = stack.pop()
        if ready:
            order.append(e)
        elif e not in seen:
            seen.add(e)
            stack += [(e, True), *((arg, False) for arg in e.args)]
    return order


def hull(*boxes):
    return [(min(lo for lo, _ in d), max(hi for _, hi in d)) for d in zip(*boxes, strict=True)]


def box_of(point):
    return [(int(np.min(c)), int(np.max(c))) for c in point]


def grid(box):
    return np.ix_(*(np.arange(lo, hi + 1, dtype=np.int64).astype(np.int32) for lo, hi in box))


def gather(array, lows, point):
    """`array` has its axes in Var order. A point outside reads the nearest edge."""
    places = zip(point, lows, array.shape, strict=True)
    return array[tuple(np.clip(np.int64(c) - lo, 0, n - 1) for c, lo, n in places)]


def write(arrays, box, keep, parts):
    """`parts` are coordinates and then values. What lies outside the box is dropped."""
    point, values = parts[: len(box)], parts[len(box) :]
    for c, (lo, hi) in zip(point, box, strict=True):
        keep &= (lo <= c) & (c <= hi)
    where = tuple(c[keep] - lo for c, (lo, _) in zip(point, box, strict=True))
    for array, value in zip(arrays, values, strict=True):
        if keep.any():
            array[where] = value[keep] if where else value


def unpacked(roots):
    """The roots once for each item of their scatters and gathers."""
    order, found = in_order(roots), []
    for item in range(max((len(e.args) for e in order if e.op is Op.PACKET), default=1)):
        new = {}
        for e in order:
            args = tuple(new[arg] for arg in e.args)
            new[e] = args[item] if e.op is Op.PACKET else with_args(e, args)
        found.append([new[root] for root in roots])
    return found


class Interpreter:
    def __init__(self, snapshot, sizes, *, error=0.0):
        """`error` is added to each approximated function, to see whether an answer rests on it."""
        self.snapshot, self.functions, self.error = snapshot, snapshot.algorithm.functions, error
        outputs = snapshot.algorithm.outputs
        self.regions = {
            name: [(0, size) if np.ndim(size) == 0 else tuple(size) for size in each]
            for name, each in zip(outputs, sizes if len(outputs) > 1 else [sizes], strict=True)
        }
        self.tables = {}
        #: Whether Halide, too, defines the result of every operation that was done.
        self.portable = True

    def run(self):
        results = []
        with np.errstate(all="ignore"):
            for name, region in self.regions.items():
                shape = [extent for _, extent in region]
                point = grid([(low, low + extent - 1) for low, extent in region])
                for place, type_ in enumerate(self.functions[name].types):
                    result = np.empty(shape, str(type_))
                    if result.size:
                        result[...] = self.call(name, place, point)
                    results.append(result.T)
        return results

    def call(self, name, place, point):
        function, box = self.functions[name], box_of(point)
        have, arrays = self.tables.get(name, (box, None))
        box = hull(box, have)
        if arrays is None or box != have:
            sparse = math.prod(hi - lo + 1 for lo, hi in box) > 16 * np.broadcast(0, *point).size
            if sparse and len(function.definitions) == 1:
                return self.pure(function, point)[place]
            have, arrays = self.tables[name] = self.tabulate(function, box)
        return gather(arrays[place], [lo for lo, _ in have], point)

    def pure(self, function, point):
        values = function.definitions[0].values
        known = self.values(in_order(values), dict(zip(function.args, point, strict=True)), {})
        return [known[value] for value in values]

    def tabulate(self, function, box):
        """Updates may read their Func outside the box. Then it grows, and they start again."""
        while True:
            shape = [hi - lo + 1 for lo, hi in box]
            if math.prod(shape) > 1 << 26:
                raise MemoryError(f"{function.name} is needed over {box}")
            arrays = [np.array(np.broadcast_to(v, shape)) for v in self.pure(function, grid(box))]
            needed = box
            for definition in function.definitions[1:]:
                needed = hull(needed, self.update(function.name, definition, box, arrays))
            if needed == box:
                return box, arrays
            box = needed

    def update(self, name, definition, box, arrays):
        """Run an update in place, and return the box of what it read of its own Func."""
        spans = {}
        pure = {a.value: s for a, s in zip(definition.args, box, strict=True) if a.op is Op.VAR}
        for axis in reversed(definition.rvars):
            low, extent = (
                int(self.values(in_order([e]), {}, {})[e]) for e in (axis.min, axis.extent)
            )
            if axis.ragged:  # as far as the longest row; the predicate ends the others
                length = definition.rows[axis.name][1]
                rows = dict(zip(pure, grid(pure.values()), strict=True))
                extent = int(np.max(self.values(in_order([length]), rows, {})[length]))
            if extent <= 0:
                return box
            spans[axis.name] = low, low + extent - 1
        steps = [range(hi - lo + 1) for lo, hi in spans.values()]
        spans |= pure
        shape = [hi - lo + 1 for lo, hi in spans.values()]

        # Where one value reads another inside a saturating cast, Halide 21 gives it the new one.
        for place, value in enumerate(definition.values):
            calls = [e.value for e in in_order([value]) if e.op is Op.CALL]
            self.portable &= all(func != name or other == place for func, other in calls)

        # What does not depend on the Func itself is computed for all steps at once.
        points = unpacked([*definition.args, *definition.values])
        roots = [definition.predicate, *(e for point in points for e in point)]
        early, late = [], {}
        for e in in_order(roots):
            if (e.op is Op.CALL and e.value[0] == name) or any(arg in late for arg in e.args):
                late[e] = None
            else:
                early.append(e)
        fixed = self.values(early, dict(zip(spans, grid(spans.values()), strict=True)), {})
        used = {*roots, *(arg for e in late for arg in e.args)} - late.keys()
        fixed = {e: np.broadcast_to(fixed[e], shape) for e in used}

        lows, needed = [lo for lo, _ in box], box
        for step in itertools.product(*steps):
            known = {e: value[step] for e, value in fixed.items()}
            if definition.predicate in known and not known[definition.predicate].any():
                continue
            for e in late:
                args = [known[arg] for arg in e.args]
                if e.op is Op.CALL and e.value[0] == name:
                    needed = hull(needed, box_of(args))
                    known[e] = gather(arrays[e.value[1]], lows, args)
                else:
                    known[e] = self.apply(e, args, {})
            runs, *rest = (np.array(a) for a in np.broadcast_arrays(*(known[e] for e in roots)))
            for start in range(0, len(rest), len(points[0])):
                write(arrays, box, runs.copy(), rest[start : start + len(points[0])])
        return needed

    def values(self, nodes, variables, known):
        for e in nodes:
            known[e] = self.apply(e, [known[arg] for arg in e.args], variables)
        return known

    def apply(self, e, args, variables):
        dtype = e.type.dtype
        if e.type.is_half or any(arg.type.is_half for arg in e.args):
            self.portable = False  # Halide rounds these at other places
            if e.op is not Op.BITCAST and e.op is not Op.MOD:  # the rest work in float32
                pairs = zip(args, e.args, strict=True)
                args = [np.float32(a) if arg.type.is_half else a for a, arg in pairs]
                dtype = np.dtype(np.float32) if e.type.is_half else dtype
        result = np.asarray(self.operate(e, args, variables, dtype))
        result = result.astype(e.type.dtype) if e.type.is_half else result
        assert result.dtype == str(e.type), (e, result.dtype)
        if result.dtype.kind == "f" and e.args and not np.isfinite(result).all():
            self.portable = False
        return result

    def operate(self, e, args, variables, dtype):
        match e.op:
            case Op.CONST:
                return dtype.type(e.value)
            case Op.UNDEF:
                return dtype.type(0)
            case Op.VAR | Op.RVAR:
                return variables[e.value]
            case Op.PARAM:
                return dtype.type(self.snapshot.parameters[e.value])
            case Op.SHAPE:
                return np.int32(self.shape(*e.value))
            case Op.CALL:
                return self.call(*e.value, args)
            case Op.READ:
                array, mins = self.snapshot.inputs[e.value]
                return gather(array.T, mins, args).astype(dtype) if array.size else dtype.type(0)
            case Op.STRICT | Op.PRINT | Op.REQUIRE:
                return args[0]
            case Op.CAST:
                result, inner = self.cast(args[0], dtype), e.args[0]
                # Halide 21 makes i16(u32(float)) one cast, which is undefined past an int16.
                if inner.op is Op.CAST and inner.args[0].type.is_float and dtype.kind in "iu":
                    self.portable &= inner.type.is_float or bool(np.all(result == args[0]))
                return result
            case Op.BITCAST:
                return np.array(args[0]).view(dtype)
            case Op.DIV | Op.MOD:
                return self.divide(e.op, *args)
            case Op.SHL | Op.SHR:
                return self.shift(e.op, *args)
            case Op.MATH:
                return self.maths(e.value, args, dtype)
        result = SIMPLE[e.op](*args)
        if e.op in (Op.ADD, Op.SUB, Op.MUL) and dtype in (np.int32, np.int64):
            exact = SIMPLE[e.op](*(np.float64(arg) for arg in args))
            self.portable &= bool(np.all(np.abs(exact) < np.iinfo(dtype).max))
        return result

    def shape(self, name, dimension, part):
        if name in self.regions:
            region = self.regions[name]
            stride = math.prod(extent for _, extent in region[:dimension])
            return {"min": region[dimension][0], "extent": region[dimension][1]}.get(part, stride)
        array, mins = self.snapshot.inputs[name]
        stride = array.T.strides[dimension] // array.itemsize
        return {"min": mins[dimension], "extent": array.T.shape[dimension]}.get(part, stride)

    def cast(self, a, dtype):
        if dtype.kind == "b":
            self.portable &= bool(np.all((a == 0) | (a == 1)))
            return a != 0
        if a.dtype.kind != "f" or dtype.kind == "f":
            result = a.astype(dtype)
            if dtype == np.int32 and a.dtype != np.uint32:
                self.portable &= bool(np.all(result == a))
            return result
        limits, whole = np.iinfo(dtype), np.trunc(np.float64(a))
        below, above = whole < float(limits.min), whole >= float(limits.max + 1)
        inside = ~(below | above | np.isnan(whole))
        self.portable &= bool(np.all(inside))
        result = np.where(inside, whole, 0).astype(dtype)
        return np.where(below, dtype.type(limits.min), np.where(above, limits.max, result))

    def divide(self, op, a, b):
        if a.dtype.kind not in "iu":
            return a / b if op is Op.DIV else a - b * np.floor(a / b)
        zero, one = a.dtype.type(0), a.dtype.type(1)
        if a.dtype.kind == "i":
            self.portable &= not np.any((a == np.iinfo(a.dtype).min) & (b == -1))
        quotient, remainder = np.divmod(a, np.where(b == 0, one, b))
        low = remainder < 0  # NumPy's remainder has the divisor's sign, and ours is never negative
        result = quotient + low if op is Op.DIV else np.where(low, remainder - b, remainder)
        return np.where(b == 0, zero, result)

    def shift(self, op, a, b):
        bits = 8 * a.itemsize
        size = np.minimum(np.abs(np.float64(b)), bits).astype(a.dtype)
        self.portable &= bool(np.all(size < bits))
        leftwards = (b >= 0) == (op is Op.SHL)
        if a.dtype in (np.int32, np.int64):
            self.portable &= not np.any(leftwards & (a << size >> size != a))
        return np.where(
            leftwards, a << size, a >> size
        )  # NumPy shifts every bit out past the width

    def maths(self, name, args, dtype):
        name = name.removeprefix("fast_")
        if name in EXACT:
            return EXACT[name](*args)
        if name in INEXACT:
            result = INEXACT[name](*map(np.float64, args))
            if self.error:
                result = result + self.error * np.clip(np.abs(result), 1, 1e300)
            return np.asarray(result).astype(dtype)
        word = args[0].astype(f"u{dtype.itemsize}")
        if name == "count_trailing_zeros":
            word = ~word & (word - word.dtype.type(1))
        elif name == "count_leading_zeros":
            for step in (1, 2, 4, 8, 16, 32):
                word = word | word >> word.dtype.type(step)
            word = ~word
        return np.bitwise_count(word).astype(dtype)
