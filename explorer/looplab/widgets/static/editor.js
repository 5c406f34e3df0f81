// The schedule's text: a textarea over a coloured copy. It is applied when typing pauses.

const PAUSE = 500;
const TOKEN = /(#.*)|(\.\w+(?=\())|(\b\d+\b)|([^#.\d]\w*|[^])/gu;
const CLASSES = ["ll-comment", "ll-call", "ll-number", ""];

function colour(shade, text) {
  shade.replaceChildren(
    ...[...`${text}\n`.matchAll(TOKEN)].map(([token, ...groups]) => {
      const className = CLASSES[groups.findIndex(Boolean)];
      const span = document.createElement("span");
      return className ? Object.assign(span, { className, textContent: token }) : token;
    }),
  );
}

function render({ model, el }) {
  el.innerHTML = `<div><pre aria-hidden="true"></pre><textarea spellcheck="false"
    aria-label="Schedule text" placeholder="No directives yet. Type here, or use the controls."
    data-lm-suppress-shortcuts="true"></textarea></div>`;
  const [shade, area] = el.firstChild.children;
  let timer;
  let sent;

  function show() {
    clearTimeout(timer);
    area.value = sent = model.get("content").text ?? "";
    colour(shade, area.value);
  }

  function apply() {
    clearTimeout(timer);
    if (area.value !== sent) model.send({ text: (sent = area.value) });
  }

  area.addEventListener("input", () => {
    colour(shade, area.value);
    clearTimeout(timer);
    timer = setTimeout(apply, PAUSE);
  });
  area.addEventListener("blur", apply);
  area.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey || event.shiftKey)) {
      event.preventDefault();
      apply();
    }
  });
  // What the user is typing stays as typed. Any other change of the schedule replaces it.
  model.on("change:content", () => {
    if (!model.get("content").typed || document.activeElement !== area) show();
  });
  show();
  return () => clearTimeout(timer);
}

export default { render };
