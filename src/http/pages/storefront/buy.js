// Headless purchase client: waiting room, orders, retries and clock sync. It has no imports, so that shops can load it
// as /buy.js.

/** @import { Cart, Order, QueuePosition, Problem, PublicSale } from "../shared/types.js" */

/**
 * @typedef {object} State
 * @property {"loading" | "ready" | "joining" | "waiting" | "admitted" | "sending" | "queued" | "unpaid"} step
 * @property {PublicSale | null} sale
 * @property {Order[]} orders The buyer's orders, newest first.
 * @property {QueuePosition | null} place Position in the waiting room.
 * @property {Problem | null} refusal Why the last action was rejected.
 * @property {boolean} retrying A failed request awaits a retry.
 */

/** @typedef {{ status: number, body: any, retryAfterMs: number }} ApiResponse */

/** Error codes that become stale when the sale changes. */
const SALE_STATE_ERRORS = ["sale_not_found", "not_started", "paused", "ended", "sold_out", "closed"];

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Adds 0 to 50%, so that clients do not retry in sync.
 * @param {number} ms
 */
const addJitter = (ms) => ms * (1 + Math.random() / 2);

/** `crypto.randomUUID` is missing on pages served over plain HTTP. */
const generateKey = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("-");

/**
 * The cart's total at the prices of `sale`, or undefined if `sale` lacks one of its items.
 * @param {Cart} cart
 * @param {PublicSale | null} sale
 */
function calculateAmount(cart, sale) {
  const getPrice = (/** @type {string} */ item) => sale?.items.find(({ id }) => id === item)?.price ?? NaN;
  const amount = cart.items?.reduce((sum, { item, quantity = 1 }) => sum + getPrice(item) * quantity, 0);
  return Number.isSafeInteger(amount) ? amount : undefined;
}

/** State machine for one buyer and sale. Starts polling on construction. */
export class Purchase {
  /** @type {State} */
  state = { step: "loading", sale: null, orders: [], place: null, refusal: null, retrying: false };

  #url;
  #options;
  /** @type {{ attempt?: { key: string, cart: Cart, pass?: string | null }, place?: QueuePosition }} Survives a reload. */
  #persisted = {};
  #flowController = new AbortController();
  #pollController = new AbortController();
  /** @type {Set<AbortSignal>} */
  #retryingSignals = new Set();
  #clockOffsetMs = -Infinity;

  /**
   * @param {object} options
   * @param {string} options.sale The sale's id.
   * @param {(state: State) => void} options.onChange
   * @param {string | null} [options.token] The buyer's JWT. Without it the client is read-only.
   * @param {string | null} [options.pass] A shop-issued purchase pass.
   * @param {string | URL} [options.base] The public base URL; defaults to this module's.
   */
  constructor(options) {
    this.#options = options;
    this.#url = new URL(`v1/sales/${encodeURIComponent(options.sale)}`, options.base ?? import.meta.url).href;
    try {
      this.#persisted = JSON.parse(sessionStorage.getItem(this.#url) ?? "{}");
    } catch {
      // Storage is blocked. After a reload, the order list still shows the outcome.
    }
    this.#reportErrors(this.#pollSale(this.#pollController.signal));
  }

  /** Server time in Unix milliseconds, independent of the device clock. */
  now() {
    return this.#clockOffsetMs === -Infinity ? Date.now() : performance.now() + this.#clockOffsetMs;
  }

  /** The sale's state at `now()`, so that start and end need no poll. */
  saleState() {
    const { sale } = this.state;
    if (!sale) return null;
    if (this.now() >= Date.parse(sale.ends_at)) return "ended";
    return sale.state === "scheduled" && this.now() >= Date.parse(sale.starts_at) ? "open" : sale.state;
  }

  /**
   * Orders `cart`. No-op unless the step is `ready` or `admitted`, so a double click orders once.
   * @param {Cart} cart Its `expected_amount` defaults to the total at the prices in `state.sale`.
   */
  buy(cart) {
    const { step, place, sale } = this.state;
    if (step !== "ready" && step !== "admitted") return;
    if (cart.expected_amount === undefined) cart = { ...cart, expected_amount: calculateAmount(cart, sale) };
    this.#persist({ attempt: { key: generateKey(), cart, pass: place?.pass ?? this.#options.pass } });
    this.#startFlow({ step: "sending" }, (signal) => this.#resume(signal));
  }

  /**
   * Joins the queue for `item`. No-op unless the step is `ready`.
   * @param {string} item
   */
  join(item) {
    if (this.state.step !== "ready") return;
    this.#startFlow({ step: "joining" }, async (signal) => {
      const result = await this.#request(signal, "POST", "/room", { item });
      if (result.status >= 400) return this.#setState({ step: "ready", refusal: result.body });
      await this.#pollQueue(signal, result);
    });
  }

  /** Cancels the unpaid order. */
  cancel() {
    const order = this.state.orders.find(({ status }) => status === "unpaid");
    if (this.state.step !== "unpaid" || !order) return;
    this.#startFlow({}, async (signal) => {
      const result = await this.#request(signal, "POST", `/orders/${order.id}/cancel`);
      if (result.status >= 400) this.#setState({ refusal: result.body });
      await this.#resume(signal);
    });
  }

  /**
   * Stops all requests. `forget` also clears the persisted attempt and queue position, for sign-out.
   * @param {{ forget?: boolean }} options
   */
  stop({ forget = false } = {}) {
    this.#flowController.abort();
    this.#pollController.abort();
    if (forget) this.#persist({ attempt: undefined, place: undefined });
  }

  /** @param {AbortSignal} signal */
  async #pollSale(signal) {
    for (let isFirst = true; ;) {
      const { status, body } = await this.#request(signal, "GET", "");
      if (status !== 200) this.#setState({ sale: null, refusal: body });
      else if (JSON.stringify(body) !== JSON.stringify(this.state.sale)) {
        const { refusal } = this.state;
        this.#setState({ sale: body, refusal: refusal && SALE_STATE_ERRORS.includes(refusal.code) ? null : refusal });
      }
      if (status === 200 && isFirst) {
        isFirst = false;
        this.#startFlow({}, (flowSignal) => this.#resume(flowSignal));
      }
      const isActive = status === 200 && body.state !== "ended" && Date.parse(body.starts_at) - this.now() < 30_000;
      await sleep(addJitter(isActive && !document.hidden ? 1500 : 10_000));
    }
  }

  /**
   * Resumes, in order: the persisted attempt, a pending order, the queue position.
   * @param {AbortSignal} signal
   */
  async #resume(signal) {
    if (!this.#options.token) return this.#setState({ step: "ready" });
    const created = this.#persisted.attempt && (await this.#sendOrder(signal, this.#persisted.attempt));
    // No orders exist before the start; skipping the request keeps reloads off the database.
    if (this.state.sale?.state !== "scheduled" || created) await this.#pollOrders(signal, Boolean(created));
    // `onChange` may have called `buy`; setting "ready" then would allow a second order.
    signal.throwIfAborted();
    const { place } = this.#persisted;
    if (place) await this.#pollQueue(signal, await this.#fetchPosition(signal, place));
    else this.#setState({ step: "ready" });
  }

  /**
   * Posts the attempt with its idempotency key until it is committed or rejected. Unlike polling, reposting also
   * recreates a queued order that Redis has lost.
   * @param {AbortSignal} signal
   * @param {{ key: string, cart: Cart, pass?: string | null }} attempt
   */
  async #sendOrder(signal, { key, cart, pass }) {
    this.#setState({ step: "sending" });
    const headers = { "Idempotency-Key": key, ...(pass && { "Purchase-Pass": pass }) };
    for (let earlyRetries = 0; ;) {
      const { status, body, retryAfterMs } = await this.#request(signal, "POST", "/orders", cart, headers);
      if (status === 202) {
        this.#setState({ step: "queued" });
        await sleep(addJitter(retryAfterMs || 1000));
      } else if (body.code === "not_started" && this.saleState() === "open" && earlyRetries++ < 5) {
        // Tolerate clock skew between the replicas and Redis.
        await sleep(addJitter(250));
      } else if (status >= 400) {
        if (body.code === "price_changed") await this.#refreshPrices(signal, cart);
        this.#persist({ attempt: undefined });
        this.#setState({ refusal: body });
        return false;
      } else {
        this.#persist({ attempt: undefined, place: undefined });
        this.#setState({ orders: [body, ...this.state.orders.filter(({ id }) => id !== body.id)], place: null });
        return true;
      }
    }
  }

  /**
   * Refetches the sale after `price_changed` until the total differs; caches may be stale for 1 s.
   * @param {AbortSignal} signal
   * @param {Cart} cart
   */
  async #refreshPrices(signal, cart) {
    for (const delayMs of [0, 1000, 1000, 1000]) {
      await sleep(addJitter(delayMs));
      const { status, body } = await this.#request(signal, "GET", "");
      if (status !== 200) return;
      if (calculateAmount(cart, body) !== cart.expected_amount) return this.#setState({ sale: body });
    }
  }

  /**
   * Polls while an order is queued or unpaid. Also finds an order whose retry was rejected.
   * @param {AbortSignal} signal
   * @param {boolean} isFresh Skips the first fetch.
   */
  async #pollOrders(signal, isFresh) {
    for (let intervalMs = 1000; ; intervalMs = Math.min(intervalMs * 1.5, 8000), isFresh = false) {
      let { orders, refusal } = this.state;
      if (!isFresh) {
        const { status, body } = await this.#request(signal, "GET", "/orders?limit=1000");
        if (status !== 200) return this.#setState({ refusal: body });
        orders = /** @type {Order[]} */ (body.data).sort((a, b) => (a.id < b.id ? 1 : -1));
      }
      const pending = orders.find(({ status }) => status === "queued" || status === "unpaid");
      if (!pending) return this.#setState({ orders, step: this.#persisted.place ? "loading" : "ready" });
      if (this.state.step !== "unpaid") refusal = null;
      this.#persist({ place: undefined });
      this.#setState({ orders, step: pending.status === "queued" ? "queued" : "unpaid", place: null, refusal });
      const remainingMs = pending.expires_at ? Date.parse(pending.expires_at) - this.now() : intervalMs;
      await sleep(addJitter(remainingMs > -5000 ? Math.min(intervalMs, Math.max(remainingMs, 1000)) : intervalMs));
    }
  }

  /**
   * Polls the queue position until it lapses, the queue closes or `buy` aborts `signal`.
   * @param {AbortSignal} signal
   * @param {ApiResponse} result The latest room response.
   */
  async #pollQueue(signal, result) {
    for (;;) {
      /** @type {QueuePosition} */
      const place = result.body;
      if (result.status >= 400 || (place.state !== "waiting" && place.state !== "admitted")) {
        // Keep the position on 401, so that it survives a new sign-in.
        if (result.status !== 401) this.#persist({ place: undefined });
        const detail = place.state === "lapsed" ? "The turn was not used in time." : "The line has closed.";
        const refusal = result.status >= 400 ? result.body : { code: place.state, detail };
        return this.#setState({ step: "ready", place: null, refusal });
      }
      this.#persist({ place });
      this.#setState({ step: place.state, place });
      // Low jitter: an admission lapses unless it is polled in time.
      await sleep((result.retryAfterMs || 3000) * (1 + Math.random() / 10));
      result = await this.#fetchPosition(signal, place);
    }
  }

  /**
   * @param {AbortSignal} signal
   * @param {QueuePosition} place
   */
  #fetchPosition(signal, place) {
    return this.#request(signal, "GET", `/room?ticket=${encodeURIComponent(place.ticket ?? "")}`);
  }

  /**
   * Retries network errors, 429 and 5xx with exponential backoff. All requests are idempotent.
   * @param {AbortSignal} signal
   * @param {string} method
   * @param {string} path Relative to the sale. "" is sent without a token, to be cacheable.
   * @param {object} [json]
   * @param {Record<string, string>} [extraHeaders]
   * @returns {Promise<ApiResponse>}
   */
  async #request(signal, method, path, json, extraHeaders) {
    const headers = new Headers(extraHeaders);
    if (path && this.#options.token) headers.set("Authorization", `Bearer ${this.#options.token}`);
    if (json) headers.set("Content-Type", "application/json");
    for (let backoffMs = 500; ; backoffMs = Math.min(backoffMs * 2, 8000)) {
      signal.throwIfAborted();
      let retryAfterMs = 0;
      let result;
      try {
        const init = { method, headers, body: JSON.stringify(json), signal: AbortSignal.timeout(15_000) };
        const response = await fetch(this.#url + path, init);
        this.#syncClock(response.headers);
        retryAfterMs = 1000 * Number(response.headers.get("Retry-After")) || 0;
        const { status } = response;
        if (status < 500 && status !== 429) result = { status, body: await response.json(), retryAfterMs };
      } catch {
        // Network error, timeout or a proxy's non-JSON response: the outcome is unknown.
      }
      signal.throwIfAborted();
      this.#retryingSignals[result ? "delete" : "add"](signal);
      if (this.state.retrying !== this.#retryingSignals.size > 0) this.#setState({});
      if (result) return result;
      await sleep(addJitter(Math.max(retryAfterMs, backoffMs)));
    }
  }

  /**
   * `Date` is truncated and predates the response, so it is a lower bound on server time. Keep the highest.
   * @param {Headers} headers
   */
  #syncClock(headers) {
    const serverTime = Date.parse(headers.get("Date") ?? "") + 1000 * Number(headers.get("Age"));
    if (serverTime) this.#clockOffsetMs = Math.max(this.#clockOffsetMs, serverTime - performance.now());
  }

  /**
   * Aborts the current flow and starts `flow`.
   * @param {Partial<State>} patch
   * @param {(signal: AbortSignal) => Promise<void>} flow
   */
  #startFlow(patch, flow) {
    this.#flowController.abort();
    this.#retryingSignals.delete(this.#flowController.signal);
    this.#flowController = new AbortController();
    this.#setState({ ...patch, refusal: null });
    this.#reportErrors(flow(this.#flowController.signal));
  }

  /** @param {Promise<void>} task */
  #reportErrors(task) {
    task.catch((error) => error.name === "AbortError" || reportError(error));
  }

  /** @param {Partial<State>} patch */
  #setState(patch) {
    this.state = { ...this.state, ...patch, retrying: this.#retryingSignals.size > 0 };
    this.#options.onChange(this.state);
  }

  /** @param {object} patch */
  #persist(patch) {
    this.#persisted = { ...this.#persisted, ...patch };
    try {
      sessionStorage.setItem(this.#url, JSON.stringify(this.#persisted));
    } catch {
      // Storage is blocked or full.
    }
  }
}
