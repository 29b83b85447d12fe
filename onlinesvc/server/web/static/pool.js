// The page of a pool, or of one of its keys.

import { draw } from "./charts.js";
import { badge, el, facts, link, note, share, table } from "./elements.js";
import { faults } from "./list.js";
import { fill } from "./updating.js";
import { count, counted, level, moment, number, percent } from "./wording.js";

export function showPool(pool, problem) {
  const { task, key, settings, recent, figures } = pool;
  fill("settings", describe(task, settings));
  fill("summary", summary(pool, problem));
  fill("series", recent && [
    recent.key && [" of ", link(recent.key, { pool: settings.name, key: recent.key })],
    recent.timed && ", each time by its latest forecast",
  ]);
  fill("experts", pool.experts.total && experts(pool));
  fill("arms", pool.arms.total && arms(pool));
  fill("classes", pool.classes.total && classes(pool));
  fill("notes", notes(pool));
  for (const node of document.querySelectorAll(".figure")) node.parentNode.hidden = !figures[node.id];
  for (const [id, figure] of Object.entries(figures)) {
    draw(document.getElementById(id), figure, JSON.stringify([settings.name, key, id === "fan" && recent.key]));
  }
}

function summary({ task, key, verdict, settings, stats, counts, covered, recent, backlog, ...pool }, problem) {
  const any = (n) => n && count(n);
  return [
    key && el("div", { class: "heading", "data-key": "key" },
      el("h2", {}, `Key ${key}`),
      el("p", {}, "The counts and faults are the whole pool's. ", link("Show all keys", { pool: settings.name })),
    ),
    el("p", { id: "verdict", "data-key": "verdict" }, verdict),
    pool.faults.length && el("div", { class: "faults" }, faults(pool.faults)),
    facts({
      "Mean loss": number(stats.loss),
      "Loss lately": number(stats.recent_loss),
      [task === "bandit" ? "Estimated regret" : "Regret"]: number(stats.regret),
      Correction: stats.correction && number(stats.correction),
      Accuracy: stats.accuracy !== null && percent(stats.accuracy),
      Coverage: counts.unsure && percent(stats.coverage),
      ...Object.fromEntries((settings.intervals.length ? covered : []).map((one) =>
        [`Inside the ${level(one.level)} interval`, percent(one.share)])),
      Predicted: count(counts.predicted),
      Learned: count(counts.resolved),
      Pending: count(counts.pending),
      Held: any(counts.held),
      Expired: count(counts.expired),
      Late: count(counts.late),
    }),
    facts({
      Duplicates: count(counts.duplicates),
      Conflicts: count(counts.conflicts),
      Invalid: count(counts.invalid),
      "Waiting for a prediction": count(counts.waiting),
      Dropped: count(counts.dropped),
      Keys: count(counts.keys),
      Revised: any(counts.revised),
      Retracted: any(counts.retracted),
      Unrecorded: any(counts.unrecorded),
      Unsure: any(counts.unsure),
      "Asked about": any(counts.asked),
      "Unread in the stream": backlog.count && `${count(backlog.count)}, the oldest ${count(backlog.seconds)} s old`,
    }, "minor"),
    problem && note(problem),
    key && covered.length && !recent && note("This key is not among the pool's latest events, so it has no fan chart."),
  ];
}

function experts({ experts }) {
  const some = (field) => experts.rows.some((e) => e[field]);
  return [el("h2", {}, "Experts"), table(experts.rows, {
    Expert: (e) => [
      e.name,
      e.retired ? badge("retired") : !e.last_advice && !e.count && !e.faults.length && badge("yet to advise"),
      !e.retired && e.cap < 1 && badge(e.cap ? `capped at ${level(e.cap)}` : "shadow"),
      faults(e.faults),
      e.failures && el("small", { class: e.failing && !e.retired ? "bad" : "" },
        `${counted(e.failures, "failure")}${e.last_failure_time ? `, the last at ${moment(e.last_failure_time)}` : ""}: ${e.last_failure}`),
    ],
    Weight: (e) => share(e.weight),
    Standing: some("standing") && ((e) => (!e.silent && e.standing) || "–"),
    "Loss lately": (e) => number(e.silent ? null : e.recent_loss),
    "Mean loss": (e) => number(e.loss),
    Regret: (e) => number(e.regret),
    Awake: (e) => count(e.count),
  }, { name: "experts", total: experts.total })];
}

function arms({ arms, stats }) {
  const range = (low, high) => (low === null ? "–" : `${number(low, 3)} to ${number(high, 3)}`);
  return [el("h2", {}, "Arms"), table(arms.rows, {
    Arm: (arm) => [arm.name, arm.retired && badge("retired"), arm.name === stats.winner && badge("winner", "good")],
    Share: (arm) => share(arm.share),
    "Mean reward": (arm) => number(arm.value),
    "95% interval": (arm) => range(arm.low, arm.high),
    "Against the leader": (arm) => range(arm.advantage_low, arm.advantage_high),
    "Decisions learned": (arm) => count(arm.count),
  }, { name: "arms", total: arms.total })];
}

const classes = ({ classes }) => [el("h2", {}, "Classes"), table(classes.rows, {
  Class: (one) => one.name,
  Outcomes: (one) => count(one.count),
  Precision: (one) => percent(one.precision),
  Recall: (one) => percent(one.recall),
}, { name: "classes", total: classes.total, rest: "with fewer outcomes" })];

function notes({ guarantees, notes }) {
  const labels = { bound: "Proven bound", certificate: "Certificate" };
  const limits = Object.entries(guarantees).map(([name, { value, statement }]) =>
    el("p", {}, el("b", {}, `${labels[name]} ${number(value)}: `), statement));
  const remarks = [...limits, ...notes.map((text) => el("p", {}, text))];
  return remarks.length && [el("h2", {}, "Guarantees and notes"), remarks];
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
    settings.threshold && `threshold ${number(settings.threshold)}`,
    settings.follow && `follows the caller in ${level(settings.follow)}`,
    settings.wait && `wait ${number(settings.wait)} s`,
    !settings.unanswered_ignore && `silence means ${silence}`,
  ].filter(Boolean).join(" · ");
}
