import json
from xml.etree import ElementTree

import plotly.graph_objects as go
import pytest
from bs4 import BeautifulSoup

import loopc as hl
from looplab import History, explore
from looplab.widgets.screen import TABS
from support.exploring import FAST
from support.small_pipelines import histogram, transpose

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&\x01"


def read(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def test_a_report_has_all_its_parts_and_names_nothing_outside(explorer, tmp_path):
    explorer.schedule = f"# in strips\n{FAST}"
    explorer.save(tmp_path / "blur.html")
    page = read(tmp_path / "blur.html")
    titles = "Schedule Stages Loop nest Profile Caches Advice Features Trials"
    assert " ".join(title.text for title in page.select("h2")) == titles
    assert "# in strips" in page.select_one("#schedule").text
    assert "is bound by" in page.select_one("#profile").text and page.select(".ll-hot")
    assert [trial["id"] for trial in page.select(".ll-trial")] == ["trial-1", "trial-2"]
    figures = {option.text: json.loads(option["data-figure"]) for option in page.select("option")}
    assert len(go.Figure(figures["Time against the misses in L1"]).data[0].x) == 2
    assert not page.select("[src], link") and all(a["href"][0] == "#" for a in page.select("a"))


def test_users_text_stays_text_in_pages_and_drawings(tmp_path):
    x, first, out = hl.Var(HOSTILE), hl.Func(f"f{HOSTILE}"), hl.Func(HOSTILE)
    first[x] = hl.ImageParam(hl.Int(32), 1, f"i{HOSTILE}")[x] + 1
    first[x] += hl.RDom([(0, 2)], f"r{HOSTILE}").x
    out[x] = first.compute_root()[x]
    with explore(out, [64], history=History()) as explorer:
        explorer.history.mark(explorer.wait(60), name=HOSTILE)
        explorer.schedule = f"{explorer.schedule}\n# </script><img src=x>"
        explorer.save(tmp_path / "report.html")
        for kind in TABS:
            if kind.applies(explorer._session) and kind.title != "Output":
                explorer.view(kind.title).save(tmp_path / f"{kind.title}.html")
        for name in ("Stages", "Order", "Dependences"):
            explorer.view(name).save(tmp_path / f"{name}.svg")
            drawing = ElementTree.parse(tmp_path / f"{name}.svg").getroot()
            assert drawing.tag == "{http://www.w3.org/2000/svg}svg"
            assert HOSTILE[:20] in "".join(drawing.itertext())
    for path in tmp_path.glob("*.html"):
        assert not read(path).select("img, [onerror]"), path
    assert HOSTILE in read(tmp_path / "report.html").h1.text


def test_a_view_waits_for_its_result_and_holds_plotly_only_for_a_chart(explorer, tmp_path):
    cache, nest = explorer.view("Cache"), explorer.view("Loop nest")
    explorer.schedule = FAST
    cache.save(tmp_path / "cache.html")
    nest.save(tmp_path / "nest.html")
    assert "rows" in read(tmp_path / "cache.html").select_one(".ll-misses").text
    assert (tmp_path / "nest.html").stat().st_size < 1e5 < (tmp_path / "cache.html").stat().st_size


def test_a_file_that_cannot_be_written_is_refused_with_a_way_out(explorer, tmp_path):
    for save, path, words in [
        (explorer.save, tmp_path / "work.ipynb", "ends in .html"),
        (explorer.save, tmp_path / "no" / "a.html", "Cannot write the report"),
        (explorer.save, None, "Give the path"),
        (explorer.view("Run time").save, tmp_path / "a.svg", "a button on the chart"),
        (explorer.view("Stages").save, tmp_path / "a.png", "not as '.png'"),
    ]:
        with pytest.raises(hl.HalideError, match=words):
            save(path)
    assert not list(tmp_path.glob("*.*"))


@pytest.mark.parametrize(
    ("out", "sizes", "schedule", "target", "words"),
    [
        (transpose(), [16, 16], "out.gpu_tile(x, y, xi, yi, 8, 8)", "amdgpu-gfx90a", "emulation"),
        (
            histogram(512, 512),
            [256],
            "counts.compute_root()\ncounts.update(0).allow_race_conditions().vectorize(r.x, 64)",
            "host",
            "Only a schedule that was timed",
        ),
    ],
)
def test_a_schedule_with_no_time_still_gets_a_report(out, sizes, schedule, target, words, tmp_path):
    with explore(out, sizes, schedule, history=History(), target=target) as explorer:
        explorer.save(tmp_path / "report.html")
    assert words in read(tmp_path / "report.html").text
