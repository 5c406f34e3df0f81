import csv
import io
import math
import os
import random
import shutil
import sqlite3
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import loopc as hl
from looplab import History
from looplab.trials import store
from support.exploring import CONTEXT, eventually, made_up_trial
from support.processes import run_python

FIXTURE = Path(__file__).with_name("history-1.sqlite")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my trials?#%.sqlite"  # characters that mean something in an SQLite URI


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def test_a_file_of_version_1_still_opens(tmp_path):
    history = History(shutil.copy(FIXTURE, tmp_path))
    assert [trial.status for trial in history] == ["ok", "illegal", "ok"]
    assert (history.best.number, history.best.name, history.best.starred) == (3, "strips", True)
    assert history.best.features["rows"].vector_size == 16
    assert "rows.store_at(out, yo)" in str(history.best.schedule)
    assert history.best.context.sizes == (((0, 96), (0, 64)),)
    assert history.add(made_up_trial(1.0)).number == 4


def test_every_field_survives_the_file(path):
    trial = made_up_trial(
        0.25, error=1e-7, name="'); DROP TABLE trials; -- ✓", origin="sweep", details={"guess": 0.3}
    )
    History(path).add(trial)
    (read,) = History(path)
    assert vars(read) == vars(replace(trial, number=1))


def test_no_file_comes_and_goes_while_jupyter_lists_the_folder(path):
    history = History(path)
    history.add(made_up_trial(1.0))
    journal = path.with_name(f"{path.name}-journal")
    with journal.open("rb") as held:
        history.add(made_up_trial(2.0))
        assert len(History(path)) == 2
        assert os.path.samestat(os.fstat(held.fileno()), journal.stat()) and not held.read()


def test_another_program_s_database_keeps_its_kind_of_journal(path):
    execute(path, "PRAGMA journal_mode = WAL")
    execute(path, "CREATE TABLE theirs (a)")
    before = path.read_bytes()
    with pytest.raises(hl.HalideError, match="not a looplab history"):
        store.insert(path, made_up_trial(1.0), 0, 1.0)
    assert path.read_bytes() == before


def test_best_is_the_fastest_in_the_latest_context():
    history = History()
    assert history.best is None
    for seconds in (3, 1, 2):
        history.add(made_up_trial(seconds))
    assert history.best is history[1]
    history.add(made_up_trial(9, context=replace(CONTEXT, cores=1)))
    assert history.best is history[-1]
    history.add(made_up_trial(None, context=replace(CONTEXT, machine="other")))
    assert history.best is None


def test_a_single_run_is_the_best_only_where_there_is_no_other():
    history = History()
    stopped = history.add(made_up_trial(1.0, timing=hl.Timing.of([1.0])))
    assert history.best == stopped
    full = history.add(made_up_trial(2.0))
    history.add(made_up_trial(0.5, timing=hl.Timing.of([0.5])))
    assert history.best == full


def test_a_rough_time_is_the_best_only_where_there_is_no_other():
    history = History()
    history.add(made_up_trial(3.0, details={"rough": True}))
    rough = history.add(made_up_trial(1.0, details={"rough": True}))
    assert history.best == rough
    full = history.add(made_up_trial(2.0))
    history.add(made_up_trial(0.5, details={"rough": True}))
    assert history.best == full


def test_two_notebooks_share_one_file(path):
    histories = History(path), History(path)

    def fill(history):
        for _ in range(15):
            history.add(made_up_trial(1.0))

    threads = [threading.Thread(target=fill, args=[history]) for history in histories]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    first, second = histories
    while any(len(history) and history.trouble for history in histories):
        time.sleep(0.05)  # one was kept waiting so long that it writes in the background
    assert [trial.number for trial in first] == list(range(1, 31))
    first.mark(first[4], name="mine")
    second.mark(second[4], starred=True)
    assert list(first) == list(second)
    assert [(h[4].name, h[4].starred) for h in histories] == [("mine", True)] * 2


def scribble(path):
    data = bytearray(path.read_bytes())
    data[4096:4200] = b"\xff" * 104
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.write_text("number,median\n" * 50), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is damaged"),
        (scribble, "is damaged"),
        (lambda path: execute(path, "UPDATE trials SET sizes = '[['"), "is damaged"),
        (lambda path: execute(path, "UPDATE trials SET features = x'00'"), "is damaged"),
        (lambda path: execute(path, "DELETE FROM trials WHERE number = 1"), "trial 1 is missing"),
        (lambda path: execute(path, "DROP TABLE trials"), "is damaged"),
        (lambda path: execute(path, "PRAGMA user_version = 3"), "newer format 3"),
        (lambda path: execute(path, "PRAGMA application_id = 7"), "not a looplab history"),
    ],
)
def test_a_damaged_or_newer_file_is_reported_and_left_untouched(path, spoil, words):
    shutil.copy(FIXTURE, path)
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(hl.HalideError, match=words):
        History(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("place", [".", "missing/trials.sqlite"])
def test_a_path_that_cannot_hold_a_history_is_refused(tmp_path, place):
    with pytest.raises(hl.HalideError, match="history"):
        History(tmp_path / place)


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("ruined" * 99)])
def test_a_file_that_fails_later_loses_no_trial(path, spoil):
    history = History(path)
    history.add(made_up_trial(2.0))
    spoil(path)
    with pytest.warns(UserWarning, match="kept in memory only"):
        history.add(made_up_trial(1.0))
    assert [trial.timing.median for trial in history] == [2.0, 1.0]


def test_trials_leave_as_a_frame_and_as_csv(tmp_path):
    history = History(shutil.copy(FIXTURE, tmp_path))
    history.mark(history[0], name='=HYPERLINK("x"), or\nnot')
    frame = history.to_frame(features=True)
    assert frame["median"][2] == history[2].timing.median
    assert frame["rows.vector_size"][2] == 16
    rows = list(csv.DictReader(io.StringIO(history.to_csv())))
    assert [row["status"] for row in rows] == ["ok", "illegal", "ok"]
    assert rows[0]["name"] == '\'=HYPERLINK("x"), or\nnot'
    assert (rows[2]["sizes"], rows[2]["schedule"]) == ("96×64", history[2].text)
    assert History().to_csv(features=True).startswith("number,name,")


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr("looplab.trials.history._WAIT", 0.01)
    monkeypatch.setattr("looplab.trials.store.OPENING_WAIT", 0.01)


@pytest.mark.parametrize("lock", ["BEGIN; SELECT * FROM trials", "BEGIN EXCLUSIVE"])
def test_a_locked_file_is_written_later_with_nothing_lost(path, hurried, lock):
    history = History(path)
    first = history.add(made_up_trial(3.0))
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        for statement in lock.split(";"):
            other.execute(statement)
        second = history.add(made_up_trial(2.0))
        history.mark(first, name="slow")
        assert history.mark(second, starred=True).starred
        assert [(t.number, t.name) for t in history] == [(1, "slow"), (2, "")]
        assert "has locked" in history.trouble
    eventually(lambda: not history.trouble)
    assert [(t.name, t.starred) for t in History(path)] == [("slow", False), ("", True)]


def test_a_trial_that_waited_while_another_notebook_wrote_can_still_be_marked(path, hurried):
    ours, theirs = History(path), History(path)
    ours.add(made_up_trial(3.0))
    with ours._lock:  # which keeps it from trying again
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            waiting = ours.add(made_up_trial(2.0))
        theirs.add(made_up_trial(1.0))
    assert (waiting.number, ours.mark(waiting, name="ours").number) == (2, 3)
    assert [(t.timing.median, t.name) for t in theirs] == [(3.0, ""), (1.0, ""), (2.0, "ours")]


def test_a_file_that_is_still_locked_at_the_end_leaves_the_trials_beside_it(path):
    source = """
import sqlite3, sys
from looplab import History
from looplab.trials import history, store
from support.exploring import made_up_trial
history._WAIT = store.OPENING_WAIT = 0.01
trials = History(sys.argv[1])
trials.add(made_up_trial(2.0))
(other := sqlite3.connect(sys.argv[1], isolation_level=None)).execute("BEGIN IMMEDIATE")
trials.add(made_up_trial(1.0))
"""
    run_python(source, path, PYTHONPATH=os.pathsep.join(sys.path))
    (spare,) = set(path.parent.glob("*.sqlite")) - {path}
    assert [[t.timing.median for t in History(file)] for file in (path, spare)] == [[2], [2, 1]]


def test_a_damaged_byte_is_reported_or_does_no_harm(path):
    whole, rng, refused = FIXTURE.read_bytes(), random.Random(0), 0
    for place in rng.sample([place for place, byte in enumerate(whole) if byte], 400):
        data = bytearray(whole)
        data[place] ^= 1 << rng.randrange(8)
        path.write_bytes(data)
        try:
            History(path).to_csv(features=True)
        except hl.HalideError:
            refused += 1
        assert path.read_bytes() == data
    assert refused > 100


def test_a_time_beyond_any_calendar_is_left_blank(path):
    shutil.copy(FIXTURE, path)
    execute(path, "UPDATE trials SET created = 1e300 WHERE number = 2")
    assert History(path).to_frame()["created"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(("value", "others"), [(math.nan, [0.0]), (0.0, [-0.0, math.nan])])
def test_a_context_is_the_same_only_for_the_same_value_of_a_param(path, value, others):
    def context(number):
        return replace(CONTEXT, parameters=(("nodata", number),))

    for number in (*others, value):
        History(path).add(made_up_trial(1.0, context=context(number)))
    assert [trial.number for trial in History(path).within(context(value))] == [len(others) + 1]


def test_a_trial_that_cannot_be_stored_does_not_block_the_next(path):
    history = History(path)
    with pytest.raises(TypeError):
        history.add(made_up_trial(2.0, details={"not JSON": {1}}))
    assert history.add(made_up_trial(1.0)).number == len(History(path)) == 1


def version_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_a_file_moves_to_version_2_only_for_a_trial_that_needs_it(tmp_path):
    path = shutil.copy(FIXTURE, tmp_path)
    history, watching = History(path), History(path)
    history.add(made_up_trial(1.0))
    before = [vars(trial) for trial in History(path)]
    assert version_of(path) == 1
    context = replace(history[0].context, backend="halide", any_size=True, cases=("8×8",))
    history.add(made_up_trial(2.0, context=context))
    assert version_of(path) == 2
    *old, new = History(path)
    assert [vars(trial) for trial in old] == before
    assert {(t.context.backend, t.context.any_size) for t in old} == {("loopc", False)}
    assert new.context == context == watching[-1].context != old[0].context


def test_a_file_of_version_2_opens(tmp_path):
    history = History(shutil.copy(FIXTURE.with_name("history-2.sqlite"), tmp_path))
    codes = [(t.context.backend, t.context.any_size, t.context.cases) for t in history]
    assert codes[2:] == [("loopc", False, ()), ("halide", True, ("48×32; src 96×64",))]
    assert history.to_frame()["backend"].tolist() == ["loopc"] * 3 + ["halide"]
