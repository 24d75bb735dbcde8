// Admin API client. The API key is kept in session storage.

const STORAGE_KEY = "doorbuster:admin-key";

/** A failed request. `message` is the problem document's `detail`. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(STORAGE_KEY) !== null;

/** @param {string | null} key */
export function setKey(key) {
  if (key === null) sessionStorage.removeItem(STORAGE_KEY);
  else sessionStorage.setItem(STORAGE_KEY, key);
}

/**
 * Template tag that URL-encodes each value, so that an id cannot alter the route.
 * @param {TemplateStringsArray} strings
 * @param {string[]} ids
 */
export function path(strings, ...ids) {
  return String.raw(strings, ...ids.map(encodeURIComponent));
}

/**
 * @param {string} method
 * @param {string} route Relative to /admin/v1.
 * @param {{ json?: object, headers?: Record<string, string>, noTimeout?: boolean }} options
 *   `noTimeout` is for requests that scan all orders.
 */
export async function request(method, route, { json, headers, noTimeout } = {}) {
  const response = await fetch(`admin/v1${route}`, {
    method,
    headers: {
      Authorization: `Bearer ${sessionStorage.getItem(STORAGE_KEY)}`,
      ...(json && { "Content-Type": "application/json" }),
      ...headers,
    },
    body: JSON.stringify(json),
    cache: "no-store",
    signal: noTimeout ? null : AbortSignal.timeout(15_000),
  }).catch(() => {
    throw new ApiError(0, `The service did not answer.${method === "GET" ? "" : " It is safe to try again."}`);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `The service answered ${response.status}.`);
}

/**
 * @param {string} route
 * @returns {Promise<any>}
 */
export async function getJson(route) {
  return (await request("GET", route)).json();
}

/**
 * Returns the sale and a `save` function with optimistic locking (If-Match).
 * @param {string} id
 */
export async function loadEditableSale(id) {
  const response = await request("GET", path`/sales/${id}`);
  const headers = { "If-Match": response.headers.get("ETag") ?? "" };
  return {
    /** @type {import("../shared/types.js").AdminSale} */
    sale: await response.json(),
    save: (/** @type {object} */ json) =>
      request("PUT", path`/sales/${id}`, { json, headers }).catch((error) => {
        throw error.status === 412
          ? new Error("The sale has changed since you opened it. Reload, and edit it again.")
          : error;
      }),
  };
}

/**
 * Repeats `task` until `signal` aborts. To limit load, runs never overlap and hidden tabs skip them.
 * @param {AbortSignal} signal
 * @param {number} intervalMs
 * @param {() => Promise<void>} task
 * @param {(error: unknown) => void} onSettled Receives each run's error, or null.
 */
export async function poll(signal, intervalMs, task, onSettled) {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    if (isFirst || !document.hidden) await task().then(() => onSettled(null), onSettled);
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
  }
}
