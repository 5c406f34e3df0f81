"""What is asked of a case. Each check takes a Subject, and yields what it has seen to hold."""

import math
import random

import loopc
from loopc.schedule.loops import position
from support.fuzz import exports
from support.fuzz.any_size import any_size
from support.fuzz.isolation import Verdict, isolated, raised
from support.fuzz.judges import difference, run_halide, run_plan
from support.fuzz.subject import CORES, Failure, Reference, Subject, is_small
from support.generator import hard_case
from support.interpreter import Interpreter
from support.renaming import nameless, nameless_schedule

SCHEDULES = 4  # cases in a row that share an algorithm, and so a Reference
#: More than a maths function is out by. An answer that this changes has no single right value.
MATHS_ERROR = 2e-5
TARGETS = ["host", "x86-64-linux-avx2", "x86-64-linux-sse41", "arm-64-linux"]


def _rests_on_rounding(s):
    taken, sizes = s.reference.taken, s.case.sizes
    low, high = (Interpreter(taken, sizes, error=e).run() for e in (-MATHS_ERROR, MATHS_ERROR))
    return difference(low, high) is not None


def interpreter(s):
    answer, judged = s.reference.answer, s.reference.judged
    if s.case.exact and "interpreter" not in judged:
        oracle = Interpreter(s.reference.taken, s.case.sizes)
        found = difference(answer, oracle.run())
        if found and not _rests_on_rounding(s):
            raise Failure("differs from the interpreter", found)
        judged |= {"interpreter": not found, "portable": oracle.portable and not found}
    if judged.get("interpreter"):
        yield "interpreter agreed"


def halide(s):
    judged = s.reference.judged
    if any(interpreter(s)) and judged["portable"] and "halide" not in judged:
        theirs = run_halide(s.case.twin or s.case)
        found = theirs and difference(s.reference.answer, theirs, signed_zeros=False)
        if found and not _rests_on_rounding(s):
            raise Failure("differs from Halide", found)
        judged["halide"] = bool(theirs) and not found
    if judged.get("halide"):
        yield "Halide agreed"


def schedule(s):
    if s.plan and not is_small(s.plan):
        yield "schedule too costly to run"
    elif s.plan:
        try:
            s.expect(run_plan(s.plan, s.case.seed), "schedule")
        except loopc.HalideError as error:  # past a limit of code generation
            s.plan, s.refusal = None, str(error)
            return
        s.answered.add(s.plan.schedule)
        yield "schedule run"


def _looked_at(plan):
    stages = {str(stage) for f in plan._resolved.algorithm.functions.values() for stage in f.stages}
    for stage, found in plan.features.items():
        odd = {name: n for name, n in found.as_dict().items() if not 0 <= n < math.inf}
        if odd or stage not in stages:
            raise Failure("impossible features", f"{stage}: {odd}")
    shown = {row.stage for row in plan.loop_nest.rows if row.kind == "compute"}
    if missing := {str(nest.stage) for nest in plan._info.runs} - shown:
        raise Failure("loop nest leaves out a stage", f"{missing}\n{plan.loop_nest}")
    if "<b>&" in plan.loop_nest.html():
        raise Failure("loop nest takes a name for HTML")


def features(s):
    if s.plan:
        _looked_at(s.plan)
        yield "features and loop nest"


def _advised(s):
    """Mostly the large Plan, of which there is more to say."""
    return (s.rng("advice").random() < 0.75 and s.large_plan) or s.plan


def advice(s):
    if not (plan := _advised(s)):
        return
    _looked_at(plan)
    for item in plan.advice:
        if item.fix == plan.schedule or not 0 < item.gain < math.inf or item.text not in str(item):
            raise Failure("useless advice", f"{item}, for a gain of {item.gain}")
        if loopc.Schedule.parse(str(item.fix)) != item.fix:
            raise Failure("fix reads back as another schedule", str(item.fix))
    yield "advice"


def fix(s):
    if (plan := _advised(s)) and plan.advice:
        item = s.rng("fix").choice(plan.advice)
        sizes = plan._regions if len(plan._regions) > 1 else plan._regions[0]
        try:
            loopc.lower(plan._snapshot, sizes, str(item.fix), target=plan.target)
        except loopc.HalideError as error:
            raise Failure("fix refused", f"{item}\n{error}") from None
        if s.gives_the_answer(item.fix, "fix"):
            yield "fix run"


def _automatic(s, taken, sizes):
    """None if not even the plain schedule is legal at these sizes."""
    rng = s.rng("machine")
    options = {"target": rng.choice(TARGETS), "cores": rng.choice([1, CORES, 32])}
    try:
        chosen = loopc.autoschedule(taken, sizes, reassociate=False, **options)
    except loopc.HalideError as error:
        if taken is s.reference.taken:
            raise Failure("autoschedule refused", str(error)) from None
        return None
    if loopc.Schedule.parse(str(chosen)) != chosen:
        raise Failure("autoschedule reads back as another schedule", str(chosen))
    return chosen


def autoschedule(s):
    large = s.rng("autoschedule").random() < 0.6 and _automatic(s, *s.reference.large)
    for chosen in large, None:
        if chosen is None:
            chosen = _automatic(s, s.reference.taken, s.case.sizes)
        if chosen and s.gives_the_answer(chosen, "autoschedule"):
            yield "autoschedule run"
            return


def _has_a_level_by_an_alias(plan):
    """`r` also means `r.x`, so a loop of that name in another stage makes one level of the two."""
    for func in plan._resolved.funcs.values():
        names = {dim.name for stage in func.stages for dim in stage.dims}
        for stage in func.stages:
            others = names - {dim.name for dim in stage.dims}
            if any(position(stage.dims, name) is not None for name in others):
                return True
    return False


def names(s):
    """Other names change no feature, no advice and no automatic schedule."""
    case = s.case
    twin = case.twin and hard_case(case.seed, case.variant, odd=False)
    if not twin or [d.name for d in twin.directives] != [d.name for d in case.directives]:
        return
    if not (s.large_plan and (ordinary := s.planned_large(twin, *s.reference.large_twin))):
        return
    if _has_a_level_by_an_alias(s.large_plan):
        return
    found = [nameless(s.large_plan), nameless(ordinary)]
    for own, large in zip(found, (s.reference.large, s.reference.large_twin), strict=True):
        chosen = _automatic(s, *large)
        own["automatic schedules"] = chosen and nameless_schedule(chosen)
    for what, odd in found[0].items():
        if odd != found[1][what]:
            raise Failure(f"names change {what}", f"{odd}, not {found[1][what]}")
    yield "other names changed nothing"


#: Each check, with the share of the cases that get it. Halide's is a share of the algorithms.
CHECKS = {
    "interpreter": (interpreter, 1),
    "halide": (halide, 0.04),
    "schedule": (schedule, 1),
    "any size": (any_size, 0.25),
    "features": (features, 1),
    "advice": (advice, 0.5),
    "fix": (fix, 0.25),
    "names": (names, 0.25),
    "autoschedule": (autoschedule, 0.25),
    "read back": (exports.reads_back, 1),
    "read back and run": (exports.runs_when_read_back, 0.1),
    "module": (exports.module_runs, 0.25),
}


def chosen_checks(number):
    """A share is seeded, and takes the schedules of an algorithm in turn: 1/4 is one of each."""
    seed, variant = divmod(number, SCHEDULES)

    def draw(name):
        name = "advice" if name in ("fix", "names") else name  # whose work they use again
        start = random.Random(f"{name} {seed}").random()
        return start if name == "halide" else (start + variant / SCHEDULES) % 1

    return [name for name, (_, share) in CHECKS.items() if draw(name) < share]


def check(case, checks=tuple(CHECKS), target="host", reference=None):
    """The first failure among the named checks, if there is one."""
    subject, made = Subject(case, reference or Reference(case, target)), []
    for name in checks:
        try:
            made += CHECKS[name][0](subject)
        except Failure as failure:
            return Verdict(*failure.args)._replace(made=tuple(made), check=name)
        except Exception as error:
            return raised(error)._replace(made=tuple(made), check=name)
    return Verdict("refused" if subject.refusal else "ok", subject.refusal, tuple(made))


def numbered_case(number):
    return hard_case(*divmod(number, SCHEDULES))


def check_numbers(numbers, checks=None, target="host", without=()):
    """Yield each number with the verdict on its case. `checks` names some to make on every one."""
    references = {}

    def judge(number):
        try:
            case = numbered_case(number)
        except loopc.HalideError as error:
            if "a Var and an RVar that are both" not in str(error):
                raise
            return Verdict("refused", str(error))  # two of its odd names met
        if case.seed not in references:
            references.clear()
            references[case.seed] = Reference(case, target)
        names = [name for name in checks or chosen_checks(number) if name not in without]
        return check(case, names, target, references[case.seed])

    return zip(numbers, isolated(judge, numbers), strict=True)
