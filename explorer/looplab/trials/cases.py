"""One time for several cases: the geometric mean of their times.

Halving any case's time then counts the same, however small that case is. A ratio of two such means
is the geometric mean of the cases' ratios, so paired timings combine too.
"""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from loopc import Comparison, Timing
from looplab.trials.trial import Trial

#: In `Trial.details`: the median of each case, with the problem's own sizes first.
MEDIANS = "case_medians"


def with_timings(trial: Trial, timings: Sequence[Timing]) -> Trial:
    if len(timings) == 1:
        return replace(trial, timing=timings[0])
    timing = Timing.of(_samples(timings), disturbed=any(each.noisy for each in timings))
    details = {**trial.details, MEDIANS: [each.median for each in timings]}
    return replace(trial, timing=timing, details=details)


def combined(comparisons: Sequence[Comparison]) -> Comparison:
    if len(comparisons) == 1:
        return comparisons[0]
    a, b = [each.a for each in comparisons], [each.b for each in comparisons]
    return Comparison.of(_samples(a), _samples(b), disturbed=any(t.noisy for t in (*a, *b)))


def _samples(timings: Sequence[Timing]) -> list[float]:
    """As many as the slowest case has. Each takes the median of a stretch of the others'."""
    count = min(len(timing.samples) for timing in timings)

    def stretches(samples: Sequence[float]) -> list[float]:
        ends = (i * len(samples) // count for i in range(count + 1))
        return [statistics.median(samples[start:end]) for start, end in pairwise(ends)]

    columns = zip(*(stretches(timing.samples) for timing in timings), strict=True)
    return [statistics.geometric_mean(column) for column in columns]
