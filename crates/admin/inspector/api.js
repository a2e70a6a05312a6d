// The JSON API, and the token that it needs.

/**
 * @typedef {Record<string, string | boolean | number>} Filter
 * @typedef {{ count: number }} Selection
 * @typedef {{ codec?: string, version?: number, base64?: string, degraded?: string, in_memory?: boolean }} Payload
 * @typedef {string | { base64: string } | null} Bytes
 * @typedef {{ position: string, transport: string?, handler: string?, event_id: string?, key: Bytes,
 *   headers: { name: string, value: Bytes }[] }} Source
 * @typedef {{ id: string, failed_at: string, recipient: string, sender: string?, message_type: string,
 *   reason: string, status: string, payload: Payload, payload_text: string?, original: Payload?,
 *   original_text: string?, replay_count: number, error: string?, error_type: string?, attempts: number?,
 *   trace_id: string?, in_doubt: boolean, redacted: boolean, source: Source?,
 *   history: { at: string, kind: string, via?: string, detail?: string }[] }} Letter
 * @typedef {{ total: number, group_count: number, bucket_seconds: number,
 *   groups: { recipient: string, message_type: string, reason: string, count: number }[],
 *   histogram: { start: string, count: number }[] }} Stats
 * @typedef {{ system: string, read_only: boolean, actors: number, restarts: number, reasons: string[],
 *   store: string, capacity: number, waiting: number, parked: number, replaying: number,
 *   oldest_age_seconds: number?, replayed: number, replay_failed: number, evictions: number,
 *   backlog: number, failing: boolean }} Overview
 * @typedef {{ letter?: { id: string, outcome: string, message?: string }, summary?: { remaining: number },
 *   progress?: number, purged?: number, error?: string }} Line
 */

/** Session storage belongs to this origin and tab, and unlike a cookie is never sent by itself. */
const TOKEN = "quillon-token";

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token.trim());
}

/**
 * @param {string} path
 * @param {{ query?: Filter, body?: object, signal?: AbortSignal }} [options] With a body, it is a POST.
 */
export async function request(path, { query = {}, body, signal } = {}) {
  const token = sessionStorage.getItem(TOKEN) ?? "";
  if (!/^[!-~]+$/.test(token)) throw new Refusal(401, "that is not a token");
  const search = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, String(value)]));
  const response = await fetch(`api/${path}?${search}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: body && JSON.stringify(body),
    signal,
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Refusal(response.status, refusal.error ?? `the server answered ${response.status}`);
}

/** @type {(...args: Parameters<typeof request>) => Promise<any>} */
export const json = async (path, options) => (await request(path, options)).json();

/**
 * The lines of a replay or a purge, in the batches in which they arrive.
 * @param {Response} response
 * @returns {AsyncGenerator<Line[]>}
 */
export async function* batches(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; (chunk = (await reader?.read())?.value) !== undefined; ) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    yield lines.map((line) => JSON.parse(line));
  }
}

/**
 * Gives a signal for each request of one kind, and aborts the one before, so that a slow answer
 * cannot replace a newer one.
 */
export function latest() {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

/** @param {unknown} error */
export const isAbort = (error) => error instanceof DOMException && error.name === "AbortError";

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? error.message : `The system does not answer (${error}).`;
}
