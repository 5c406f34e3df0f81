// Draws a saved page's charts. A click on a trial's point opens that trial below.

function openTrial({ points: [point] }) {
  const trial = document.getElementById(`trial-${point.customdata}`);
  if (!trial) return;
  trial.open = true;
  trial.scrollIntoView({ block: "center" });
}

for (const figure of document.querySelectorAll(".ll-live-chart")) {
  const [menu, plot] = figure.children;
  const draw = () => {
    const { data, layout } = themed(menu.selectedOptions[0].dataset.figure, figure);
    layout.xaxis.fixedrange = layout.yaxis.fixedrange = false;
    layout.height += 60;
    layout.margin.t += 22; // for the buttons
    const config = {
      responsive: true,
      displaylogo: false,
      modeBarButtons: [["toImage", "resetScale2d"]],
      toImageButtonOptions: { format: "svg", filename: "chart" },
    };
    return Plotly.react(plot, data, layout, config);
  };
  menu.onchange = draw;
  draw().then(() => plot.on("plotly_click", openTrial));
}

const showWindow = navigateGraph(document.body);
addEventListener("resize", showWindow);
showWindow();
for (const hot of document.querySelectorAll(".ll-hot[data-reveal]")) {
  const pane = hot.closest(".ll-scroll");
  pane.scrollTop += hot.getBoundingClientRect().top - pane.getBoundingClientRect().top - 8;
}
