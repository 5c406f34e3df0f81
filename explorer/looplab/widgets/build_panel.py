"""The panel that writes the schedule on show as a library."""

import os
from dataclasses import replace
from html import escape
from pathlib import Path

from loopc import HalideError
from looplab import units
from looplab.session import Changed, JobState, Session, SessionJob
from looplab.session.building import Builder
from looplab.views import controls
from looplab.views.shipping import built_view, working
from looplab.views.view import View, empty
from looplab.widgets.code_panels import file_stem
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent

_ABOUT = (
    "Writes this schedule as a C header and a static library, which serve any size and need "
    "neither Python nor looplab."
)
_NO_GPU = "A library is built only for a CPU. Choose one as the target in Setup."


class BuildPanel(Panel):
    title = "Build"
    follows = Changed.PLAN | Changed.JOBS

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.builder = Builder(session)
        self.chosen |= {"folder": "build", "name": file_stem(session)}

    def view(self) -> View:
        if (job := self.builder.job) is None:
            return empty(_NO_GPU if self.session.problem.target.gpu else _ABOUT)
        if job.pending:
            return View(f'<p class="ll-empty">{working("Building…")}</p>')
        if job.state is not JobState.DONE:
            return View(
                f'<p class="ll-empty" role="alert">{escape(f"Not built. {job.reason}")}</p>'
            )
        return built_view(job.result, self._caveat(job))

    def bar_html(self) -> str:
        chosen = self.chosen
        folder, name = (
            controls.field(label, "set", key, chosen[key], css="ll-grow", enter="build")
            for key, label in (("folder", "Folder"), ("name", "Function"))
        )
        write = controls.button("Write library", "build", why_not=self._why_not, css="ll-primary")
        options = {"shared": "with a shared library and a Python module"} | {
            f"embed {buffer}": f"embed {buffer} as constant data" for buffer in self._buffers
        }
        boxes = (controls.checkbox(v, "set", k, bool(chosen.get(k))) for k, v in options.items())
        return controls.row(folder, name, write) + controls.row(*boxes, css="ll-wrap")

    def on_build(self, event: ControlEvent) -> None:
        if reason := self._why_not:
            return self.session.show_notice(reason)
        chosen = self.chosen
        try:
            folder = Path(os.path.abspath(os.path.expanduser(chosen["folder"].strip())))
        except (OSError, ValueError) as error:
            raise HalideError(f"Cannot use the folder {chosen['folder']!r}: {error}.") from None
        embedded = [buffer for buffer in self._buffers if chosen.get(f"embed {buffer}")]
        name, shared = chosen["name"].strip(), bool(chosen.get("shared"))
        self.builder.start(folder, name, embedded, shared=shared)
        self.refresh()

    def on_overwrite(self, event: ControlEvent) -> None:
        self.builder.overwrite()
        self.refresh()

    @property
    def _buffers(self) -> list[str]:
        inputs = self.session.problem.snapshot.algorithm.inputs
        return [name for name, source in inputs.items() if source.embedded]

    @property
    def _why_not(self) -> str:
        if self.builder.job is not None and self.builder.job.pending:
            return "A build is under way."
        return _NO_GPU if self.session.problem.target.gpu else ""

    def _caveat(self, job: SessionJob) -> str:
        problem, context = self.session.problem, self.session.problem.context
        then = replace(job.problem.context, backend=context.backend, any_size=context.any_size)
        if job.schedule != self.session.schedule or then != context:
            return "This was built from an earlier schedule or Setup than the one on show."
        if (problem.backend, problem.any_size) == ("loopc", True):
            return ""
        return (
            f"The time on show is for {units.code(problem.backend, problem.any_size)}. For the "
            f"library's, choose “{units.code('loopc', True)}” in Setup."
        )
