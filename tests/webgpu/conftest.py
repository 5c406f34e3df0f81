import pytest

from support.webgpu import need_adapter


@pytest.fixture(autouse=True)
def adapter():
    need_adapter()
