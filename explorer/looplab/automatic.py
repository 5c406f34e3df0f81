"""What Auto, Tune and the pins do to a session."""

import time

import loopc
from loopc import HalideError, Schedule, _tooling
from looplab.session import STOPPED, Changed, Session, SessionJob
from looplab.trials.result import SearchResult
from looplab.trials.rounds import LocalExecutor
from looplab.trials.search import Search
from looplab.trials.trial import Trial


def is_tuning(session: Session) -> bool:
    return session.search is not None and session.search.pending


def why_no_tuning(session: Session) -> str:
    if session.problem.emulated:
        return "An emulated GPU gives no times to search by."
    return session.problem.why_not_run or "A search is under way." * is_tuning(session)


def why_no_pinning(session: Session) -> str:
    return "A search keeps the pins that it began with. Stop it first." * is_tuning(session)


def set_pin(session: Session, func: str, pinned: bool) -> None:
    with session.lock:
        if reason := why_no_pinning(session):
            return session.show_notice(reason)
        session.pins = session.pins | {func} if pinned else session.pins - {func}
        session.notify(Changed.STAGE)


def pinned(session: Session) -> Schedule:
    """The directives of the pinned Funcs, and of the Funcs that they are computed in."""
    return _tooling.Controls(session.plan).pinning(session.pins)


def auto(session: Session) -> None:
    with session.lock:
        problem = session.problem
        try:
            schedule = loopc.autoschedule(
                problem.snapshot,
                problem.regions,
                pinned=pinned(session),
                target=problem.target,
                cores=problem.cores,
            )
        except HalideError as error:
            session.show_error(error)
        else:
            session.change(schedule, "auto")


def tune(session: Session) -> None:
    """Search in the background for `session.budget` seconds.

    At the end, or on Stop, the winner is shown, unless the user has changed the schedule since.
    """
    with session.lock:
        if reason := why_no_tuning(session):
            return session.show_notice(reason)
        step, kept, seconds = session.steps.now, pinned(session), session.budget

        def work(job: SessionJob) -> SearchResult:
            job.deadline, tried = time.monotonic() + seconds, set()

            def record(trial: Trial) -> Trial:
                tried.add(trial.text)
                job.progress = f"{len(tried)} tried"
                return session.record(trial, job)

            session.notify(Changed.STATUS | Changed.JOBS)
            executor = LocalExecutor(session.runner)
            search = Search(job.problem, executor, record, pinned=kept, earlier=session.trials)
            result = search.run(job.schedule, job.deadline, job.stopped)
            with session.lock:
                if job.reason in ("", STOPPED) and session.search is job and not session.closed:
                    _conclude(session, job, result, len(tried), session.steps.now is step)
            return result

        session.search = session.start("tuning", work)
        session.show_notice("")
        session.notify(Changed.STAGE | Changed.JOBS)


def _conclude(
    session: Session, job: SessionJob, result: SearchResult, tried: int, unmoved: bool
) -> None:
    said = f"Tune {'was stopped after' if job.stopped() else 'tried'} {tried} "
    said += "schedule" if tried == 1 else "schedules"
    winner, gain = result.winner, result.gain
    if winner is None or (gain is None and result.start is not None):
        return session.show_notice(
            f"{said}, and found none faster than the one that it began from."
        )
    said += f". Its winner, #{winner.number}, "
    if gain is None:
        said += "was not compared with the schedule that it began from, which has no time."
    else:
        said += f"is {1 / gain.ratio:.3g}× faster than the one that it began from."
    if unmoved and session.draft is None:
        session.restore(winner, said)
    else:
        session.show_notice(f"{said} Your own change stays on show, and Best goes to the fastest.")
