// Shows HTML from Python, and tells Python when an element with a `data-action` is used.

function key(element) {
  const { action, value } = element.dataset;
  return `${action}:${value}`;
}

function download(name, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}

// Scroll the pane alone: scrollIntoView would move the notebook too.
function reveal(element) {
  const pane = element.closest(".ll-scroll");
  if (!pane) return;
  const inner = element.getBoundingClientRect();
  const outer = pane.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    pane.scrollTop += inner.top - outer.top - outer.height / 3;
  }
  if (inner.left < outer.left || inner.right > outer.right) {
    pane.scrollLeft += Math.min(inner.left - outer.left - outer.width / 3, inner.left - outer.left);
  }
}

// A new <style> makes the browser restyle all of JupyterLab, so each goes into the page only once.
function withoutStyles(html) {
  const known = (globalThis.looplabStyles ??= new Set());
  return html.replace(/<style>([^]*?)<\/style>/g, (_, rules) => {
    if (!known.has(rules)) {
      known.add(rules);
      document.head.appendChild(document.createElement("style")).textContent = rules;
    }
    return "";
  });
}

function render({ model, el }) {
  // Noted as they happen, since reading one while drawing would force a layout.
  const offsets = [];
  function noteScroll({ target }) {
    offsets[[...el.querySelectorAll(".ll-scroll")].indexOf(target)] = [target.scrollLeft, target.scrollTop];
  }

  function draw() {
    // A name that is half typed must not be drawn over. Leaving its field sends it.
    const field = el.querySelector("input:focus");
    if (field && field.value !== field.defaultValue) return;
    const focused = el.contains(document.activeElement) ? key(document.activeElement) : null;
    el.innerHTML = withoutStyles(model.get("html"));
    el.querySelectorAll(".ll-scroll").forEach((e, i) => offsets[i] && e.scrollTo(...offsets[i]));
    const again = [...el.querySelectorAll("[data-action]")].find((e) => key(e) === focused);
    again?.focus({ preventScroll: true });
    requestAnimationFrame(() => {
      const wanted = el.querySelector("[data-reveal]");
      if (wanted) reveal(wanted);
    });
  }

  function act(event) {
    const target = event.target.closest("[data-action], [data-func]");
    if (!target) return;
    const { action = "select", value = target.dataset.func } = target.dataset;
    if (action === "copy") {
      navigator.clipboard?.writeText(el.querySelector("pre").textContent);
      target.textContent = "Copied";
    } else if (target.matches("input") === (event.type === "change")) {
      if (target.matches("input")) target.defaultValue = target.value;
      model.send({ action, value, text: target.value });
    }
  }

  el.dataset.lmSuppressShortcuts = "true";
  el.addEventListener("scroll", noteScroll, true);
  el.addEventListener("click", act);
  el.addEventListener("change", act);
  el.addEventListener("keydown", (event) => {
    if (event.target.matches("[role=button]") && (event.key === "Enter" || event.key === " ")) {
      event.preventDefault();
      act(event);
    } else if (event.target.matches("input") && event.key === "Enter") {
      event.target.dispatchEvent(new Event("change", { bubbles: true }));
    }
  });
  model.on("change:html", draw);
  model.on("msg:custom", ({ name, text }) => el.isConnected && download(name, text));
  draw();
}

export default { render };
