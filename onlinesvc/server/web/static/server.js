// Asking the server.

const PATIENCE_MS = 15000;

/** An error is `refused` if the server has answered that there is no such thing. */
export async function ask(what, query) {
  // Built on the origin, since fetch refuses an address that inherits a password.
  const url = new URL(`api/${what}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("Cannot reach the server");
  });
  if (response.ok) return response.json();
  throw Object.assign(new Error(await response.text()), { refused: [400, 404].includes(response.status) });
}

export const refusal = (error) => (error.refused ? error : Promise.reject(error));
