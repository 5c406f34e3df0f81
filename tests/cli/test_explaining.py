"""`auto`, `profile`, `advice`, `report` and `grade`."""

import csv
import io
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

import loopc as hl
from looplab import History

CHALLENGE = """
from blur import out
from looplab import History, explore
from looplab.challenges import Challenge, Goal, work
challenge = Challenge(
    explore(out, [64, 32], history=History()),
    Goal("=Little is recomputed", lambda plan: work(plan, "rows"), at_most=1.1),
    Goal("Vectors", lambda plan: plan.features["out"].vector_size, at_least=8),
)
"""
HANDED_IN = {
    "ann/best.sched": "\ufeffout.vectorize(x, 8)  # wide\r\n\r\nrows.compute_root()\r\n",
    "=bo.SCHED": "rows.compute_root()",
    "cy.sched": "rows.compute_at(out, z)",
    "di.sched": "out.vectorise(x, 8)",
    ".ipynb_checkpoints/cy-checkpoint.sched": "",
    "notes.txt": "",
}


@pytest.fixture
def handed_in(looplab):
    Path("course.py").write_text(CHALLENGE)
    for name, text in HANDED_IN.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(text.encode())


def test_auto_writes_what_autoschedule_gives_and_keeps_pins(looplab):
    assert looplab("auto blur.py:out --sizes 640x480 --pinned root.sched -o a.sched").exit_code == 0
    text = str(hl.Schedule.load("a.sched"))
    assert "rows.compute_root()\n" in text and "vectorize" in text
    assert looplab("show blur.py:out a.sched --sizes 640x480").exit_code == 0


def test_advice_lists_its_items_and_writes_the_first_fix(looplab):
    given = "--sizes 1024x1024 --target x86-64-linux-avx2 --cores 1"
    done = looplab(f"advice blur.py:out root.sched {given} -o fixed.sched")
    assert done.stdout.startswith("1. ") and "one point at a time" in done.stdout
    assert "vectorize" in Path("fixed.sched").read_text()


def test_profile_gives_verdicts_misses_footprints_and_a_stages_assembly(looplab):
    done = looplab("profile blur.py:out root.sched --sizes 256x256 --seconds 0.02 --assembly rows")
    for words in ("Bound by", "lines missed", "· L1", "hot loop:"):
        assert words in done.stdout
    done = looplab("profile blur.py:out --sizes 8x8 --assembly nothing")
    assert done.exit_code == 1 and "They are: rows, out" in done.stderr


def test_report_times_each_file_and_is_about_the_last(looplab):
    done = looplab("report blur.py:out root.sched =fast.sched --sizes 64x32 --history h.sqlite")
    page = BeautifulSoup(Path("report.html").read_text(encoding="utf-8"), "html.parser")
    assert done.exit_code == 0 and "vectorize" in page.select_one("#schedule").text
    assert [trial.name for trial in History("h.sqlite")] == ["root.sched", "=fast.sched"]
    assert len(page.select(".ll-trial")) == 2
    for files in ("illegal.sched root.sched", "root.sched illegal.sched"):
        done = looplab(f"report blur.py:out {files} --sizes 64x32 -o other.html")
        assert done.exit_code == 1 and "illegal.sched" in done.stderr
    assert not Path("other.html").exists()


def test_grade_checks_each_file_against_the_goals(looplab, handed_in):
    done = looplab("grade course.py:challenge in -o grades.csv")
    rows = list(csv.DictReader(io.StringIO(Path("grades.csv").read_text())))
    assert [(row["file"], row["result"], row["goals_met"], row["Vectors"]) for row in rows] == [
        ("'=bo.SCHED", "failed", "1", "1.0"),
        ("ann/best.sched", "passed", "2", "8.0"),
        ("cy.sched", "illegal", "0", ""),
        ("di.sched", "illegal", "0", ""),
    ]
    assert rows[1]["'=Little is recomputed"] == "1.0" and "no loop called z" in rows[2]["message"]
    assert done.exit_code == 0 and "1 of 4 passed" in done.stdout


def test_grade_fails_a_wrong_answer_with_no_goals_at_all(looplab):
    source = "from support.small_pipelines import histogram\nout = histogram(512, 512)"
    Path("counts.py").write_text(source)
    racy = "counts.compute_root()\ncounts.update(0).allow_race_conditions().vectorize(r.x, 64)"
    Path("racy.sched").write_text(racy)
    done = looplab("grade counts.py:out racy.sched --sizes 256 --format csv")
    assert next(csv.DictReader(io.StringIO(done.stdout)))["result"] == "wrong"


@pytest.mark.parametrize(("folder", "words"), [("out", "no folder out"), ("no", "no .sched file")])
def test_grade_says_when_there_is_nothing_to_grade(looplab, folder, words):
    Path("no").mkdir()
    done = looplab(f"grade blur.py:out {folder} --sizes 8x8")
    assert done.exit_code == 1 and words in done.stderr
