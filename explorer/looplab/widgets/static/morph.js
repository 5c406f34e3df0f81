// Changes a tree into a new one in place, so that focus, carets and scroll positions stay.

function keyOf({ dataset }) {
  if (!dataset) return undefined;
  return dataset.key ?? (dataset.action && `${dataset.action}:${dataset.value}`);
}

// A fold that the user has opened stays open.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old.matches("pre")) old.replaceChildren(...fresh.childNodes); // long, and holds no control
  else morphChildren(old, fresh);
}

// A child is matched by its key if it has one, and else by its tag and class, in order.
function morphChildren(parent, fresh) {
  const identity = (node) => `${node.nodeName} ${keyOf(node) ?? node.classList?.[0]}`;
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.get(identity(node))?.push(node)) spare.set(identity(node), [node]);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const match = spare.get(identity(node))?.shift();
    if (match) morph(match, node);
    return match ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving a node blurs it, so the others move around the one that has the focus.
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
