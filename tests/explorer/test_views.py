import base64
import re
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import plotly.graph_objects as go
import pytest

import loopc as hl
from loopc import _tooling
from loopc.api.profile import Profile, StageProfile
from loopc.api.roofline import Roofline
from loopc.cost.bottleneck import Verdict
from looplab import units
from looplab.session import JobState, Priority, SessionJob
from looplab.sweeps import Sweep, SweepAxis
from looplab.trials.best import pairing_details
from looplab.views import charts
from looplab.views.comparison import comparison_view, verdict_html
from looplab.views.features import by_stage
from looplab.views.graph import Emphasis, graph
from looplab.views.order import order_drawing
from looplab.views.picture import pictures
from looplab.views.profile import profile_view
from looplab.views.sweep import sweep_view
from looplab.views.timeline import timeline
from looplab.views.trial_list import trial_list
from support.exploring import FAST, SIZES, blur, made_up_trial


def numbered(*times):
    return [made_up_trial(seconds, number=n) for n, seconds in enumerate(times, 1)]


def traces(view):
    """Making a Figure has plotly check every name and value in the JSON."""
    return {trace.name: trace for trace in go.Figure(view.figure).data}


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (units.duration, 0.00099996, "1 ms"),
        (units.duration, 1234.0, "1,234 s"),
        (units.size, 12 * 1024, "12 KiB"),
        (units.amount, 3_932_160, "3.93 M"),
        (units.amount, 0.25, "0.25"),
    ],
)
def test_numbers_read_well(show, value, text):
    assert show(value) == text


def test_the_timeline_has_intervals_the_best_so_far_and_failures():
    trials = numbered(4.0, 1.0, None, 2.0)
    drawn = traces(timeline(trials, trials[3]))
    assert drawn["trials"].customdata == (1, 2, 4)
    assert drawn["trials"].error_y.array == pytest.approx([0.04, 0.01, 0.02])
    assert drawn["best so far"].y == (4, 1, 1)
    lucky = replace(
        trials[3], timing=hl.Timing.of([0.5] * 3), details=pairing_details(trials[1], won=False)
    )
    assert traces(timeline([*trials[:3], lucky]))["best so far"].y == (4, 1, 1)
    assert (drawn["failed"].x, drawn["current"].x) == ((3,), (4,))


def test_a_thousand_trials_make_a_page_and_not_a_thousand_rows():
    trials = numbered(*range(1, 1001))
    assert trial_list(trials, trials[0].context, trials[0], None).html.count("<tr") == 51
    assert len(traces(timeline(trials))["trials"].x) == 1000


def test_a_sweep_shows_what_has_been_tried_so_far():
    a, b, failed = numbered(2.0, 1.0, None)
    axes = [SweepAxis("x", (2, 4), None), SweepAxis("y", (8, 16, 32), None)]

    def swept(axes, trials):
        job = SessionJob("", Priority.SERIES, None, None, None, state=JobState.RUNNING)
        return sweep_view(replace(job, result=Sweep(axes, trials)))

    view = swept(axes, {(2, 8): a, (4, 16): b, (4, 32): failed})
    assert go.Figure(view.figure).data[0].text == (["2 s", ""], ["", "1 s"], ["", ""])
    assert re.search("3 of 6 tried, 1 without a time.*x = 4, y = 16", view.html)
    assert traces(swept(axes[:1], {(4,): b, (2,): a}))["trials"].y == (2, 1)


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ([0.5] * 12, "#2 is <b>2× faster</b> than #1.*#2 took 500 ms and #1 took 1 s"),
        ([1.0] * 12, "#2 is as fast as #1"),
        ([0.1, 30.0] * 6, "#2 is too noisy to set against #1"),
    ],
)
def test_a_comparison_marks_what_differs_and_gives_the_verdict(times, words):
    a, b = numbered(1.0, 1.0)
    b = replace(b, text="out.unroll(x, 2).parallel(y)")
    measured = hl.Comparison.of([1.0] * 12, times)
    html = comparison_view(
        a, b, ("for y\n│ for x", "for c\n│ for y\n│ │ for x"), verdict_html(a, b, measured)
    ).html
    assert re.findall("<ins>(.*?)</ins>", html) == [".parallel(y)", "for c"]
    assert re.search(words, html) and "<del>" not in html


@pytest.mark.parametrize(
    ("share", "operations", "words"),
    [(0.5, 25, "<td>50%</td>"), (0.5, 75, "A stage is above the roof"), (0.01, 75, "too brief")],
)
def test_a_rate_is_set_against_the_roof_only_where_that_means_something(share, operations, words):
    levels = dict.fromkeys(("L1", "L2", "L3", "memory"), 100)
    verdict = Verdict("arithmetic", "", "", "", {})
    stage = StageProfile(share, share, 1, 0, operations, 1, 100, {"L1": 1}, verdict)
    profile = Profile({"out": stage}, hl.Timing.of([1.0]), Roofline(100, 100, levels), 1000)
    html = profile_view(profile, hl.lower(blur(), SIZES)._resolved.algorithm).html
    assert words in html and not re.search(r"\d{3}%", html)


def test_the_names_of_points_that_coincide_go_to_different_sides_or_are_left_out():
    axis = charts.log_axis([1, 100], str)
    sides = charts.label_sides(
        dict.fromkeys(["one", "two", "three", "four", "five"], (10, 10)), axis, axis
    )
    assert len(set(sides.values())) == len(sides) == 4


def test_small_features_get_no_si_prefix():
    plan = hl.lower(blur(), SIZES, FAST)
    formats = [
        by_stage(plan, name, "")["layout"]["yaxis"]["tickformat"]
        for name in ("vector_size", "points_computed_total")
    ]
    assert formats == ["~g", "~s"]


def test_the_graph_has_each_stage_with_its_place_and_share():
    html = graph(
        _tooling.stage_graph(hl.lower(blur(), SIZES, FAST)), {"rows": 0.4}, Emphasis("rows")
    ).html
    assert re.findall('aria-label="(.*?)"', html)[1:] == [
        "src: input",
        "src_edge: inline",
        "rows: at out.yi, 40% of the time",
        "out: output",
    ]
    assert (html.count("ll-edge"), html.count('aria-pressed="true"')) == (3, 1)


def test_the_still_order_outlines_the_rows_that_are_computed_again():
    plan = hl.lower(blur(), [4, 3], "rows.compute_at(out, y)")
    drawing, _ = order_drawing(_tooling.evaluation_order(plan), plan._resolved.algorithm)
    # Of five rows, only the first and the last are needed by just one row of the output.
    assert drawing.count('class="ll-again"') == 3 * 4


@pytest.mark.parametrize(
    ("shape", "drawn"),
    [((3, 5, 7), (5, 7, 3)), ((5, 7, 4), (5, 7, 3)), ((2, 6, 5, 7), (5, 7)), ((1800, 4), (900, 2))],
)
def test_an_array_becomes_an_image(shape, drawn):
    array = np.random.default_rng(0).random(shape)
    array.flat[0] = np.nan
    html = pictures({"out": array}).html
    pixels = iio.imread(base64.b64decode(re.search('base64,(.*?)"', html)[1]))
    assert (pixels.shape, pixels.min(), pixels.max()) == (drawn, 0, 255)
    assert "1 not finite" in html


@pytest.mark.parametrize(
    ("array", "words"),
    [(np.arange(5), "<polyline"), (np.array(7), ">7<"), (np.ones((0, 2)), "empty")],
)
def test_what_is_no_image_is_shown_too(array, words):
    assert words in pictures({"out": array}).html
