"""The Build panel."""

import runpy

import numpy as np

from looplab import History, explore
from support.controls import Controls
from support.exploring import FAST, SIZES, blur, blurred, image


def written(ui):
    ui.press("Write library")
    assert ui.session.wait_idle(120)
    return ui.words("ll-tab")


def test_build_writes_a_library_for_any_size_and_asks_before_it_replaces_a_file(tmp_path):
    (module := tmp_path / "out.py").write_text("# the user's own")
    with explore(blur(), SIZES, FAST, history=History()) as explorer:
        ui = Controls(explorer)
        ui.press("Build")
        ui.use(*ui.find("Folder"), str(tmp_path))
        ui.use(*ui.find("with a shared library and a Python module"), "on")
        assert f"Nothing was written, since that would replace:{module}" in written(ui)
        assert [*tmp_path.iterdir()] == [module] and "own" in module.read_text()
        ui.press("Replace")
        said = ui.words("ll-tab")
        assert f"Wrote 4 files in {tmp_path}" in said and "int out(" in said
        data = image(7, 3)  # the Buffer is an argument, not the picture that was explored
        result = runpy.run_path(str(module))["out"](data, sizes=[7, 3])
        assert np.array_equal(result, blurred(data))

        ui.write("out.vectorize(x, 8)")
        assert "built from an earlier schedule" in ui.words("ll-tab")
        ui.use(*ui.find("with a shared library and a Python module"), "")
        ui.use(*ui.find("embed src as constant data"), "on")
        assert "Wrote 2 files" in written(ui)  # its own files need no asking
        assert "src_buffer" not in (tmp_path / "out.h").read_text()
        ui.use(*ui.find("Function"), "<b>")
        assert "Not built" in written(ui) and not ui.select("b", "ll-tab")
