import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from looplab.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def looplab(tmp_path, monkeypatch):
    """Run the command as far as starting JupyterLab, and give the arguments that it would get."""
    monkeypatch.chdir(tmp_path)
    started = []
    monkeypatch.setattr(os, "execve", lambda program, command, env: started.extend(command))

    def run(*args):
        started.clear()
        return CliRunner().invoke(main, args, catch_exceptions=False), started

    return run


def test_the_bare_command_copies_what_is_missing_and_keeps_edits(looplab, tmp_path, monkeypatch):
    folder = tmp_path / "looplab-tutorials"
    _, command = looplab()
    assert command[1:4] == ["-m", "jupyterlab", f"--ServerApp.root_dir={folder}"]
    first, second, *rest = sorted(folder.glob("*.ipynb"))
    assert len(rest) == 10 and command[-1].endswith(first.name)
    first.write_text("mine")
    second.unlink()
    monkeypatch.chdir(folder)
    looplab()
    assert first.read_text() == "mine" and second.exists()
    assert not (folder / folder.name).exists()


def test_a_folder_can_be_chosen_and_options_go_to_jupyterlab(looplab, tmp_path):
    _, command = looplab("lab", "--folder", "my class", "--no-browser", "--port", "9000")
    assert command[-3:] == ["--no-browser", "--port", "9000"]
    blur = tmp_path / "my class" / "gallery" / "blur"
    shown, _ = looplab("show", f"{blur}/blur.py:build", str(blur / "4-best.sched"))
    assert "slides along y" in shown.stdout


def test_a_folder_that_cannot_be_made_is_explained(looplab, tmp_path):
    (tmp_path / "looplab-tutorials").write_text("a file")
    result, command = looplab()
    assert result.exit_code == 1 and "--folder" in result.stderr and not command


def test_the_wheel_has_every_file_and_works_away_from_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path / "site")
        shipped = {name for name in wheel.namelist() if ".dist-info" not in name}
    expected = {f"looplab/tutorials/{path.name}" for path in ROOT.glob("notebooks/*.ipynb")}
    for top in (ROOT / "backend", ROOT / "explorer"):
        files = (path for path in top.rglob("*") if path.is_file() and path.suffix != ".pyc")
        expected |= {path.relative_to(top).as_posix() for path in files}
    assert shipped == expected
    script = """if True:
        import pathlib, loopc
        from looplab import gallery
        from looplab.cli.lab import copy_tutorials
        copy_tutorials(pathlib.Path("copy"))
        blur = gallery.load("blur")
        print(loopc.__file__, blur.folder, blur.out.realize([4, 4, 3]).width())"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        check=True,
        capture_output=True,
        text=True,
    )
    assert done.stdout.count(str(tmp_path / "site")) == 2 and done.stdout.endswith(" 4\n")
    assert len(list(tmp_path.glob("copy/*.ipynb"))) == 12
