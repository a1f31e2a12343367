// Requests to the daemon.
import { query } from "./address.js";

const TIMEOUT_MS = 20000;

/** The daemon has answered, and said no. */
export class Refusal extends Error {}

async function request(path, options) {
  // A relative address would be refused if the page's own has a password in it.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}

export const ask = (path, keys) => request(`${path}?${query(keys)}`);
export const tell = (path, body) => request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
