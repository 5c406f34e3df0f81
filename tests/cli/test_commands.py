import csv
import io
import json
import runpy
import subprocess
import sys
from pathlib import Path

import halide
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import loopc as hl
from looplab import History
from looplab.cli import main
from looplab.cli.bench import BenchRow, rank, table
from looplab.cli.loading import parse_sizes
from looplab.trials.process import Fault

GENERATOR = """
import {module} as hl
@hl.generator(name="{name}")
class Shift:
    step = hl.GeneratorParam(1)
    image, out = hl.InputBuffer(None, 1), hl.OutputBuffer(hl.Int(32), 1)
    def generate(self):
        x = hl.Var("x")
        self.out[x] = hl.i32(self.image[x]) + self.step
"""


def test_bench_ranks_the_good_files_and_explains_the_bad(looplab):
    files = "typo.sched root.sched missing.sched illegal.sched =fast.sched"
    done = looplab(f"bench blur.py:out {files} --sizes 64x32 --seconds 0.01 --format csv")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert done.exit_code == 1
    assert [(row["rank"], row["status"]) for row in rows] == [
        ("1", "ok"),
        ("2", "ok"),
        *[("", "illegal")] * 3,
    ]
    assert {row["file"] for row in rows[:2]} == {"root.sched", "'=fast.sched"}
    assert float(rows[0]["low"]) <= float(rows[0]["median"]) <= float(rows[1]["median"])
    for row, word in zip(rows[2:], ["vectorize", "No such file", "line 1"], strict=True):
        assert word in row["message"]
    assert "seeded noise: image" in done.stderr


def test_bench_takes_inputs_from_files_and_writes_json(looplab):
    hl.imageio.imwrite("photo.png", np.ones((9, 17), np.uint8))
    options = "--input image=photo.png --input gain=3 --cores 1 --seconds 0 -o times.json"
    done = looplab(f"bench blur.py:build --sizes 16 8 root.sched root.sched {options}")
    report = json.loads(Path("times.json").read_text())
    assert (done.exit_code, report["version"]) == (0, 1)
    assert report["context"]["inputs"] == [["image", [17, 9]]]
    assert report["context"]["parameters"] == [["gain", 3]]
    assert set(report["context"]) == {
        "algorithm",
        "sizes",
        "inputs",
        "parameters",
        "target",
        "cores",
        "machine",
    }
    assert [row["file"] for row in report["schedules"]] == ["root.sched"] * 2
    assert set(report["schedules"][0]) == {
        *("rank", "file", "status", "median", "low", "high"),
        *("ratio", "verdict", "noisy", "message"),
    }
    assert "1.00×" in done.stdout


class Scripted:
    """A runner whose turns report these comparisons, and then end in an error."""

    def __init__(self, reports, error):
        self.reports, self.error = reports, error

    def call(self, job, schedules, seconds, report):
        for comparisons in self.reports:
            report(comparisons)
        raise self.error


@pytest.mark.parametrize("error", [KeyboardInterrupt(), Fault("crashed", "It crashed.")])
def test_only_runs_in_turns_give_ranks_even_when_they_are_cut_short(error):
    alone = [
        (BenchRow(None, name, "ok", t, t, t), hl.Schedule()) for name, t in [("a", 1), ("b", 9)]
    ]
    a, b = hl.Timing.of([3]), hl.Timing.of([2])
    turns = [hl.Comparison(1.5, 1, 2, "unknown", b, a), hl.Comparison(1, 1, 1, "same", b, b)]

    def ranked(*reports):
        rows = rank(Scripted(reports, error), alone, 1)
        assert len(table(rows).splitlines()) == 2
        return [(row.rank, row.file, row.median, row.ratio, row.verdict) for row in rows]

    assert ranked(turns) == [(1, "b", 2, 1, "best"), (2, "a", 3, 1.5, "unknown")]
    assert ranked() == [(None, "a", 1, None, "unknown"), (None, "b", 9, None, "unknown")]


def test_the_table_draws_each_interval():
    rows = [
        BenchRow(1, "a", "ok", 1e-3, 1e-3, 1e-3, 1.0, "best"),
        BenchRow(2, "bb", "ok", 2e-3, 1.5e-3, 3e-3, 2.0, "same", noisy=True),
        BenchRow(None, "c", "crashed", message="one\ntwo"),
    ]
    assert table(rows).splitlines() == [
        "  1  a       1 ms           1.00×  ████████",
        "  2  bb      2 ms ±37.5%    2.00×  ████████████░░░░░░░░░░░░  same as the best, noisy",
        "  -  c   crashed",
        "       one",
        "       two",
    ]


def test_show_prints_the_nest_and_the_features(looplab):
    text = looplab("show blur.py:out root.sched --sizes 8x10").stdout
    assert ["points_computed_total", "88", "80"] in [line.split() for line in text.splitlines()]
    report = json.loads(looplab("show blur.py:out root.sched --sizes 8x10 --format json").stdout)
    assert report["features"]["rows"]["points_computed_total"] == 88
    assert text.startswith(report["loop_nest"].rstrip())


def test_a_halide_file_and_a_hlpipe_file_show_as_ours_does(looplab):
    halide.serialize_pipeline(halide.Pipeline(runpy.run_path("in_halide.py")["out"]), "blur.hlpipe")
    for source in ("in_halide.py:out", "blur.hlpipe"):
        done = looplab(f"show {source} --sizes 8x10 --input gain=1 --format json")
        *_, out = json.loads(done.stdout)["features"].values()
        assert out["points_computed_total"] == 80


@pytest.mark.parametrize("module", ["loopc", "halide"])
def test_a_generator_takes_its_settings_as_inputs(looplab, module):
    Path("shift.py").write_text(GENERATOR.format(module=module, name="shift_by_command"))
    given = "--sizes 4 --input step=3 --input image.type=uint8"
    assert looplab(f"export shift.py:Shift {given} --algorithm -o made.py").exit_code == 0
    result = runpy.run_path("made.py")["run"]({"image": np.arange(4, dtype=np.uint8)})
    assert result.tolist() == [3, 4, 5, 6]


def test_exported_code_runs(looplab):
    assert (
        looplab("export blur.py:out root.sched --sizes 8x4 --algorithm -o made.py").exit_code == 0
    )
    result = runpy.run_path("made.py")["run"]({"image": np.ones((5, 9), np.uint8), "gain": 2})
    assert np.array_equal(result, np.full((4, 8), 8))
    assert (
        "compute_root();"
        in looplab("export blur.py:out root.sched --sizes 8x4 --format cpp").stdout
    )
    module = looplab("export blur.py:out root.sched --sizes 8x4 --format mlir").stdout
    assert "%image: memref<5x9xi8>, %gain: i32, %out: memref<4x8xi32>" in module


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show nowhere.py:out", "There is no file nowhere.py"),
        ("show blur.py", "one of: rows, out"),
        ("show blur.py:x", "no Func, Pipeline or Generator named 'x'"),
        ("show broken.py:out", "broken.py, line 3"),
        ("show syntax.py:out", "syntax.py, line 2: SyntaxError"),
        *(
            (f"{command} blur.py:out", "needs sizes: [x, y]. Give them with --sizes, as in --sizes")
            for command in ("show", "bench", "tune", "export")
        ),
        ("show blur.py:out --sizes big", "as in 1536x2560"),
        ("show blur.py:out --sizes 8", "has 2 dimensions"),
        ("show blur.py:out --sizes 8x8 --input image", "NAME=FILE"),
        ("show blur.py:out --sizes 8x8 --input imag=a.png", "Did you mean image"),
        ("show blur.py:out --sizes 8x8 --input image=a.png", "Cannot read the image"),
        ("show blur.py:out --sizes 8x8 --input image=bad.npy", "Cannot read the array"),
        ("show blur.py:out --sizes 8x8 --input gain=lots", "takes a number"),
        ("show blur.py:out --sizes 8x8 --target z80", "'z80' in the target"),
        ("show blur.py:out typo.sched --sizes 8x8", "typo.sched"),
        ("export blur.py:out --sizes 8x8 -o no/folder.py", "Cannot write no/folder.py"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(looplab, line, message):
    done = looplab(line)
    assert done.exit_code == 1
    assert message in done.stderr


@given(
    st.lists(st.tuples(st.integers(-99, 99), st.integers(0, 9999)), max_size=4),
    st.sampled_from(["x", "×", ",", ", ", " ", " x "]),
    st.sampled_from(["{}", "[{}]", " {} "]),
)
def test_sizes_are_read_however_they_are_typed(sizes, between, around):
    text = between.join(f"{low}:{extent}" if low else str(extent) for low, extent in sizes)
    assert parse_sizes(around.format(text)) == sizes


def test_ctrl_c_while_the_command_loads_prints_no_traceback():
    source = """
import sys
class Interrupting:
    def find_spec(self, name, *rest):
        if name == "numpy":
            raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupting())
from looplab.__main__ import run
run()
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (1, "Aborted!")


def test_a_param_that_is_nan_is_text_in_json(looplab):
    Path("gap.py").write_text(
        Path("blur.py").read_text().replace('Int(32), "gain", 1', 'Float(32), "gain", 1e999 * 0')
    )
    done = looplab("bench gap.py:out root.sched --sizes 8x8 --seconds 0.01 --format json")
    report = json.loads(done.stdout, parse_constant=pytest.fail)
    assert report["context"]["parameters"] == [["gain", "nan"]]
    assert report["schedules"][0]["status"] == "ok"


def test_bench_reports_halides_times_in_version_2(looplab):
    done = looplab("bench blur.py:out --sizes 16x8 --backend halide --seconds 0 --format json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["version"], report["schedules"][0]["status"]) == (0, 2, "ok")
    assert (report["context"]["backend"], report["context"]["any_size"]) == ("halide", True)


def test_tune_takes_further_cases_of_code_for_any_size(looplab):
    arguments = "tune blur.py:out --sizes 16x8 --seconds 0.5 --any-size --history h.sqlite"
    done = CliRunner().invoke(main, [*arguments.split(), "--case", "3x2 gain=5"])
    assert done.exit_code == 0 and "geometric mean" in done.stderr
    best = History("h.sqlite").best
    context = best.context
    assert len(best.details["case_medians"]) == 2
    assert (context.any_size, context.cases) == (True, ("3×2; image 4×3; gain=5",))


def test_export_takes_a_least_size(looplab):
    done = looplab("export blur.py:out --sizes 16x8 --min-sizes 8 1 --format cpp -- =fast.sched")
    assert "along x must be at least 8" in done.stdout and "GuardWithIf" not in done.stdout
