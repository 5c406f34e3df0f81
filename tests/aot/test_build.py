"""The files that are written, and what is refused before any is."""

import re
import struct

import numpy as np
import pytest
from click.testing import CliRunner

import loopc as hl
from loopc.aot.templates import template
from looplab.cli import main
from support.libraries import pixels, run, shade

x = hl.Var("x")


def plan(**options):
    return hl.lower(shade()[0], [13, 7], inputs={"src": pixels(14, 8)}, **options)


def parameters(header, name):
    return re.findall(r"(\w+)[,)]", re.search(rf"int {name}(\([^)]*\))", header.read_text())[1])


def test_the_static_form_needs_no_tool_and_its_header_states_the_layouts(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(hl.HalideError, match="needs a linker, but 'cc' cannot be run"):
        plan().build(tmp_path / "new", "shade", shared=True)
    assert not (tmp_path / "new").exists()
    header, archive = plan().build(tmp_path / "new", "shade", arguments=["gain", "weights", "src"])
    assert (header.name, archive.name) == ("shade.h", "shade.a")
    assert parameters(header, "shade") == [
        "gain_value",
        "weights_buffer",
        "src_buffer",
        "shade_buffer",
    ]
    assert " * gain: int32, at least 0, at most 100\n" in header.read_text()
    assert " *   dim[1]: min 0, extent 8, stride 14\n * shade: int32 output\n" in header.read_text()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"name": "my-blur"}, "cannot name a C function"),
        ({"name": "../shade"}, "cannot name a C function"),
        ({"name": "class"}, "C or C.. already uses"),
        ({"name": "malloc"}, "runtime already uses"),
        ({"name": "json", "shared": True}, "Python already uses"),
        ({"name": "zip", "shared": True}, "Python already uses"),
        ({"arguments": ["src"]}, "uses gain. List it"),
        ({"arguments": ["src", "gain", "src"]}, "Two of the arguments are called src"),
        ({"arguments": ["source"]}, "no input or Param named 'source'. It has: "),
        ({"arguments": "src"}, "arguments is a list"),
        ({"arguments": [hl.Func("f")]}, "Leave the outputs out"),
        ({"targets": "host"}, "targets is a list"),
        ({"targets": ["host-cuda"]}, "runs on the CPU"),
        ({"targets": ["x86-64-linux-avx2", "arm-64-linux"]}, "only among x86"),
        ({"targets": ["x86-64-sse41", "x86-64-avx2"]}, "most demanding target first"),
        ({"targets": ["x86-64-avx2-user_context", "x86-64"]}, "user_context to all"),
        ({"targets": ["host-no_runtime"], "shared": True}, "no_runtime leaves out"),
    ],
)
def test_a_refusal_gives_the_cause_and_writes_nothing(tmp_path, options, said):
    with pytest.raises(hl.HalideError, match=said):
        plan().build(tmp_path, **{"name": "shade"} | options)
    assert not list(tmp_path.iterdir())


def test_a_module_replaces_an_earlier_one_but_not_the_users_source(tmp_path):
    (tmp_path / "mine.py").write_text("out = 1")
    with pytest.raises(
        hl.HalideError, match=r"would replace .*mine\.py, which loopc did not write"
    ):
        plan().build(tmp_path, "mine", shared=True)
    (tmp_path / "built.py").write_text(template("module.py"))
    plan().build(tmp_path, "built", shared=True)
    assert (tmp_path / "mine.py").read_text() == "out = 1"
    assert "def built(src, gain, shade=None, *, sizes=None):" in (tmp_path / "built.py").read_text()


def test_unnamed_arguments_are_told_apart_and_buffers_that_are_not_listed_are_embedded(tmp_path):
    first, second = hl.ImageParam(hl.Int(8), 1), hl.ImageParam(hl.Float(32), 1)
    tables, out = [hl.Buffer(np.zeros(9, dtype)) for dtype in ("u1", "u2")], hl.Func("two ins")
    out[x] = first[x] + second[x] + tables[0][x % 9] + tables[1][x % 9]
    hl.Pipeline(out).compile_to_header(tmp_path / "f.h", [second, tables[1], first])
    text = (tmp_path / "f.h").read_text()
    assert re.findall(r": (\w+) input", text) == ["float32", "uint16", "int8"]
    assert len(parameters(tmp_path / "f.h", "two_ins")) == 4


@pytest.mark.parametrize(("arch", "cpu"), [("arm", 0x0100000C), ("x86", 0x01000007)])
def test_a_macos_archive_indexes_an_aligned_mach_o_object(tmp_path, arch, cpu):
    data = plan(target=f"{arch}-64-osx").build(tmp_path, "shade")[1].read_bytes()
    assert data[:13] == b"!<arch>\n#1/20" and data[68:84] == b"__.SYMDEF SORTED"
    (size,) = struct.unpack_from("<I", data, 88)
    entries = list(struct.iter_unpack("<2I", data[92 : 92 + size]))
    names = [data[96 + size + at :].partition(b"\0")[0] for at, _ in entries]
    assert names == sorted(names) and {b"_shade", b"_shade_argv", b"_halide_error"} <= set(names)
    (member,) = {member for _, member in entries}
    start = member + 60 + int(data[member + 3 : member + 16])
    assert start % 8 == 0 and struct.unpack_from("<2I", data, start) == (0xFEEDFACF, cpu)
    assert member + 60 + int(data[member + 48 : member + 58]) == len(data)
    assert all(name + b"\0" in data[start:] for name in names)


def test_assembly_objects_and_llvm_ir_are_of_the_same_function(tmp_path, program, monkeypatch):
    out = hl.Func("ramp")
    out[x] = x * 3
    monkeypatch.setenv("HL_TARGET", "arm-64-osx")
    out.compile_to_llvm_assembly(tmp_path / "ramp.ll", [], "named")
    text = (tmp_path / "ramp.ll").read_text()
    assert 'triple = "arm64-apple' in text and "define i32 @named(ptr" in text
    target = hl.Target("arm-64-linux")
    out.compile_to_object(str(tmp_path / "ramp.o"), [], target)
    out.compile_to_assembly(str(tmp_path / "ramp.s"), [], target=target)
    assert " T ramp\n" in run(program("aarch64-linux-gnu-nm"), "ramp.o", cwd=tmp_path).stdout
    assert "\nramp:\n" in (tmp_path / "ramp.s").read_text()


def test_the_command_builds_for_any_size_unless_told_otherwise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shading.py").write_text("from support.libraries import shade\nout = shade()[0]\n")
    (tmp_path / "plain.sched").write_text("shade.vectorize(x, 8)\n")
    command = ["build", "shading.py:out", "plain.sched", "--sizes", "64x32", "-o", "lib"]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.stdout.split() == ["lib/shade.h", "lib/shade.a"]
    assert re.search(r"extent 1 to \d+, stride 1\n", (tmp_path / "lib/shade.h").read_text())

    command += ["--name", "fixed", "--fixed-size", "--arguments", "gain, src", "--benchmark"]
    command += ["--target", "x86-64-linux-avx2", "--fallback", "x86-64-linux-sse41"]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.stdout.split()[2:] == ["lib/fixed_benchmark.c", "lib/fixed_benchmark.data"]
    header = tmp_path / "lib/fixed.h"
    assert parameters(header, "fixed") == ["gain_value", "src_buffer", "shade_buffer"]
    assert "or else x86-64-linux-sse41" in header.read_text() and "extent 64" in header.read_text()
