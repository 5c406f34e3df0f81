"""How soon the explorer answers a control, measured in JupyterLab and Chromium.

For each workload, under its tuned schedule, an arrow key moves the output's first slider to
values that were never compiled. The page's clock runs from the key to the frame that shows the
new loop nest, and to the one that shows the first checked time. Halide's compile is its first
realize less its fastest, in a fresh process.
"""

import os
import runpy
import shutil
import statistics
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import click
from measuring import in_fresh_process
from playwright.sync_api import expect
from side_by_side import one_round

from looplab import gallery

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from support.lab import start_lab  # noqa: E402

PAUSES = (0.2, 0.8, 1.5)  # seconds of thought, so that some edits interrupt the profiler

PREPARE = """
import runpy, sys
sys.path.insert(0, {folder!r})
import loopc
workload = runpy.run_path({suite!r})["WORKLOADS"][{name!r}](loopc)
workload.tune()
"""
SHOW = """
from looplab import explore
ex = explore(workload.output, workload.shape[::-1], history={name!r} + ".sqlite")
ex
"""
EXAMPLE = """
from looplab import History, explore, gallery
example = gallery.load({name!r})
ex = explore(example.out, example.sizes, example.schedules[{label!r}], history=History())
ex
"""
ON_WEBGPU = """
from looplab import History, explore
from support.gpu_pipelines import blur
out, sizes, schedule, _ = blur(512, 384)
ex = explore(out, sizes, schedule, target="host-webgpu", history=History())
ex
"""
FILL = """
from dataclasses import replace
for _ in range({count}):
    ex.history.add(replace(ex.history[0], origin="copy"))
"""
STOPWATCH = """root => {
    const nest = () => root.querySelector(".loopc-nest").textContent;
    const timed = () => root.querySelector(".ll-status .ll-ok") !== null;
    const before = nest(), seen = {};
    let start, cleared = false;
    window.laps = {};
    const lap = (name) => {
        seen[name] ??= requestAnimationFrame(() => (laps[name] = performance.now() - start));
    };
    addEventListener("keydown", (key) => (start = key.timeStamp), { once: true, capture: true });
    const watch = new MutationObserver(() => {
        if (nest() !== before) lap("nest");
        cleared ||= !timed();
        if (cleared && timed()) lap("time");
        if (seen.nest && seen.time) watch.disconnect();
    });
    watch.observe(root, { childList: true, characterData: true, subtree: true });
}"""


def await_trial(lab):
    expect(lab.explorer.locator(".ll-status")).to_have_attribute("data-state", "ok")


def first_display(lab, cell, source=None):
    """Seconds from running the cell until the loop nest shows, and until the chart does too."""
    start = time.perf_counter()
    lab.run_cell(cell, source)
    lab.page.wait_for_function("() => document.querySelector('.loopc-nest')?.offsetHeight")
    nest = time.perf_counter() - start
    lab.page.wait_for_function("() => document.querySelector('.ll-timeline .point')", polling=50)
    return f"first display {nest:.2f} s, with a timed point {time.perf_counter() - start:.2f} s"


def edits(lab, count):
    handle = lab.explorer.locator(".ll-factor:visible").first.get_by_role("slider")
    laps = []
    for _, pause in zip(range(count), cycle(PAUSES)):
        await_trial(lab)
        if handle.input_value() == "0":
            break  # the slider is at its end
        handle.focus()
        lab.explorer.evaluate(STOPWATCH)
        time.sleep(pause)
        lab.page.keyboard.press("ArrowLeft")
        lab.page.wait_for_function("() => laps.nest && laps.time", polling=200)
        laps.append(lab.page.evaluate("laps"))
    nest, timed = ([lap[kind] for lap in laps] for kind in ("nest", "time"))
    return (
        f"loop nest {statistics.median(nest):.0f} ms (worst {max(nest):.0f}), "
        f"first time {statistics.median(timed):.0f} ms (worst {max(timed):.0f})"
    )


def follow_first_notebook(lab):
    """Do what the notebook says, with the controls alone."""
    lab.run_cell(1)
    click.echo(f"first notebook: {first_display(lab, 3)}")
    lab.choose("Kind of x", "vector")
    lab.await_text("vectorize")
    lab.slide_rows_in_strips()
    click.echo(f"first notebook: {lab.explorer.locator('.ll-status').text_content()}")


def cache_views(lab):
    """From a click on the tab to the painted chart, for a schedule that was never simulated."""
    slowest = 0.0
    for name in gallery.names():
        for label in gallery.load(name).schedules:
            lab.run_cell(3, EXAMPLE.format(name=name, label=label))
            await_trial(lab)
            lab.explorer.locator(".ll-timeline .point").first.wait_for()
            start = time.perf_counter()
            lab.explorer.locator(".ll-tabs").get_by_role("button", name="Cache").click()
            lab.page.wait_for_function("() => document.querySelector('.ll-tab .barlayer .point')")
            slowest = max(slowest, taken := time.perf_counter() - start)
            click.echo(f"{name} {label}: {taken:.2f} s")
            lab.python("ex.close()")
    click.echo(f"The slowest Cache view took {slowest:.2f} s.")


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--suite", type=Path, default=ROOT / "benchmarks" / "classic.py", show_default=True)
@click.option("--edits", "count", default=6, show_default=True, help="Slider steps for each.")
@click.option("--trials", default=0, help="Fill each history with so many trials first.")
@click.option("--halide", is_flag=True, help="Also time Halide's compile of each.")
@click.option("--cache", is_flag=True, help="Keep the Cache view open, or time it on the gallery.")
@click.option("--webgpu", is_flag=True, help="Time a small blur's tile on the WebGPU adapter.")
def main(names, suite, count, trials, halide, cache, webgpu):
    """With no NAMES it follows the first notebook."""
    os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
    suite = suite.resolve()
    if unknown := set(names) - set(runpy.run_path(str(suite))["WORKLOADS"]):
        raise click.UsageError(f"{suite} has no {', '.join(sorted(unknown))}.")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "notebooks" / "01-first-pipeline.ipynb", Path(folder) / "bench.ipynb")
        with start_lab(shutil.which("chromium"), Path(folder)) as lab:
            lab.open("bench.ipynb")
            if webgpu:
                click.echo(f"WebGPU: {first_display(lab, 3, ON_WEBGPU)}")
                click.echo(f"WebGPU: {edits(lab, count)}")
            elif not names:
                (cache_views if cache else follow_first_notebook)(lab)
            for name in names:
                lab.run_cell(
                    3, PREPARE.format(folder=str(suite.parent), suite=str(suite), name=name)
                )
                click.echo(f"{name}: {first_display(lab, 3, SHOW.format(name=name))}")
                lab.python(FILL.format(count=trials))
                if cache:  # the loop nest must stay on show too, for the stopwatch
                    lab.python("kept = ex.view('Cache')")
                click.echo(f"{name}: {edits(lab, count)}")
                lab.python("ex.close()")
    for name in names if halide else ():
        figures, _ = in_fresh_process(one_round, "halide", suite, name)
        click.echo(f"{name}: Halide compiles it in {figures['compile'] * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
