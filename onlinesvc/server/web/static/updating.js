// Changing the page under a reader, who keeps the focus, the selected text and the click under way.

import { el } from "./elements.js";

/** Gives an element these children by the least change. It waits while it holds selected text. */
export function fill(id, ...children) {
  const old = document.getElementById(id), focused = document.activeElement;
  if (holdsSelection(old)) return;
  patchChildren(old, el("div", {}, children));
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true }); // its row has moved
}

export function holdsSelection(node) {
  const selection = getSelection();
  return !selection.isCollapsed && node.hasChildNodes() && selection.containsNode(node, true);
}

const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(old, fresh) {
  const spare = Map.groupBy(old.childNodes, kindOf);
  const wanted = [...fresh.childNodes].map((node) => patched(spare.get(kindOf(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

function patched(old, fresh) {
  if (!old || old.isEqualNode(fresh)) return old ?? fresh;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: fresh.data });
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  patchChildren(old, fresh);
  return old;
}

let release = () => {};

/** Pending while a button is down: a link must not slide away before the click ends. */
export let released = Promise.resolve();

addEventListener("pointerdown", ({ button, ctrlKey }) => {
  if (button || ctrlKey) return; // a menu opens, and takes the end of the press
  release();
  released = new Promise((done) => (release = () => setTimeout(done)));
});
for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => release());
