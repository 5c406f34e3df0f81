"""What each launch uses, what limits its occupancy, and what its stages ask of memory."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

from loopc import Plan
from loopc._tooling import algorithm_of
from loopc._tooling.types import Pressure, Resources
from looplab import units
from looplab.views import charts
from looplab.views.view import Figure, View, chip, hint, meter, scrolling, stage_colors, table

NO_LAUNCHES = "No stage has GPU loops yet. Press To GPU beside a stage's name, or Auto."
_HEIGHT = 200
_MOST_POINTS = 1500  # of a pressure curve; a longer one is thinned to its local peaks


def gpu_view(
    plan: Plan, launches: Sequence[Resources], shown: int, pressure: Pressure | None
) -> View:
    """The figure is of launch number `shown`, whose `pressure` is known if the GPU is AMD's."""
    tints, launch = stage_colors(algorithm_of(plan)), launches[shown]
    if launch.occupancy is None:
        return View(scrolling(_limits_table(launches, tints) + _stage_table(plan, tints)))
    figure = pressure_figure(launch, pressure) if pressure else ceilings_figure(launch)
    html = (
        _verdict(launch, launch.occupancy)
        + _launch_table(launches, tints)
        + _stage_table(plan, tints)
    )
    return View(scrolling(html), figure)


def _verdict(launch: Resources, occupancy: int) -> str:
    chip_ = launch.chip
    text = f"{launch.stage} keeps {occupancy} of {chip_.max_waves} {chip_.wave_name}"
    text += f", limited by {launch.limited_by}." if launch.limited_by else "."
    better = [(waves, n) for waves, n in chip_.register_steps().items() if waves > occupancy]
    if launch.limited_by == "registers" and better:
        text += f" The next step is at {min(better)[1]} registers or fewer."
    if launch.spilled_bytes:
        text += f" It spills {units.size(launch.spilled_bytes)} for each thread."
    if launch.registers is None:
        text += " Registers are counted by ptxas: pip install nvidia-cuda-nvcc-cu12."
    return hint(text)


def _shape(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)).removesuffix("×1").removesuffix("×1")


def _known(count: int | None, show: Any = str) -> str:
    return "?" if count is None else str(show(count)) if count else "–"


def _launch_table(launches: Sequence[Resources], tints: dict[str, str]) -> str:
    on_amd = launches[0].chip.vendor == "amd"
    registers = ("VGPRs", "SGPRs") if on_amd else ("Registers",)
    memory = "Shared (LDS)" if on_amd else "Shared", "Scratch"
    rows = [
        (
            chip(x.stage, tints[x.stage]),
            _shape(x.grid),
            _shape(x.threads),
            *map(_known, (x.registers, x.scalar_registers)[: len(registers)]),
            _known(x.shared_bytes, units.size),
            _known(x.scratch_bytes, units.size),
            meter((x.occupancy or 0) / x.max_occupancy, tints[x.stage])
            + f"{x.occupancy}/{x.max_occupancy}",
            escape(x.limited_by or "–"),
        )
        for x in launches
    ]
    return table(("Launch", "Blocks", "Threads", *registers, *memory, "Occupancy", "Limit"), rows)


def _limits_table(launches: Sequence[Resources], tints: dict[str, str]) -> str:
    """For WebGPU, each launch against the adapter's limits."""
    own = launches[0].chip
    rows = [
        (
            chip(x.stage, tints[x.stage]),
            _shape(x.grid),
            meter(math.prod(x.threads) / own.max_threads, tints[x.stage]) + _shape(x.threads),
            meter(x.shared_bytes / own.shared_limit, tints[x.stage])
            + _known(x.shared_bytes, units.size),
        )
        for x in launches
    ]
    about = (
        f"{own.name} allows a block {own.max_threads:,} threads and {units.size(own.shared_limit)} "
        "of shared memory. WebGPU does not report registers or occupancy."
    )
    return hint(about) + table(("Launch", "Blocks", "Threads", "Shared"), rows)


def _stage_table(plan: Plan, tints: dict[str, str]) -> str:
    def counted(count: float, used: float) -> str:
        return f"{units.amount(count)} <small>{used:.0%}</small>" if count else "–"

    def cell(features: Any, space: str, kind: str) -> str:
        count = features[f"num_{space}_mem_{kind}s_per_block"]
        return counted(count, features[f"{space}_mem_{kind}_efficiency"])

    kinds = [(space, kind) for space in ("global", "shared") for kind in ("load", "store")]
    rows = [
        (
            chip(stage, tints[stage]),
            counted(features.num_threads_per_block, features.warp_lane_utilization),
            *(cell(features, *kind) for kind in kinds),
        )
        for stage, features in plan.features.items()
        if features.num_active_warps_per_block
    ]
    head = ("Stage", "Threads", *(f"{space.title()} {kind}s" for space, kind in kinds))
    about = "For one block: threads and memory transactions, with the share that is put to use."
    return hint(about) + table(head, rows)


def pressure_figure(launch: Resources, pressure: Pressure) -> Figure:
    """Live registers at each instruction, with a line at each count that lowers occupancy."""
    live, allocated = pressure.live, launch.registers or 0
    stretch = math.ceil(len(live) / _MOST_POINTS)
    peaks = [
        max(range(start, min(start + stretch, len(live))), key=live.__getitem__)
        for start in range(0, len(live), stretch)
    ]
    heights = [live[n] for n in peaks]
    curve = charts.line("live", peaks, heights, shape="hv", color=charts.ACCENT, width=1.5)
    curve |= {"fill": "tozeroy", "fillcolor": "rgba(61, 139, 219, 0.15)"}
    curve |= charts.hover(f"{live[n]} live\n{pressure.instructions[n]}" for n in peaks)
    steps = sorted((count, waves) for waves, count in launch.chip.register_steps().items())
    top = 1.12 * next((count for count, _ in steps if count >= allocated), allocated)
    steps = _legible([step for step in steps if step[0] <= top], top)
    ends = [0, len(live)]
    data = [curve, _horizontal("allocated", ends, allocated, charts.BAD, "solid")]
    data += [
        _horizontal(f"{waves} waves", ends, count, charts.FAINT, "dot") for count, waves in steps
    ]
    notes = [_note(f"{waves} wave{'s' * (waves > 1)}", count, 1) for count, waves in steps]
    notes.append(_note(f"{allocated} allocated", allocated, 0, charts.BAD, bgcolor=charts.PAPER))
    x = charts.axis("instruction", range=ends, showgrid=False)
    y = charts.axis("live VGPRs", range=[0, top], showgrid=False)
    margin = {"l": 8, "r": 62, "t": 8, "b": 8}
    return charts.figure(
        data, x, y, height=_HEIGHT, annotations=notes, margin=margin, hovermode="x"
    )


def _legible(steps: list[tuple[int, int]], top: float) -> list[tuple[int, int]]:
    """Where two steps are so close that their labels would overlap, keep the higher."""
    kept: list[tuple[int, int]] = []
    for step in reversed(steps):
        if not kept or kept[-1][0] - step[0] > top / 10:
            kept.append(step)
    return kept


def _horizontal(name: str, ends: list[int], height: int, color: str, dash: str) -> dict[str, Any]:
    return charts.line(name, ends, [height] * 2, color=color, width=1, dash=dash)


def _note(text: str, y: int, x: int, color: str = charts.TEXT, **more: Any) -> Any:
    anchor = {"xref": "paper", "x": x, "y": y, "xanchor": "left", "showarrow": False}
    return {"text": text, "font": {"color": color, "size": 10}} | anchor | more


def ceilings_figure(launch: Resources) -> Figure:
    """The occupancy that each resource alone would allow. The lowest is what the launch gets."""
    size = math.prod(launch.threads)
    ceilings = launch.chip.ceilings(size, launch.shared_bytes, launch.registers)
    uses = {
        "block size": f"{size} threads a block",
        "shared memory": f"{units.size(launch.shared_bytes)} shared",
        "registers": f"{launch.registers} registers",
    }
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": list(ceilings.values()),
        "y": [uses[name] for name in ceilings],
        "text": list(map(str, ceilings.values())),
        "marker": {
            "color": [charts.BAD if x == launch.limited_by else charts.ACCENT for x in ceilings]
        },
        "hoverinfo": "skip",
    }
    x = charts.axis(
        f"{launch.chip.wave_name} that each would allow", range=[0, launch.max_occupancy]
    )
    return charts.figure([bars], x, charts.axis(showgrid=False), height=60 + 24 * len(ceilings))
