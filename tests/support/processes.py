"""Run a few lines in a new interpreter."""

import os
import subprocess
import sys
import textwrap


def start_python(source, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def printed_by(process):
    """What it prints, once it has ended well."""
    try:
        output, _ = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0
    return output.strip()


def run_python(source, *arguments, **environment):
    return printed_by(start_python(source, *arguments, **environment))
