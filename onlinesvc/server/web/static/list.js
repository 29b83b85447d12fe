// The first page: all pools, the faulty ones first.

import { badge, el, link, share, table } from "./elements.js";
import { fill } from "./updating.js";
import { count, counted, moment, number } from "./wording.js";

export const faults = (found) => found.map(({ text, since }) => badge(since ? `${text} since ${moment(since)}` : text, "bad"));

export function showList({ rows, total, faulty, unread, page, pages }, find) {
  fill("total",
    counted(total, "pool"),
    faulty && badge(`${count(faulty)} ${faulty === 1 ? "needs" : "need"} attention`, "bad"),
    unread && badge(`${count(unread)} not checked yet`),
  );
  const columns = {
    Pool: (row) => [
      link(row.name, { pool: row.name }),
      el("div", { class: "faults" }, faults(row.faults), row.unheard && badge(`${counted(row.unheard, "expert")} yet to advise`)),
    ],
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
  const turn = (text, to) => link(text, { find, page: to }, { "data-key": text });
  fill("pages", pages > 1 && [
    page > 1 && turn("Previous", page - 1),
    `Page ${count(page)} of ${count(pages)}`,
    page < pages && turn("Next", page + 1),
  ]);
}
