"""Seeded sequences of whatever the explorer offers. After each action, all that it shows agrees."""

import json
import random
import re

import pytest

import loopc as hl
from loopc._tooling.controls.factors import factors
from loopc._tooling.controls.loops import KINDS
from looplab import History, explore, units
from looplab.widgets.surfaces import Pane
from support.controls import Controls, name_of
from support.exploring import FAST, SIZES, blur, image

TEXTS = [FAST, "", "out.unroll(x, 2)", "rows.compute_root()", "out.unroll(z)", "out.("]
NUMBERS = ["0", "1", "3", "24", "48", "-2", "many"]
LEFT_OUT = {"copy", "download", "save", "load", "budget", "target"}


def row_sums():
    x, y = hl.vars("x y")
    rows, out = hl.funcs("rows out")
    r, src = hl.RDom([(0, 3)], "r"), hl.Buffer(image(98, 65), name="src")
    rows[x, y] = hl.u16(0)
    rows[x, y] += src[x + r.x, y]
    out[x, y] = rows[x, y] * hl.Param(hl.UInt(16), "gain", 3) + rows[x, y + 1]
    return out


def use_any(ui, rng, region):
    found = ui.select("[data-action]", region)
    if not (found := [each for each in found if each[1]["data-action"] not in LEFT_OUT]):
        return f"nothing in {region}"
    pane, control = rng.choice(found)
    if control.name == "select":
        text = rng.choice([option["value"] for option in control.select("option")] or [""])
    elif control.get("type") == "range":
        text = rng.choice(control["data-values"].split())
    else:
        text = rng.choice(NUMBERS) if control.get("type") == "text" else ""
    ui.use(pane, control, text)
    return f"{name_of(control)} {text}"


def act(ui, rng, explorer, comments):
    kind = rng.choices(
        ["ll-controls", "ll-header", "ll-setup", "ll-tabs", "ll-tab", "ll-advices", "other"],
        [7, 4, 2, 2, 3, 1, 7],
    )[0]
    if kind == "ll-setup" and not ui.select(".ll-groups"):
        ui.press("Setup")
    if kind != "other":
        return use_any(ui, rng, kind)
    other = rng.choice(["Stop", "Undo", "type", "comment", "python", "pick", "wait"])
    if other in ("Stop", "Undo"):
        ui.press(other)
    elif other == "type":
        ui.write(rng.choice(TEXTS))
    elif other == "comment":
        ui.write(f"# note {next(comments)}\n{ui.text}")
    elif other == "python":
        explorer.schedule = rng.choice(TEXTS)
    elif other == "pick" and (timed := [t for t in ui.session.trials if t.timing]):
        ui.pick(rng.choice(timed), "ll-timeline")
    else:
        explorer.wait(60)
    return other


def check_agreement(ui, explorer):
    session, plan = ui.session, explorer.plan
    assert "A bug in looplab" not in ui.words()
    if "not applied" not in ui.words("ll-text"):
        assert session.problem.lower(ui.text).schedule == explorer.schedule
    stage = next(stage for stage in session.stages if str(stage) == ui.value("Stage"))
    sliders = [int(e["aria-valuetext"]) for _, e in ui.select("[type=range]", "ll-controls")]
    assert sliders == [factor.value for factor in factors(plan, stage)]
    shown = [
        (row.b.text, row.select_one("select")["data-shown"]) for _, row in ui.select(".ll-loop")
    ]
    dims = plan._resolved.funcs[stage.func].stages[stage.number].dims
    assert shown in ([], [(dim.name, KINDS[dim.kind]) for dim in reversed(dims)])

    sizes = "×".join(str(extent) for _, extent in session.problem.regions[0])
    assert sizes in ui.select(".ll-subject")[0][1].text
    status = ui.select(".ll-status")[0][1]
    if number := int(status["data-trial"]):
        trial = explorer.history[number - 1]
        assert (trial.schedule, trial.context) == (explorer.schedule, session.problem.context)
        assert not trial.timing or units.duration(trial.timing.median) == status.b.text
    elif status["data-state"] != "busy":
        assert not re.search(r"\d", status.b.text)


def check_rest(ui):
    assert ui.session.wait_idle(120)
    assert not ui.session.jobs
    assert not any(pane.old for pane in ui.widgets(Pane))
    assert not ui.select(".ll-spinner, [data-state=busy]")
    assert not re.search(r"\w…|again, in turns|Waiting", ui.words().replace("directive…", ""))


@pytest.mark.parametrize("seed", range(4))
def test_all_that_is_shown_agrees_after_any_actions(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # "Write library" writes below the working folder
    rng, log, comments = random.Random(seed), [], iter(range(1000))
    with explore([blur, row_sums][seed % 2](), SIZES, history=History()) as explorer:
        ui = Controls(explorer)
        ui.session.budget = 0.5
        try:
            for _ in range(6):
                for _ in range(12):
                    log.append(act(ui, rng, explorer, comments))
                    with ui.session.lock:
                        check_agreement(ui, explorer)
                if ui.session.sweep and ui.session.sweep.pending:
                    ui.press("Stop")
                check_rest(ui)
                check_agreement(ui, explorer)
        finally:
            print(json.dumps(log, ensure_ascii=False))
