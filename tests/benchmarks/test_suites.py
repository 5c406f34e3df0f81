import runpy
from pathlib import Path

import numpy as np
import pytest

import loopc as hl

FOLDER = Path(__file__).parents[2] / "benchmarks"
WORKLOADS = {
    name: build
    for suite in ("classic.py", "awkward.py")
    for name, build in runpy.run_path(str(FOLDER / suite))["WORKLOADS"].items()
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_tuned_workload_gives_numpys_answer(name):
    workload = WORKLOADS[name](hl)
    workload.tune()
    if workload.edit:
        workload.edit()
    result, expected = np.asarray(workload.output.realize(workload.shape[::-1])), workload.numpy()
    assert result.dtype == workload.dtype
    assert np.abs(result - expected.astype(float)).max() <= workload.tolerance * abs(expected).max()
