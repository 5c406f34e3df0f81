"""The memory that JupyterLab, a kernel and its workers hold once a tutorial has run to its end."""

import shutil
import sys
import tempfile
from pathlib import Path

import click
import psutil
from playwright.sync_api import expect

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from support.lab import start_lab  # noqa: E402


def held_by(notebook):
    """Proportional set size in bytes, which counts a shared page once."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(notebook, folder)
        with start_lab(shutil.which("chromium"), Path(folder)) as lab:
            lab.open(notebook.name)
            lab.command("notebook:run-all-cells")
            for status in lab.page.locator(".ll-status").all():
                expect(status).not_to_have_attribute("data-state", "busy")
            server = psutil.Process(lab.python("import os", "os.getppid()"))
            family = [server, *server.children(recursive=True)]
            return sum(process.memory_full_info().pss for process in family)


@click.command(help=__doc__)
@click.argument("notebooks", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(notebooks):
    for notebook in notebooks or sorted((ROOT / "notebooks").glob("*.ipynb")):
        click.echo(f"{notebook.name}: {held_by(notebook) / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
