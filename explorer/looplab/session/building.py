"""Build a library in the worker, and write it without replacing anybody's files unasked."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from loopc import HalideError, _tooling
from looplab.session.core import Session
from looplab.session.jobs import Priority, SessionJob
from looplab.trials import tasks


@dataclass(frozen=True)
class Built:
    """Nothing has been written while there are `conflicts`: files that would be lost."""

    files: dict[Path, bytes]  # the header first
    conflicts: tuple[Path, ...] = ()


class Builder:
    """`job` is the latest build, and its result is a Built."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._expendable: dict[Path, bytes] = {}  # what earlier builds here left in each file
        self.job: SessionJob | None = None

    def start(self, folder: Path, name: str, embedded: Collection[str], *, shared: bool) -> None:
        """Every input that is not `embedded` is an argument, even if it is a Buffer."""
        session, algorithm = self._session, self._session.problem.snapshot.algorithm
        passed = algorithm.inputs.keys() - embedded
        arguments = (*sorted(passed), *sorted(algorithm.parameters))

        def work(job: SessionJob) -> Built:
            request = job.schedule, name, arguments, shared
            made = session.runner.call(tasks.build, *request, cancelled=job.stopped)
            built = Built({folder / file: data for file, data in made.items()})
            with session.lock:
                return built if job.stopped() else self._written(built, ())

        self.job = session.start("building", work, Priority.QUESTION)

    def overwrite(self) -> None:
        """Replace the files that the latest build named as conflicts."""
        if self.job is not None and (built := self.job.result) is not None:
            self.job.result = self._written(built, built.conflicts)

    def _written(self, built: Built, agreed: tuple[Path, ...]) -> Built:
        conflicts = tuple(path for path, data in built.files.items() if self._is_lost(path, data))
        if not set(conflicts) <= set(agreed):
            return replace(built, conflicts=conflicts)
        for path, data in built.files.items():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", None) or error
                raise HalideError(f"Cannot make the folder {path.parent}: {reason}.") from None
            _tooling.write_file(path, data)
            self._expendable[path] = data
        return replace(built, conflicts=())

    def _is_lost(self, path: Path, new: bytes) -> bool:
        if not os.path.isfile(path):
            return os.path.lexists(path)
        try:
            return path.read_bytes() not in (new, self._expendable.get(path))
        except OSError:
            return True
