"""The Cache, Profile and Inner loop views, and sweeps from Python."""

import json

import plotly.graph_objects as go
import pytest

import loopc as hl
from looplab import History, explore
from looplab.widgets.surfaces import Chart
from support.controls import Controls
from support.exploring import FAST, eventually
from support.small_pipelines import transpose


def traces(ui):
    figure = json.loads(ui.widgets(Chart, "ll-tab")[0].figure)
    return {trace.name: trace for trace in go.Figure(figure).data}


def settled(explorer):
    assert explorer._session.wait_idle(60)


def test_the_cache_view_follows_the_schedule_and_charts_every_trial():
    options = {"history": History(), "target": "x86-64-linux-sse41"}
    with explore(transpose(), [256, 256], **options) as explorer:
        ui = Controls(explorer)
        ui.tab("Cache")
        settled(explorer)
        assert traces(ui)["src"].x == (65536, 4096, 4096)
        explorer.schedule = "out.tile(x, y, xi, yi, 16, 16)"
        settled(explorer)
        assert "was 65,536" in ui.words("ll-tab")
        ui.press("by stage")
        assert traces(ui)["out"].x == explorer.plan.cache_misses().totals
        explorer.sweep("out tile x", values=[1, 2, 4, 8, 32, 64])
        ui.press("against time")
        ui.choose("Misses in", "L1")
        settled(explorer)
        plans = (explorer._session.problem.lower(trial.schedule) for trial in explorer.history)
        assert list(traces(ui)["trials"].x) == [plan.cache_misses().totals[0] for plan in plans]
        assert "Simulating" not in ui.words("ll-tab")


def test_a_row_of_the_profile_selects_its_stage_and_that_selects_its_assembly(explorer):
    explorer.schedule = FAST
    ui = Controls(explorer)
    ui.tab("Profile")
    settled(explorer)
    assert {"L1", "L2", "L3", "memory"} <= traces(ui).keys()
    ui.press("rows", "ll-tab")
    assert ui.value("Stage") == "rows"
    ui.tab("Inner loop")
    eventually(lambda: "rows is bound by" in ui.words("ll-tab"))
    assert ui.select(".ll-assembly")[0][1].text == explorer.plan.compile().assembly_of("rows")
    assert ui.select(".ll-hot") and "spills" in ui.select(".ll-mix")[0][1].text
    ui.choose("Stage", "src_edge")
    eventually(lambda: "src_edge is inlined" in ui.words("ll-tab"))


def test_a_sweep_from_python_returns_a_trial_for_each_point(explorer):
    explorer.schedule = FAST
    found = explorer.sweep("out split y", "rows vectorize x", values=([4, 8], [16]))
    assert list(found) == [(4, 16), (8, 16)] and "yi, 8)" in found[8, 16].text
    assert all(trial.timing and trial in explorer.history for trial in found.values())
    assert "yi, 2)" in explorer.sweep(values=[2])[2,].text


@pytest.mark.parametrize(
    ("factors", "values", "words"),
    [
        (["y"], None, "They are: 'out split y', 'out vectorize x', 'rows vectorize x'"),
        (["out split y"] * 2, None, "one or two"),
        ([], [0], "positive whole numbers"),
        ([], 8, "positive whole numbers"),
        (["out split y", "out vectorize x"], [4, 8], "a pair of such lists"),
    ],
)
def test_a_sweep_that_makes_no_sense_says_what_would(explorer, factors, values, words):
    with pytest.raises(hl.HalideError, match="Split, tile or vectorize"):
        explorer.sweep()
    explorer.schedule = FAST
    with pytest.raises(hl.HalideError, match=words):
        explorer.sweep(*factors, values=values)


def test_the_sweep_view_offers_the_factors_of_the_selected_stage(explorer):
    explorer.schedule = FAST
    ui = Controls(explorer)
    ui.tab("Sweep")
    assert ui.options("Vary") == ["out split y", "out vectorize x"]
    ui.choose("Stage", "rows")
    assert ui.options("Vary") == ["rows vectorize x"] and "out split y" in ui.options("and")
