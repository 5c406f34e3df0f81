"""Link a shared library. It is the one thing here that needs a tool of the system's."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from loopc.aot.library import Library
from loopc.ir.errors import HalideError
from loopc.ir.target import TargetOS


def shared_name(library: Library) -> str:
    """With "lib" in front, or Python would import it instead of the module."""
    return f"lib{library.name}.{'dylib' if library.targets[0].os is TargetOS.OSX else 'so'}"


def link_shared(library: Library, object_code: bytes) -> bytes:
    name, target = shared_name(library), library.targets[0]
    if target.os is TargetOS.OSX:
        arch = target.machine.triple.partition("-")[0]
        flags = ["-dynamiclib", "-arch", arch, "-install_name", f"@rpath/{name}"]
    else:  # the pool's threads never end, so their code must never be unloaded
        flags = ["-shared", f"-Wl,-soname,{name}", "-Wl,-z,nodelete", "-lpthread", "-lm"]
    linker = os.environ.get("CC", "").strip() or "cc"
    advice = (
        f"Set CC to a C compiler that links for {target.machine.triple}, or build without "
        "`shared`: the static library needs none."
    )
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, f"{library.name}.o"), Path(folder, name)
        source.write_bytes(object_code)
        try:
            command = [*shlex.split(linker), str(source), "-o", str(result), *flags]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise HalideError(
                f"A shared library needs a linker, but {linker!r} cannot be run: {reason}. {advice}"
            ) from None
        if done.returncode or not result.exists():
            said = "\n".join(done.stderr.strip().splitlines()[-5:])
            raise HalideError(f"{linker!r} could not link {name}. {advice}\n{said}".rstrip())
        return result.read_bytes()
