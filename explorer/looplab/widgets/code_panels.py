"""The panels that show text and data: generated code, the export, and the output."""

import os
from functools import partial
from pathlib import Path

from loopc import HalideError, _tooling
from looplab import units
from looplab.pages.report import start_report
from looplab.session import Changed, JobState, Session, SessionJob
from looplab.session.text import schedule_file_text, without_header
from looplab.trials import tasks
from looplab.views import controls
from looplab.views.code import code
from looplab.views.gpu import NO_LAUNCHES
from looplab.views.picture import pictures
from looplab.views.shipping import both_compilers, working
from looplab.views.view import View, empty, hint, not_halides
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent

#: Each listing's Pygments lexer, or the nearest to it, and the suffix of its file.
_LISTINGS = {
    "Lowered": ("python", "txt"),
    "LLVM IR": ("llvm", "ll"),
    "Assembly": ("gas", "s"),
    "MLIR": ("llvm", "mlir"),
}
_WEBGPU_LISTINGS = {"WGSL": ("wgsl", "wgsl")} | {
    name: _LISTINGS[name] for name in ("Lowered", "MLIR")
}
_COMPILED = {"LLVM IR": "llvm_ir", "Assembly": "assembly", "WGSL": "wgsl"}
_FORMATS = {"Python": "loopc", "Halide Python": "halide", "Halide C++": "cpp", ".sched": ""}


class CodePanel(Panel):
    title = "Code"
    file = "", ""  # the name and text of what is on show

    def view(self) -> View:
        kind, plan = self.pick("listing", self._listings), self.session.plan
        if kind in _COMPILED:
            job = self.ask(tasks.listing, plan.schedule, _COMPILED[kind])
            return self.answer(job, "Compiling…", partial(self._draw, kind))
        text = plan.to_mlir() if kind == "MLIR" else _tooling.lowered_text(plan)
        return self._draw(kind, text)

    def bar_html(self) -> str:
        note = not_halides(self.session.problem.backend, "loopc's code")
        return note + controls.row(self.choice("listing", self._listings), css="ll-formats")

    def on_choose(self, event: ControlEvent) -> None:
        self._answered = None  # of another listing
        super().on_choose(event)

    def on_download(self, event: ControlEvent) -> None:
        self.pane.download(*self.file)

    @property
    def _listings(self) -> dict[str, tuple[str, str]]:
        return _WEBGPU_LISTINGS if self.session.problem.is_webgpu else _LISTINGS

    def _draw(self, kind: str, text: str) -> View:
        if not text:
            return empty(NO_LAUNCHES)
        language, suffix = (_LISTINGS | _WEBGPU_LISTINGS)[kind]
        self.file = f"{file_stem(self.session)}.{suffix}", text
        return code(text, language)


class ExportPanel(Panel):
    title = "Export"
    follows = Changed.PLAN | Changed.STATUS
    _report: SessionJob | None = None

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.replaceable: set[Path] = set()  # files that were loaded, saved or warned of here
        self.chosen["path"] = f"{file_stem(session)}.sched"
        self._compared: object = None  # the schedule and context that both compilers are to time
        self._comparison: SessionJob | None = None

    def cache_key(self) -> object:
        step, job = self.session.steps.now, self._comparison
        return self.session.plan, step.text, self._compared, job, job and job.state

    def view(self) -> View:
        self._comparison = None
        if self._compared == self.session.steps.now.key:
            self._comparison = self.ask(tasks.both_compilers, self.session.schedule)
        else:
            self._compared = None  # coming back to a schedule must not start Halide unasked
        return code(self._text(), "cpp" if self._format == "cpp" else "python")

    def bar_html(self) -> str:
        whole = controls.checkbox("with the algorithm", "set", "whole", self._whole)
        return (
            controls.row(
                controls.field("Schedule file", "set", "path", self.chosen["path"], css="ll-grow"),
                controls.button("Load", "load", title="Try the schedule in this file"),
                controls.button("Save", "save", title="Write the schedule to this file"),
                controls.button("Report", "report", title="Download one page about this schedule"),
            )
            + self._comparison_html()
            + controls.row(
                self.choice("format", _FORMATS),
                whole if self._format in ("loopc", "halide") else "",
                css="ll-wrap ll-formats",
            )
        )

    def _comparison_html(self) -> str:
        job, problem = self._comparison, self.session.problem
        if problem.target.gpu is not None:
            return ""
        about = "Have Halide compile this export, and run it in turns with loopc's code"
        why_not = problem.why_not_run or "They are being timed." * bool(job and job.pending)
        start = controls.button("Time both compilers", "compare", title=about, why_not=why_not)
        if job is None:
            said = ""
        elif job.state is JobState.DONE:
            own = units.code("loopc", problem.any_size and problem.backend == "loopc")
            said = both_compilers(own, *job.result)
        else:
            said = (
                working("Compiling with Halide, and timing…") if job.pending else hint(job.reason)
            )
        return controls.row(start, said)

    def on_compare(self, event: ControlEvent) -> None:
        session, job = self.session, self._comparison
        if job is None or not job.pending:
            session.problem.check_halide()
            session.remeasure(tasks.both_compilers)
            self._compared, self._comparison = session.steps.now.key, None
            self.refresh()

    def on_download(self, event: ControlEvent) -> None:
        ending = {"": ".sched", "cpp": "_schedule.h"}.get(self._format, "_schedule.py")
        self.pane.download(file_stem(self.session) + ending, self._text())

    def on_report(self, event: ControlEvent) -> None:
        if self._report is None or not self._report.pending:
            self.session.show_notice("Writing the report…")
            self._report = start_report(self.session)

    def _on_change(self, changed: Changed) -> None:
        if (job := self._report) is not None and not job.pending:
            self._report = None
            if job.state is JobState.DONE and self.bar is not None:
                self.bar.download(f"{file_stem(self.session)}.html", job.result)
                self.session.show_notice("")
            else:
                self.session.show_notice(f"The report was not written. {job.reason}")
        super()._on_change(changed)

    def on_load(self, event: ControlEvent) -> None:
        path = self._path
        if self.session.change(schedule_file_text(path), "file"):
            self.replaceable.add(path)

    def on_save(self, event: ControlEvent) -> None:
        path = self._path
        if path.suffix != ".sched":  # so that a slip cannot overwrite a notebook
            raise HalideError(f"A schedule's file name ends in .sched, and {path} does not.")
        warn = os.path.exists(path) and path not in self.replaceable
        self.replaceable.add(path)
        if warn:
            raise HalideError(f"{path} exists. Press Save again to replace it.")
        _tooling.write_file(path, self._file_text(), "schedule")
        unapplied = " The text that is not applied was left out." * (self.session.draft is not None)
        self.session.show_notice(f"Saved {path.resolve()}.{unapplied}")

    @property
    def _format(self) -> str:
        return _FORMATS[self.pick("format", _FORMATS)]

    @property
    def _whole(self) -> bool:
        return bool(self.chosen.get("whole")) and self._format in ("loopc", "halide")

    @property
    def _path(self) -> Path:
        return Path(os.path.expanduser(self.chosen["path"].strip()))

    def _text(self) -> str:
        if not self._format:
            return self._file_text()
        return self.session.export(self._format, algorithm=self._whole)

    def _file_text(self) -> str:
        """The schedule as a .sched file, with the user's comments."""
        text = without_header(self.session.steps.now.text)
        return f"{self.session.problem.file_header}{text}".rstrip("\n") + "\n"


class OutputPanel(Panel):
    title = "Output"
    follows = Changed.HISTORY

    def cache_key(self) -> object:
        """Every trial that has a time gave the reference output, so it is drawn only once."""
        runner = self.session.runner
        return self.session.problem.context, runner.problem.context, runner.reference is None

    def view(self) -> View:
        problem, runner = self.session.problem, self.session.runner
        if (reference := runner.reference) is None or runner.problem.context != problem.context:
            return empty(problem.why_not_run or "The output shows here once the pipeline has run.")
        algorithm = problem.snapshot.algorithm
        names = [
            name if len(types) == 1 else f"{name}[{element}]"
            for name in algorithm.outputs
            for types in [algorithm.functions[name].types]
            for element in range(len(types))
        ]
        arrays = {name: data.array for name, data in list(problem.snapshot.inputs.items())[:3]}
        return pictures(dict(zip(names, reference.outputs.arrays, strict=True)) | arrays)


def file_stem(session: Session) -> str:
    name = session.problem.snapshot.algorithm.outputs[-1]
    return "".join(letter if letter.isalnum() else "_" for letter in name)
