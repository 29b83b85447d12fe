// Draws a figure of figures.py as SVG. Every name becomes a text node, never markup.
// A mouse drags across a chart to zoom. A finger scrolls the page, or taps to read values.

const LETTER = 7; // pixels, about
const charts = new WeakMap();

/** Draws in `node`, or redraws. The reader's zoom and legend stay while `subject` does. */
export function draw(node, figure, subject = "") {
  if (!charts.has(node)) charts.set(node, new Chart(node));
  charts.get(node).show(figure, subject);
}

function html(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function swatch({ kind, colour }) {
  const node = html("i", `swatch ${kind}`);
  node.style.color = colour;
  return node;
}

// Numbers

const extent = (values) => values.reduce(
  ([low, high], value) => (value === null ? [low, high] : [Math.min(low, value), Math.max(high, value)]),
  [Infinity, -Infinity],
);

/** The significant digits that tell these values apart, with `more` to spare. */
export function digitsFor(values, more) {
  const [low, high] = extent(values);
  return Math.min(15, more + Math.max(0, Math.floor(Math.log10(Math.max(-low, high) / (high - low))) || 0));
}

const formats = {};
const formatted = (value, options) =>
  (formats[JSON.stringify(options)] ??= new Intl.NumberFormat("en", options)).format(value);

/** With so many significant digits, or all of those before the point. */
export function written(value, digits) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e15)) return Number(value.toPrecision(digits)).toExponential();
  return formatted(value || 0, { maximumSignificantDigits: digits, maximumFractionDigits: 0, roundingPriority: "morePrecision" });
}

// Axes

function scale([low, high], [from, to], log) {
  const [warp, unwarp] = log ? [Math.log, Math.exp] : [Number, Number];
  const slope = (to - from) / (warp(high) - warp(low));
  const place = (value) => from + slope * (warp(value) - warp(low));
  return Object.assign(place, { low, high, valueAt: (pixel) => unwarp(warp(low) + (pixel - from) / slope) });
}

function widened([low, high], share) {
  if (low > high) return [0, 1];
  const size = Math.max(-low, high);
  const room = high - low > 1e-13 * size ? share * (high - low) : size / 10 || 1;
  return [low - room, high + room];
}

function roundValues(low, high, most, { log, whole }) {
  if (log && high > 5 * low) {
    const powers = Array.from({ length: 16 }, (_, n) => 10 ** n);
    const within = (values) => values.filter((value) => value >= low && value <= high);
    const close = within(powers.flatMap((power) => [power, 2 * power, 5 * power]));
    return close.length <= most ? close : within(powers);
  }
  const least = Math.max((high - low) / most, whole ? 1 : 0), power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(low / step - 1e-9), last = Math.floor(high / step + 1e-9);
  return Array.from({ length: last - first + 1 }, (_, n) => Number(((first + n) * step).toPrecision(15)));
}

/** Each value with its text. */
function withTexts(values, { percent }) {
  const round = values.every((value) => value === Number(value.toPrecision(4)));
  const compact = round && values.some((value) => Math.abs(value) >= 1e4) && values.every((value) => Math.abs(value) < 1e15);
  const text = (value) => (compact ? formatted(value, { notation: "compact", maximumSignificantDigits: 4 }) : written(value, 15));
  return values.map((value) => [value, percent ? `${written(100 * value, 10)}%` : text(value)]);
}

function nearest(count, distance) {
  let best = -1, least = Infinity;
  for (let n = 0; n < count; n++) if (distance(n) < least) [best, least] = [n, distance(n)];
  return best;
}

/** Values with their texts and where those stand, few enough not to touch. */
function xTicks({ x, labels, x_axis }, place, width) {
  const whole = x.every(Number.isInteger);
  for (let most = Math.max(1, Math.floor(width / 50)); ; most--) {
    let ticks = withTexts(roundValues(place.low, place.high, most, { ...x_axis, whole }), x_axis);
    if (labels.length) {
      const seen = [...x.keys()].filter((n) => x[n] >= place.low && x[n] <= place.high);
      const rows = seen.length <= most ? seen : ticks.map(([at]) => nearest(x.length, (n) => Math.abs(x[n] - at)));
      ticks = rows.filter((n, at) => labels[n] !== labels[rows[at - 1]]).map((n) => [x[n], shortened(labels[n])]);
    }
    const placed = ticks.map(([at, text]) => {
      const half = (LETTER * text.length) / 2;
      return { at, text, half, centre: Math.max(half, Math.min(place(at), width - half)) };
    });
    const apart = ({ centre, half }, n) => !n || centre - half > placed[n - 1].centre + placed[n - 1].half + 10;
    if (most === 1 || placed.every(apart)) return placed;
  }
}

const shortened = (text) => (text.length > 26 ? `${text.slice(0, 25)}…` : text);

// Traces

/** Each trace with its lower and upper edge. */
function stacked(traces, count) {
  const zeros = Array(count).fill(0);
  let floor = zeros;
  return traces.map((trace) => {
    if (trace.kind === "columns") return { ...trace, low: zeros };
    if (trace.kind !== "area") return trace;
    const low = floor;
    floor = low.map((below, n) => below + trace.y[n]);
    return { ...trace, low, y: floor };
  });
}

/** The rows between gaps. */
function runs({ y, low }, x) {
  const found = [[]];
  y.forEach((value, n) => ([value, low?.[n], x[n]].includes(null) ? found.push([]) : found.at(-1).push(n)));
  return found.filter((run) => run.length);
}

function path(trace, x, across, up, [offset, breadth]) {
  const { kind, colour, y, low } = trace;
  const at = (values, shift = 0) => (n) => `${(across(x[n]) + shift).toFixed(1)},${up(values[n]).toFixed(1)}`;
  const column = (shift, wide) => (n) => `M${at(low, shift)(n)}V${up(y[n])}h${wide}V${up(low[n])}z`;
  const shape = (run) => {
    if (kind === "points") return run.map((n) => `M${at(y)(n)}h0`).join("");
    if (kind === "columns") return run.map(column(offset, breadth)).join("");
    if (!low) return `M${run.map(at(y)).join("L")}h0`;
    return run.length > 1 ? `M${[...run.map(at(y)), ...run.map(at(low)).reverse()].join("L")}z` : column(-4, 8)(run[0]);
  };
  const parts = runs(trace, x), known = parts.flat().length;
  const size = known === 1 && !low ? "lone" : known > 200 ? "many" : "";
  return svg("path", { class: `${kind} ${size}`, d: parts.map(shape).join(""), [low ? "fill" : "stroke"]: colour });
}

class Chart {
  constructor(node) {
    this.legend = html("div", "legend");
    this.canvas = svg("svg", { role: "img" });
    this.tip = html("div", "tip");
    this.reset = html("button", "reset", "Reset zoom");
    this.plot = html("div", "plot", this.canvas, this.tip, this.reset);
    this.plot.tabIndex = 0;
    node.append(this.legend, this.plot);
    this.listen();
    new ResizeObserver(() => this.plot.clientWidth !== this.width && this.render()).observe(node);
  }

  listen() {
    const { canvas, plot } = this;
    const where = (event) => {
      const box = canvas.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    };
    canvas.onpointermove = (event) => this.point(where(event));
    canvas.onpointerdown = (event) => {
      if (event.pointerType === "mouse" && !event.button) {
        [this.dragged] = where(event);
        canvas.setPointerCapture(event.pointerId);
      }
      this.point(where(event));
    };
    canvas.onpointerup = (event) => {
      const ends = [this.dragged, where(event)[0]].sort((a, b) => a - b);
      this.dragged = undefined;
      if (ends[1] - ends[0] > 8) this.zoomTo(ends.map(this.across.valueAt));
    };
    canvas.onpointerleave = (event) => event.pointerType === "mouse" && this.point(null);
    canvas.onpointercancel = plot.onblur = () => this.point(null);
    canvas.ondblclick = this.reset.onclick = () => this.zoomTo(null);
    plot.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key], { x, data } = this.figure;
      if (!step) return;
      const row = Math.max(0, Math.min(x.length - 1, this.pointer ? this.row + step : x.length - 1));
      this.point([this.across(x[row]), this.up(data[0].y[row])]);
    };
  }

  show(figure, subject) {
    if (subject !== this.subject) Object.assign(this, { subject, zoom: null, pointer: null, switched: new Map() });
    this.figure = figure;
    const named = figure.data.filter((trace, _, all) => all.length > 1 || trace.name !== figure.y_axis.title);
    // The buttons stay, and so does the focus.
    while (this.legend.children.length > named.length) this.legend.lastChild.remove();
    named.forEach((trace, n) => {
      const button = this.legend.children[n] ?? this.legend.appendChild(html("button", ""));
      if (button.textContent !== trace.name || button.value !== trace.colour + trace.kind) {
        button.replaceChildren(swatch(trace), trace.name);
      }
      Object.assign(button, { value: trace.colour + trace.kind, ariaPressed: this.isOn(trace) });
      button.onclick = () => {
        this.switched.set(trace.name, !this.isOn(trace));
        this.show(figure, subject);
      };
    });
    this.render();
  }

  isOn(trace) {
    return this.switched.get(trace.name) ?? !trace.hidden;
  }

  zoomTo(range) {
    this.zoom = range;
    this.render();
  }

  /** The ranges of both axes, over what is in view. */
  ranges(traces, slot) {
    const { x, scattered, diagonal, y_axis } = this.figure;
    const [first, last] = extent(diagonal && y_axis.percent ? [0, 1] : x);
    const xs = this.zoom ?? widened([first - slot / 2, last + slot / 2], scattered ? 0.03 : 0);
    const beyond = scattered ? 0 : 1; // a line runs on to the next point
    const seen = (_, n) => (x[n + beyond] ?? x[n]) >= xs[0] && (x[n - beyond] ?? x[n]) <= xs[1];
    const values = traces.flatMap(({ y, low }) => [...y.filter(seen), ...(low ?? []).filter(seen)]);
    if (y_axis.from_zero) values.push(0);
    if (diagonal && !this.zoom) values.push(...xs);
    const [least, most] = extent(values), filled = traces.some(({ kind }) => kind === "area");
    const [low, high] = widened([least, most], filled ? 0 : 0.05);
    return [xs, [least === 0 && !scattered ? 0 : low, high]];
  }

  render() {
    const { figure } = this, { x, x_axis, y_axis, height } = figure;
    const width = (this.width = this.plot.clientWidth);
    if (!width) return;
    const traces = stacked(figure.data.filter((trace) => this.isOn(trace)), x.length);
    const slot = traces.some(({ kind }) => kind === "columns") ? x[1] - x[0] || 1 : 0;
    const [xs, ys] = this.ranges(traces, slot);
    const yTicks = withTexts(roundValues(...ys, Math.max(6, height / 42), {}), y_axis);
    const left = 10 + LETTER * Math.max(2, ...yTicks.map(([, text]) => text.length)) + (y_axis.title ? 18 : 0);
    const [right, top, bottom] = [width - 12, 8, height - (x_axis.title ? 42 : 24)];
    const across = (this.across = scale(xs, [left, right], x_axis.log)), up = (this.up = scale(ys, [bottom, top]));
    const rule = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
    const breadth = (0.9 * (across(slot) - across(0))) / traces.length;
    const box = { x: left - 4, y: 0, width: right - left + 8, height: bottom + 4 };
    this.cursor = svg("rect", { class: "cursor", y: top, height: bottom - top });
    this.canvas.setAttribute("height", height);
    this.canvas.ariaLabel = `${y_axis.title || "Chart"} by ${x_axis.title || "time"}`;
    this.canvas.replaceChildren(
      ...yTicks.flatMap(([at, text]) => [
        rule(at ? "rule" : "rule zero", left, up(at), right, up(at)),
        svg("text", { class: "y", x: left - 6, y: up(at) + 4 }, text),
      ]),
      ...xTicks(figure, across, width).flatMap(({ at, text, centre }) => [
        rule("rule", across(at), top, across(at), bottom + 4),
        svg("text", { class: "x", x: centre, y: bottom + 18 }, text),
      ]),
      svg("text", { x: (left + right) / 2, y: height - 4 }, x_axis.title),
      svg("text", { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }, y_axis.title),
      // An inner drawing clips what a zoom leaves outside.
      svg("svg", { ...box, viewBox: Object.values(box).join(" ") },
        figure.diagonal ? rule("guide", left, up(xs[0]), right, up(xs[1])) : "",
        ...traces.map((trace, n) => path(trace, x, across, up, [(n - traces.length / 2) * breadth, breadth])),
        figure.rule_at === null ? "" : rule("guide dotted", across(figure.rule_at), top, across(figure.rule_at), bottom),
        this.cursor,
      ),
    );
    this.reset.hidden = !this.zoom;
    this.point(this.pointer);
  }

  /** Shows the values that are nearest to a place in the chart. */
  point(pointer) {
    const { figure, across, up, tip, cursor } = this, { x, data, scattered } = figure;
    const away = (n) => Math.hypot(across(x[n]) - pointer[0], scattered ? up(data[0].y[n] ?? NaN) - pointer[1] : 0);
    this.pointer = pointer;
    this.row = pointer ? nearest(x.length, away) : -1;
    tip.hidden = this.row < 0;
    cursor.setAttribute("width", 0);
    if (tip.hidden) return;
    const at = across(x[this.row]), [from, to] = this.dragged ? [this.dragged, pointer[0]] : [at, at];
    cursor.setAttribute("x", Math.min(from, to) - 1);
    cursor.setAttribute("width", Math.abs(to - from) + 2);
    tip.replaceChildren(...this.readings(this.row));
    const beside = at > this.width / 2 ? at - 12 - tip.offsetWidth : at + 12;
    tip.style.left = `${Math.max(0, Math.min(beside, this.width - tip.offsetWidth))}px`;
  }

  readings(row) {
    const { x, data, labels, times, x_axis, y_axis } = this.figure;
    const read = (values, { percent }) =>
      percent ? `${(100 * values[row]).toFixed(1)}%` : written(values[row], digitsFor(values, 5));
    const heading = labels[row] ?? [x_axis.title, read(x, x_axis)].filter(Boolean).join(": ");
    const time = times.length ? new Date(1000 * times[row]).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" }) : "";
    const lines = data.filter((trace) => this.isOn(trace) && trace.y[row] !== null).map((trace) => {
      const ends = [trace.low, trace.y].filter(Boolean).map((values) => read(values, y_axis));
      return html("div", "", swatch(trace), html("span", "", trace.name), html("b", "", ends.join(" to ")));
    });
    return [html("b", "", heading), html("small", "", time), ...lines];
  }
}
