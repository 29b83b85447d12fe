// The pieces of a page. A string always becomes a text node, so no name can become markup.

export function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

/** Replaces an element's children only if they differ, so that a selection survives an update. */
export function fill(id, ...children) {
  const old = document.getElementById(id), fresh = old.cloneNode();
  fresh.append(...present(children));
  if (fresh.isEqualNode(old)) return;
  const { scrollTop = 0, scrollLeft = 0 } = old.querySelector(".grid") ?? {};
  old.replaceChildren(...fresh.childNodes);
  old.querySelector(".grid")?.scrollTo(scrollLeft, scrollTop);
}

const format = (options) => {
  const formatter = new Intl.NumberFormat("en", options);
  return (value) => (value === null ? "–" : formatter.format(value));
};
export const count = format({ maximumFractionDigits: 0 });
export const percent = format({ style: "percent", minimumFractionDigits: 1 });
export const level = format({ style: "percent", maximumSignificantDigits: 6 });
const usual = format({ maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" });
export const rough = format({ maximumSignificantDigits: 3, maximumFractionDigits: 0, roundingPriority: "morePrecision" });
export const exact = format({ maximumSignificantDigits: 7 });

export function number(value, plain = usual) {
  const size = Math.abs(value);
  return size && (size < 1e-4 || size >= 1e12) ? value.toExponential(3) : plain(value);
}

export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const link = (text, place) => el("a", { href: `#${new URLSearchParams(place)}` }, text);
export const badge = (text, kind = "") => el("span", { className: `badge ${kind}` }, text);
export const note = (text) => el("p", { className: "note" }, text);

export function share(value) {
  if (value === null) return "–";
  const bar = el("i");
  bar.style.setProperty("--share", `${100 * value}%`);
  return el("span", { className: "share" }, bar, el("b", {}, percent(value)));
}

export function facts(values, kind = "") {
  const pairs = Object.entries(values).filter(([, value]) => value);
  const items = pairs.map(([label, value]) => el("div", {}, el("dt", {}, label), el("dd", {}, value)));
  return el("dl", { className: `facts ${kind}` }, items);
}

/** `columns` maps each heading to a function of a row. The first `texts` are not numbers. */
export function table(rows, columns, { total = rows.length, texts = 1 } = {}) {
  const line = (tag, cells) =>
    el("tr", {}, cells.map((cell, n) => el(tag, n < texts ? { className: "text" } : {}, cell)));
  const body = rows.map((row) => line("td", Object.values(columns).map((cell) => cell(row))));
  const head = el("thead", {}, line("th", Object.keys(columns)));
  return [
    el("div", { className: "grid" }, el("table", {}, head, el("tbody", {}, body))),
    total > rows.length && el("p", {}, `And ${count(total - rows.length)} more, with less weight.`),
  ];
}
