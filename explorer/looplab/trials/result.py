"""What a search found: its winner, and by how much that beats the start."""

from dataclasses import dataclass, replace

from loopc import Comparison, Timing
from loopc._tooling.types import SOFTWARE
from looplab.trials.trial import Trial


@dataclass(frozen=True)
class SearchResult:
    winner: Trial | None = None
    gain: Comparison | None = None  # the winner (`b`) against the start (`a`), if it is faster
    start: Trial | None = None  # None if the start could not be timed

    def __str__(self) -> str:
        if self.winner is None:
            return "no schedule was timed"
        time = str(self.winner.timing and replace(self.winner.timing, note=""))
        time += f" on {SOFTWARE}, not a GPU" * self.winner.context.on_software
        if self.gain is not None:
            return f"{time}, {1 / self.gain.ratio:.3g}× faster than the start"
        notice = (
            "found nothing faster than the start" if self.start else "not compared with the start"
        )
        return f"{time}; {notice}"


def swapped(paired: Comparison) -> Comparison:
    """Exchange `a` and `b` in a comparison where `b` is slower, so that it is the faster."""
    ratio, low, high = 1 / paired.ratio, 1 / paired.high, 1 / paired.low
    return Comparison(ratio, low, high, "faster", paired.b, paired.a)


def chained(first: Comparison, second: Comparison) -> Comparison:
    """If b beat a, and then c beat b: c against a, with a's time as it would have been then."""
    drift = second.a.median / first.b.median
    a = Timing.of([seconds * drift for seconds in first.a.samples], disturbed=first.a.noisy)
    ratio, low, high = first.ratio * second.ratio, first.low * second.low, first.high * second.high
    return replace(second, ratio=ratio, low=low, high=high, a=a)
