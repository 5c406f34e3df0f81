"""Make loopc take this machine for the one that TEST_MACHINE names, in this process and below.

All that loopc knows of a machine comes from `host()` and `default_cores()`. Each is replaced as its
module is imported, so that a process which never imports loopc is left as it is.
"""

import functools
import importlib.machinery
import os
import sys
from pathlib import Path
from typing import NamedTuple

AVX2 = "sse41 avx avx2 fma f16c"
AVX512 = f"{AVX2} avx512 avx512_skylake avx512_cannonlake"


class Preset(NamedTuple):
    cores: int
    kib: tuple[int, int]  # of the first two caches
    features: str | None = None  # None keeps this machine's, and its tuning
    tune: str = "tune_generic"


PRESETS = {
    "zen3": Preset(4, (32, 512), AVX2, "tune_znver3"),
    "zen5": Preset(2, (48, 1024), AVX512, "tune_znver5"),
    "haswell": Preset(6, (32, 256), AVX2),
    "one-core": Preset(1, (32, 256)),
    "many-cores": Preset(48, (64, 2048)),
}


def chosen():
    return os.environ.get("TEST_MACHINE", "")


def _replace_host(module):
    real, preset = module.host, PRESETS[chosen()]
    caches = (*(module.Cache(n << 10) for n in preset.kib), module.USUAL_CACHES[2])
    changes = {"model": f"Simulated {chosen()}", "caches": caches}
    if preset.features is not None:
        changes["features"] = frozenset(map(module.TargetFeature, preset.features.split()))
        changes["tune"] = module.TargetProcessorTune(preset.tune)
    module.host = functools.cache(lambda: real()._replace(**changes))
    module.host.real = real


def _replace_cores(module):
    cores = PRESETS[chosen()].cores
    module.default_cores = lambda: cores


_CHANGES = {"loopc.ir.host": _replace_host, "loopc.runtime.resources": _replace_cores}


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        _CHANGES[module.__name__](module)


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in _CHANGES:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        spec.loader = _Loader(name, spec.origin)
        return spec


def disguise():
    if chosen() in PRESETS and _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
        paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))  # for sitecustomize.py


def objection():
    """Why the tests cannot run here as the chosen machine. Its code really runs."""
    if not chosen():
        return None
    if chosen() not in PRESETS:
        return f"There is no machine called {chosen()}. Choose from {', '.join(PRESETS)}."
    from loopc.ir.host import host

    if lacking := sorted(feature.value for feature in host().features - host.real().features):
        return f"This machine cannot run code for {chosen()}: it lacks {', '.join(lacking)}."
    return None
