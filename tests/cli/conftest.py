import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from looplab.cli import main

SOURCE = """
import {module} as hl
x, y = hl.vars("x y")
rows, out = hl.funcs("rows out")
image, gain = hl.ImageParam(hl.UInt(8), 2, "image"), hl.Param(hl.Int(32), "gain", 1)
rows[x, y] = hl.i32(image[x, y]) + image[x + 1, y]
out[x, y] = (rows[x, y] + rows[x, y + 1]) * gain
print("built")
def build():
    return out
"""
FILES = {
    "blur.py": SOURCE.format(module="loopc"),
    "in_halide.py": SOURCE.format(module="halide"),
    "broken.py": "import loopc\n\nloopc.Func('f').realize([1])\n",
    "syntax.py": "\nout = (",
    "root.sched": "rows.compute_root()\n",
    "=fast.sched": "\ufeffout.vectorize(x, 8)\r\n",
    "typo.sched": "out.vectorise(x, 8)\n",
    "illegal.sched": "rows.compute_at(out, z)\n",
    "bad.npy": "not an array",
}


@pytest.fixture
def looplab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        Path(name).write_text(text, encoding="utf-8")
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)
