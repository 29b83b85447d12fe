// The pieces of a page. A string always becomes a text node, so no name can become markup.

import { count, percent } from "./wording.js";

const FIRST_ROWS = 12, MORE_ROWS = 100;

export function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

export const present = (children) => children.flat(Infinity).filter(Boolean);
export const link = (text, place, attributes) => el("a", { href: `#${new URLSearchParams(place)}`, ...attributes }, text);
export const badge = (text, kind = "") => el("span", { class: `badge ${kind}` }, text);
export const note = (...text) => el("p", { class: "note" }, text);

export const share = (value) =>
  value === null ? "–" : el("span", { class: "share" }, el("progress", { value, "aria-hidden": true }), el("b", {}, percent(value)));

export function facts(values, kind = "") {
  const pairs = Object.entries(values).filter(([, value]) => value);
  const items = pairs.map(([label, value]) => el("div", { "data-key": label }, el("dt", {}, label), el("dd", {}, value)));
  return el("dl", { class: `facts ${kind}` }, items);
}

/** How many rows the reader has asked for, by table. */
export const unfolded = new Map();

/**
 * `columns` maps each heading to a function of a row, or to nothing. The first `texts` are not numbers.
 * A table with a `name` starts with a few rows, and a button for more.
 */
export function table(rows, columns, { name, total = rows.length, texts = 1, rest = "with less weight" } = {}) {
  const shown = name ? rows.slice(0, unfolded.get(name) ?? FIRST_ROWS) : rows;
  const used = Object.entries(columns).filter(([, cell]) => cell);
  const kind = (n) => (n < texts ? "text" : "");
  const line = (row) => el("tr", { "data-key": row.name ?? "" },
    used.map(([heading, cell], n) => el("td", { class: kind(n), "data-heading": heading }, cell(row))));
  const head = el("tr", {}, used.map(([heading], n) => el("th", { class: kind(n) }, heading)));
  const folded = rows.length - shown.length;
  const more = { "data-table": name, value: shown.length + MORE_ROWS };
  return [
    el("div", { class: "grid" }, el("table", {}, el("thead", {}, head), el("tbody", {}, shown.map(line)))),
    total > shown.length && el("p", {},
      `${count(total - shown.length)} more, ${rest}. `,
      folded && el("button", more, folded > MORE_ROWS ? `Show the next ${MORE_ROWS}` : "Show them"),
    ),
  ];
}
