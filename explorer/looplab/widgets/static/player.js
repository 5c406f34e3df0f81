// Plays a trace of loads and stores on the grids that Python drew.

const SECONDS = 20; // that a whole trace lasts at normal speed, unless it is short
const SPEEDS = [1, 4, 0.25];
const CELLS = [14, 12, 10, 9, 8, 7, 6, 5, 4.5, 4, 3.5, 3, 2.5, 2, 1.5]; // in pixels
const LOOKS = ["", "ll-freed", "ll-live", "ll-hit", "ll-miss", "ll-loading", "ll-storing"]; // the later hides the earlier
const [FREED, LIVE, HIT, MISS, LOADING, STORING] = [1, 2, 3, 4, 5, 6];
const FRAME = `
  <div class="ll-transport">
    <button class="ll-button ll-play"></button>
    <button class="ll-button" aria-label="One step back">‹</button>
    <button class="ll-button" aria-label="One step forward">›</button>
    <input type="range" min="0" aria-label="Step">
    <button class="ll-button ll-speed" title="Speed">1×</button>
    <select aria-label="Cache" title="Play the run through a cache that is as small as this grid"></select>
  </div>
  <div class="ll-now"></div>
  <div class="ll-drawing" tabindex="0" role="group"
    aria-label="The grids. Space plays and pauses, and the arrow keys step."></div>
  <div class="ll-key ll-of-cache">
    <span><i style="background: var(--ll-ink)"></i>being used</span>
    <span><i style="background: var(--ll-good)"></i>hit</span>
    <span><i style="background: var(--ll-bad)"></i>missed, when last used</span>
    <span class="ll-toy"></span>
  </div>
  <div class="ll-key ll-of-storage">
    <span><i style="background: var(--ll-ink)"></i>being stored</span>
    <span><i style="background: #f2c200"></i>being loaded</span>
    <span><i></i>in live storage</span>
    <span><i style="opacity: 0.25"></i>freed or folded over</span>
    <span><i style="background: none; box-shadow: inset 0 0 0 1.5px var(--ll-bad)"></i>recomputed</span>
  </div>`;

// Steps come as rows, with their fields' names given once.
function parse(text) {
  const trace = JSON.parse(text);
  const named = (row) => Object.fromEntries(trace.fields.map((field, n) => [field, row[n]]));
  return { ...trace, steps: trace.steps.map(named) };
}

const isRead = (grid) => grid.kind === "input" || grid.kind === "source";

// What has been stored and loaded so far. It only goes forwards.
class Replay {
  constructor(trace, lines) {
    this.trace = trace;
    this.lines = lines; // of the cache, or 0
    this.uses = trace.grids.map(() => ({ missed: new Map(), accesses: 0, misses: 0 }));
    this.next = 0;
    this.tick = -1;
    this.now = [];
    this.held = trace.buffers.map(() => new Set());
    this.totals = trace.grids.map(() => ({ seen: new Set(), again: new Set(), stores: 0, repeats: 0 }));
  }

  advance(tick) {
    const { grids, buffers, steps } = this.trace;
    if (tick > this.tick) this.now = [];
    for (this.tick = tick; steps[this.next]?.tick <= tick; this.next++) {
      const step = steps[this.next];
      const [held, total] = [this.held[step.buffer], this.totals[buffers[step.buffer].grid]];
      for (const point of step.evicted) held.delete(point);
      for (const point of step.stores) held.add(point), total.seen.add(point);
      for (const point of step.again) total.again.add(point);
      total.stores += step.stores.length;
      total.repeats += step.again.length;
      for (const [grid, points] of step.loads) {
        if (isRead(grids[grid])) points.forEach((point) => this.totals[grid].seen.add(point));
      }
      if (this.lines) this.use(step);
      if (step.tick === tick) this.now.push(step);
    }
  }

  use({ buffer, stores, loads, misses }) {
    for (const [grid, points] of [[this.trace.buffers[buffer].grid, stores], ...loads]) {
      for (const point of points) this.uses[grid].missed.set(point, false);
      this.uses[grid].accesses += points.length;
    }
    for (const [grid, point, largest] of misses) {
      if (largest < this.lines || this.uses[grid].missed.get(point)) continue;
      this.uses[grid].missed.set(point, true);
      this.uses[grid].misses++;
    }
  }

  // The points that each live buffer of a grid holds.
  live(index) {
    const kept = this.trace.grids[index].kind === "output";
    return this.held.filter((_, n) => {
      const { grid, start, end } = this.trace.buffers[n];
      return grid === index && start <= this.tick && (kept || this.tick <= end);
    });
  }
}

function paint({ grid, rects, cells, caption }, replay) {
  const { grids, buffers } = replay.trace;
  const { seen, again, stores, repeats } = replay.totals[grid];
  const [looks, repeated] = [new Uint8Array(rects.length), new Uint8Array(rects.length)];
  const mark = (marks, points, look) => {
    for (const point of points) {
      const cell = cells ? cells[point] : point;
      marks[cell] = Math.max(marks[cell], look);
    }
  };
  const live = replay.live(grid);
  const { missed, accesses, misses } = replay.uses[grid];
  if (!replay.lines) mark(repeated, again, 1);
  for (const [point, miss] of missed) mark(looks, [point], miss ? MISS : HIT);
  mark(looks, seen, isRead(grids[grid]) ? LIVE : FREED);
  for (const points of live) mark(looks, points, LIVE);
  for (const step of replay.now) {
    for (const [source, points] of step.loads) if (source === grid) mark(looks, points, replay.lines ? STORING : LOADING);
    if (buffers[step.buffer].grid === grid) mark(looks, step.stores, STORING);
  }
  rects.forEach((rect, cell) => {
    const look = LOOKS[looks[cell]] + (repeated[cell] ? " ll-again" : "");
    if (rect.getAttribute("class") !== look) rect.setAttribute("class", look);
  });
  const held = live.reduce((sum, points) => sum + points.size, 0);
  const read = grids[grid].kind === "input" ? "input" : "only its loads are shown";
  caption.textContent = isRead(grids[grid]) ? read : `${stores} stored, ${repeats} again, ${held} live`;
  if (replay.lines) caption.textContent = `${misses} of ${accesses} missed`;
}

// Threads that are doing the same thing are named together. On a GPU, blocks are.
function describe(steps, gpu) {
  const groups = new Map();
  for (const step of steps) {
    const what = `${step.stores.length > 1 ? `a vector of ${step.stores.length}` : "a point"} of ${step.stage}`;
    groups.set(what, [...(groups.get(what) ?? []), step]);
  }
  const listed = (noun, numbers) => {
    const sorted = [...new Set(numbers)].sort((a, b) => a - b);
    return `${noun}${sorted.length > 1 ? "s" : ""} ${sorted.map((n) => n + 1).join(", ")}`;
  };
  const who = (group) => {
    if (group[0].task < 0) return gpu && group.length > 1 ? `${group.length} threads: ` : "";
    if (!gpu) return `${listed("thread", group.map((step) => step.thread))}: `;
    const threads = `${group.length} thread${group.length > 1 ? "s" : ""}`;
    return `${threads} of ${listed("block", group.map((step) => step.task))}: `;
  };
  return [...groups].map(([what, group]) => who(group) + what).join(" · ");
}

// Take the largest cells with which no grid is out of sight.
function fit(grids) {
  if (!grids?.clientHeight) return;
  for (const size of CELLS) {
    grids.style.setProperty("--cell", `${size}px`);
    if (grids.scrollHeight <= grids.clientHeight && grids.scrollWidth <= grids.clientWidth) return;
  }
}

function render({ model, el }) {
  el.innerHTML = FRAME;
  claimInput(el);
  const [play, back, forward, slider, speed, cache] = el.querySelector(".ll-transport").children;
  const [now, drawing] = [el.querySelector(".ll-now"), el.querySelector(".ll-drawing")];
  let trace, replay, figures, timer;
  let [position, end] = [0, 1];
  let paused = matchMedia("(prefers-reduced-motion)").matches; // by the user's wish
  if (paused) position = end;

  function draw() {
    const tick = Math.floor(position);
    const lines = Number(cache.value);
    if (tick < replay.tick || lines !== replay.lines) replay = new Replay(trace, lines);
    el.classList.toggle("ll-cached", lines > 0);
    replay.advance(tick);
    for (const figure of figures) paint(figure, replay);
    slider.value = tick;
    now.title = now.textContent =
      tick < end ? `Step ${tick + 1} of ${end} · ${describe(replay.now, trace.gpu)}` : `Done in ${end} steps`;
  }

  function seek(to) {
    if (!replay) return; // no trace has come yet
    const before = Math.floor(position);
    position = Math.max(0, Math.min(end, to));
    if (position === end) run(false);
    if (Math.floor(position) !== before || replay.tick < 0) draw();
  }

  function run(on) {
    clearInterval(timer);
    play.textContent = on ? "Pause" : "Play";
    const rate = () => Math.max(5, end / SECONDS) * parseFloat(speed.textContent);
    timer = on ? setInterval(() => el.offsetParent && seek(position + rate() / 20), 50) : null;
  }

  // A new trace plays from its start. If the last was paused, it waits at the same share of its length.
  function load() {
    run(false);
    el.style.display = model.get("trace") ? "" : "none";
    if (!model.get("trace")) return;
    trace = parse(model.get("trace"));
    if (!cache.length) {
      cache.add(new Option("no cache", 0));
      for (const lines of trace.cacheSizes) cache.add(new Option(`cache of ${lines} lines`, lines));
      el.querySelector(".ll-toy").textContent = `A line holds ${trace.linePoints} points, and each thread has a cache.`;
    }
    cache.hidden = trace.gpu;
    if (trace.gpu) cache.value = 0;
    replay = new Replay(trace, 0);
    drawing.innerHTML = trace.drawing;
    figures = [...drawing.querySelectorAll("[data-grid]")].map((figure) => ({
      grid: Number(figure.dataset.grid),
      cells: figure.dataset.cells && JSON.parse(figure.dataset.cells),
      rects: [...figure.querySelectorAll("rect")],
      caption: figure.querySelector("small"),
    }));
    const part = paused ? position / (end || 1) : 0;
    slider.max = end = (trace.steps.at(-1)?.tick ?? -1) + 1;
    run(!paused);
    seek(Math.round(part * end));
    fit(drawing.querySelector(".ll-grids"));
  }

  function jump(to) {
    paused = true;
    run(false);
    seek(to);
  }

  function toggle() {
    paused = Boolean(timer);
    if (position === end) seek(0);
    run(!paused);
  }

  const step = (by) => () => jump(Math.floor(position) + by);
  const keys = { " ": toggle, ArrowLeft: step(-1), ArrowRight: step(1), Home: () => jump(0), End: () => jump(end) };
  drawing.onkeydown = (event) => {
    if (!(event.key in keys) || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    keys[event.key]();
  };
  cache.onchange = draw;
  play.onclick = toggle;
  back.onclick = step(-1);
  forward.onclick = step(1);
  slider.onpointerdown = step(0); // or playing would pull the handle from under the pointer
  slider.oninput = () => jump(Number(slider.value));
  speed.onclick = () => {
    const next = SPEEDS.indexOf(parseFloat(speed.textContent)) + 1;
    speed.textContent = `${SPEEDS[next % SPEEDS.length]}×`;
  };
  const resized = new ResizeObserver(() => fit(drawing.querySelector(".ll-grids")));
  resized.observe(drawing);
  model.on("change:trace", load);
  load();
  return () => {
    run(false);
    resized.disconnect();
    model.off("change:trace", load);
  };
}

export default { render };
