// One event: what was known and served at its time.

import { digitsFor } from "./charts.js";
import { el, facts, link, note, share, table } from "./elements.js";
import { fill } from "./updating.js";
import { count, level, number, percent } from "./wording.js";

export function showEvent(event, place) {
  const heading = el("div", { class: "heading", "data-key": "heading" },
    el("h2", {}, `Event ${event.id ?? place.event}`),
    link("Close", { pool: place.pool, key: place.key ?? "" }),
  );
  if (event instanceof Error) return fill("event", heading, note(event.message));
  const { task, answer, outcome, experts, asleep, weighted, levels, quantiles, intervals, drawn } = event;
  const values = [answer, outcome, quantiles, intervals, experts.rows.map((e) => e.advice)].flat(2).filter(Number.isFinite);
  const digits = Math.max(7, digitsFor(values, 5));
  const shown = (value) => (typeof value === "string" ? value : number(value, digits));
  const advised = quantiles.length ? someLevels(levels, shown) : {
    [event.advice_is]: (e) => shown(e.advice),
    "Weight × advice": weighted !== null && ((e) => number(e.weight * e.advice, 7)), // a ticket keeps its weights to seven digits
  };
  const others = asleep.total - asleep.rows.length, bounds = digitsFor(values, 4);
  fill(
    "event",
    heading,
    facts({
      [{ bandit: "Chosen", quantiles: "Median" }[task] ?? (drawn ? "Drawn" : "Predicted")]: answer !== null && shown(answer),
      ...Object.fromEntries(intervals.map(([low, high], n) =>
        [`${level(levels[n])} interval`, low === null ? "not yet known" : `${number(low, bounds)} to ${number(high, bounds)}`])),
      Probability: event.probability !== null && percent(event.probability),
      Outcome: shown(outcome),
      State: event.state,
      Key: event.key && link(event.key, { ...place, key: event.key }),
      For: event.at,
    }),
    experts.total && table(experts.rows, {
      Expert: (e) => e.name,
      "Weight then": (e) => share(e.weight),
      ...advised,
    }, { name: "advice", total: experts.total }),
    el("p", {},
      `Served on ${new Date(1000 * event.time).toLocaleString("en-GB", { dateStyle: "long", timeStyle: "long" })}. `,
      experts.total && !quantiles.length && weighted !== null && `The weighted advice is ${shown(weighted)}. `,
      event.correction && `The rule added a correction of ${number(event.correction)}. `,
      quantiles.length && "The rule may rescale the weighted advice around its median. ",
      event.unsure && "The pool was unsure. ",
      event.review && "The pool asked for its outcome. ",
      drawn && `The ${task === "bandit" ? "arm" : "class"} was drawn at random, with the probability above. `,
      event.earlier.length && `Its earlier outcomes: ${event.earlier.map((one) => (one === null || one === "" ? "retracted" : shown(one))).join("; ")}. `,
      asleep.total && `Asleep: ${asleep.rows.join(", ")}${others ? ` and ${count(others)} more` : ""}.`,
    ),
    event.chances.total && table(event.chances.rows, {
      [task === "bandit" ? "Arm" : "Class"]: (one) => one.name,
      Probability: (one) => share(one.probability),
    }, { name: "chances", total: event.chances.total, rest: "less likely" }),
    quantiles.length && table([...levels.keys()], {
      Level: (n) => level(levels[n]),
      Served: (n) => shown(quantiles[n]),
      "Weighted advice": (n) => shown(weighted[n]),
    }),
    event.features.total && table(event.features.rows, {
      Feature: (one) => one.name,
      Value: (one) => (typeof one.value === "string" ? el("span", { class: "text" }, one.value) : number(one.value, 15)),
    }, { name: "features", total: event.features.total, rest: "not shown" }),
  );
}

/** Columns of advice for at most five levels, evenly spaced among them. */
function someLevels(levels, shown) {
  const places = [0, 1, 2, 3, 4].map((n) => (n * (levels.length - 1)) / 4);
  const nearest = places.map((place, n) => (n < 2 ? Math.floor(place) : Math.ceil(place)));
  return Object.fromEntries(nearest.map((n) => [`At ${level(levels[n])}`, (e) => shown(e.advice[n])]));
}
