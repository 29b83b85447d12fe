// A pool's keys, worst first. The server searches a stretch of them at a time, and this merges the stretches.

import { el, link, table } from "./elements.js";
import { ask } from "./server.js";
import { fill, released } from "./updating.js";
import { count, counted, moment, number, percent } from "./wording.js";

const KEPT = 1000;
const queryOf = ({ pool, keys = "", order = "" }) => ({ pool, find: keys, order });

export class KeySearch {
  constructor(place) {
    this.query = queryOf(place);
    this.thorough = Boolean(this.query.find); // most of a search for a name reads only names
  }

  differs(place) {
    return JSON.stringify(queryOf(place)) !== JSON.stringify(this.query);
  }

  stop() {
    this.stopped = true;
  }

  finish() {
    this.thorough = true;
  }

  /** The first stretch stays live. A search beyond it is made once, and the page does not wait for it. */
  async refresh() {
    if (!this.continued) this.found = await ask("keys", this.query);
    if (this.thorough && this.found.next && !this.continued) this.continued = this.goOn();
    await this.show();
  }

  async goOn() {
    this.time = Date.now() / 1000;
    try {
      while (this.found.next && !this.stopped) {
        const { rows, matches } = this.found, more = await ask("keys", { ...this.query, start: this.found.next });
        const worst = [...rows, ...more.rows].sort((a, b) => (b.rank ?? -Infinity) - (a.rank ?? -Infinity) || 0);
        this.found = { ...more, rows: worst.slice(0, KEPT), matches: matches + more.matches };
        await this.show();
      }
    } catch {
      this.continued = null; // the next refresh tells the reader why, and starts again
    }
  }

  async show() {
    await released;
    if (this.stopped) return;
    const { rows, matches, next, total } = this.found, { pool, find } = this.query;
    const known = (field) => rows.some((row) => row[field] !== null);
    const columns = {
      Key: (row) => link(row.name, { pool, key: row.name }),
      "Mean loss": (row) => number(row.loss),
      "Against the plain mean": known("change") && ((row) => (row.change > 0 ? "+" : "") + percent(row.change)),
      Learned: (row) => count(row.events),
    };
    fill("key-count", find ? `${count(matches)} of ${counted(total, "key")}` : counted(total, "key"));
    fill(
      "key-list",
      next && el("p", {},
        `Searched the first ${count(next)}. `,
        this.thorough ? "Going on…" : el("button", { id: "all-keys" }, "Search them all"),
      ),
      !next && this.continued && el("p", {}, `As of ${moment(this.time)}.`),
      matches ? table(rows, columns, { name: "keys", total: matches, rest: "doing better" }) :
        !next && el("p", {}, "No key has that in its name."),
    );
  }
}
