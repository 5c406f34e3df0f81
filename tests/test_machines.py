"""The suite's own means of running as another machine would."""

import os
import subprocess
import sys
from pathlib import Path

from support.processes import run_python

TESTS = Path(__file__).parent
DESCRIBE = """
import loopc as hl
from loopc.cost.machine import machine_of
from loopc.runtime.resources import checked_cores

for name in ("host", "x86-64-linux-avx2"):
    found = machine_of(hl.Target(name), checked_cores(None, hl.Target(name)))
    print(found.cores, found.vector_bytes, found.l2 >> 10)
"""


def test_a_new_process_is_disguised_and_only_the_host_target_has_its_caches():
    path = os.pathsep.join([str(TESTS), *sys.path])
    printed = run_python(DESCRIBE, TEST_MACHINE="haswell", PYTHONPATH=path)
    assert printed.splitlines() == ["6 32 256", "6 32 512"]


def test_a_seed_gives_one_order(monkeypatch):
    def order(seed):
        monkeypatch.setenv("TEST_SHUFFLE", seed)
        command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "ir/test_target.py"]
        lines = subprocess.check_output(command, cwd=TESTS, text=True).splitlines()
        return [line for line in lines if "::" in line]

    first, again, other = order("1"), order("1"), order("2")
    assert first == again != other
    assert sorted(first) == sorted(other)
