// Plays a trace of loads and stores on the grids that Python drew.

const SECONDS = 20; // that a whole trace lasts at normal speed, unless it is short
const SPEEDS = [1, 4, 0.25];
const FRAME = `
  <div class="ll-transport">
    <button class="ll-button ll-play"></button>
    <button class="ll-button" aria-label="One step back">‹</button>
    <button class="ll-button" aria-label="One step forward">›</button>
    <input type="range" min="0" aria-label="Step">
    <button class="ll-button" title="Speed">1×</button>
  </div>
  <div class="ll-now"></div>
  <div class="ll-scroll" tabindex="0"></div>
  <div class="ll-key">
    <span><i style="background: var(--ll-ink)"></i>being stored</span>
    <span><i style="background: #f2c200"></i>being loaded</span>
    <span><i></i>in live storage</span>
    <span><i style="opacity: 0.25"></i>freed or folded over</span>
    <span><i style="background: none; box-shadow: inset 0 0 0 1.5px var(--ll-bad)"></i>recomputed</span>
  </div>`;

// What every cell looks like at `tick`. A trace is short enough to replay for each frame.
function replay({ grids, buffers, steps }, tick) {
  const looks = grids.map(() => new Map());
  const totals = grids.map(() => ({ stores: 0, again: new Set(), repeats: 0, live: 0 }));
  const held = buffers.map(() => new Set());
  const now = [];
  for (const step of steps) {
    if (step.tick > tick) break;
    const { grid } = buffers[step.buffer];
    for (const cell of step.evicted) held[step.buffer].delete(cell);
    for (const cell of step.stores) {
      held[step.buffer].add(cell);
      looks[grid].set(cell, "ll-freed");
    }
    for (const cell of step.again) totals[grid].again.add(cell);
    totals[grid].stores += step.stores.length;
    totals[grid].repeats += step.again.length;
    for (const [source, cells] of step.loads) {
      if (grids[source].kind === "input") cells.forEach((c) => looks[source].set(c, "ll-live"));
    }
    if (step.tick === tick) now.push(step);
  }
  buffers.forEach(({ grid, start, end }, number) => {
    if (start > tick || (tick > end && grids[grid].kind !== "output")) return;
    totals[grid].live += held[number].size;
    for (const cell of held[number]) looks[grid].set(cell, "ll-live");
  });
  for (const { loads, buffer, stores } of now) {
    for (const [grid, cells] of loads) cells.forEach((c) => looks[grid].set(c, "ll-loading"));
    for (const cell of stores) looks[buffers[buffer].grid].set(cell, "ll-storing");
  }
  return { looks, totals, now };
}

// Threads that are doing the same thing are named together.
function describe(steps) {
  const threads = new Map();
  for (const { stage, stores, task, thread } of steps) {
    const what = `${stores.length > 1 ? `a vector of ${stores.length}` : "a point"} of ${stage}`;
    threads.set(what, [...(threads.get(what) ?? []), ...(task < 0 ? [] : [thread + 1])]);
  }
  const who = (list) => (list.length ? `thread${list.length > 1 ? "s" : ""} ${list.join(", ")}: ` : "");
  return [...threads].map(([what, list]) => who(list.sort()) + what).join(" · ");
}

function render({ model, el }) {
  el.innerHTML = FRAME;
  el.dataset.lmSuppressShortcuts = "true";
  const [play, back, forward, slider, speed] = el.querySelector(".ll-transport").children;
  let trace, figures, position, end, timer;

  function draw() {
    const tick = Math.floor(position);
    const { looks, totals, now } = replay(trace, tick);
    for (const { grid, rects, caption } of figures) {
      const { stores, again, repeats, live } = totals[grid];
      rects.forEach((rect, cell) => {
        const look = (looks[grid].get(cell) ?? "") + (again.has(cell) ? " ll-again" : "");
        if (rect.getAttribute("class") !== look) rect.setAttribute("class", look);
      });
      const input = trace.grids[grid].kind === "input";
      caption.textContent = input ? "input\n " : `${stores} stored, ${repeats} again\n${live} live`;
    }
    slider.value = tick;
    el.querySelector(".ll-now").textContent =
      tick < end ? `Step ${tick + 1} of ${end} · ${describe(now)}` : `Done in ${end} steps`;
  }

  function seek(to) {
    position = Math.max(0, Math.min(end, to));
    if (position === end) run(false);
    draw();
  }

  function run(on) {
    clearInterval(timer);
    play.textContent = on ? "Pause" : "Play";
    const rate = () => Math.max(5, end / SECONDS) * parseFloat(speed.textContent);
    timer = on ? setInterval(() => el.offsetParent && seek(position + rate() / 20), 50) : null;
  }

  function load() {
    run(false);
    el.style.display = model.get("trace") ? "" : "none";
    if (!model.get("trace")) return;
    trace = JSON.parse(model.get("trace"));
    el.querySelector(".ll-scroll").innerHTML = trace.drawing;
    figures = [...el.querySelectorAll("[data-grid]")].map((figure) => ({
      grid: Number(figure.dataset.grid),
      rects: [...figure.querySelectorAll("rect")],
      caption: figure.querySelector("small"),
    }));
    slider.max = end = (trace.steps.at(-1)?.tick ?? -1) + 1;
    run(!matchMedia("(prefers-reduced-motion)").matches);
    seek(0);
  }

  function jump(to) {
    run(false);
    seek(to);
  }

  play.onclick = () => {
    if (position === end) position = 0;
    run(!timer);
  };
  back.onclick = () => jump(Math.floor(position) - 1);
  forward.onclick = () => jump(Math.floor(position) + 1);
  slider.oninput = () => jump(Number(slider.value));
  speed.onclick = () => {
    const next = SPEEDS.indexOf(parseFloat(speed.textContent)) + 1;
    speed.textContent = `${SPEEDS[next % SPEEDS.length]}×`;
  };
  model.on("change:trace", load);
  load();
  return () => run(false);
}

export default { render };
