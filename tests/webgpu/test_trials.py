"""The explorer, `tune` and `bench` on the adapter, without a browser."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import loopc as hl
from loopc.ir.adapter import adapter
from looplab import History, explore, gallery, tune
from looplab.cli import main
from looplab.trials import tasks
from looplab.trials.problem import make_problem
from looplab.trials.runner import TrialRunner
from looplab.views.status import messages, setup_line, status
from looplab.widgets.code_panels import CodePanel
from looplab.widgets.gpu_panels import GpuPanel, GpuTimelinePanel
from support import webgpu
from support.gpu_pipelines import TILED, blur, histogram, noise, x, y
from support.webgpu import TARGET, pretend


def shown(explorer, kind):
    panel = kind(explorer._session)
    panel.set_visible(True)
    assert explorer._session.wait_idle(60)
    return panel.shown


def test_the_explorer_times_a_schedule_and_shows_its_wgsl():
    out, sizes, schedule, _ = blur()
    with explore(out, sizes, schedule, target=TARGET, history=History()) as explorer:
        trial, session = explorer.wait(60), explorer._session
        assert trial.status == "ok" and trial.error == 0 and trial.timing.median > 0
        assert trial.context.machine.endswith(str(adapter()))
        assert adapter().name in setup_line(session.problem)
        assert ("not a GPU’s time" in status(session)) == adapter().is_software
        assert ("no GPU's time" in trial.message) == adapter().is_software
        assert "workgroupBarrier" in shown(explorer, CodePanel).html
        assert "32×10" in shown(explorer, GpuPanel).html


def test_with_no_adapter_the_explorer_emulates_and_says_why(monkeypatch):
    monkeypatch.setenv("WGPUPY_WGPU_ADAPTER_NAME", "?")  # for the worker
    monkeypatch.setattr("looplab.trials.process.SPARE._worker", None)
    monkeypatch.setattr("loopc.ir.adapter._request", lambda: "There is none.")
    with explore(*blur()[:2], TILED, target=TARGET, history=History()) as explorer:
        trial = explorer.wait(60)
        assert trial.is_right and trial.timing is None and "No WebGPU adapter" in trial.message
        assert "There is none." in messages(explorer._session).html
        assert "occupancy" not in status(explorer._session)
        assert len(shown(explorer, GpuTimelinePanel).figure["data"]) == 1


def test_a_race_is_found_and_a_lost_device_costs_one_trial():
    out, sizes, schedule, _ = histogram()
    with TrialRunner(make_problem(out, sizes, target=TARGET)) as runner:
        racy = runner.run("out.update(0).allow_race_conditions().gpu_blocks(r.y)")
        assert racy.status == "wrong" and racy.message.startswith("A race")
        for _ in range(2):  # while compiling, and then with the kernels compiled
            runner.call(webgpu.lose_the_device)
            lost, after = (runner.run(schedule, seconds=0) for _ in range(2))
            assert (lost.status, after.status) == ("crashed", "ok")
            assert "lost" in lost.message


def verdict(out, change):
    problem = make_problem(out, [100, 10], target=TARGET)
    plain = problem.plain().compile()()
    reference = SimpleNamespace(outputs=SimpleNamespace(arrays=(plain,)))
    state = SimpleNamespace(problem=problem, reference=reference, exact=None)
    return tasks.check_outputs(state, (change(plain.copy()),), False)


def test_floats_have_a_stated_tolerance_and_integers_none():
    floats, integers = hl.funcs("floats integers")
    floats[x, y] = hl.Buffer(noise(10, 100), name="src")[x, y] / 3
    integers[x, y] = x + y

    def spoilt(count):
        return lambda a: np.where(np.arange(1000).reshape(a.shape) < count, a + 1, a)

    near = verdict(floats, lambda a: a * np.float32(1 + 5e-5))
    assert near["status"] == "ok" and near["message"].startswith("WebGPU rounds floats otherwise")
    assert verdict(floats, lambda a: a * np.float32(1 + 3e-4))["status"] == "wrong"
    assert [verdict(floats, spoilt(n))["status"] for n in (10, 11)] == ["ok", "wrong"]
    assert verdict(integers, spoilt(1))["status"] == "wrong"


def test_tune_times_gpu_schedules():
    history = tune(*blur(128, 64)[:2], 5, target=TARGET, progress=False)
    assert history.best.timing and "gpu_" in history[0].text
    assert {trial.status for trial in history} <= {"ok", "cancelled"}


def test_bench_names_the_adapter(tmp_path):
    (source := tmp_path / "ramp.py").write_text(
        'import loopc as hl\nx, out = hl.Var("x"), hl.Func("out")\nout[x] = x * 3\n'
    )
    (file := tmp_path / "a.sched").write_text("out.gpu_tile(x, xi, 64)")
    words = [f"{source}:out", str(file), "--sizes", "256", "--target", TARGET, "--seconds", "0"]
    result = CliRunner().invoke(main, ["bench", *words, "--format", "json"])
    report = json.loads(result.stdout)
    assert f"Timing on {adapter()}." in result.stderr and report["schedules"][0]["median"] > 0
    assert report["context"]["machine"].endswith(str(adapter()))


@pytest.mark.parametrize(("is_software", "target"), [(True, None), (False, TARGET)])
def test_the_tutorial_is_offered_hardware_only(is_software, target, monkeypatch):
    monkeypatch.setattr("loopc.runtime.gpu.executable.card_name", lambda: None)
    pretend(monkeypatch, is_software=is_software)
    assert gallery.local_gpu() == target
