// Follows the address after "#", and asks the server again every two seconds while in view.

import { unfolded } from "./elements.js";
import { showEvent } from "./event.js";
import { KeySearch } from "./keys.js";
import { showList } from "./list.js";
import { amend, enter, go, here, settle } from "./place.js";
import { showPool } from "./pool.js";
import { ask, refusal } from "./server.js";
import { fill, holdsSelection, released } from "./updating.js";
import { moment } from "./wording.js";

const PAUSE_MS = 2000;
const $ = (id) => document.getElementById(id);
let timer, latest, updated, keys;

async function refresh() {
  clearTimeout(timer);
  const place = here(), turn = (latest = Symbol());
  let problem;
  try {
    const show = await (place.pool ? loadPool(place) : loadList(place));
    await released;
    if (turn === latest) await show();
  } catch (error) {
    problem = error;
  }
  if (turn !== latest) return;
  if (!problem) {
    settle();
    updated = Date.now() / 1000;
  }
  showState(problem);
  if (!document.hidden) timer = setTimeout(refresh, PAUSE_MS);
}

function showState(problem) {
  const live = !problem || problem.refused;
  if (problem?.refused) $("pool").hidden = true; // it has been deleted, or never was
  const since = updated ? `This page is as of ${moment(updated)}. ` : "";
  $("problem").textContent = live ? problem?.message ?? "" : `${problem.message.replace(/\.$/, "")}. ${since}Trying again.`;
  const paused = [...document.querySelectorAll("section")].some(holdsSelection);
  $("pulse").textContent = !live ? "Not updating" : paused ? "Live, but for the selection" : "Live";
  $("pulse").className = live ? "live" : "";
}

async function loadList(place) {
  const list = await ask("pools", place);
  return () => {
    showList(list, place.find ?? "");
    $("list").hidden = false;
  };
}

async function loadPool(place) {
  const [asked, event] = await Promise.all([
    ask("pool", place).catch(refusal),
    place.event && ask("event", place).catch(refusal),
  ]);
  const unknownKey = asked instanceof Error;
  const pool = unknownKey ? await ask("pool", { pool: place.pool }) : asked;
  return () => {
    $("pool").hidden = false;
    showPool(pool, unknownKey && asked.message);
    if (event) showEvent(event, place);
    else fill("event");
    $("keys").hidden = !pool.counts.keys || Boolean(pool.key);
    if (!$("keys").hidden) return (keys ??= new KeySearch(place)).refresh();
  };
}

function forgetKeys() {
  keys?.stop();
  keys = null;
}

function arrive() {
  enter();
  const { pool = "", ...place } = here();
  if (pool !== $("title").textContent) {
    $("list").hidden = $("pool").hidden = true;
    updated = null;
    unfolded.clear();
    forgetKeys();
    fill("key-list");
  }
  if (keys?.differs(here())) forgetKeys();
  if (!getSelection().isCollapsed) getSelection().removeAllRanges();
  $("title").textContent = pool;
  document.title = pool ? `${pool} · onlinesvc` : "onlinesvc";
  for (const field of document.querySelectorAll("[name]:is(input, select)")) field.value = place[field.name] ?? "";
  refresh();
}

for (const field of document.querySelectorAll(".filter")) {
  field.oninput = () => {
    amend({ [field.name]: field.value, page: "" });
    forgetKeys();
    refresh();
  };
}
for (const form of document.forms) {
  form.onsubmit = (submit) => {
    submit.preventDefault();
    go(Object.fromEntries(new FormData(form)));
  };
}
addEventListener("click", ({ target }) => {
  if (target.dataset.table) unfolded.set(target.dataset.table, Number(target.value));
  else if (target.id === "all-keys") keys.finish();
  else return;
  getSelection().removeAllRanges();
  refresh();
});
addEventListener("hashchange", arrive);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
arrive();
