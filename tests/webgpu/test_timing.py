"""What a time takes in, and what is said beside it. The clocks here are made up."""

from collections import Counter

import pytest

import loopc as hl
from loopc.ir.adapter import TIMESTAMPS, adapter
from loopc.runtime.gpu import queue, webgpu
from support.gpu_pipelines import TILED, blur
from support.webgpu import on_device, pretend


@pytest.fixture
def calls(monkeypatch):
    """Each pass takes the device a second, and each thing that the host does a millisecond."""
    counts, ticks = Counter(), iter(range(10**9))

    def counted(name):
        real = getattr(queue.Queue, name)
        monkeypatch.setattr(queue.Queue, name, lambda *args: counts.update([name]) or real(*args))

    for name in ("allocate", "upload", "download"):
        counted(name)
    monkeypatch.setattr(queue.Queue, "_stamped_seconds", lambda self: 1.0)
    monkeypatch.setattr(queue, "perf_counter", lambda: next(ticks) / 1000)
    return counts


def test_buffers_stay_on_the_device_and_only_launches_count(calls):
    timing = on_device(*blur()[:3]).benchmark(seconds=3)
    assert timing.median == 1 and len(timing.samples) > 1
    assert calls == {"allocate": 2, "upload": 1}


def test_a_stage_on_the_host_counts_with_its_copy(calls):
    timing = on_device(*blur()[:2], f"{TILED}\nrows.compute_root()").benchmark(seconds=0)
    assert timing.median == pytest.approx(1.002)


def test_timestamps_are_in_the_adapters_unit(monkeypatch):
    """An Intel GPU's tick is some 50 ns. At a second a tick, any kernel takes minutes."""
    kernel = on_device(*blur()[:3])
    assert 0 < webgpu.tick_seconds() < 1e-6 and 0 < kernel.benchmark(seconds=0).median < 100
    monkeypatch.setattr(webgpu, "tick_seconds", lambda: 1000.0)
    assert kernel.benchmark(seconds=0).median >= 1000


def test_a_software_adapters_time_says_so(monkeypatch):
    kernel = on_device(*blur()[:3])
    pretend(monkeypatch, is_software=True)
    assert "no GPU's time" in str(kernel.benchmark(seconds=0))
    assert "no GPU's time" in hl.compare(kernel, kernel, seconds=0).b.note
    pretend(monkeypatch, is_software=False)
    assert kernel.benchmark(seconds=0).note == ""


def test_with_no_timestamps_the_hosts_wait_is_given_and_named(monkeypatch):
    pretend(monkeypatch, is_software=False, features=adapter().features - {TIMESTAMPS})
    timing = on_device(*blur()[:3]).benchmark(seconds=0)
    assert timing.median > 0 and "gave no timestamps" in timing.note
