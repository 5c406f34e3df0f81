"""What loopc makes of other systems' accounts of their CPUs."""

import ctypes
import subprocess

import pytest

import loopc as hl
from loopc.ir import host, target

CACHES = "sys/devices/system/cpu/cpu0/cache"


def linux(root, machine, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return host.describe("linux", machine, root)


def arm_core(number, part):
    return f"processor\t: {number}\nCPU implementer\t: 0x41\nCPU part\t: {part}\n"


def test_cache_sizes_are_read_or_else_assumed(tmp_path):
    caches = {"index0": "1 Data 48K", "index1": "1 Instruction 64K", "index2": "2"}
    files = {
        f"{CACHES}/{cache}/{name}": text
        for cache, fields in caches.items()
        for name, text in zip(("level", "type", "size"), fields.split(), strict=False)
    }
    assert linux(tmp_path, "x86_64", files).caches == ((48 << 10, 8), *host.USUAL_CACHES[1:])


@pytest.mark.parametrize(
    ("machine", "paragraphs", "model"),
    [
        ("x86_64", ["vendor_id\t: X\nmodel name\t: Xeon @ 2.60GHz\n"] * 2, "Xeon @ 2.60GHz"),
        ("aarch64", [arm_core(0, "0xd0c"), arm_core(1, "0xd0c")], "ARM 0x41:0xd0c"),
        ("aarch64", [arm_core(0, "0xd0b"), arm_core(1, "0xd05")], "ARM 0x41:0xd05 + 0x41:0xd0b"),
        ("aarch64", [], "aarch64"),
    ],
)
def test_unlike_cpus_have_unlike_names(tmp_path, machine, paragraphs, model):
    assert linux(tmp_path, machine, {"proc/cpuinfo": "\n".join(paragraphs)}).model == model


SYSCTL = """
#include <cstring>
extern "C" int sysctlbyname(const char *name, void *old, size_t *size, void *, size_t new_size) {
    auto give = [&](const char *known, const auto &value) {
        if (strcmp(name, known) || new_size || *size < sizeof value) return false;
        memcpy(old, &value, *size = sizeof value);
        return true;
    };
    bool known = give("machdep.cpu.brand_string", "Apple M4 Pro") || (LEVELS && (
        give("hw.perflevel0.l1dcachesize", 128 << 10) ||
        give("hw.perflevel0.l2cachesize", 16ll << 20) || give("hw.perflevel0.cpusperl2", 4)));
    return known ? 0 : -1;
}
"""


M4 = (128 << 10, 8), (4 << 20, 8), (16 << 20, 16)


@pytest.mark.parametrize(("levels", "caches"), [(1, M4), (0, host.USUAL_CACHES)])
def test_a_mac_is_asked_through_sysctl(program, tmp_path, monkeypatch, levels, caches):
    path = tmp_path / "libSystem.so"
    command = [program("g++"), "-shared", "-fPIC", f"-DLEVELS={levels}", "-o", path, "-xc++", "-"]
    subprocess.run(command, input=SYSCTL, text=True, check=True)
    library = ctypes.CDLL(path)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    mac = host.describe("darwin", "arm64", tmp_path)
    assert (mac.model, mac.caches) == ("Apple M4 Pro", caches)
    assert (mac.os, mac.arch) == (hl.TargetOS.OSX, hl.TargetArch.ARM)


def test_code_for_zen_4_is_refused_on_the_first_avx512_that_has_its_named_features(monkeypatch):
    names = "sse41 avx avx2 fma f16c avx512 avx512_skylake avx512_cannonlake"
    features = frozenset(map(hl.TargetFeature, names.split()))
    here = host.host()._replace(os=hl.TargetOS.Linux, arch=hl.TargetArch.X86, features=features)
    zen = hl.Target("x86-64-linux-tune_znver4-avx512_cannonlake")
    monkeypatch.setattr(target, "host", lambda: here._replace(ice_lake=False))
    assert zen._missing_here() == ["avx512_zen4"]
    assert hl.Target("x86-64-linux-avx512_cannonlake")._missing_here() == []
    monkeypatch.setattr(target, "host", lambda: here._replace(ice_lake=True))
    assert zen._missing_here() == []
