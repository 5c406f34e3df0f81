"""The panels that show text and data: generated code, the export, and the output."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets as w

from loopc import HalideError, _tooling
from looplab.session import News, Session
from looplab.trials import bench
from looplab.views.code import code
from looplab.views.picture import pictures
from looplab.views.view import View, empty
from looplab.widgets import controls
from looplab.widgets.panel import Panel, awaited


class Listing(NamedTuple):
    """`text` gives the code, or what `Session.ask` gives while it has none."""

    language: str  # a Pygments lexer
    suffix: str
    text: Callable[[Session], Any]


LISTINGS: dict[str, Listing] = {
    "Lowered": Listing("python", "txt", lambda s: _tooling.show_block(s.plan.program.steps)),
    "LLVM IR": Listing("llvm", "ll", lambda s: s.ask(bench.listing, s.schedule, "llvm_ir")),
    "Assembly": Listing("gas", "s", lambda s: s.ask(bench.listing, s.schedule, "assembly")),
    "MLIR": Listing("llvm", "mlir", lambda s: s.plan.to_mlir()),  # Pygments' nearest lexer
}


class CodePanel(Panel):
    title = "Code"
    follows = News.PLAN | News.ANSWER

    def controls(self) -> list[Any]:
        self.text = ""
        self.kind = controls.choice(list(LISTINGS), self.refresh)
        return [controls.row(self.kind, kind="ll-formats")]

    def view(self) -> View:
        listing = LISTINGS[self.kind.value]
        text = listing.text(self.session)
        if waiting := awaited(text, "Compiling…"):
            self.text = ""
            return waiting
        if text == self.text:
            return self.shown
        self.text = text
        return code(text, listing.language)

    def on_download(self, value: str, text: str) -> None:
        self.pane.download(f"{_stem(self.session)}.{LISTINGS[self.kind.value].suffix}", self.text)


class ExportPanel(Panel):
    title = "Export"

    def controls(self) -> list[Any]:
        self.text = ""
        self.replaceable: set[Path] = set()  # files that were loaded, saved or warned of here
        formats = {"Python": "loopc", "Halide Python": "halide", "Halide C++": "cpp", ".sched": ""}
        self.format = controls.choice(list(formats.items()), self.refresh)
        self.whole = controls.make(w.Checkbox, description="with the algorithm", indent=False)
        controls.on_change(self.whole, self.refresh)
        name = f"{_stem(self.session)}.sched"
        self.path = controls.make(w.Text, "ll-grow", description="Schedule file", value=name)
        load = controls.button("Load", "Try the schedule in this file", self._load)
        save = controls.button("Save", "Write the schedule to this file", self._save)
        return [
            controls.row(self.path, load, save),
            controls.row(self.format, self.whole, kind="ll-wrap ll-formats"),
        ]

    def view(self) -> View:
        format = self.format.value
        self.whole.disabled = format not in ("loopc", "halide")
        whole = self.whole.value and not self.whole.disabled
        self.text = (
            self.session.export(format, algorithm=whole) if format else str(self.session.schedule)
        )
        return code(self.text, "cpp" if format == "cpp" else "python")

    def on_download(self, value: str, text: str) -> None:
        ending = {"": ".sched", "cpp": "_schedule.h"}.get(self.format.value, "_schedule.py")
        self.pane.download(_stem(self.session) + ending, self.text)

    def _load(self) -> None:
        if self.session.load(path := self._file()):
            self.replaceable.add(path)

    def _file(self) -> Path:
        return Path(os.path.expanduser(self.path.value.strip()))

    def _save(self) -> None:
        path = self._file()
        warn = os.path.exists(path) and path not in self.replaceable
        self.replaceable.add(path)
        try:
            if path.suffix != ".sched":  # so that a slip cannot overwrite a notebook
                raise HalideError(f"A schedule's file name ends in .sched, and {path} does not.")
            if warn:
                raise HalideError(f"{path} exists. Press Save again to replace it.")
            self.session.schedule.save(path)
        except HalideError as error:
            self.session.complain(error)
        else:
            self.session.complain(None)
            self.session.inform(f"Saved {path.resolve()}.")


class OutputPanel(Panel):
    title = "Output"
    follows = News.HISTORY

    def controls(self) -> list[Any]:
        self.drawn: object = None
        return []

    def view(self) -> View:
        """Every trial that has a time gave the reference output, so it is drawn only once."""
        problem, runner = self.session.problem, self.session.runner
        if self.drawn is problem:
            return self.shown
        if (reference := runner.reference) is None or runner.problem is not problem:
            return empty(problem.obstacle or "The output shows here once the pipeline has run.")
        algorithm = problem.snapshot.algorithm
        names = [
            name if len(types) == 1 else f"{name}[{place}]"
            for name in algorithm.outputs
            for types in [algorithm.functions[name].types]
            for place in range(len(types))
        ]
        arrays = {name: data.array for name, data in list(problem.snapshot.inputs.items())[:3]}
        self.drawn = problem
        return pictures(dict(zip(names, reference.outputs.arrays, strict=True)) | arrays)


def _stem(session: Session) -> str:
    name = session.problem.snapshot.algorithm.outputs[-1]
    return "".join(letter if letter.isalnum() else "_" for letter in name)
