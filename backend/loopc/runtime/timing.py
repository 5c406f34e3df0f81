"""The time of one kernel: the median of its samples, with a confidence interval."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loopc.ir.errors import HalideError
from loopc.runtime import cpu_share
from loopc.runtime.quiet import Checkpoint, Watch, carry_on, timing_lock

#: Runs a kernel so many times over. If it has a clock of its own, it gives the seconds.
Run = Callable[[int], object]

ENOUGH_SAMPLES = 16
PRECISION = 0.01  # sampling may stop early once the interval is this close to the median
LONG_RUN = 0.25  # seconds; warming up changes little at this length

_SAMPLE_SECONDS = 2e-4  # short runs are repeated up to this, so that the call's own cost vanishes
_SHORT_RUN = 5e-3  # seconds; cold caches and sleeping threads would show in a run under this
_NOISY_SPREAD = 0.15  # the interquartile range, as a share of the median
_FAIR_SHARE = 0.85  # of the CPU time that a run's threads were ready to use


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
    samples were widely spread, or that the threads did not get their cores. `note` says when
    it is not the time that it might be taken for, as on a GPU that is only software.
    """

    __module__ = "loopc"

    median: float
    low: float
    high: float
    samples: tuple[float, ...] = field(repr=False)
    noisy: bool = False
    note: str = ""

    @classmethod
    def of(cls, samples: Sequence[float], *, disturbed: bool = False) -> "Timing":
        median = statistics.median(samples)
        low, high, sound = median_interval(samples, 0.95)
        if sound:
            first, _, third = statistics.quantiles(samples)
            disturbed |= third - first > _NOISY_SPREAD * median
        return cls(median, low, high, tuple(samples), disturbed)

    def __str__(self) -> str:
        note = f". {self.note}" * bool(self.note)
        if len(self.samples) == 1:
            return f"{duration_text(self.median)} (one run){note}"
        spread = (self.high - self.low) / 2 / self.median
        notice = " (the machine is noisy)" if self.noisy else ""
        return f"{duration_text(self.median)} ±{spread:.1%}{notice}{note}"


class Sample(NamedTuple):
    """`share` is the CPU time that the run's threads got, over what they were ready to use."""

    seconds: float
    share: float = 1.0

    @property
    def starved(self) -> bool:
        return self.share < _FAIR_SHARE


@dataclass
class RetryBudget:
    """The seconds that may still be spent on starved samples, which are thrown away."""

    seconds: float

    def allows(self, seconds: float) -> bool:
        if allowed := seconds <= self.seconds:
            self.seconds -= seconds
        return allowed


class Sampler:
    """Times one kernel, and counts the seconds that it has used."""

    def __init__(self, run: Run, watch: Watch, retries: RetryBudget) -> None:
        self._run, self._watch, self._retries = run, watch, retries
        self._share = 1.0
        self._spare: Sample | None = None  # a long warm-up run, which serves as the first sample
        self.repeats = 1
        self.least = math.inf  # about the seconds of one run on a quiet machine
        self.spent = 0.0
        self.samples: list[Sample] = []

    @property
    def seconds(self) -> list[float]:
        return [sample.seconds for sample in self.samples]

    @property
    def disturbed(self) -> bool:
        """Whether so many samples were spoilt that they may have moved the median."""
        starved = sum(sample.starved for sample in self.samples)
        return self._watch.disturbed or 4 * starved > len(self.samples)

    def _clock(self) -> float:
        before = cpu_share.read()
        start = time.perf_counter()
        own = self._run(self.repeats)
        seconds = time.perf_counter() - start
        if isinstance(own, float):  # a device's clock, which the host's threads do not move
            self.spent += max(seconds - own, 0)  # launching and waiting use up the budget too
            return own
        self._share = cpu_share.share(before, cpu_share.read())
        return seconds

    def _take(self) -> Sample:
        seconds = self._watch.measure(self._clock)
        self.spent += seconds
        return Sample(seconds / self.repeats, self._share)

    def warm_up(self, seconds: float) -> None:
        """Touch the pages, wake the pool and settle the repeats."""
        takes = 0
        while True:
            latest, takes = self._take(), takes + 1
            self.least = min(self.least, latest.seconds * latest.share)
            if self.least * self.repeats < _SAMPLE_SECONDS / 2:
                self.repeats = min(math.ceil(_SAMPLE_SECONDS / self.least), 8 * self.repeats)
            elif self.spent >= seconds and (takes > 2 or self.least > _SHORT_RUN):
                self._spare = latest if latest.seconds > LONG_RUN else None
                return

    def rewarm(self) -> None:
        """After another kernel has run, bring this one's data back into cache and wake the pool."""
        if self.least < _SHORT_RUN:
            self._run(1)
            self.spent += self.least

    def sample(self) -> None:
        """Add a sample, and take it again while it is starved and the retry budget lasts."""
        sample, self._spare = self._spare or self._take(), None
        while sample.starved and self._retries.allows(wasted := sample.seconds * self.repeats):
            self.spent -= wasted / 2  # half is refunded: a busy machine takes at most 1.5× as long
            sample = self._take()
        self.samples.append(sample)


def checked_seconds(seconds: float) -> float:
    if not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
        raise HalideError(f"seconds must be a time such as 0.5, not {seconds!r}.")
    return seconds


def benchmark(run: Run, seconds: float, checkpoint: Checkpoint = carry_on) -> Timing:
    """Sample for up to about `seconds`, or less once the median is known to 1%.

    A run that outlasts both the budget and a quarter of a second is its own only sample.
    """
    seconds = checked_seconds(seconds)
    with timing_lock(checkpoint) as watch:
        sampler = Sampler(run, watch, RetryBudget(seconds))
        sampler.warm_up(min(seconds / 8, 0.02))
        next_check = ENOUGH_SAMPLES
        sampler.sample()
        while sampler.spent < seconds:
            sampler.sample()
            if len(sampler.samples) >= next_check and sampler.spent > seconds / 3:
                next_check = len(sampler.samples) * 5 // 4
                low, high, _ = median_interval(sampler.seconds, 0.95)
                if high - low < 2 * PRECISION * low:
                    break
        return Timing.of(sampler.seconds, disturbed=sampler.disturbed)
