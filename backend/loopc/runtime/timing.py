"""Honest times: a median with its interval, and a verdict on two kernels run in turns."""

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from loopc.ir.errors import HalideError
from loopc.runtime.quiet import Checkpoint, Watch, carry_on, timing_lock

#: Runs a kernel so many times over. If it has a clock of its own, it gives the seconds.
Run = Callable[[int], object]
Verdict = Literal["faster", "slower", "same"]

_SAMPLE_SECONDS = 2e-4  # short runs are repeated up to this, so that the call's own cost vanishes
_ENOUGH_SAMPLES = 16
_PRECISION = 0.01  # sampling may stop early once the interval is this close to the median
_NOISY_SPREAD = 0.15  # of the middle half of the samples, as a share of their median
_LEAST_EFFECT = 1.03  # where code and data happen to lie moves a time by about this much


def median_interval(values: Sequence[float], confidence: float) -> tuple[float, float, bool]:
    """Order statistics that hold the true median, whatever the distribution.

    With too few values for that confidence it gives their range, and False.
    """
    ordered, n = sorted(values), len(values)
    outside, chance = 0, 0.0  # the chance that fewer than `outside` values lie below the median
    while True:
        ways = math.lgamma(n + 1) - math.lgamma(outside + 1) - math.lgamma(n - outside + 1)
        chance += math.exp(ways - n * math.log(2))
        if 2 * chance > 1 - confidence:
            break
        outside += 1
    dropped = max(outside - 1, 0)
    return ordered[dropped], ordered[-1 - dropped], outside > 0


def duration_text(seconds: float) -> str:
    scale, unit = next(
        (pair for pair in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * pair[0] >= 0.9995),
        (1e9, "ns"),
    )
    return f"{seconds * scale:.3g} {unit}"


@dataclass(frozen=True)
class Timing:
    """Seconds for one run. `low` and `high` are a 95% confidence interval of the median.

    With fewer than six samples they are the least and the greatest. `noisy` says that the
    samples were widely spread, or that the machine could not be had alone.
    """

    __module__ = "loopc"

    median: float
    low: float
    high: float
    samples: tuple[float, ...] = field(repr=False)
    noisy: bool = False

    @classmethod
    def of(cls, samples: Sequence[float], *, disturbed: bool = False) -> "Timing":
        median = statistics.median(samples)
        low, high, sound = median_interval(samples, 0.95)
        if sound:
            first, _, third = statistics.quantiles(samples)
            disturbed |= third - first > _NOISY_SPREAD * median
        return cls(median, low, high, tuple(samples), disturbed)

    def __str__(self) -> str:
        if len(self.samples) == 1:
            return f"{duration_text(self.median)} (one run)"
        spread = (self.high - self.low) / 2 / self.median
        notice = " (the machine is noisy)" if self.noisy else ""
        return f"{duration_text(self.median)} ±{spread:.1%}{notice}"


@dataclass(frozen=True)
class Comparison:
    """`ratio` is b's time over a's, within `low` and `high` at 99%. The verdict is on b."""

    __module__ = "loopc"

    ratio: float
    low: float
    high: float
    verdict: Verdict
    a: Timing
    b: Timing

    @classmethod
    def of(cls, a: Sequence[float], b: Sequence[float], *, disturbed: bool = False) -> "Comparison":
        """Samples with the same place were taken back to back, so slow drift cancels."""
        ratios = [second / first for first, second in zip(a, b, strict=True)]
        low, high, sound = median_interval(ratios, 0.99)
        ratio = statistics.median(ratios)
        verdict: Verdict = "same"
        if sound and low > 1 and ratio > _LEAST_EFFECT:
            verdict = "slower"
        elif sound and high < 1 and ratio < 1 / _LEAST_EFFECT:
            verdict = "faster"
        timings = (Timing.of(samples, disturbed=disturbed) for samples in (a, b))
        return cls(ratio, low, high, verdict, *timings)

    def __str__(self) -> str:
        verdict = "within noise" if self.verdict == "same" else self.verdict
        return f"{verdict}: {self.ratio:.3g}× the time ({self.low:.3g} to {self.high:.3g})"


class _Sampler:
    """Times one kernel, and counts the seconds that it has used."""

    def __init__(self, run: Run, watch: Watch) -> None:
        self._run, self._watch, self._repeats = run, watch, 1
        self.spent = 0.0
        self.samples: list[float] = []

    def _clock(self) -> float:
        start = time.perf_counter()
        own = self._run(self._repeats)
        return own if isinstance(own, float) else time.perf_counter() - start

    def take(self) -> float:
        seconds = self._watch.measure(self._clock)
        self.spent += seconds
        return seconds / self._repeats

    def sample(self) -> None:
        self.samples.append(self.take())

    def warm_up(self, seconds: float) -> float:
        """Touch the pages, wake the pool and settle the repeats. Gives the latest time."""
        while True:
            latest = self.take()
            if latest * self._repeats < _SAMPLE_SECONDS / 2:
                self._repeats = min(math.ceil(_SAMPLE_SECONDS / latest), 8 * self._repeats)
            elif self.spent >= seconds:
                return latest


def checked_seconds(seconds: float) -> float:
    if not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
        raise HalideError(f"seconds must be a time such as 0.5, not {seconds!r}.")
    return seconds


def benchmark(run: Run, seconds: float, checkpoint: Checkpoint = carry_on) -> Timing:
    """Sample for up to about `seconds`, or less once the median is known to 1%.

    A run that outlasts both the budget and a quarter of a second is its own only sample, since
    warming up changes little at that length.
    """
    seconds = checked_seconds(seconds)
    with timing_lock(checkpoint) as watch:
        sampler = _Sampler(run, watch)
        latest = sampler.warm_up(min(seconds / 8, 0.02))
        if latest > max(seconds, 0.25):
            return Timing.of([latest], disturbed=watch.disturbed)
        look = _ENOUGH_SAMPLES
        sampler.sample()
        while sampler.spent < seconds:
            sampler.sample()
            if len(sampler.samples) >= look and sampler.spent > seconds / 3:
                look = len(sampler.samples) * 5 // 4
                low, high, _ = median_interval(sampler.samples, 0.95)
                if high - low < 2 * _PRECISION * low:
                    break
        return Timing.of(sampler.samples, disturbed=watch.disturbed)


def compare(a: Run, b: Run, seconds: float, checkpoint: Checkpoint = carry_on) -> Comparison:
    """Sample in pairs, in random order, until the ratio is clear or about `seconds` are spent.

    No verdict is possible on fewer than eight pairs, so that many are taken in any case.
    """
    seconds = checked_seconds(seconds)
    order = random.Random(0)
    with timing_lock(checkpoint) as watch:
        first, second = _Sampler(a, watch), _Sampler(b, watch)
        for sampler in (first, second):
            sampler.warm_up(min(seconds / 16, 0.02))
        look = 8
        while True:
            for sampler in order.sample([first, second], 2):
                sampler.sample()
            pairs, spent = len(first.samples), first.spent + second.spent
            if pairs < 8 or (pairs < look and spent < seconds):
                continue
            look = pairs * 5 // 4
            found = Comparison.of(first.samples, second.samples, disturbed=watch.disturbed)
            # Looking again and again would find false differences, so stopping early takes more
            # than a verdict does: a narrow interval, or one far from 1 for its width.
            width = math.log(found.high / found.low)
            margin = max(math.log(found.low), -math.log(found.high))
            clear = pairs >= _ENOUGH_SAMPLES and width < max(3 * _PRECISION, margin)
            if clear or spent >= seconds:
                return found
