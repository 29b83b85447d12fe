// What the page shows for each answer of the server.

import {
  badge, count, counted, el, exact, facts, fill, level, link, note, number, percent, rough, share, table,
} from "./elements.js";

export function showList({ rows, total, page, pages }, find) {
  fill("total", counted(total, "pool"));
  const columns = {
    Pool: (row) => [link(row.name, { pool: row.name }), warnings(row), row.fault && el("small", {}, row.fault)],
    Task: (row) => row.task,
    Rule: (row) => row.rule,
    Leader: (row) => row.leader || "–",
    Weight: (row) => share(row.share),
    "Mean loss": (row) => number(row.loss),
    Learned: (row) => count(row.resolved),
    Pending: (row) => count(row.pending),
  };
  const empty = find ? "No pool has that in its name." : "Create a pool, or run `onlinesvc demo`, and it appears here.";
  fill("pools", total ? table(rows, columns, { texts: 4 }) : el("p", {}, empty));
  fill("pages", pages > 1 && [
    page > 1 && link("Previous", { find, page: page - 1 }),
    `Page ${count(page)} of ${count(pages)}`,
    page < pages && link("Next", { find, page: page + 1 }),
  ]);
}

const warnings = (row) => [
  row.pending_ratio >= 0.8 && badge(`${percent(row.pending_ratio)} of max_pending`, "bad"),
  row.expert_failures && badge(counted(row.expert_failures, "failure"), "bad"),
  row.stream_lag_seconds >= 10 && badge(`stream ${count(row.stream_lag_seconds)} s behind`, "bad"),
  row.asleep && badge(`${count(row.asleep)} asleep`),
];

export function showPool(pool, key, problem) {
  const { task, settings, stats, counts, covered, recent, notes, guarantees, experts, arms, overview } = pool;
  fill("series", recent && [
    recent.key && [" of ", link(recent.key, { pool: settings.name, key: recent.key })],
    recent.timed && ", each time by its latest forecast",
  ]);
  fill("settings", describe(task, settings));
  const [row] = overview;
  fill(
    "summary",
    key && el("div", { className: "heading" },
      el("h2", {}, `Key ${key}`),
      el("p", {}, "The counts are the whole pool's. ", link("Show all keys", { pool: settings.name })),
    ),
    facts({
      "Mean loss": number(stats.loss),
      [arms.total ? "Estimated regret" : "Regret"]: number(stats.regret),
      Correction: stats.correction && number(stats.correction),
      Accuracy: stats.accuracy !== null && percent(stats.accuracy),
      Coverage: counts.unsure && percent(stats.coverage),
      ...Object.fromEntries((settings.intervals.length ? covered : []).map((one) =>
        [`Inside the ${level(one.level)} interval`, percent(one.share)])),
      Predicted: count(counts.predicted),
      Learned: count(counts.resolved),
      Pending: count(counts.pending),
      Held: counts.held && count(counts.held),
      Expired: count(counts.expired),
      Late: count(counts.late),
    }),
    facts({
      Duplicates: count(counts.duplicates),
      Conflicts: count(counts.conflicts),
      "Waiting for a prediction": count(counts.waiting),
      Dropped: count(counts.dropped),
      Keys: count(counts.keys),
      Unsure: counts.unsure && count(counts.unsure),
      "Asked about": counts.asked && count(counts.asked),
      "Unread in the stream": row?.stream_backlog &&
        `${count(row.stream_backlog)}, the oldest ${count(row.stream_lag_seconds)} s old`,
    }, "minor"),
    row && el("div", { className: "warnings" }, warnings(row)),
    problem && note(problem),
    key && covered.length && !recent && note("This key is not among the pool's latest events, so it has no fan chart."),
  );
  fill("experts", experts.total && [el("h2", {}, "Experts"), table(experts.rows, {
    Expert: (e) => [
      e.name,
      e.retired ? badge("retired") : e.asleep && badge("asleep"),
      e.failures && [badge(counted(e.failures, "failure"), "bad"), el("small", {}, e.last_failure)],
    ],
    Weight: (e) => share(e.weight),
    "Mean loss": (e) => number(e.loss),
    Regret: (e) => number(e.regret),
    Awake: (e) => count(e.count),
  }, experts)]);
  fill("arms", arms.total && [el("h2", {}, "Arms"), table(arms.rows, {
    Arm: (arm) => [arm.name, arm.retired && badge("retired")],
    Share: (arm) => share(arm.share),
    "Mean reward": (arm) => number(arm.value),
    "95% interval": (arm) => `${number(arm.low, rough)} to ${number(arm.high, rough)}`,
    Rewards: (arm) => count(arm.count),
  }, arms)]);
  const labels = { bound: "Proven bound", certificate: "Certificate" };
  const limits = Object.entries(guarantees).map(([name, { value, statement }]) =>
    el("p", {}, el("b", {}, `${labels[name]} ${number(value)}: `), statement));
  const remarks = [...limits, ...notes.map((text) => el("p", {}, text))];
  fill("notes", remarks.length && [el("h2", {}, "Guarantees and notes"), remarks]);
}

function describe(task, settings) {
  const params = Object.entries(settings.params).map(([name, value]) => `${name} ${number(value)}`);
  const silence = settings.unanswered_label || number(settings.unanswered_value);
  const { quantiles, intervals } = settings;
  const levels = quantiles.length > 5 ?
    `${quantiles.length} levels from ${level(quantiles[0])} to ${level(quantiles.at(-1))}` : quantiles.map(level).join(", ");
  return [
    levels ? `${task} at ${levels}` : task,
    intervals.length && `intervals of ${intervals.map(level).join(", ")}`,
    `rule ${settings.rule}`,
    ...params,
    settings.loss && `${settings.loss} loss`,
    settings.wait && `wait ${number(settings.wait)} s`,
    !settings.unanswered_ignore && `silence means ${silence}`,
  ].filter(Boolean).join(" · ");
}

export function showEvent(event, place) {
  const heading = el("div", { className: "heading" },
    el("h2", {}, `Event ${place.event}`),
    link("Close", { pool: place.pool, key: place.key ?? "" }),
  );
  if (event instanceof Error) return fill("event", heading, note(event.message));
  const { task, answer, experts, asleep, weighted, levels, quantiles, intervals } = event;
  const shown = (value) => (typeof value === "string" ? value : number(value, exact));
  const advised = quantiles.length ? someLevels(levels) : {
    [task === "regression" ? "Advice" : `Probability of ${event.option}`]: (e) => shown(e.advice),
    "Weight × advice": (e) => shown(e.weight * e.advice),
  };
  const others = asleep.total - asleep.rows.length;
  fill(
    "event",
    heading,
    facts({
      [{ bandit: "Chosen", quantiles: "Median" }[task] ?? "Predicted"]: answer !== null && shown(answer),
      ...Object.fromEntries(intervals.map(([low, high], n) =>
        [`${level(levels[n])} interval`, low === null ? "not yet known" : `${number(low)} to ${number(high)}`])),
      Probability: event.probability !== null && percent(event.probability),
      Outcome: shown(event.outcome),
      State: event.state,
      Key: event.key && link(event.key, { ...place, key: event.key }),
    }),
    experts.total && table(experts.rows, {
      Expert: (e) => e.name,
      "Weight then": (e) => share(e.weight),
      ...advised,
    }, experts),
    el("p", {},
      `Served on ${new Date(1000 * event.time).toLocaleString("en-GB", { dateStyle: "long", timeStyle: "long" })}. `,
      experts.total && !quantiles.length && `The weighted advice is ${shown(weighted)}. `,
      task === "regression" && correction(answer, weighted, experts.rows),
      quantiles.length && "The rule may rescale the weighted advice around its median. ",
      event.option !== answer && "No class reached the pool's confidence. ",
      event.review && "The pool asked for its outcome. ",
      task === "bandit" && "The arm was drawn at random, with the probability above. ",
      asleep.total && `Asleep: ${asleep.rows.join(", ")}${others ? ` and ${count(others)} more` : ""}.`,
    ),
    event.classes.length && table(event.classes, { Class: ([name]) => name, Probability: ([, p]) => share(p) }),
    quantiles.length && table([...levels.keys()], {
      Level: (n) => level(levels[n]),
      Served: (n) => shown(quantiles[n]),
      "Weighted advice": (n) => shown(weighted[n]),
    }),
  );
}

/** Columns of advice for at most five levels, evenly spaced among them. */
function someLevels(levels) {
  const places = [0, 1, 2, 3, 4].map((n) => (n * (levels.length - 1)) / 4);
  const nearest = places.map((place, n) => (n < 2 ? Math.floor(place) : Math.ceil(place)));
  return Object.fromEntries(nearest.map((n) => [`At ${level(levels[n])}`, (e) => number(e.advice[n])]));
}

function correction(answer, weighted, rows) {
  // A ticket keeps its weights to seven digits, so a smaller difference is rounding.
  const rounding = 1e-6 * Math.max(...rows.map((e) => Math.abs(e.advice)));
  const added = answer - weighted;
  return Math.abs(added) > rounding && `The rule added a correction of ${number(added)}. `;
}
