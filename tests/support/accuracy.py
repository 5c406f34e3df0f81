"""The error of generated maths functions, in units in the last place."""

import math

import mpmath
import numpy as np

import loopc as hl

NAMES = ["exp", "log", "pow", "erf", "atan2"]
NAMES += [a + name + h for a in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")]
#: As the manual states them.
ULPS = dict.fromkeys(NAMES, 2) | {"sinh": 3, "tanh": 3, "acosh": 3, "tan": 4}
SPECIAL = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 89, -104, 710, -745, np.inf, -np.inf, np.nan]
#: The floats that are nearest to a multiple of pi/2, for their size.
HARDEST_ANGLES = {"float32": 16367173 * 2.0**72, "float64": 6381956970095103 * 2.0**797}


def operands(name, dtype, count, seed=0):
    """Any bits at all, everyday sizes, and the places where errors tend to be largest."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    shape, reach = (2, count // 4), np.log(float(info.max))
    anything = rng.integers(0, 256, (2, shape[1] * info.bits // 8), np.uint8).view(dtype)
    everyday = rng.normal(size=shape) * rng.choice([0.5, 3, 30, reach], shape)
    unit = rng.uniform(-1, 1, shape) * rng.choice([1, 1.5], shape)
    delicate = 1 + rng.normal(size=shape) * 10 ** rng.uniform(-info.precision, 0, shape)
    with np.errstate(all="ignore"):
        if name in ("sin", "cos", "tan"):
            delicate = np.round(10 ** rng.uniform(0, 10, shape)) * (np.pi / 2)
            delicate[:, 0] = HARDEST_ANGLES[dtype]
        if name == "pow":  # so that the results spread over all the floats
            for pair in (everyday, delicate):
                pair[0] = np.abs(pair[0])
                pair[1] = rng.uniform(-reach, reach, shape[1]) / np.log(pair[0])
        special = [*SPECIAL, info.max, -info.max, info.smallest_subnormal, info.smallest_normal]
        pairs = np.array(np.meshgrid(special, special)).reshape(2, -1)
        parts = [part.astype(dtype) for part in (anything, everyday, unit, delicate, pairs)]
    if name in ("pow", "atan2"):
        return np.hstack(parts)
    return np.hstack([*parts[:-1], parts[-1][:, : len(special)]])[:1]


def computed(name, arrays, schedule="out.vectorize(x, 8)", target="host"):
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = getattr(hl, name)(*(hl.Buffer(a, name=f"a{n}")[x] for n, a in enumerate(arrays)))
    plan = hl.lower(out, [arrays.shape[1]], schedule, target=target)
    return plan.compile(emulate=plan.target.gpu is not None)()


def in_c(name, arrays):
    """In float64. It says what is NaN, infinite or zero, and with which sign."""

    function = {"pow": np.power, "erf": np.vectorize(math.erf)}.get(name)
    function = function or getattr(np, f"arc{name[1:]}" if name[0] == "a" else name)
    with np.errstate(all="ignore"):
        return function(*arrays.astype(np.float64))


def errors(name, arrays, found):
    """Against float64 for float32, and against 100 bits for float64. Infinite where it is wrong."""
    with np.errstate(all="ignore"):
        near = in_c(name, arrays)
        rounded = near.astype(found.dtype)
        gaps = np.abs(found - near)
        measured = np.isfinite(rounded) & np.isfinite(found) & (near != 0)
        if found.dtype == np.float64:
            function = getattr(mpmath, "power" if name == "pow" else name)
            with mpmath.workprec(100):
                for i in np.flatnonzero(measured & np.isfinite(arrays).all(0) & arrays.all(0)):
                    exact = function(*map(mpmath.mpf, arrays[:, i].tolist()))
                    gaps[i] = abs(exact - float(found[i])) / mpmath.mpf(_unit(rounded[i]))
                    rounded[i] = 2.0**52  # whose unit is 1
        same = (found == rounded) & (np.signbit(found) == np.signbit(rounded))
        same |= np.isnan(found) & np.isnan(rounded)
        return np.where(measured, gaps / _unit(rounded), np.where(same, 0, np.inf))


def _unit(values):
    """Half the greatest float has half its unit, and unlike it has a float above."""
    size = np.abs(values)
    return np.float64(np.where(size > 4, 2 * np.spacing(size / 2), np.spacing(size)))
