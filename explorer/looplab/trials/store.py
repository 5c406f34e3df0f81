"""The history file: SQLite, with one row for each trial. docs/explorer.md has its format.

Each operation opens the file anew, so threads, forks and other notebooks need no more care than
SQLite's own locking.
"""

import contextlib
import functools
import json
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from loopc import HalideError, Timing
from looplab.trials.trial import Backend, Status, Trial, TrialContext

VERSION = 2
OPENING_WAIT = 10.0  # seconds
_APPLICATION = int.from_bytes(b"LOOP")
_SCHEMA = (
    """CREATE TABLE trials (
        number INTEGER PRIMARY KEY,
        revision INTEGER NOT NULL,
        created REAL NOT NULL,
        origin TEXT NOT NULL,
        name TEXT NOT NULL,
        starred INTEGER NOT NULL,
        schedule TEXT NOT NULL,
        status TEXT NOT NULL,
        message TEXT NOT NULL,
        error REAL,
        median REAL,
        low REAL,
        high REAL,
        noisy INTEGER,
        samples TEXT,
        algorithm TEXT NOT NULL,
        sizes TEXT NOT NULL,
        inputs TEXT NOT NULL,
        parameters TEXT NOT NULL,
        target TEXT NOT NULL,
        cores INTEGER NOT NULL,
        machine TEXT NOT NULL,
        details TEXT NOT NULL,
        features BLOB NOT NULL
    )""",
    "CREATE INDEX trials_by_revision ON trials (revision)",
    f"PRAGMA application_id = {_APPLICATION}",
    "PRAGMA user_version = 1",
)
#: A file moves to format 2 with the first trial that needs it. Until then older releases can share
#: it, and from then on they refuse it, rather than take Halide's times for loopc's.
_MIGRATION = (
    "ALTER TABLE trials ADD COLUMN backend TEXT NOT NULL DEFAULT 'loopc'",
    "ALTER TABLE trials ADD COLUMN any_size INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE trials ADD COLUMN cases TEXT NOT NULL DEFAULT '[]'",
    "PRAGMA user_version = 2",
)
_IN_FORMAT_1 = {"backend": "loopc", "any_size": 0, "cases": "[]"}
_CONTEXT = (
    "algorithm",
    "sizes",
    "inputs",
    "parameters",
    "target",
    "cores",
    "machine",
    *_IN_FORMAT_1,
)
#: The columns that hold the Trial's attribute of the same name, as it is.
_PLAIN = ("created", "origin", "name", "status", "message", "error")
_TIMING = ("median", "low", "high", "noisy")
_TYPES: dict[str, Any] = {  # SQLite lets any column hold any type
    **dict.fromkeys(
        ("origin", "name", "schedule", "message", "algorithm", "target", "machine"), str
    ),
    **dict.fromkeys(("number", "cores"), int),
    "created": float,
    "error": float | None,
    "features": bytes,
}
_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_NEXT_REVISION = "(SELECT coalesce(max(revision), 0) + 1 FROM trials)"


class Busy(HalideError):
    """Another connection holds a lock on the file. The same call may succeed later."""


def check(path: Path, wait: float) -> None:
    """Read the whole file once, so that nothing is ever written to a damaged one."""
    if path.exists():
        with _opened(path, "rw", wait) as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))
    elif not path.parent.is_dir():
        raise HalideError(f"Cannot keep a history at {path}: {path.parent} is not a folder.")


def read(path: Path, since: int, wait: float) -> tuple[list[Trial], int]:
    """The trials added or changed after revision `since`, and the file's revision now."""
    if not path.exists():
        return [], 0
    with _opened(path, "rw", wait) as database:
        return ([], 0) if _blank(database) else _changes(database, since)


def insert(path: Path, trial: Trial, since: int, wait: float) -> tuple[list[Trial], int]:
    """Add a trial, and return what `read` would, all in one transaction."""
    row = _row(trial)
    with _opened(path, "rwc", wait, "IMMEDIATE") as database:
        if _blank(database):
            for statement in _SCHEMA:
                database.execute(statement)
        if all(row[column] == value for column, value in _IN_FORMAT_1.items()):
            row = {column: value for column, value in row.items() if column not in _IN_FORMAT_1}
        elif database.execute("PRAGMA user_version").fetchone()[0] < 2:
            for statement in _MIGRATION:
                database.execute(statement)
        columns, values = ", ".join(row), ", ".join(f":{column}" for column in row)
        statement = f"INSERT INTO trials (revision, {columns}) VALUES ({_NEXT_REVISION}, {values})"
        database.execute(statement, row)
        return _changes(database, since)


def relabel(path: Path, number: int, name: str | None, starred: bool | None, wait: float) -> None:
    with _opened(path, "rw", wait, "IMMEDIATE") as database:
        database.execute(
            "UPDATE trials SET name = coalesce(?, name), starred = coalesce(?, starred), "
            f"revision = {_NEXT_REVISION} WHERE number = ?",
            (name, starred, number),
        )


@contextlib.contextmanager
def _opened(
    path: Path, mode: str, wait: float, transaction: str = ""
) -> Iterator[sqlite3.Connection]:
    """`wait` is how many seconds another connection may keep it waiting."""
    address = f"{path.as_uri()}?mode={mode}"
    try:
        connection = sqlite3.connect(address, timeout=wait, isolation_level=None, uri=True)
        with contextlib.closing(connection) as database:
            database.row_factory = sqlite3.Row
            # The journal stays, as Jupyter raises a dialog if a file vanishes from a listing.
            if transaction and database.execute("PRAGMA journal_mode").fetchone()[0] == "delete":
                database.execute("PRAGMA journal_mode = TRUNCATE")
            database.execute(f"BEGIN {transaction}")
            _check_version(database, path)
            yield database
            database.execute("COMMIT")
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite's message may quote the damage
        cause = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if cause in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise Busy(f"Another program has locked the history {path}. Close it there.") from None
        fault = "is damaged" if cause in _DAMAGE else "cannot be used"
        raise HalideError(
            f"The history {path} {fault} ({error}). It was left as it is: "
            "move it away, or pass another path as `history`."
        ) from None


def _changes(database: sqlite3.Connection, since: int) -> tuple[list[Trial], int]:
    (revision,) = database.execute(f"SELECT {_NEXT_REVISION} - 1").fetchone()
    rows = database.execute("SELECT * FROM trials WHERE revision > ?", (since,))
    try:
        return sorted(map(_trial, rows), key=lambda trial: trial.number), revision
    except (ValueError, TypeError, LookupError, AttributeError, zlib.error) as error:
        raise sqlite3.DatabaseError(f"a trial cannot be read: {error}") from None


def _blank(database: sqlite3.Connection) -> bool:
    return not database.execute("PRAGMA application_id").fetchone()[0]


def _check_version(database: sqlite3.Connection, path: Path) -> None:
    (application,) = database.execute("PRAGMA application_id").fetchone()
    (version,) = database.execute("PRAGMA user_version").fetchone()
    used = application or version or database.execute("SELECT 1 FROM sqlite_master").fetchone()
    if used and application != _APPLICATION:
        raise HalideError(
            f"{path} is not a looplab history. It was left as it is: pass another path."
        )
    if version > VERSION:
        raise HalideError(
            f"The history {path} has the newer format {version}, and this looplab reads up to "
            f"{VERSION}. It was left as it is: upgrade looplab, or pass another path."
        )


def _row(trial: Trial) -> dict[str, Any]:
    context, timing = trial.context, trial.timing
    return {
        **{column: getattr(trial, column) for column in (*_PLAIN, "starred")},
        **{column: timing and getattr(timing, column) for column in _TIMING},
        **{column: getattr(context, column) for column in _CONTEXT},  # four as JSON, below
        "schedule": trial.text,
        "samples": timing and json.dumps(list(timing.samples)),
        "sizes": json.dumps(context.sizes),
        "inputs": json.dumps(dict(context.inputs)),
        "parameters": json.dumps(dict(context.parameters)),
        "cases": json.dumps(context.cases),
        "details": json.dumps(dict(trial.details)),
        "features": trial._packed_features,
    }


def _trial(stored: sqlite3.Row) -> Trial:
    row: dict[str, Any] = _IN_FORMAT_1 | dict(stored)
    if wrong := [c for c, type_ in _TYPES.items() if not isinstance(row[c], type_)]:
        raise TypeError(f"its {wrong[0]} has the wrong type")
    if row["status"] not in get_args(Status):
        raise ValueError(f"its status is {row['status']!r}")
    if row["backend"] not in get_args(Backend):
        raise ValueError(f"its backend is {row['backend']!r}")
    timing = None
    if row["median"] is not None:
        median, low, high = (float(row[column]) for column in ("median", "low", "high"))
        samples = tuple(json.loads(row["samples"]))
        timing = Timing(median, low, high, samples, noisy=bool(row["noisy"]))
    if row["features"]:
        zlib.decompress(row["features"])  # SQLite has no checksums, but zlib has
    return Trial(
        **{column: row[column] for column in _PLAIN},
        text=row["schedule"],
        context=_context(*(row[column] for column in _CONTEXT)),
        timing=timing,
        number=row["number"],
        starred=bool(row["starred"]),
        details=dict(json.loads(row["details"])),
        _packed_features=row["features"],
    )


@functools.lru_cache(maxsize=64)
def _context(
    algorithm: str,
    sizes: str,
    inputs: str,
    parameters: str,
    target: str,
    cores: int,
    machine: str,
    backend: Backend,
    any_size: int,
    cases: str,
) -> TrialContext:
    return TrialContext(
        algorithm,
        tuple(tuple((low, extent) for low, extent in region) for region in json.loads(sizes)),
        tuple((name, tuple(extents)) for name, extents in json.loads(inputs).items()),
        tuple(json.loads(parameters).items()),
        target,
        cores,
        machine,
        backend,
        bool(any_size),
        tuple(map(str, json.loads(cases))),
    )
