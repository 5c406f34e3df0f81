import re
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def test_there_are_twelve_and_each_leads_to_the_next():
    assert len(NOTEBOOKS) == 12
    for path, following in pairwise(NOTEBOOKS):
        assert f"]({following.name})" in nbformat.read(path, 4).cells[-1].source


@each_notebook
def test_nothing_is_saved_from_a_run(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@each_notebook
def test_the_challenge_fails_at_its_start_and_passes_with_its_solution(path, tmp_path):
    notebook = nbformat.read(path, 4)
    (help_,) = [cell.source for cell in notebook.cells if cell.id == "solution"]
    assert "Hint 1" in help_
    checks = [
        "assert not challenge.passed()\n"
        "assert challenge.explorer.wait().status in ('ok', 'untimed')",
        re.search(r"```python\n(.*?)```", help_, re.DOTALL)[1],
        "assert challenge.passed()\nassert explorer.wait().status in ('ok', 'untimed')\nchallenge",
    ]
    notebook.cells += map(nbformat.v4.new_code_cell, checks)
    resources = {"metadata": {"path": tmp_path}}
    NotebookClient(notebook, timeout=120, store_widget_state=False, resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert "Solved" in notebook.cells[-1].outputs[0].data["text/html"]
    assert not list(tmp_path.iterdir())
