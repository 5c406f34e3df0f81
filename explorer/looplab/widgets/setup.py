"""The controls for what trials run on: sizes, target, threads, compiler and Params."""

import re

from loopc import HalideError, Target, _tooling
from looplab import units
from looplab.views import controls
from looplab.views.view import View
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent

#: Those that this machine cannot run are still compiled, for their loop nests and their code.
TARGETS = ["host", "x86-64-linux-avx512", "x86-64-linux-avx2", "x86-64-linux-sse41", "arm-64-linux"]
TARGETS += [
    "host-webgpu",
    "host-cuda",
    *(f"amdgpu-gfx{chip}" for chip in ("906", "90a", "942", "1100")),
]
#: By its name, each kind of code that can be timed: a backend, and whether it is for any size.
_CODES = {units.code(*k): k for k in (("loopc", False), ("loopc", True), ("halide", True))}


class SetupPanel(Panel):
    def view(self) -> View:
        problem = self.session.problem
        sizes = [
            _number(label, "size", str(problem.regions[output][dimension][1]))
            for label, (output, dimension) in self._dimensions().items()
        ]
        targets = self._targets()
        target = next(name for name, each in targets.items() if each == problem.target)
        counts = sorted({*range(1, _tooling.this_host().cores + 1), problem.cores})
        machine = [
            controls.menu("target", "target", "", list(targets), target),
            controls.menu("threads", "threads", "", map(str, counts), str(problem.cores)),
        ]
        code = units.code(problem.backend, problem.any_size)
        about = "Code for any size is what Build writes, and Halide's is compiled from the export"
        timed = controls.menu(
            "Timed code", "code", "", _CODES.keys(), code, title=about, css="ll-unlabelled"
        )
        parameters = []
        for name, parameter in problem.snapshot.algorithm.parameters.items():
            dtype, value = parameter.type.dtype, problem.snapshot.parameters[name]
            text = str(dtype.type(value) if dtype.kind == "f" else value)
            parameters.append(_number(name, "parameter", text))
        groups = {"Sizes": sizes, "Machine": machine, "Time": [timed], "Params": parameters}
        rows = (
            controls.row(controls.heading(t), *g, css="ll-wrap") for t, g in groups.items() if g
        )
        return View(controls.row(*rows, css="ll-wrap ll-groups"))

    def on_size(self, event: ControlEvent) -> None:
        output, dimension = self._dimensions()[event.value]
        sizes: list[list[object]] = [list(region) for region in self.session.problem.regions]
        start = self.session.problem.regions[output][dimension][0]
        sizes[output][dimension] = start, _parse(event.value, event.text)
        self.session.configure(sizes=sizes)

    def on_parameter(self, event: ControlEvent) -> None:
        self.session.configure(inputs={event.value: _parse(event.value, event.text)})

    def on_target(self, event: ControlEvent) -> None:
        self.session.configure(target=self._targets().get(event.text, event.text))

    def on_threads(self, event: ControlEvent) -> None:
        self.session.configure(cores=int(event.text))

    def on_code(self, event: ControlEvent) -> None:
        backend, any_size = _CODES[event.text]
        self.session.configure(backend=backend, any_size=any_size)

    def _dimensions(self) -> dict[str, tuple[int, int]]:
        """By label, the index of an output and of one of its dimensions."""
        algorithm = self.session.problem.snapshot.algorithm
        return {
            f"{name} {var}" if len(algorithm.outputs) > 1 else var: (output, dimension)
            for output, name in enumerate(algorithm.outputs)
            for dimension, var in enumerate(algorithm.functions[name].args)
        }

    def _targets(self) -> dict[str, Target]:
        """By name. The current target is among them, with its options."""
        target, targets = self.session.problem.target, {name: Target(name) for name in TARGETS}
        own = next((name for name, each in targets.items() if str(each) == str(target)), None)
        return targets | {own or units.target(target): target}


def _number(label: str, action: str, text: str) -> str:
    return controls.field(label, action, label, text, css="ll-number-field")


def _parse(label: str, text: str) -> int | float:
    try:
        return int(text) if re.fullmatch(r"\s*[-+]?\d+\s*", text) else float(text)
    except ValueError:
        raise HalideError(f"{label} must be a number, not {text!r}.") from None
