// Zooms a graph inside `el`, and links it to its overview. The state is in CSS variables of `el`,
// so it outlasts each redrawing.

const ZOOM_STEP = 1.3;

function navigateGraph(el) {
  const frame = () => el.querySelector(".ll-map > .ll-scroll");
  let zoom = 1;

  function showWindow() {
    const pane = frame();
    if (!pane?.scrollWidth) return;
    const shares = {
      left: pane.scrollLeft / pane.scrollWidth,
      top: pane.scrollTop / pane.scrollHeight,
      width: pane.clientWidth / pane.scrollWidth,
      height: pane.clientHeight / pane.scrollHeight,
    };
    for (const [side, share] of Object.entries(shares)) el.style.setProperty(`--seen-${side}`, `${100 * share}%`);
  }

  function centre(across, down) {
    const pane = frame();
    pane.scrollTo(across * pane.scrollWidth - pane.clientWidth / 2, down * pane.scrollHeight - pane.clientHeight / 2);
  }

  // It keeps the selected stage in the middle if that is in sight, and else what is there now.
  function zoomTo(wanted) {
    const pane = frame();
    const { width, height } = pane.firstElementChild.viewBox.baseVal;
    const fit = Math.min(1, (pane.clientWidth - 14) / width, (pane.clientHeight - 10) / height);
    const outer = pane.getBoundingClientRect();
    const node = pane.querySelector("[data-reveal]")?.getBoundingClientRect();
    const seen = node && node.right > outer.left && node.left < outer.right;
    const { x, y, width: w, height: h } = seen ? node : outer;
    const across = (pane.scrollLeft + x + w / 2 - outer.x) / pane.scrollWidth;
    const down = (pane.scrollTop + y + h / 2 - outer.y) / pane.scrollHeight;
    zoom = Math.max(fit, Math.min(wanted, ZOOM_STEP));
    el.style.setProperty("--zoom", zoom);
    centre(across, down);
    showWindow();
  }

  el.addEventListener("scroll", showWindow, true);
  el.addEventListener("click", ({ target }) => {
    const factor = { in: ZOOM_STEP, out: 1 / ZOOM_STEP, fit: 0 }[target.dataset.zoom];
    if (factor !== undefined) zoomTo(zoom * factor);
  });
  for (const kind of ["pointerdown", "pointermove"]) {
    el.addEventListener(kind, (event) => {
      const overview = event.target.closest(".ll-overview");
      if (!overview || !(kind === "pointerdown" || overview.hasPointerCapture(event.pointerId))) return;
      overview.setPointerCapture(event.pointerId);
      const { x, y, width, height } = overview.getBoundingClientRect();
      centre((event.clientX - x) / width, (event.clientY - y) / height);
    });
  }
  return showWindow;
}
