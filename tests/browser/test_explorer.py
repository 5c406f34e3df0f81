"""The explorer in JupyterLab and Chromium."""

import json
import re
from pathlib import Path

import nbformat
import psutil
import pytest
from playwright.sync_api import expect

from support.exploring import FAST, eventually, gone, workers
from support.lab import ALGORITHM, EXPLORER, EXPORT, NOTEBOOK, TRIAL_POINTS

pytestmark = pytest.mark.xdist_group("browser")


def kernel_workers(lab):
    return workers(lab.python("import os", "os.getpid()"))


def test_the_first_notebook_from_its_controls_to_its_export(lab):
    cells = nbformat.read(NOTEBOOK, 4).cells
    lab.run_cell(ALGORITHM)
    lab.run_cell(EXPLORER, cells[EXPLORER].source)
    explorer, nest = lab.explorer, lab.explorer.locator(".loopc-nest")
    expect(explorer.locator(TRIAL_POINTS)).to_have_count(1)
    expect(nest).not_to_contain_text("vector")

    lab.choose("Kind of x", "vector")
    expect(nest.locator(".ln-changed").last).to_contain_text("vector")
    expect(explorer.locator(TRIAL_POINTS)).to_have_count(2)
    lab.slide_rows_in_strips()
    expect(nest).to_contain_text("slides along y")
    expect(explorer.locator(".ll-status")).to_contain_text("output matches")
    expect(explorer.locator(".ll-share")).to_have_count(2)

    lab.press("Export")
    lab.click(explorer.get_by_label("with the algorithm"))
    expect(explorer.locator(".ll-tab:visible pre")).to_contain_text("def run(")
    with lab.page.expect_download() as download:
        lab.click(explorer.get_by_role("button", name="Download", exact=True))
    lab.run_cell(EXPORT, cells[EXPORT].source)
    expect(lab.page.locator(".jp-OutputArea-output").last).to_contain_text("the same picture")
    source = Path(download.value.path()).read_text()
    assert source == lab.python("", "source")
    assert "rows.store_at(out, yo)" in source


def test_text_controls_and_python_are_one_schedule(lab):
    explorer = lab.show()
    editor, nest = explorer.get_by_label("Schedule text"), explorer.locator(".loopc-nest")
    typed = "out.unroll(x,  4)  # as I like it"
    lab.type(editor, typed)
    expect(explorer.get_by_label("Kind of x_unr")).to_have_value("unrolled")
    expect(editor).to_have_value(typed)
    assert "out.unroll(x, 4)" in lab.python("", "str(ex.schedule)")

    lab.type(editor, "rows.compute_at(out, z)")
    expect(explorer.get_by_role("alert")).to_contain_text(re.compile(r"out, z.*out\.y", re.DOTALL))
    expect(nest).to_contain_text("unrolled")
    lab.press("Revert")
    expect(explorer.get_by_role("alert")).to_have_count(0)
    lab.press("Undo")
    lab.await_text("parallel(yo)")
    lab.press("Redo")
    expect(editor).to_have_value(typed)

    lab.python("ex.schedule = 'rows.compute_root()'")
    lab.await_text("rows.compute_root()")
    lab.click(nest.get_by_text("rows", exact=True).first)
    expect(explorer.get_by_label("compute at")).to_have_value("root")
    lab.choose("Add a directive", "align_storage")
    expect(explorer.get_by_label("Call")).to_have_value("align_storage(x, 8)")
    lab.type(explorer.get_by_label("Call"), "align_storage(x, 32)")
    explorer.get_by_label("Call").press("Enter")
    lab.await_text("align_storage(x, 32)")


def test_a_slider_that_gets_another_scale_changes_nothing(lab):
    explorer = lab.show("blur(), SIZES, 'out.unroll(x, 2)', history=History()")
    lab.python("ex.schedule = 'out.split(y, yo, yi, 48)'")
    lab.await_text("yi, 48)")
    explorer.get_by_role("slider").press("ArrowLeft")
    lab.await_text("yi, 32)")
    assert lab.python("", "len(ex._session.steps.undos)") == 2


def test_fifty_quick_changes_by_keyboard_end_on_the_last(lab):
    explorer = lab.show()
    handle = explorer.locator(".ll-factor:visible", has_text="split y").get_by_role("slider")
    handle.focus()
    for key in (
        ["ArrowLeft"] * 6 + (["ArrowRight"] * 5 + ["ArrowLeft"] * 5) * 4 + ["ArrowRight"] * 4
    ):
        lab.page.keyboard.press(key)
    # From 16, the ladder 2 3 4 6 8 12 16 goes six down and then four up.
    eventually(lambda: lab.python("", "'yi, 8)' in ex.wait().text and ex.wait().status == 'ok'"))
    lab.await_text("yi, 8)")
    expect(explorer.locator(".loopc-nest")).to_contain_text("out.yi ×8")
    expect(handle).to_be_focused()
    expect(lab.control("Factor of split y")).to_have_value("8")


def test_the_keyboard_reaches_every_control(lab):
    explorer = lab.show()
    explorer.get_by_role("button", name="Retime").focus()
    reached = set()
    for _ in range(70):
        name = "e => e.getAttribute('aria-label') || e.labels?.[0]?.textContent || e.textContent"
        reached.add(lab.page.locator(":focus").evaluate(name).strip().partition(":")[0])
        if "Trials" in reached:
            break
        lab.page.keyboard.press("Tab")
    wanted = {"Setup", "Export", "rows", "Stage", "Kind of yo", "split", "Schedule text", "Trials"}
    assert wanted <= reached
    lab.page.keyboard.press("Enter")
    expect(explorer.locator(".ll-trials")).to_be_visible()
    rows = explorer.locator(".ll-node[data-value=rows]")
    rows.press("Enter")
    expect(explorer.get_by_label("compute at")).to_have_value("out.yi")
    expect(rows).to_be_focused()


def test_the_views_of_a_plan(lab):
    explorer = lab.show()
    order = lab.tab("Order")
    expect(order.locator(".ll-now")).to_contain_text("Step")
    order.get_by_label("Step", exact=True).press("End")
    expect(order.locator(".ll-now")).to_contain_text("Done")
    out = order.locator("figure").last
    expect(out.locator("rect.ll-live")).to_have_count(out.locator("rect").count())
    expect(order.locator("rect.ll-again").first).to_be_visible()  # strips overlap
    lab.click(order.get_by_label("One step back"))
    expect(order.locator(".ll-now")).to_contain_text(
        re.compile(r"threads? [\d, ]+: a vector of \d+ of out")
    )
    expect(order.locator("rect.ll-loading").first).to_be_visible()

    features = lab.tab("Features")
    lab.click(features.get_by_role("button", name="vector_size", exact=True))
    expect(features.locator(".bartext").last).to_have_text("16")
    lab.click(features.get_by_role("button", name="against time"))
    expect(features.locator(".xtitle")).to_have_text("vector_size of out")

    profile = lab.tab("Profile")
    expect(profile.locator(".ll-table tbody tr")).to_have_count(2)
    expect(profile.locator(".ytitle")).to_have_text("G operations/s")

    code = lab.tab("Code")
    for kind, words in [("Lowered", "allocate rows"), ("LLVM IR", "x i16>"), ("Assembly", "ret")]:
        lab.click(code.get_by_role("button", name=kind))
        expect(code.locator("pre")).to_contain_text(words)
    expect(lab.tab("Output").get_by_alt_text("out")).to_have_js_property("naturalWidth", 96)

    lab.python("ex.close(); ex = None")
    explorer = lab.show("blur(image(1024, 512)), [1024, 512], history=History()")
    lab.click(explorer.locator(".ll-advice", has_text="vectorize").first.get_by_role("button"))
    lab.await_text("vectorize")


def test_producer_and_consumer_are_seen_together_on_a_small_screen(lab):
    lab.page.set_viewport_size({"width": 1280, "height": 720})
    try:
        lab.show("blur(image(1200, 800)), [1200, 800], FAST, history=History()")
        order = lab.tab("Order")
        expect(order.locator("figure")).to_have_count(3)
        lab.explorer.locator(".ll-body").evaluate("e => e.scrollIntoView()")
        for figure in order.locator("figure").all():
            expect(figure).to_be_in_viewport(ratio=1)
    finally:
        lab.page.set_viewport_size({"width": 1400, "height": 1100})


def test_the_views_of_trials(lab):
    explorer = lab.show()
    lab.python("ex.schedule = 'rows.compute_root()'; ex.wait()")
    compare = lab.tab("Compare")
    expect(compare.locator(".ll-big")).to_have_text(re.compile("#2 is .* #1"))
    expect(compare.locator("ins").first).to_have_text(".compute_root()")

    expect(explorer.locator(TRIAL_POINTS)).to_have_count(2)
    explorer.locator(TRIAL_POINTS).first.hover(force=True)
    expect(explorer.locator(".ll-timeline .hovertext")).to_contain_text("#1")
    lab.click(explorer.locator(TRIAL_POINTS).first, force=True)
    lab.await_text("parallel(yo)")

    trials = lab.tab("Trials")
    lab.click(trials.get_by_title("Star trial 2"))
    expect(trials.get_by_title("Unstar trial 2")).to_be_visible()
    trials.get_by_label("Name of trial 2").press_sequentially("<b>slow</b>")
    trials.get_by_label("Name of trial 2").press("Enter")
    eventually(lambda: lab.python("", "ex.history[1].name") == "<b>slow</b>")
    with lab.page.expect_download() as download:
        lab.click(trials.get_by_role("button", name="CSV"))
    assert "2,<b>slow</b>,True" in Path(download.value.path()).read_text()

    sweep = lab.tab("Sweep")
    lab.choose("Vary", "out vectorize x")
    lab.click(sweep.get_by_role("button", name="Sweep"))
    expect(sweep).to_contain_text("6 of 6 tried")
    expect(sweep.locator(".point")).to_have_count(6)
    lab.choose("and", "rows vectorize x")
    lab.click(sweep.get_by_role("button", name="Sweep"))
    expect(sweep.locator(".heatmap-label").nth(1)).to_contain_text("s")
    lab.press("Stop")
    expect(sweep).to_contain_text("Stopped before it finished")


def test_setup_and_schedule_files(lab):
    explorer = lab.show()
    lab.press("Export")
    lab.click(explorer.get_by_role("button", name="Save"))
    expect(explorer.get_by_role("status")).to_contain_text("out.sched")
    assert FAST in (lab.folder / "out.sched").read_text()
    lab.click(explorer.get_by_role("button", name="Reset"))
    expect(explorer.locator(".ll-editor pre")).not_to_contain_text("parallel")
    lab.click(explorer.get_by_role("button", name="Load", exact=True))
    lab.await_text("parallel(yo)")
    lab.press("Setup")
    lab.type(explorer.get_by_label("x", exact=True), "48")
    explorer.get_by_label("x", exact=True).press("Enter")
    expect(explorer.locator(".ll-subject")).to_contain_text("48×64")
    lab.choose("threads", "1")
    expect(explorer.locator(".ll-subject")).to_contain_text("parallel cannot help")
    expect(explorer.locator(TRIAL_POINTS)).to_have_count(1)


def test_a_view_alone_and_a_second_display_follow_the_explorer(lab):
    explorer = lab.show()
    lab.run_cell(EXPORT, "display(ex.view('Loop nest'), ex.view('Run time'), ex)")
    expect(lab.page.locator(".loopc-nest")).to_have_count(3)
    lab.python("ex.schedule = 'out.unroll(x, 2)'; ex.wait()")
    expect(lab.page.locator(".loopc-nest", has_text="unrolled")).to_have_count(3)
    expect(lab.page.locator(".trace:nth-child(2) .point")).to_have_count(6)
    lab.run_cell(EXPORT, "pass")
    chart = explorer.locator(".ll-timeline .main-svg").first
    wide = chart.bounding_box()["width"]
    lab.page.set_viewport_size({"width": 1200, "height": 1100})
    eventually(lambda: chart.bounding_box()["width"] < wide - 50)
    lab.page.set_viewport_size({"width": 1400, "height": 1100})


def test_a_crash_a_hang_and_exhausted_memory_each_cost_one_trial(lab):
    explorer = lab.show("slow_when_inlined(), [2048, 2048], history=History()")
    expect(explorer.get_by_role("status")).to_contain_text("computed at root instead")
    editor, status = explorer.get_by_label("Schedule text"), explorer.locator(".ll-status")

    lab.type(editor, "out.unroll(x, 2)")
    expect(status).to_contain_text("checking")
    lab.python("import os, signal; os.kill(ex._session.runner.pid, signal.SIGSEGV)")
    expect(explorer.get_by_role("alert")).to_contain_text("Segmentation fault")

    lab.type(editor, "out.unroll(x, 3)")
    expect(status).to_contain_text("checking")
    lab.press("Stop")
    expect(status).to_contain_text("stopped")

    lab.python("ex.wait(); ex._session.runner.memory = 250 << 20")
    lab.type(editor, "scan.compute_root().bound(x, 0, 200000000)")
    expect(explorer.get_by_role("alert")).to_contain_text("MiB of memory")

    lab.press("Best")
    lab.press("Retime")
    eventually(lambda: lab.python("", "len(ex.history)") == 5)
    statuses = lab.python("", "[trial.status for trial in ex.history]")
    assert statuses == ["ok", "crashed", "cancelled", "crashed", "ok"]


def test_a_damaged_history_is_reported_and_left_alone(lab):
    explorer = lab.show("blur(), SIZES, history='trials.sqlite'")
    (lab.folder / "trials.sqlite").write_bytes(b"ruined" * 1000)
    lab.choose("Kind of x", "vector")
    expect(explorer.get_by_role("alert")).to_contain_text("is damaged")
    expect(explorer.locator(TRIAL_POINTS)).to_have_count(2)
    assert (lab.folder / "trials.sqlite").read_bytes() == b"ruined" * 1000


def test_a_rerun_closes_the_old_widgets_unless_another_cell_shows_them(lab):
    count = "len(__import__('ipywidgets').widgets.widget._instances)"
    lab.show()
    before = lab.python("old = ex", count)
    lab.show()
    assert lab.python("", count) == before
    lab.run_cell(EXPORT, "display(old, ex)")
    lab.python("shown = ex")
    lab.run_cell(EXPLORER, "ex = explore(blur(), SIZES, FAST, history=History())")
    lab.python("old.schedule = shown.schedule = 'out.unroll(x, 2)'; old.wait(); shown.wait()")
    expect(lab.page.locator(".loopc-nest", has_text="unrolled")).to_have_count(2)
    lab.run_cell(EXPORT, "old.close(); shown.close()")


def test_rerun_interrupt_reload_and_restart_lose_nothing_and_leave_nothing(lab):
    arguments = "slow_when_inlined(50_000), [2048, 2048]"  # with the default history
    lab.show(arguments)
    old = psutil.Process(lab.python("", "ex._session.runner.pid"))
    explorer = lab.show(arguments)
    assert gone(old)
    expect(explorer.locator(TRIAL_POINTS)).to_have_count(2)

    hung = psutil.Process(lab.python("", "ex._session.runner.pid"))
    code = json.dumps("ex.schedule = 'out.unroll(x, 2)'; ex.wait()")
    lab.page.evaluate(f"() => {{ {lab.KERNEL}.requestExecute({{ code: {code} }}); }}")
    expect(explorer.locator(".ll-status")).to_contain_text("checking")
    lab.page.evaluate(f"() => {lab.KERNEL}.interrupt()")
    expect(explorer.locator(".ll-status")).to_contain_text("stopped")
    eventually(lambda: gone(hung))

    lab.press("Undo")
    lab.await_text("scan.compute_root()")
    lab.command("docmanager:save")
    lab.reload(NOTEBOOK.name)
    lab.await_text("scan.compute_root()")
    lab.choose("Kind of x", "vector")
    expect(explorer.locator(TRIAL_POINTS)).to_have_count(3)

    before = kernel_workers(lab)
    assert len(before) == 2  # one at work and one spare
    lab.page.evaluate(f"() => {lab.KERNEL}.restart()")
    eventually(lambda: all(map(gone, before)))
    lab.await_kernel()
    expect(lab.show(arguments).locator(TRIAL_POINTS)).to_have_count(4)
