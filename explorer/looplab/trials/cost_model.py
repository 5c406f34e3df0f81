"""Predict a schedule's time from its features, and learn from each trial.

A few sums over the stages (vectors, gathers, bytes beyond the cache, loop entries) are priced by
rule of thumb, which ranks the first candidates. A Gaussian process then learns, in logarithms,
how this pipeline on this machine departs from those prices.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from looplab.trials.gpu import SMS, as_vectors

#: Feature values by stage, as in `Trial.feature_values`.
Rows = Mapping[str, Mapping[str, float]]
Vector = NDArray[np.float64]

#: Cycles for one of each kind of work that `_work` counts.
_PRICES = np.array([1.0, 1.0, 1.0, 0.1, 1.0, 0.4, 0.05, 10.0, 30.0, 200.0])
_NEAR, _FAR = 32 << 10, 1 << 20  # bytes: about a first-level cache, and beyond a second
#: How much the times of one schedule differ, in logarithms.
_NOISE = 0.04
_MOST_TRIALS = 300  # the cost of fitting grows with their cube


def _work(row: Mapping[str, float]) -> list[float]:
    vectors, scalars, points = row["num_vectors"], row["num_scalars"], row["points_computed_total"]
    width = max(row["vector_size"] / max(row["native_vector_size"], 1), 1)
    if row["inlined_calls"]:  # its loads and loops are its consumers'
        return [0, 0, 0, vectors * width + scalars, *[0] * 6]
    held = row["bytes_at_production"]
    written = row["bytes_at_root"] * points / max(row["points_computed_minimum"], 1)
    lines = row["unique_lines_read_per_realization"] * row["num_realizations"]
    return [
        vectors * width,
        vectors * width * row["vector_loads_per_vector"],
        vectors * row["scalar_loads_per_vector"],
        0,
        scalars * (1 + row["scalar_loads_per_scalar"]),
        written * held / (held + _FAR),
        written * held / (held + _NEAR),
        (vectors + scalars) / max(row["innermost_loop_extent"], 1) + lines,
        row["num_productions"],
        row["inner_parallelism"],
    ]


def describe(rows: Rows, cores: int) -> Vector:
    """The logarithm of the estimated cycles, and then what else may bear on the time."""
    stages = list(rows.values())
    if "num_blocks" in stages[0]:
        stages, cores = [as_vectors(row) for row in stages], SMS
    tasks = np.array([max(r["inner_parallelism"] * r["outer_parallelism"], 1) for r in stages])
    inlined = np.array([r["inlined_calls"] > 0 for r in stages])
    cycles = np.array([_work(row) for row in stages]) * _PRICES
    cycles *= (np.ceil(tasks / cores) / tasks)[:, None]
    total = cycles.sum() + 1
    weights = cycles.sum(axis=1) * ~inlined + 1

    def usual(values: Sequence[float] | Vector) -> float:
        """Averaged over the stages by their share of the time."""
        return float(np.average(np.log1p(values), weights=weights))

    def column(name: str) -> float:
        return usual([row[name] for row in stages])

    return np.array(
        [
            math.log(total),
            *np.log(cycles.sum(axis=0) / total + 0.02) / 2,
            column("vector_size"),
            column("unrolled_loop_extent"),
            column("innermost_loop_extent") / 3,
            column("innermost_bytes_at_task") / 3,
            column("bytes_at_production") / 4,
            column("working_set_at_task") / 4,
            usual(tasks) / 3,
        ]
    )


class CostModel:
    def __init__(self) -> None:
        self._known: list[Vector] = []
        self._logs: list[float] = []  # of the seconds, less the rule of thumb
        self._process: Any = None
        self._centre: Vector | float = 0.0

    def add(self, description: Vector, seconds: float) -> None:
        self._known.append(description)
        self._logs.append(math.log(seconds) - self._prior(description))

    @staticmethod
    def _prior(descriptions: Vector) -> Any:
        # Much of a time is traffic that no schedule changes, so the rule of thumb is damped.
        return 0.8 * descriptions[..., 0]

    def fit(self) -> None:
        """Learn from all that was added. The first call takes a second, to import the library."""
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import DotProduct, Matern

        known, logs = np.array(self._known[-_MOST_TRIALS:]), np.array(self._logs[-_MOST_TRIALS:])
        self._centre = np.median(known, axis=0)
        kernel = 0.01 * DotProduct(1.0) + 0.03 * Matern(1.5, nu=1.5)
        self._process = GaussianProcessRegressor(kernel, alpha=_NOISE**2, optimizer=None)
        self._process.fit(known - self._centre, logs - self._level)

    @property
    def _level(self) -> float:
        return float(np.median(self._logs)) if self._logs else 0.0

    def predict(self, descriptions: Sequence[Vector]) -> tuple[Vector, Vector]:
        """The logarithm of each one's seconds, and its standard deviation."""
        points = np.array(descriptions)
        guess = self._prior(points) + self._level
        if self._process is None:
            return guess, np.zeros(len(points))
        learnt, spread = self._process.predict(points - self._centre, return_std=True)
        return guess + learnt, spread

    def choose(self, descriptions: Sequence[Vector]) -> tuple[int, float]:
        """Which to measure next, and its predicted seconds. Doubt counts in its favour."""
        logs, spread = self.predict(descriptions)
        best = int(np.argmin(logs - 0.3 * spread))
        return best, math.exp(logs[best])
