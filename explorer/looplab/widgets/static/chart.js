// Draws a plotly figure's JSON, in the notebook's colours and at the width that it is given.

// plotly.js is 5 MB, so the page asks Python for it once, whatever the number of charts.
function library(model) {
  const shared = (globalThis.looplabPlotly ??= {});
  shared.loaded ??= new Promise((resolve) => (shared.resolve = resolve));
  model.on("msg:custom", async (_, [packed]) => {
    if (shared.arrived) return;
    shared.arrived = true;
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
    const source = await new Response(stream).text();
    const module = { exports: {} };
    new Function("module", "exports", "define", source)(module, module.exports);
    shared.resolve(module.exports);
  });
  // The kernel that was asked may have gone, so a chart that comes much later asks again.
  if (!shared.arrived && Date.now() - (shared.asked ?? 0) > 3000) {
    shared.asked = Date.now();
    model.send({ action: "plotly" });
  }
  return shared.loaded;
}

function render({ model, el }) {
  const plot = el.appendChild(document.createElement("div"));
  const sender = new Sender(model, el, () => {});
  let loading;
  let queued = false;
  let listening = false;
  let Plotly;

  async function draw() {
    el.style.display = model.get("figure") ? "" : "none";
    if (queued || !model.get("figure")) return;
    queued = true;
    // Not before there is a figure: loading it would disturb the timing of the first trial.
    Plotly = await (loading ??= library(model));
    // After the next paint, so that the loop nest never waits for a chart.
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    queued = false;
    if (page.frozen) return whenFree(draw);
    if (!model.get("figure") || !el.clientWidth) return;
    const { data, layout } = themed(model.get("figure"), el);
    const config = { displayModeBar: false, showTips: false };
    await Plotly.react(plot, data, { ...layout, width: el.clientWidth }, config);
    if (listening) return;
    listening = true;
    plot.on("plotly_click", ({ points: [point] }) => {
      const value = point.customdata;
      if (value != null) sender.send({ action: "pick", value: String(value) });
    });
  }

  let width = 0;
  const resized = new ResizeObserver(() => {
    if (el.clientWidth !== width) draw();
    width = el.clientWidth;
  });
  const rethemed = new MutationObserver(() => setTimeout(draw, 300));
  claimInput(el);
  resized.observe(el);
  rethemed.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  model.on("change:figure", draw);
  draw();
  return () => {
    resized.disconnect();
    rethemed.disconnect();
    Plotly?.purge(plot);
  };
}

export default { render };
