"""The controls for what trials run on: sizes, target, threads and Params."""

import re
from functools import partial
from typing import Any

from loopc import HalideError, Target, _tooling
from looplab.session import News, Session
from looplab.views import units
from looplab.widgets import controls

#: Those that this machine cannot run are still compiled, for their loop nests and their code.
TARGETS = ["host", "x86-64-linux-avx512", "x86-64-linux-avx2", "x86-64-linux-sse41", "arm-64-linux"]
TARGETS += ["host-cuda", *(f"amdgpu-gfx{chip}" for chip in ("906", "90a", "942", "1100"))]


class Setup:
    def __init__(self, session: Session) -> None:
        self.session = session
        algorithm = session.problem.snapshot.algorithm
        self.sizes = [
            self._number(
                f"{name} {var}" if len(algorithm.outputs) > 1 else var, partial(self._resize, n, d)
            )
            for n, name in enumerate(algorithm.outputs)
            for d, var in enumerate(algorithm.functions[name].args)
        ]
        self.target = controls.menu("target", lambda target: self._apply(target=target))
        self.cores = controls.menu("threads", lambda cores: self._apply(cores=cores))
        self.parameters = {
            name: self._number(name, partial(self._set, name)) for name in algorithm.parameters
        }
        groups = {
            "Sizes": self.sizes,
            "Machine": [self.target, self.cores],
            "Params": list(self.parameters.values()),
        }
        rows = [
            controls.row(controls.heading(t), *group, kind="ll-wrap")
            for t, group in groups.items()
            if group
        ]
        self.widget = controls.row(*rows, kind="ll-setup ll-wrap")
        self._show(News.PLAN)
        session.listen(self._show)

    def _number(self, label: str, action: Any) -> Any:
        def act(text: str) -> None:
            try:
                action(_parse(label, text))
            except HalideError as error:
                self.session.complain(error)
                self._show(News.PLAN)

        return controls.field(label, act, "ll-number-field")

    def _resize(self, output: int, dimension: int, extent: Any) -> None:
        sizes = [list(region) for region in self.session.problem.regions]
        sizes[output][dimension] = sizes[output][dimension][0], extent
        self._apply(sizes=sizes)

    def _set(self, name: str, value: Any) -> None:
        self._apply(inputs={name: value})

    def _apply(self, **changes: Any) -> None:
        if not self.session.configure(**changes):
            self._show(News.PLAN)

    def _show(self, news: News) -> None:
        if not news & News.PLAN:
            return
        problem = self.session.problem
        extents = (extent for region in problem.regions for _, extent in region)
        with controls.quietly():
            for control, extent in zip(self.sizes, extents, strict=True):
                control.value = str(extent)
            for name, control in self.parameters.items():
                dtype = problem.snapshot.algorithm.parameters[name].type.dtype
                value = problem.snapshot.parameters[name]
                control.value = str(dtype.type(value) if dtype.kind == "f" else value)
        targets = {Target(name): name for name in reversed(TARGETS)}
        targets.setdefault(problem.target, units.target(problem.target))
        controls.offer(self.target, [(n, t) for t, n in reversed(targets.items())], problem.target)
        counts = sorted({*range(1, _tooling.default_cores() + 1), problem.cores})
        controls.offer(self.cores, [(str(count), count) for count in counts], problem.cores)


def _parse(label: str, text: str) -> int | float:
    try:
        return int(text) if re.fullmatch(r"\s*[-+]?\d+\s*", text) else float(text)
    except ValueError:
        raise HalideError(f"{label} must be a number, not {text!r}.") from None
