from looplab import History, explore
from looplab.widgets.code_panels import CodePanel
from looplab.widgets.dependence_panel import DependencePanel
from support.exploring import FAST
from support.lookups import wavefront


def test_the_nest_shows_scopes_when_asked_and_the_code_view_has_mlir(explorer):
    explorer.schedule = FAST
    assert explorer.widget is not None
    screen = explorer._screen
    nest = screen.main.current
    assert "not affine" not in nest.pane.html
    nest.on_scopes("", "")
    assert "not affine: reading src" in nest.pane.html and "scope 1, in scope 0" in nest.pane.html
    assert DependencePanel not in dict(screen.tabs.options).values()
    screen.tabs.value = CodePanel
    screen.main.current.kind.value = "MLIR"
    assert screen.main.current.text == explorer.plan.to_mlir()


def test_a_refusal_opens_the_dependences_with_the_broken_arrow():
    with explore(wavefront(), [32, 32], history=History()) as explorer:
        assert explorer.widget is not None
        explorer.schedule = "f.update(0).reorder(r.y, r.x)"
        panel = explorer._screen.main.current
        assert isinstance(panel, DependencePanel)
        assert panel.pane.html.count("ll-broken") == 1 and "wrong way round" in panel.pane.html
        explorer.schedule = "f.update(0).unroll(r.x, 2)"
        assert "ll-broken" not in panel.pane.html and "leads to a later step" in panel.pane.html
