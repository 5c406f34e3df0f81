// Shows HTML from Python, and tells Python when an element with a `data-action` is used.

const FIELDS = "input, select";
const FOCUSABLE = "button, input, select, [tabindex]";
const BROWSING = 400; // ms for which a menu waits for another key, so as not to try each choice

function download(name, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}

// Over plain HTTP there is no clipboard to write to, so the text is selected for the user.
async function copy(button, listing) {
  try {
    await navigator.clipboard.writeText(listing.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(listing);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

// Scroll the pane alone: scrollIntoView would move the notebook too.
function reveal(element) {
  const pane = element.closest(".ll-scroll");
  if (!pane) return;
  const inner = element.getBoundingClientRect();
  const outer = pane.getBoundingClientRect();
  if (element.dataset.reveal === "start") return void (pane.scrollTop += inner.top - outer.top - 8);
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    pane.scrollTop += inner.top - outer.top - outer.height / 3;
  }
  if (inner.left < outer.left || inner.right > outer.right) {
    pane.scrollLeft += Math.min(inner.left - outer.left - outer.width / 3, inner.left - outer.left);
  }
}

// A new <style> makes the browser restyle all of JupyterLab, so each goes into the page only once.
function withoutStyles(html) {
  const known = (page.styles ??= new Set());
  return html.replace(/<style>([^]*?)<\/style>/g, (_, rules) => {
    if (!known.has(rules)) {
      known.add(rules);
      document.head.appendChild(document.createElement("style")).textContent = rules;
    }
    return "";
  });
}

// A slider's positions stand for the values in its `data-values`.
function valueOf(field) {
  if (field.type === "range") return field.dataset.values.split(" ")[field.value];
  return field.type === "checkbox" ? (field.checked ? "on" : "") : field.value;
}

function showPythonsValue(field) {
  const [property, wanted] =
    field.type === "checkbox" ? ["checked", field.defaultChecked] : ["value", field.dataset.shown];
  if (field[property] !== wanted) field[property] = wanted;
}

const isSelection = ({ dataset }) => (dataset.action ?? "select") === "select";

function render({ model, el }) {
  const showWindow = navigateGraph(el);
  const resized = new ResizeObserver(showWindow);
  const typing = new Set(); // fields whose text Python has not been sent
  const used = new Set(); // fields whose value Python has yet to answer
  let drawn, revealed, countdown, browsed;
  const sender = new Sender(model, el, () => {
    used.clear();
    if (page.deferred?.timer === null && el.contains(page.deferred.owner)) flush();
    whenFree(draw);
  });

  function draw() {
    el.toggleAttribute("data-old", Boolean(model.get("old")));
    if (model.get("old")) el.dataset.old = model.get("old");
    if (drawn !== model.get("html")) redraw((drawn = model.get("html")));
    for (const field of el.querySelectorAll(FIELDS)) {
      const busy = typing.has(field) || used.has(field) || page.deferred?.owner === field;
      if (!busy) showPythonsValue(field);
    }
  }

  function redraw(html) {
    const focused = [...el.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
    const template = document.createElement("template");
    template.innerHTML = withoutStyles(html);
    morphChildren(el, template.content);
    if (focused >= 0 && !el.contains(document.activeElement)) {
      const left = el.querySelectorAll(FOCUSABLE);
      left[Math.min(focused, left.length - 1)]?.focus({ preventScroll: true });
    }
    countDown();
    const wanted = el.querySelector("[data-reveal]");
    const name = wanted?.dataset.func ?? wanted?.dataset.value;
    if (name !== revealed && wanted) requestAnimationFrame(() => reveal(wanted));
    revealed = name;
    if (el.querySelector(".ll-navigator")) resized.observe(el), requestAnimationFrame(showWindow);
  }

  function countDown() {
    clearInterval(countdown);
    const clock = el.querySelector("[data-left]");
    if (!clock) return;
    let left = Number(clock.dataset.left);
    countdown = setInterval(() => (clock.textContent = Math.max(0, --left)), 1000);
  }

  function messageOf(control) {
    const { action = "select", value = control.dataset.func } = control.dataset;
    const text = control.matches(FIELDS) ? valueOf(control) : "";
    return { action, value, text, gesture: `${page.id}:${page.gesture}` };
  }

  function send(control, message = messageOf(control)) {
    typing.delete(control);
    used.add(control);
    sender.send(message);
  }

  function sendLater(control, delay) {
    const message = messageOf(control);
    defer(control, () => send(control, message), delay);
  }

  function press(event) {
    const control = event.target.closest("[data-action], [data-func]");
    if (!control || control.matches(FIELDS)) return;
    // The second click of a double click would land on whatever the first one brought there.
    if (event.detail > 1 && !("repeats" in control.dataset)) return;
    if (control.dataset.action === "copy") copy(control, el.querySelector("pre"));
    else if (!isSelection(control) || !(event.shiftKey || event.ctrlKey || event.metaKey)) send(control);
    else send(control, { ...messageOf(control), action: "select_too" });
  }

  claimInput(el);
  el.addEventListener("click", press);
  // With Shift, a click would also select text, and make JupyterLab select cells.
  el.addEventListener("mousedown", (event) => {
    if (event.shiftKey && event.target.closest("[data-action], [data-func]")?.matches(`:not(${FIELDS})`)) {
      event.preventDefault();
      event.stopPropagation();
    }
  });
  el.addEventListener("input", ({ target }) => {
    if (target.type === "text") typing.add(target);
    if (target.type !== "range") return;
    // Python gets the latest position when it is free, and none of those that were passed.
    sendLater(target);
    if (!sender.awaited) flush();
  });
  el.addEventListener("change", ({ target, timeStamp }) => {
    if (target.matches("select") && timeStamp - browsed < 50) sendLater(target, BROWSING);
    else if (target.matches("select, [type=checkbox]")) send(target);
  });
  el.addEventListener("focusout", ({ target }) => {
    if (typing.has(target)) send(target);
    else if (page.deferred?.owner === target) flush();
  });
  el.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (target.matches("select")) {
      if (key === "Enter") flush();
      else browsed = event.timeStamp;
    } else if (target.type === "text") {
      if (key === "Escape" && typing.delete(target)) draw();
      if (key !== "Enter" || event.isComposing) return;
      if (typing.has(target)) send(target);
      if (target.dataset.enter) sender.send({ action: target.dataset.enter });
    } else if (target.matches("[role=button]") && (key === "Enter" || key === " ")) {
      event.preventDefault();
      if (!event.repeat) press(event);
    } else if (event.repeat && key === "Enter" && !("repeats" in target.dataset)) {
      event.preventDefault();
    }
  });
  for (const trait of ["html", "old"]) model.on(`change:${trait}`, () => whenFree(draw));
  model.on("msg:custom", ({ token, name, text }) => token === sender.last && download(name, text));
  draw();
  return () => {
    clearInterval(countdown);
    resized.disconnect();
  };
}

export default { render };
