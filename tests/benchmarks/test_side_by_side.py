"""The script behind `make bench`, on a suite of the user's own."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "side_by_side.py"
SUITE = """
import numpy as np
from workload import Workload, wrap


def doubling(hl, claimed):
    data, x, out = np.arange(64, dtype=np.int32), hl.Var("x"), hl.Func("out")
    out[x] = wrap(hl, data, "data")[x] * 2
    return Workload(
        output=out,
        shape=data.shape,
        dtype=np.int32,
        tune=lambda: out.vectorize(x, 8),
        numpy=lambda: data * claimed,
    )


WORKLOADS = {"wrong": lambda hl: doubling(hl, 3), "right": lambda hl: doubling(hl, 2)}
"""


def test_a_workload_with_another_answer_gets_no_time_and_the_rest_go_on(tmp_path):
    suite, report = tmp_path / "suite.py", tmp_path / "seconds.json"
    suite.write_text(SUITE)
    command = [sys.executable, SCRIPT, "--suite", suite, "--rounds", "1", "--json", report]
    done = subprocess.run(command, capture_output=True, text=True)
    wrong, right = done.stdout.splitlines()[2:4]
    assert wrong.startswith("| wrong | failed:") and "loopc against numpy" in wrong
    assert done.returncode == 1
    ((name, seconds),) = json.loads(report.read_text()).items()
    ratio = seconds["loopc"]["run"] / seconds["halide"]["run"]
    assert right.startswith(f"| {name} |") and right.split(" | ")[1].endswith(f"= {ratio:.2f}")
    assert f"run: geomean {ratio:.2f}, worst {ratio:.2f}" in done.stdout
