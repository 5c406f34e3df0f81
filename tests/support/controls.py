"""The explorer's controls without a browser: read from its HTML, and used as the page would.

`Controls` and `lab.Lab` share `press`, `choose`, `slide`, `enter`, `loop` and `tab`.
"""

from itertools import count

from bs4 import BeautifulSoup

from looplab.widgets.surfaces import Chart, Editor, Pane


def descendants(widget):
    if "ll-hidden" not in widget._dom_classes:
        yield widget
        for child in getattr(widget, "children", ()):
            yield from descendants(child)


def name_of(element):
    if element.get("type") == "checkbox":
        return element.parent.text
    return element.get("aria-label") or element.text


class Controls:
    def __init__(self, explorer):
        self.root, self.session = explorer.widget, explorer._session
        self._gestures, self._parsed = count(), {}

    def widgets(self, kind, region=None):
        regions = [w for w in descendants(self.root) if region in w._dom_classes]
        found = descendants(regions[-1] if region else self.root)
        return [widget for widget in found if isinstance(widget, kind)]

    def select(self, selector, region=None):
        """Each element that matches, with its pane."""
        with self.session.lock:
            panes = [(pane, pane.html) for pane in self.widgets(Pane, region)]
        for _, html in panes:
            if html not in self._parsed:
                self._parsed[html] = BeautifulSoup(html, "html.parser")
        return [(pane, e) for pane, html in panes for e in self._parsed[html].select(selector)]

    def find(self, name, selector="[data-action]", region=None):
        every = self.select(selector, region)
        found = [(pane, element) for pane, element in every if name_of(element) == name]
        assert found, f"no {name!r} among {[name_of(element) for _, element in every]}"
        return found[0]

    def use(self, pane, element, text="", gesture=None):
        message = {"action": element["data-action"], "value": element["data-value"], "text": text}
        pane.receive(message | {"gesture": gesture or str(next(self._gestures))})

    def words(self, region=None):
        with self.session.lock:
            html = "".join(pane.html for pane in self.widgets(Pane, region))
        return BeautifulSoup(html, "html.parser").text

    def value(self, name):
        element = self.find(name, "select, input")[1]
        return element.get("aria-valuetext", element["data-shown"])

    def options(self, name):
        return [option.text for option in self.find(name, "select")[1].select("option")]

    def disabled(self, name):
        return self.find(name)[1].has_attr("aria-disabled")

    @property
    def text(self):
        return self.widgets(Editor)[0].text

    def write(self, text):
        self.widgets(Editor)[0].receive({"action": "type", "text": text})

    def press(self, name, region=None):
        self.use(*self.find(name, "button", region))

    def tab(self, title):
        self.press(title, "ll-tabs")

    def loop(self, name, action):
        """Press "split", "tile", "fuse", "↑" or "↓" beside a loop."""
        rows = [(pane, row) for pane, row in self.select(".ll-loop") if row.b.text == name]
        self.use(rows[0][0], rows[0][1].find("button", string=action))

    def choose(self, name, option):
        pane, menu = self.find(name, "select")
        assert option in self.options(name), self.options(name)
        self.use(pane, menu, menu.find("option", string=option)["value"])

    def slide(self, name, *values):
        """One drag, which pauses at each value."""
        gesture = str(next(self._gestures))
        for value in values:
            pane, slider = self.find(name, "[type=range]")
            assert str(value) in slider["data-values"].split(), slider["data-values"]
            self.use(pane, slider, str(value), gesture)

    def enter(self, name, text):
        pane, field = self.find(name, "[type=text]")
        self.use(pane, field, text)
        if field.has_attr("data-enter"):
            pane.receive({"action": field["data-enter"]})

    def select_too(self, stage):
        """Click a stage in the graph with Shift held."""
        self.widgets(Pane, "ll-stages")[-1].receive({"action": "select_too", "value": stage})

    def pick(self, trial, region):
        """Click a trial's point on a chart."""
        self.widgets(Chart, region)[0].receive({"action": "pick", "value": str(trial.number)})
