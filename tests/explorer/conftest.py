import pytest

from looplab import History, explore
from support.exploring import SIZES, blur


@pytest.fixture(scope="module", autouse=True)
def private_timing_lock(tmp_path_factory):
    """These tests stop and kill workers as they time, and must not hold up other tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOPC_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        yield


@pytest.fixture
def explorer():
    with explore(blur(), SIZES, history=History()) as opened:
        assert opened.wait(60).status == "ok"
        yield opened
