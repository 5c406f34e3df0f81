"""One page about a schedule, with all that explains its time and the trials that led to it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from loopc import HalideError, Plan, _tooling
from loopc._tooling.types import CacheMisses, Profile
from looplab import units
from looplab.pages.files import chart, page, view_html
from looplab.session import Priority, Session, SessionJob
from looplab.trials import tasks
from looplab.trials.best import fastest
from looplab.trials.problem import Problem
from looplab.trials.process import Fault
from looplab.trials.trial import Trial
from looplab.views import caches, features
from looplab.views.advice import advice_view
from looplab.views.graph import Emphasis, graph
from looplab.views.inner_loop import inner_loop, verdict_html
from looplab.views.profile import func_shares, profile_view
from looplab.views.status import setup_line
from looplab.views.timeline import gpu_timeline, timeline
from looplab.views.trial_list import directive_lines, setup_words
from looplab.views.view import colors, hint, not_halides, scrolling

#: For simulating the caches of earlier trials, the latest first.
_SECONDS_FOR_TRIALS = 10.0
_MOST_LISTINGS, _LEAST_SHARE = 3, 0.1
_MOST_CHARTED = 300  # trials, in each of the many charts of a feature against time


@dataclass
class _Facts:
    """What the worker could not tell is a text that says why."""

    problem: Problem
    plan: Plan
    text: str
    trial: Trial | None
    trials: Sequence[Trial]  # in every context
    ask: Callable[..., Any]

    @property
    def comparable(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.context == self.problem.context]


def start_report(session: Session) -> SessionJob:
    """A job whose result is the page, for the schedule on show now. Its trial ends first."""
    with session.lock:
        step, plan = session.steps.now, session.plan

        def work(job: SessionJob) -> str:
            def ask(question: Callable[..., Any], *arguments: Any) -> Any:
                try:
                    return session.call(job, question, *arguments)
                except (HalideError, Fault) as error:
                    if job.stopped():
                        raise
                    return str(error)

            facts = _Facts(step.problem, plan, step.text, step.trial, session.all_trials, ask)
            return _report(facts, session.missed_lines)

        return session.start("writing a report", work, Priority.BACKGROUND)


def _report(facts: _Facts, missed: dict[Trial, tuple[int, ...]]) -> str:
    problem, plan, trial = facts.problem, facts.plan, facts.trial
    algorithm = _tooling.algorithm_of(plan)
    on_cpu, profile = problem.target.gpu is None, None
    if on_cpu and trial and trial.timing:
        profile = facts.ask(tasks.profile, plan.schedule)
    times = profile if isinstance(profile, Profile) else {}
    shares = func_shares({name: stage.share for name, stage in times.items()}, algorithm)
    slowest = sorted(times, key=lambda name: -times[name].share) or [algorithm.outputs[-1]]
    advice = facts.ask(tasks.advice, plan.schedule)
    sections = {
        "Schedule": _listing(facts.text.strip() or "No directives."),
        "Stages": graph(_tooling.stage_graph(plan), shares, Emphasis()).html + _definitions(plan),
        "Loop nest": scrolling(plan.loop_nest.html(colors=colors(algorithm.functions))),
        "Profile": "".join(_profile(facts, profile, slowest)) if on_cpu else "",
        "Caches": _caches(facts, missed) if on_cpu else "",
        "Advice": hint(advice) if isinstance(advice, str) else advice_view(advice, algorithm).html,
        "Features": _features(facts, slowest[0]),
        "Trials": _trials(facts),
    }
    anchors = {title: title.lower().replace(" ", "-") for title, html in sections.items() if html}
    links = "".join(f'<a href="#{anchor}">{title}</a>' for title, anchor in anchors.items())
    body = "".join(
        f'<section id="{anchor}"><h2>{title}</h2>{sections[title]}</section>'
        for title, anchor in anchors.items()
    )
    title = f"A schedule for {', '.join(algorithm.outputs)}"
    top = f"<h1>{escape(title)}</h1>{setup_line(problem)}{hint(problem.context.machine)}"
    return page(title, f"{top}{_outcome(facts)}<nav>{links}</nav>{body}")


def _time(trial: Trial) -> str:
    if trial.timing is None:
        return f'<span class="ll-{trial.status}">{trial.status}</span>'
    spread = units.spread(trial.timing) + ", on a noisy machine" * trial.timing.noisy
    spread += ", not a GPU’s time" * trial.context.on_software
    return f"<span>{units.duration(trial.timing.median)} <small>{spread}</small></span>"


def _outcome(facts: _Facts) -> str:
    if (trial := facts.trial) is None:
        return hint("This schedule's trial was stopped, so it has no time.")
    said = trial.message or "Every value equals the plain schedule's."
    return f'<p class="ll-big">{_time(trial)}</p>{hint(f"Trial {trial.label}. {said}")}'


def _definitions(plan: Plan) -> str:
    nodes = _tooling.stage_graph(plan).items()
    text = "\n".join(n.formula(name, i) for name, n in nodes for i in range(len(n.definitions)))
    return f"<details><summary>Definitions</summary>{_listing(text)}</details>"


def _listing(text: str) -> str:
    return scrolling(f'<pre class="ll-code">{escape(text)}</pre>')


def _profile(facts: _Facts, profile: Profile | str | None, slowest: list[str]) -> Iterator[str]:
    if not isinstance(profile, Profile):
        yield hint(profile or "Only a schedule that was timed can be profiled.")
        return
    yield not_halides(facts.problem.backend, "a profile of loopc's code")
    yield view_html(profile_view(profile, _tooling.algorithm_of(facts.plan)))
    for stage in slowest[:_MOST_LISTINGS]:
        if stage == slowest[0] or profile[stage].share >= _LEAST_SHARE:
            code = facts.ask(tasks.stage_code, facts.plan.schedule, stage)
            verdict = verdict_html(stage, profile[stage].verdict)
            yield f"<h4>The inner loop of <code>{escape(stage)}</code></h4>"
            yield hint(code) if isinstance(code, str) else inner_loop(stage, code, verdict).html


def _caches(facts: _Facts, missed: dict[Trial, tuple[int, ...]]) -> str:
    misses = facts.ask(tasks.cache_misses, facts.plan.schedule)
    if not isinstance(misses, CacheMisses):
        return hint(misses)
    algorithm, end = _tooling.algorithm_of(facts.plan), time.monotonic() + _SECONDS_FOR_TRIALS
    timed = [trial for trial in facts.comparable if trial.timing]
    for trial in reversed(timed):
        if trial not in missed and time.monotonic() < end:
            found = facts.ask(tasks.missed_lines, (trial.schedule,))
            missed[trial] = () if isinstance(found, str) else found[0]
    totals = {trial: missed[trial] for trial in timed if missed.get(trial)}
    figures: dict[str, Any] = {
        "By buffer": caches.by_level(misses, algorithm),
        "By stage": caches.by_level(misses, algorithm, stages=True),
    }
    for level in (caches.ALL_LEVELS, *misses.names):
        figure = caches.against_time(totals, facts.trial, misses.names, level)
        figures[f"Time against the misses in {level}"] = figure
    some = hint(f"The charts against time have {len(totals)} of the {len(timed)} timed trials.")
    return (
        chart(figures)
        + caches.miss_table(misses, None, algorithm)
        + some * (len(totals) < len(timed))
    )


def _features(facts: _Facts, stage: str) -> str:
    plan, trials = facts.plan, facts.comparable[-_MOST_CHARTED:]
    fields = sorted(plan.features[stage].fields, key=lambda f: f.name != features.FIRST_FEATURE)
    figures: dict[str, Any] = {}
    for name, unit, _ in fields:
        figures[f"{name}, by stage"] = features.by_stage(plan, name, unit)
        against = features.against_time(trials, facts.trial, stage, name, unit)
        figures[f"{name} of {stage}, against time"] = against
    return chart(figures) + features.feature_table(plan, None, stage, "", len(plan.features))


def _trials(facts: _Facts) -> str:
    here, comparable = facts.problem.context, facts.comparable
    drawn = (gpu_timeline if facts.problem.emulated else timeline)(comparable, facts.trial)
    best, rows = fastest(comparable), []
    for trial in facts.trials:
        notes = ["★"] * trial.starred + ["the best"] * (trial == best)
        notes += ["this page's"] * (trial == facts.trial) + [setup_words(trial.context, here)]
        text = "\n".join(directive_lines(trial)) or "No directives."
        rows.append(
            f'<details class="ll-trial" id="trial-{trial.number}"><summary>'
            f"<b>{escape(trial.label)}</b>{_time(trial)}<small>{escape(trial.origin)}</small>"
            f"<span>{escape(', '.join(filter(None, notes)))}</span></summary>"
            f'{hint(trial.message) * bool(trial.message)}<pre class="ll-code">{escape(text)}</pre>'
            "</details>"
        )
    return view_html(drawn) + scrolling("".join(rows))
