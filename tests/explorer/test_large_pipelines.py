import re
from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loopc as hl
from loopc import _tooling
from looplab import History, explore
from looplab.views.comparison import comparison_view
from looplab.views.graph_layout import NODE_HEIGHT, graph_layout
from support.controls import Controls
from support.exploring import made_up_trial
from support.small_pipelines import histogram, pyramid

AT_ROOT = "".join(f"f_{n}.compute_root()\n" for n in range(0, 44, 2))


@pytest.fixture
def ui():
    with explore(pyramid(4), [64, 64], AT_ROOT, history=History()) as explorer:
        yield Controls(explorer)


def drawn(ui, which=""):
    return [node["data-value"] for _, node in ui.select(f".ll-node[role]{which}")]


@settings(max_examples=40, derandomize=True)
@given(st.lists(st.sets(st.integers(0, 30), min_size=1, max_size=3), min_size=1, max_size=25))
def test_no_edge_passes_through_a_node_and_no_nodes_overlap(reads):
    sources = {"0": []}
    for n, own in enumerate(reads, 1):
        sources[str(n)] = sorted({str(k % n) for k in own})
    layout = graph_layout(sources, dict.fromkeys(sources, 50))
    for a, b in combinations(layout.boxes.values(), 2):
        assert a.column != b.column or abs(a.middle - b.middle) >= NODE_HEIGHT
    for name, own in sources.items():
        for source in own:
            first, last = layout.boxes[source], layout.boxes[name]
            way = [first, *layout.lanes[source][: last.column - first.column - 1], last]
            assert all(b.column == a.column + 1 for a, b in pairwise(way))
            for lane in way[1:-1]:
                near = (box for box in layout.boxes.values() if box.column == lane.column)
                assert all(abs(box.middle - lane.middle) > NODE_HEIGHT / 2 for box in near)
    assert all(0 < box.middle < layout.height for box in layout.boxes.values())


def test_inlined_stages_are_folded_until_they_are_searched_for(ui):
    assert set(drawn(ui)) == {f"f_{n}" for n in range(0, 45, 2)}
    ui.enter("Find a stage", "sqrt")
    assert drawn(ui, ".ll-found") == ["f_1"] == [ui.value("Stage")]
    assert "f_1[x, y] = sqrt(src[x, y])" in ui.words("ll-controls")
    ui.use(*ui.find("Fold inlined stages", "input"), "")
    assert len(drawn(ui)) == 45


def test_enter_goes_through_the_matches_with_an_exact_name_first(ui):
    seen = []
    for _ in range(3):
        ui.enter("Find a stage", "F_4")
        seen.append(ui.value("Stage"))
    assert seen[-1] != seen[0] == "f_4"
    ui.enter("Find a stage", "nothing")
    assert "None matches" in ui.words("ll-stages")


def test_an_edge_leads_away_from_the_selected_stage(ui):
    ui.choose("Stage", "f_2")
    edges = {edge.title.text: edge["data-value"] for _, edge in ui.select(".ll-lit")}
    assert edges["f_0 → f_2"] == "f_0" and edges["f_2 → f_6"] == "f_6"


def test_one_directive_goes_to_all_the_selected_stages_or_to_none(ui):
    ui.choose("Stage", "f_0")
    for name in ("f_2", "f_4", "f_6", "f_4"):
        ui.select_too(name)
    assert sorted(drawn(ui, '[aria-pressed="true"]')) == ["f_0", "f_2", "f_6"]
    ui.choose("Add a directive", "vectorize")
    ui.enter("Call", "vectorize(x, 4)")
    assert re.findall(r"(\w+)\.compute_root\(\)\.vectorize", ui.text) == ["f_0", "f_2", "f_6"]
    ui.select_too("f_3")
    before = ui.text
    ui.choose("Add a directive", "parallel")
    ui.enter("Call", "parallel(y)")
    assert ui.text == before and "f_3" in ui.words("ll-messages")
    ui.press("Undo")
    assert "vectorize" not in ui.text
    ui.press("Select f_0 alone")
    assert drawn(ui, '[aria-pressed="true"]') == ["f_0"]


def test_compare_folds_what_is_unchanged_and_keeps_the_place_of_a_removal():
    a, b = (made_up_trial(1.0, text=text) for text in (AT_ROOT, AT_ROOT.replace("f_20.", "# ")))
    html = comparison_view(a, made_up_trial(1.0, text=b.text), ("", ""), "").html
    first, second = re.sub("<details.*?</details>", "", html, flags=re.S).split("<small>")[1:3]
    assert "<del>f_20</del>" in first and "f_22" in second
    assert "f_0." not in first + second and "f_42" not in first + second


def test_a_definition_gives_its_rdom():
    nodes = _tooling.stage_graph(hl.lower(histogram(8, 4), [256]))
    assert nodes["counts"].formula("counts", 1).splitlines() == [
        "counts[int32(src[r.x, r.y])] = counts[int32(src[r.x, r.y])] + 1",
        "over r.x from 0 for 8, r.y from 0 for 4",
    ]
