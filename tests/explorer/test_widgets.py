"""The widgets without a browser: set a control as the page would, and see what Python sends."""

import json

import ipywidgets
import plotly.graph_objects as go
import pytest

import loopc as hl
from looplab import History, explore
from looplab.widgets.screen import TABS
from support.exploring import FAST, SIZES, blur

HOSTILE = "<img src=x onerror=alert(1)>\"'&"


def descendants(widget):
    if "ll-hidden" not in widget._dom_classes:
        yield widget
        for child in getattr(widget, "children", ()):
            yield from descendants(child)


def control(root, description):
    return next(w for w in descendants(root) if getattr(w, "description", "") == description)


def move(root, description, label):
    widget = control(root, description)
    widget.set_state({"index": widget._options_labels.index(label)})


def html(root):
    return "".join(getattr(widget, "html", "") for widget in descendants(root))


def test_the_controls_edit_the_schedule_and_follow_it(explorer):
    root = explorer.widget
    move(root, "Kind of y", "parallel")
    move(root, "Stage", "rows")
    move(root, "compute at", "out.y")
    move(root, "Kind of x", "unrolled")
    move(root, "unroll x", "8")
    move(root, "Tail", "GuardWithIf")
    text = "out.parallel(y)\nrows.compute_at(out, y).unroll(x, 8, TailStrategy.GuardWithIf)"
    assert explorer.schedule == hl.Schedule.parse(text)
    assert control(root, "store at")._options_labels == ("out.y",)  # no sharing among threads
    explorer.schedule = FAST
    assert (control(root, "store at").value, control(root, "vectorize x").value) == ("out.yo", 16)
    assert explorer.wait(60).schedule == hl.Schedule.parse(FAST)
    assert "output matches" in html(root)


def test_a_refused_control_goes_back(explorer):
    root = explorer.widget
    control(root, "Setup").value = True
    control(root, "y").value = "-1"
    assert (control(root, "y").value, 'role="alert"' in html(root)) == ("64", True)
    control(root, "x").value = "wide"
    assert (control(root, "x").value, "x must be a number" in html(root)) == ("96", True)


def test_saving_replaces_no_file_unasked(explorer, tmp_path):
    root = explorer.widget
    control(root, "Export").click()
    for name, presses, saved in [
        ("work.ipynb", 2, False),
        ("a.sched", 1, False),
        ("b.sched", 2, True),
    ]:
        (path := tmp_path / name).write_text("precious")
        control(root, "Schedule file").value = str(path)
        for _ in range(presses):
            control(root, "Save").click()
        assert (path.read_text() != "precious") == saved


@pytest.fixture(scope="module")
def hostile():
    """Every name that a user can choose is markup."""
    x, y = hl.Var(f"x{HOSTILE}"), hl.Var("y")
    first, out = hl.Func(f"f{HOSTILE}"), hl.Func(f"g{HOSTILE}")
    gain = hl.Param(hl.Int(32), f"p{HOSTILE}", 3)
    first[x, y] = hl.ImageParam(hl.Int(32), 2, f"i{HOSTILE}")[x, y] * gain
    out[x, y] = first[x, y] + first[x, y + 1]
    with explore(out, [512, 64], history=History()) as explorer:
        explorer.history.mark(explorer.wait(60), name=HOSTILE)
        first.compute_root().vectorize(x, 8)
        out.unroll(x, 2)
        explorer.schedule = hl.Schedule.of(out)
        assert explorer.wait(60).status == "ok"
        yield explorer


@pytest.mark.parametrize(
    "name", ["Stages", "Run time", "Advice", "Export", *(kind.title for kind in TABS)]
)
def test_each_view_stands_alone_has_a_static_form_and_keeps_names_as_text(hostile, name):
    frame = hostile.view(name)
    bundle = frame._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in bundle
    body = bundle["text/html"].partition("</style>")[2]
    assert len(body) > 100
    assert "<img src=x" not in body
    assert "…</p>" not in body  # it did not catch the worker still at it
    for figure in filter(None, (getattr(widget, "figure", "") for widget in descendants(frame))):
        assert go.Figure(json.loads(figure)).data
        assert "<img" not in figure
    assert hostile._session.error is None


def test_the_whole_explorer_keeps_names_as_text(hostile):
    control(hostile.widget, "Setup").value = True
    labels = [w.value for w in descendants(hostile.widget) if isinstance(w, ipywidgets.HTML)]
    everything = "".join([html(hostile.widget), *labels, hostile._repr_mimebundle_()["text/html"]])
    assert ("&lt;img src=x" in everything, "<img src=x" in everything) == (True, False)


def test_an_unknown_view_is_answered_with_the_known_ones(hostile):
    with pytest.raises(hl.HalideError, match="Stages, Loop nest"):
        hostile.view("nest")


def test_closing_closes_every_widget():
    def open_widgets():
        every = ipywidgets.widgets.widget._instances.values()
        return {widget for widget in every if isinstance(widget, ipywidgets.DOMWidget)}

    before = open_widgets()
    with explore(blur(), SIZES, FAST, history=History()) as explorer:
        tabs = next(w for w in descendants(explorer.widget) if "ll-tabs" in w._dom_classes)
        for index in range(len(tabs.options)):
            tabs.index = index
        assert len(open_widgets() - before) > 50
    assert open_widgets() <= before


def test_the_controls_keep_to_an_interface():
    with explore(hl.interface(blur()), SIZES, history=History()) as explorer:
        assert control(explorer.widget, "Stage")._options_labels == ("out",)
