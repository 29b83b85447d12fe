// Where the reader is: the address after "#", and how far each visit to it was scrolled.

export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const hash = (place) => `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;

export const go = (changes) => (location.hash = hash({ ...here(), ...changes }));

/** For what is typed, which should not fill the browser's history. */
export const amend = (changes) => history.replaceState(history.state, "", hash({ ...here(), ...changes }));

// The browser would scroll before the content is there.
history.scrollRestoration = "manual";
let visit, settled = false;

function leave() {
  if (settled) sessionStorage.setItem(visit, scrollY);
}
addEventListener("pagehide", leave);

/** On a change of address, while the old content still shows. */
export function enter() {
  leave();
  visit = history.state ?? `visit ${Math.random()}`;
  history.replaceState(visit, "");
  settled = false;
}

/** Once the new content shows. */
export function settle() {
  if (!settled) scrollTo(0, Number(sessionStorage.getItem(visit)));
  settled = true;
}
