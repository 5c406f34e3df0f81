"""The panels that say why a schedule takes its time: caches, the profile and the inner loop."""

from functools import partial

from loopc._tooling import stage_graph
from loopc._tooling.types import CacheMisses, StageCode
from looplab.session import Changed, JobState, Priority, Session, SessionJob
from looplab.trials import tasks
from looplab.trials.trial import Trial
from looplab.views import caches, controls
from looplab.views.inner_loop import inner_loop, verdict_html
from looplab.views.profile import profile_view
from looplab.views.view import View, empty, hint, not_halides
from looplab.widgets.code_panels import file_stem
from looplab.widgets.panel import Panel
from looplab.widgets.surfaces import ControlEvent

_MODES = ("by buffer", "by stage", "against time")
_BATCH = 4  # trials that are simulated between two drawings of the chart


class _CpuPanel(Panel):
    @classmethod
    def applies(cls, session: Session) -> bool:
        return session.problem.target.gpu is None

    def profile(self) -> SessionJob | None:
        """Of the schedule on show, once that has been timed."""
        session = self.session
        return self.ask(tasks.profile, session.schedule) if session.timed else None


class CachePanel(_CpuPanel):
    title = "Cache"
    follows = Changed.PLAN | Changed.HISTORY
    charted = True
    _levels: tuple[str, ...] = ()
    _batch: tuple[list[Trial], SessionJob] | None = None  # the trials that are being simulated

    def view(self) -> View:
        job = self.ask(tasks.cache_misses, self.session.schedule)
        return self.answer(job, "Simulating the caches…", self._draw)

    def bar_html(self) -> str:
        parts = [self.choice("mode", _MODES)]
        if self.pick("mode", _MODES) == "against time":
            parts.append(self.menu("Misses in", [caches.ALL_LEVELS, *self._levels]))
        note = not_halides(self.session.problem.backend, "a simulation of loopc's code")
        return note + controls.row(*parts, css="ll-wrap")

    def _draw(self, misses: CacheMisses) -> View:
        session, mode = self.session, self.pick("mode", _MODES)
        self._levels, previous = misses.names, session.previous
        before = session.known(tasks.cache_misses, previous.schedule) if previous else None
        html = caches.miss_table(misses, before, session.algorithm)
        figure = caches.by_level(misses, session.algorithm, stages=mode == "by stage")
        if mode == "against time":
            timed = [trial for trial in session.trials if trial.timing]
            left = self._simulate(timed, misses)
            totals = {t: session.missed_lines[t] for t in timed if session.missed_lines.get(t)}
            level = self.pick("Misses in", [caches.ALL_LEVELS, *misses.names])
            figure = caches.against_time(totals, session.trial, misses.names, level) or figure
            html = hint(f"Simulating {left:,} more trials…") * bool(left) + html
        return View(html, figure)

    def _simulate(self, trials: list[Trial], current: CacheMisses) -> int:
        """Go on with the trials that have no count, the latest first. Returns how many remain."""
        session, missed = self.session, self.session.missed_lines
        if self._batch and self._batch[1].state in (JobState.DONE, JobState.FAILED):
            batch, job = self._batch
            missed |= zip(batch, job.result or [()] * len(batch), strict=True)
        by_text = {t.text: missed[t] for t in trials if t in missed}
        by_text[str(session.schedule)] = current.totals
        missed |= {t: by_text[t.text] for t in trials if t.text in by_text}
        waiting, self._batch = [trial for trial in reversed(trials) if trial not in missed], None
        if batch := waiting[:_BATCH]:
            schedules = tuple(trial.schedule for trial in batch)
            self._batch = (
                batch,
                self.ask(tasks.missed_lines, schedules, priority=Priority.BACKGROUND),
            )
            if self._batch[1].state is JobState.STOPPED:
                return 0
            if not self._batch[1].pending:
                return self._simulate(trials, current)
        return len(waiting)


class ProfilePanel(_CpuPanel):
    title = "Profile"
    follows = Changed.HISTORY | Changed.STAGE
    charted = True

    def bar_html(self) -> str:
        return not_halides(self.session.problem.backend, "a profile of loopc's code")

    def view(self) -> View:
        session = self.session
        if session.trying:
            return self.while_waiting("Profiling…")
        if (job := self.profile()) is None:
            return empty("Only a schedule that was timed can be profiled.")
        draw = partial(profile_view, algorithm=session.algorithm, selected=str(session.stage))
        return self.answer(job, "Profiling…", draw)


class InnerLoopPanel(_CpuPanel):
    title = "Inner loop"
    follows = Changed.PLAN | Changed.STAGE | Changed.HISTORY
    _text = ""

    def view(self) -> View:
        job = self.ask(tasks.stage_code, self.session.schedule, str(self.session.stage))
        return self.answer(job, "Compiling…", self._draw)

    def bar_html(self) -> str:
        session = self.session
        stages = controls.menu(
            "Assembly of", "stage", "", map(str, session.stages), str(session.stage)
        )
        note = not_halides(session.problem.backend, "loopc's code")
        return note + controls.row(stages, css="ll-formats")

    def on_download(self, event: ControlEvent) -> None:
        self.pane.download(f"{file_stem(self.session)}.s", self._text)

    def _draw(self, code: StageCode) -> View:
        self._text, stage = str(code), self.session.stage
        return inner_loop(str(stage), code, self._verdict())

    def _verdict(self) -> str:
        session, name = self.session, str(self.session.stage)
        if name not in session.plan.features or session.plan.features[name].inlined_calls:
            inlined = stage_graph(session.plan)[session.stage.func].level == "inline"
            return (
                hint(f"{name} is inlined, so this is the code of the stages that hold it.")
                * inlined
            )
        job = self.profile()
        if session.trying or (job and job.pending):
            return hint("Profiling, to find what bounds it…")
        if job is None or job.state is not JobState.DONE:
            return hint(job.reason if job else "Only a schedule that was timed gets a verdict.")
        return verdict_html(name, job.result[name].verdict) if name in job.result else ""
