"""Numbers as people read them."""

from loopc import Target, Timing


def rounded(value: float) -> str:
    """Three significant digits, without an exponent for large values."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{rounded(seconds / size)} {unit}"
    return f"{rounded(seconds * 1e9)} ns"


def size(count: float) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >= 1 << shift:
            return f"{rounded(count / (1 << shift))} {unit}"
    return f"{rounded(count)} B"


def amount(value: float) -> str:
    for unit, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6)):
        if abs(value) >= scale * 0.9995:
            return f"{rounded(value / scale)} {unit}"
    return rounded(value)


def spread(timing: Timing) -> str:
    """Half the confidence interval, as a share of the median. One run has none."""
    if len(timing.samples) < 2:
        return "one run"
    share = (timing.high - timing.low) / 2 / timing.median
    return f"±{share:.1%}" if share < 0.0095 else f"±{share:.0%}"


def target(chosen: Target | str) -> str:
    """The short name of this machine, in place of its list of features."""
    words, own = str(chosen).split("-"), str(Target("host")).split("-")
    is_host = set(own) <= set(words)
    return "-".join(["host", *(word for word in words if word not in own)] if is_host else words)


def code(backend: str, any_size: bool) -> str:
    """Which code a time is for."""
    if backend == "halide":
        return "Halide's code"
    return f"loopc's code for {'any size' if any_size else 'fixed sizes'}"
