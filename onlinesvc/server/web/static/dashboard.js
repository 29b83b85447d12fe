// Follows the address after "#", and asks the server again every two seconds while in view.

import { draw } from "./charts.js";
import { fill } from "./elements.js";
import { showEvent, showList, showPool } from "./views.js";

const PAUSE_MS = 2000, PATIENCE_MS = 15000;
const $ = (id) => document.getElementById(id);
const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let timer, latest;

async function ask(what, place) {
  // Built on the origin, since fetch refuses an address that inherits a password.
  const url = new URL(`api/${what}?${new URLSearchParams(place)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("Cannot reach the server. Trying again.");
  });
  if (response.ok) return response.json();
  throw Object.assign(new Error(await response.text()), { refused: [400, 404].includes(response.status) });
}

async function refresh() {
  clearTimeout(timer);
  const place = here(), turn = (latest = Symbol());
  let problem;
  try {
    const show = await (place.pool ? loadPool(place) : loadList(place));
    if (turn === latest) await show();
  } catch (error) {
    problem = error;
  }
  if (turn !== latest) return;
  const live = !problem || problem.refused;
  if (problem?.refused) $("pool").hidden = true; // it has been deleted, or never was
  fill("problem", problem?.message);
  fill("pulse", live ? "Live" : "Not updating");
  $("pulse").className = live ? "live" : "";
  if (!document.hidden) timer = setTimeout(refresh, PAUSE_MS);
}

async function loadList(place) {
  const list = await ask("pools", place);
  return () => {
    showList(list, place.find ?? "");
    $("list").hidden = false;
  };
}

async function loadPool(place) {
  const refusal = (error) => (error.refused ? error : Promise.reject(error));
  const [asked, event] = await Promise.all([
    ask("pool", place).catch(refusal),
    place.event && ask("event", place).catch(refusal),
  ]);
  const unknownKey = asked instanceof Error;
  const pool = unknownKey ? await ask("pool", { pool: place.pool }) : asked;
  return () => {
    showPool(pool, !unknownKey && place.key, unknownKey && asked.message);
    if (event) showEvent(event, place);
    else fill("event");
    $("pool").hidden = false;
    showFigures(pool.figures, place.pool);
  };
}

function showFigures(figures, subject) {
  for (const node of document.querySelectorAll(".figure")) {
    node.parentNode.hidden = !figures[node.id];
    if (figures[node.id]) draw(node, figures[node.id], subject);
  }
}

function arrive() {
  const { pool = "", ...place } = here();
  if (pool !== $("title").textContent) {
    $("list").hidden = $("pool").hidden = true;
  }
  fill("title", pool);
  document.title = pool ? `${pool} · onlinesvc` : "onlinesvc";
  for (const input of document.querySelectorAll("input")) input.value = place[input.name || input.id] ?? "";
  refresh();
}

$("find").oninput = ({ target }) => {
  history.replaceState(null, "", `#${new URLSearchParams({ find: target.value })}`);
  refresh();
};
for (const form of document.forms) {
  form.onsubmit = (submit) => {
    submit.preventDefault();
    location.hash = new URLSearchParams({ ...here(), ...Object.fromEntries(new FormData(form)) });
  };
}
addEventListener("hashchange", arrive);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
arrive();
