import pickle

import halide
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loopc as hl
from loopc.ir.target import Gpu
from support.processes import run_python

NAMES = [
    "x86-64-linux",
    "x86-64-linux-sse41",
    "x86-64-linux-avx-sse41",
    "x86-64-osx-avx2",
    "x86-64-linux-avx512_skylake",
    "arm-64-linux",
    "arm-64-osx",
    "x86-64-linux-cuda-cuda_capability_80",
]


@pytest.mark.parametrize("name", NAMES)
def test_queries_answer_as_halides_do(name):
    def answers(module):
        target = module.Target(name)
        types = [module.UInt(8), module.Int(16), module.Float(32), module.Float(64)]
        return (
            target.to_string(),
            (target.arch.name, target.os.name, target.bits),
            [target.natural_vector_size(t) for t in types],
            target.has_gpu_feature(),
            target.has_feature(module.TargetFeature.AVX2),
        )

    assert answers(hl) == answers(halide)


def test_the_host_has_the_vectors_that_halide_finds():
    source = "import loopc as hl; print(hl.get_host_target().natural_vector_size(hl.Float(32)))"
    ours = int(run_python(source, TEST_MACHINE=""))
    assert ours == halide.get_host_target().natural_vector_size(halide.Float(32))
    assert hl.host_supports_target_device("host")


@given(
    st.sampled_from([*NAMES, "host", "amdgpu-gfx90a"]), st.sets(st.sampled_from(hl.TargetFeature))
)
def test_a_target_survives_text_and_pickle(name, features):
    target = hl.Target(name)
    target.set_features(features)
    assert hl.Target(str(target)) == pickle.loads(pickle.dumps(target)) == target


def test_with_feature_leaves_the_original_alone():
    plain = hl.Target("x86-64-linux")
    wide = plain.with_feature(hl.TargetFeature.AVX2)
    assert (plain.machine.vector_bytes, plain.machine.fma) == (16, False)
    assert (wide.machine.vector_bytes, wide.machine.fma) == (32, True)
    assert wide.without_feature(hl.TargetFeature.AVX2) == plain


def test_a_gpu_target_names_its_chip_and_keeps_its_options():
    assert hl.Target("host").gpu is None
    assert hl.Target("host-cuda-cuda_capability_86").gpu == Gpu("nvidia", "sm_86")
    amd = hl.Target("amdgpu-gfx90a", options={"amdgpu-schedule-metric-bias": 0})
    assert amd.gpu == Gpu("amd", "gfx90a")
    assert amd.options == {"amdgpu-schedule-metric-bias": 0}
    assert amd != hl.Target("amdgpu-gfx90a")


@pytest.mark.parametrize("name", ["x86-64-linux-avx3", "amdgpu", "amdgpu-mi250", "avx2-host", "-"])
def test_a_bad_name_is_refused_with_examples(name):
    assert not hl.Target.validate_target_string(name)
    with pytest.raises(hl.HalideError, match="amdgpu-gfx90a"):
        hl.Target(name)


@pytest.mark.parametrize("name", ["x86-32-linux", "wasm-32-wasmrt", "host-opencl"])
def test_a_target_with_no_code_generator_parses_but_does_not_compile(name):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    with pytest.raises(hl.HalideError, match="cannot generate code"):
        f.realize([4], hl.Target(name))


def test_strict_float_rounds_a_product_before_it_is_added():
    value, f = hl.Param(hl.Float(32), "value", 1 + 2**-12), hl.Func("f")
    f[()] = value * value - 1  # exactly, 2**-11 + 2**-24
    assert f.realize([], "host-strict_float")[()] == 2**-11


def test_a_target_keeps_another_machines_caches_and_cores():
    target = hl.Target("arm-64-linux", caches=[64 << 10, (1 << 20, 16)], cores=64)
    assert (target.caches, target.cores) == (((64 << 10, 8), (1 << 20, 16)), 64)
    assert eval(repr(target), {"Target": hl.Target}) == hl.Target(target) == target
    assert target != hl.Target("arm-64-linux") and str(target) == "arm-64-linux"
    assert target.with_feature(hl.TargetFeature.ARMDotProd).cores == 64


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"caches": 32768}, "lists one to three levels"),
        ({"caches": ["32K"]}, "its bytes or"),
        ({"caches": [32, 512]}, "Give its size in bytes"),
        ({"caches": [1 << 20, 1 << 15]}, "smallest to the largest"),
        ({"cores": 0}, "from 1 to"),
    ],
)
def test_a_machine_that_cannot_be_is_refused(given, words):
    with pytest.raises(hl.HalideError, match=words):
        hl.Target("host", **given)
