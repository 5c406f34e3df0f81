import os
import random
import shutil

import pytest
from hypothesis import settings

from support import machines

machines.disguise()  # before anything imports loopc

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

DEBIAN_PACKAGES = {
    "mlir-opt-22": "mlir-22-tools",
    "mlir-translate-22": "mlir-22-tools",
    "qemu-aarch64": "qemu-user",
    "qemu-x86_64": "qemu-user",
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
}


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep the code cache and trial histories of the tests away from the user's."""
    with pytest.MonkeyPatch.context() as patch:
        for kind in ("CACHE", "DATA", "STATE"):
            patch.setenv(f"XDG_{kind}_HOME", str(tmp_path_factory.mktemp(kind.lower())))
        # No test relies on a time, so pytest's workers need not wait for each other.
        patch.setenv("LOOPC_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        yield


@pytest.fixture(scope="session")
def program():
    """Find a system program, or skip the test with a hint."""

    def find(name):
        if path := shutil.which(name):
            return path
        pytest.skip(f"needs {name}: apt-get install {DEBIAN_PACKAGES.get(name, name)}")

    return find


def pytest_configure():
    if fault := machines.objection():
        raise pytest.UsageError(fault)


def pytest_report_header():
    names = ("TEST_MACHINE", "TEST_SHUFFLE")
    return [f"{name}={os.environ[name]}" for name in names if os.environ.get(name)]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Shuffle the files, and the tests within each, so that a file's fixtures are made once."""
    if seed := os.environ.get("TEST_SHUFFLE"):

        def place(name):
            return random.Random(f"{seed} {name}").random()

        items.sort(key=lambda item: (place(item.nodeid.partition("::")[0]), place(item.nodeid)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"a skipped test fails CI: {report.longrepr}"
    return report
