"""Trials in the order that they were made, in memory or in a file that notebooks can share."""

import atexit
import contextlib
import os
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, overload

from loopc import HalideError
from looplab.trials import store
from looplab.trials.best import fastest
from looplab.trials.trial import Trial, TrialContext

_WAIT = 1.0  # seconds for a locked file, after which it is tried in the background
_RETRY = 0.25
_COLUMNS = (
    *("number", "name", "starred", "created", "origin", "status", "median", "low", "high"),
    *("error", "message", "schedule", "algorithm", "sizes", "parameters", "target", "cores"),
    *("machine", "backend", "any_size", "cases"),
)


class _Mark(NamedTuple):
    trial: Trial
    name: str | None
    starred: bool | None

    def applied(self, trial: Trial) -> Trial:
        name = trial.name if self.name is None else self.name
        starred = trial.starred if self.starred is None else self.starred
        return replace(trial, name=name, starred=starred)


def _index(trials: list[Trial], trial: Trial) -> int:
    """A trial's index. Its number is only a hint, as others may write before it is written."""
    indices = range(len(trials))
    for i in chain(indices[trial.number - 1 : trial.number], reversed(indices)):
        if (trials[i].created, trials[i].text) == (trial.created, trial.text):
            return i
    raise HalideError("That trial is not in this history.")


class History(Sequence[Trial]):
    """A sequence of trials. With a `path`, it is all that any process has stored in that file."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise HalideError(f"A history is the path of a file, not {path!r}.")
        self.path = None if path is None else Path(path).expanduser().resolve()
        #: Why the file is not being written to, if it failed or was locked after it was opened.
        self.trouble = ""
        self._file = self.path
        self._stored: list[Trial] = []  # as the file had them at `_revision`
        self._revision = 0
        self._unwritten: list[Trial] = []  # these and `_marks` wait for a locked file
        self._marks: list[_Mark] = []
        self._locked = self._retrying = False
        self._lock = threading.RLock()
        if self._file is not None:
            store.check(self._file, store.OPENING_WAIT)
            self._read(self._file, store.OPENING_WAIT)

    @overload
    def __getitem__(self, index: int) -> Trial: ...
    @overload
    def __getitem__(self, index: slice) -> list[Trial]: ...
    def __getitem__(self, index: int | slice) -> Trial | list[Trial]:
        return self._current()[index]

    def __len__(self) -> int:
        return len(self._current())

    def __iter__(self) -> Iterator[Trial]:
        return iter(self._current())

    def __reversed__(self) -> Iterator[Trial]:
        return reversed(self._current())

    def __repr__(self) -> str:
        return f"<History of {len(self)} trials{f' in {self.path}' if self.path else ''}>"

    @property
    def best(self) -> Trial | None:
        """The fastest trial in the context of the latest one. After a search, its winner."""
        return fastest(self.within(trials[-1].context)) if (trials := self._current()) else None

    def within(self, context: TrialContext) -> list[Trial]:
        """The trials whose times can be compared with those of `context`."""
        return [trial for trial in self if trial.context == context]

    def add(self, trial: Trial) -> Trial:
        """Keep a trial, and return it with its number."""
        with self._lock:
            trials = self._enqueue(self._unwritten, trial)
            return trials[_index(trials, replace(trial, number=0))]

    def mark(self, trial: Trial, *, name: str | None = None, starred: bool | None = None) -> Trial:
        """Name or star one of these trials, and return it as it is now."""
        with self._lock:
            _index(self._current(), trial)
            trials = self._enqueue(self._marks, _Mark(trial, name, starred))
            return trials[_index(trials, trial)]

    def to_frame(self, *, features: bool = False) -> Any:
        """A pandas DataFrame with a row for each trial. Times are in seconds.

        With `features`, it also has a column such as "rows.vector_size" for each.
        """
        import pandas

        trials = self._current()
        frame = pandas.DataFrame(map(_cells, trials), columns=_COLUMNS)
        if features:
            frame = frame.join(pandas.json_normalize([trial.feature_values for trial in trials]))
        return frame

    def to_csv(self, path: str | os.PathLike[str] | None = None, *, features: bool = False) -> Any:
        """Write `to_frame` as CSV, or return the text if there is no `path`."""
        frame = self.to_frame(features=features)
        for column in ("name", "origin", "message", "schedule", "cases"):
            frame[column] = frame[column].map(escape_formula)
        try:
            return frame.to_csv(path, index=False)
        except OSError as error:
            raise HalideError(f"Cannot write {path}: {error.strerror or error}.") from None

    def _enqueue(self, queue: list[Any], change: Trial | _Mark) -> list[Trial]:
        queue.append(change)
        try:
            return self._current()
        except (TypeError, ValueError):  # SQLite cannot hold it, so it must not block the rest
            queue.pop()
            raise

    def _current(self) -> list[Trial]:
        """All trials, written or waiting. The list is never mutated, so it can be used unlocked."""
        with self._lock:
            if self._file is not None:
                try:
                    self._synchronise(self._file, 0.0 if self._locked else _WAIT)
                    self._locked, self.trouble = False, ""
                except store.Busy:
                    self._retry_later()
                except HalideError as error:
                    self._give_up(error)
            trials = self._stored
            if self._unwritten or self._marks:
                numbered = enumerate(self._unwritten, len(trials) + 1)
                trials = [*trials, *(replace(trial, number=number) for number, trial in numbered)]
                for mark in self._marks:
                    i = _index(trials, mark.trial)
                    trials[i] = mark.applied(trials[i])
            if self._file is None:
                self._stored, self._unwritten, self._marks = trials, [], []
            return trials

    def _synchronise(self, file: Path, wait: float) -> None:
        if self._locked:  # whoever held it may have damaged it
            store.check(file, wait)
        self._read(file, wait)
        while self._unwritten:
            self._merge(file, *store.insert(file, self._unwritten[0], self._revision, wait))
            self._unwritten.pop(0)
        while self._marks:
            trial, name, starred = self._marks[0]
            store.relabel(file, _index(self._stored, trial) + 1, name, starred, wait)
            self._read(file, wait)
            self._marks.pop(0)

    def _retry_later(self) -> None:
        self._locked = True
        if self._unwritten or self._marks:
            self.trouble = f"Another program has locked {self.path}. New trials will be written "
            self.trouble += "once it lets go."
        if not self._retrying:
            self._retrying = True
            atexit.register(self._save_at_exit)
            threading.Thread(target=self._retry, name="looplab-history", daemon=True).start()

    def _retry(self) -> None:
        while self._retrying:
            time.sleep(_RETRY)
            with self._lock:
                self._current()
                if self._file is None or not self._locked:
                    self._retrying = False
                    atexit.unregister(self._save_at_exit)

    def _save_at_exit(self) -> None:
        """As Python ends, wait for the file once more, or else write the trials to a new one."""
        with self._lock:
            if self._file is None or not (self._unwritten or self._marks):
                return
            with contextlib.suppress(HalideError):
                return self._synchronise(self._file, store.OPENING_WAIT)
            spare = self._file.with_stem(f"{self._file.stem}-{time.strftime('%Y%m%d-%H%M%S')}")
            for trial in self._current():
                store.insert(spare, trial, trial.number, _WAIT)
            warnings.warn(f"{self.path} stayed locked, so the trials are in {spare}.", stacklevel=1)

    def _read(self, file: Path, wait: float) -> None:
        self._merge(file, *store.read(file, self._revision, wait))

    def _merge(self, file: Path, changed: list[Trial], revision: int) -> None:
        if revision < self._revision:
            raise HalideError(f"The history {file} was removed or replaced.")
        if changed:
            trials = list(self._stored)
            for trial in changed:
                if not 0 < trial.number <= len(trials) + 1:
                    raise HalideError(
                        f"The history {file} is damaged: trial {len(trials) + 1} is missing. "
                        "It was left as it is: move it away, or pass another path as `history`."
                    )
                trials[trial.number - 1 : trial.number] = [trial]
            self._stored, self._revision = trials, revision

    def _give_up(self, error: Exception) -> None:
        self._file = None
        self.trouble = f"{error} Trials are now kept in memory only; `history.to_csv` saves them."
        warnings.warn(self.trouble, stacklevel=2)


def default_path(context: TrialContext) -> Path:
    """Each algorithm has a file of its own, so a notebook finds its trials after a restart."""
    home = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(home) / "looplab" / "history" / f"{context.algorithm}.sqlite"


def default_history(context: TrialContext) -> History:
    """The user did not ask for this file, so a fault in it must not stop them."""
    path, history = default_path(context), History()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return History(path)
    except store.Busy:  # its trials show, and ours are written, once it is unlocked
        history.path = history._file = path
        history._retry_later()
    except (HalideError, OSError) as error:
        history._give_up(error)
    return history


def _cells(trial: Trial) -> tuple[Any, ...]:
    context, timing = trial.context, trial.timing
    return (
        *(trial.number, trial.name, trial.starred, _moment(trial.created)),
        *(trial.origin, trial.status),
        *((timing.median, timing.low, timing.high) if timing else (None,) * 3),
        *(trial.error, trial.message, trial.text, context.algorithm),
        "; ".join("×".join(str(extent) for _, extent in region) for region in context.sizes),
        ", ".join(f"{name}={value}" for name, value in context.parameters),
        *(context.target, context.cores, context.machine),
        *(context.backend, context.any_size, " | ".join(context.cases)),
    )


def _moment(seconds: float) -> datetime | None:
    """None for a time that damage has put beyond pandas' range."""
    return datetime.fromtimestamp(seconds, UTC) if 0 <= seconds < 9e9 else None


def escape_formula(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
