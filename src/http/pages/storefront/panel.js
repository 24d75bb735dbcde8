// Pure functions from purchase state to the panel's texts and button.

/** @import { Order, PublicSale, SaleState } from "../shared/types.js" */
/** @import { State } from "./buy.js" */
/** @import { Session } from "./session.js" */

import { formatCount, formatCountdown, formatDate, formatDuration, pluralize } from "../shared/format.js";

/**
 * @typedef {object} Panel
 * @property {string} title
 * @property {string} [text]
 * @property {[label: string, value: string]} [stat]
 * @property {boolean} [busy]
 * @property {boolean} [success] Shows a check mark.
 * @property {Order} [order] Shown instead of the selected item.
 * @property {[label: string, action: "buy" | "join" | "login" | "pay" | null]} [button] Disabled if null.
 * @property {boolean} [locked] Disables item selection.
 */

/**
 * @typedef {State & { sale: PublicSale, saleState: SaleState, item: PublicSale["items"][number], session: Session,
 *   now: number }} ViewContext
 */

/** @type {Record<string, string>} */
const ERROR_MESSAGES = {
  unauthenticated: "Your sign-in has run out. Sign in again to carry on.",
  blocked: "The shop is not taking orders from you at the moment.",
  not_started: "The sale has not started yet.",
  ended: "The sale has ended.",
  paused: "The sale is paused. Nothing was ordered.",
  limit_reached: "That would be more than one buyer may have.",
  sold_out: "Someone else got the last one first.",
  not_enough_stock: "There are not that many left. Try a smaller quantity.",
  price_changed: "The price has changed. Nothing was ordered. Check the new price before you buy.",
  pass_required: "Your pass for this sale is used or has run out.",
  address_required: "This sale needs a delivery address.",
  order_failed: "Your order could not be confirmed, and you owe nothing. You can try again.",
  wrong_status: "This order can no longer be cancelled.",
  lapsed: "Your turn passed. You can join the line again, at the back.",
  closed: "The line for this item has closed.",
};

/** @type {Record<string, string>} */
const LAST_ORDER_MESSAGES = {
  expired: "Your last order was not paid in time, so it was released.",
  cancelled: "Your last order was cancelled.",
  refunded: "Your last order was refunded.",
  failed: ERROR_MESSAGES.order_failed,
};

/**
 * Describes a retry, a rejection or the last order's outcome.
 * @param {State} state
 */
export function getAlertText({ retrying, refusal, step, sale, orders: [last] }) {
  if (retrying) return "The connection is slow or the shop is busy. Trying again: there is no need to reload.";
  if (refusal) return refusal.code === "sale_not_found" ? "" : (ERROR_MESSAGES[refusal.code] ?? refusal.detail);
  return (sale && step === "ready" && last && LAST_ORDER_MESSAGES[last.status]) || "";
}

/**
 * @param {State} state
 * @returns {Panel}
 */
export function getFallbackPanel({ refusal }) {
  if (!refusal) return { title: "Loading the sale", busy: true };
  if (refusal.code !== "sale_not_found") return { title: "The sale cannot be shown" };
  return {
    title: "There is no sale here",
    text: "Check the link. If the sale is yet to be announced, it will appear by itself.",
  };
}

/** @param {PublicSale} sale */
export function formatTerms(sale) {
  const preventWrap = (/** @type {string} */ text) => text.replaceAll(" ", "\u00a0");
  const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  return [
    dateFormat.formatRange(new Date(sale.starts_at), new Date(sale.ends_at)),
    preventWrap(`Limit ${formatCount(sale.limit_per_buyer)} per buyer`),
    preventWrap(`${formatDuration(sale.payment_window_s * 1000)} to pay`),
  ].join("\u00a0· ");
}

/**
 * Units of `item` that the buyer may still order.
 * @param {ViewContext} context
 */
export function getRemainingLimit({ sale, item, orders }) {
  const orderItems = orders
    .filter(({ status }) => ["queued", "unpaid", "paid"].includes(status))
    .flatMap(({ items }) => items);
  const sumUnits = (/** @type {typeof orderItems} */ items) => items.reduce((sum, { quantity }) => sum + quantity, 0);
  const itemUnits = sumUnits(orderItems.filter((entry) => entry.item === item.id));
  return Math.min(sale.limit_per_buyer - sumUnits(orderItems), (item.limit_per_buyer ?? Infinity) - itemUnits);
}

/**
 * A shop-issued pass bypasses the queue until it is rejected.
 * @param {ViewContext} context
 */
export function requiresQueue({ sale, session, refusal }) {
  return sale.access === "room" && (!session.pass || ["pass_required", "lapsed"].includes(refusal?.code ?? ""));
}

/**
 * @param {ViewContext} context
 * @returns {Panel}
 */
export function getPanel(context) {
  const progressPanel = getProgressPanel(context);
  if (progressPanel) return { ...progressPanel, locked: true };
  const offerPanel = getOfferPanel(context);
  const paid = context.orders.find(({ status }) => status === "paid");
  if (!paid) return offerPanel;
  const title = "Paid. Thank you!";
  const action = offerPanel.button?.[1];
  if (action && getRemainingLimit(context) > 0) {
    const summary = paid.items.map(({ quantity, name }) => `${quantity} × ${name}`).join(", ");
    return { ...offerPanel, success: true, title, text: `You have bought ${summary}. You may buy more.` };
  }
  const canBuyMore =
    context.saleState === "open" && context.sale.items.some((item) => getRemainingLimit({ ...context, item }) > 0);
  return { title, text: "It is yours. The shop takes it from here.", success: true, order: paid, locked: !canBuyMore };
}

/**
 * @param {ViewContext} context
 * @returns {Panel | undefined}
 */
function getProgressPanel(context) {
  const { step, sale, saleState, place, orders, now } = context;
  // `now` can lag the server by 1 s; never overstate the remaining time.
  const formatRemaining = (/** @type {string | null | undefined} */ deadline) =>
    formatCountdown(Date.parse(deadline ?? "") - now - 1000 || 0);
  switch (step) {
    case "loading":
      return { title: "One moment", busy: true };
    case "joining":
      return { title: "Joining the line", busy: true, button: ["Joining…", null] };
    case "waiting":
      return getWaitingPanel(context);
    case "admitted":
      return {
        title: "It’s your turn",
        text: "Order before the time runs out, or your turn goes to the next in line.",
        stat: ["Time to order", formatRemaining(place?.pass_expires_at)],
        button: saleState === "open" ? ["Buy now", "buy"] : [`Sale ${saleState}`, null],
      };
    case "sending":
      return {
        title: "Placing your order",
        text: "This usually takes a moment.",
        busy: true,
        button: ["Ordering…", null],
      };
    case "queued":
      return {
        title: "Your order is queued",
        text: "We have your order and are confirming it. It is not final yet; this page will tell you when it is.",
        busy: true,
        button: ["Confirming…", null],
      };
    case "unpaid": {
      const order = orders.find(({ status }) => status === "unpaid");
      return {
        title: "Reserved for you",
        success: true,
        text: `Pay ${sale.checkout_url ? "" : "at the shop "}before the time runs out, or it goes back on sale.`,
        stat: ["Time to pay", formatRemaining(order?.expires_at)],
        order,
        button: sale.checkout_url ? ["Pay now", "pay"] : undefined,
      };
    }
  }
}

/**
 * @param {ViewContext} context
 * @returns {Panel}
 */
function getWaitingPanel({ sale, saleState, place, item, now }) {
  const title = "You’re in line";
  if (saleState === "scheduled") {
    const text = "Everyone who joins before the start gets a random place when the sale opens. Keep this page open.";
    return { title, text, stat: ["Starts in", formatCountdown(Date.parse(sale.starts_at) - now)] };
  }
  const ahead = place?.ahead;
  /** @type {Panel["stat"]} */
  const stat = ahead == null ? undefined : ["Ahead of you", ahead ? pluralize(ahead, "person", "people") : "Nobody"];
  if (saleState === "paused") return { title, text: "The sale is paused. You keep your place.", stat };
  if (item.availability === "held") {
    const text = "All are held by buyers who have not paid yet. Any that come back go to the front of this line.";
    return { title: "You’re on the waiting list", text, stat };
  }
  return { title, text: "Keep this page open. Reloading neither loses nor improves your place.", stat, busy: true };
}

/**
 * @param {ViewContext} context
 * @returns {Panel}
 */
function getOfferPanel(context) {
  const { sale, saleState, item, now } = context;
  const mustQueue = requiresQueue(context);
  const resolveButton = (/** @type {Panel["button"]} */ button) => getSignInButton(context) ?? button;
  if (saleState === "ended") return { title: "This sale has ended", text: `It closed on ${formatDate(sale.ends_at)}.` };
  if (saleState === "scheduled") {
    return {
      title: "Starting soon",
      text: mustQueue
        ? "Join at any time before the start: places are drawn at random when the sale opens."
        : "The button turns on by itself. There is no need to reload.",
      stat: ["Starts in", formatCountdown(Date.parse(sale.starts_at) - now)],
      button: resolveButton(mustQueue ? ["Join the line", "join"] : ["Not open yet", null]),
    };
  }
  if (item.availability === "sold_out") {
    const hasOtherItems = sale.items.some(({ availability }) => availability !== "sold_out");
    return {
      title: "Sold out",
      text: hasOtherItems ? "This one is gone. You can choose another." : "Every one has been bought and paid for.",
    };
  }
  if (saleState === "paused") {
    return {
      title: "The sale is paused",
      text: "This page will tell you when it goes on.",
      button: resolveButton(["Paused", null]),
    };
  }
  if (item.availability === "held") {
    return {
      title: "All held, may come back",
      text: "Other buyers hold every one but have not all paid. Any that are not paid for go back on sale here.",
      button: resolveButton(mustQueue ? ["Join the waiting list", "join"] : ["Waiting for returns", null]),
    };
  }
  const remainingMs = Date.parse(sale.ends_at) - now;
  return {
    title: "On sale now",
    text: mustQueue
      ? "Buyers are let in from a line, a few at a time."
      : "Order now and it is held for you while you pay.",
    stat: remainingMs < 3_600_000 ? ["Ends in", formatCountdown(remainingMs)] : undefined,
    button: resolveButton(mustQueue ? ["Join the line", "join"] : ["Buy now", "buy"]),
  };
}

/**
 * Returns undefined unless the buyer needs a token or a pass.
 * @param {ViewContext} context
 * @returns {Panel["button"]}
 */
function getSignInButton({ sale, session, refusal }) {
  const signedIn = session.token && refusal?.code !== "unauthenticated";
  const needsPass = sale.access === "pass" && (!session.pass || refusal?.code === "pass_required");
  if (signedIn && !needsPass) return undefined;
  if (!sale.login_url) return [signedIn ? "Get a pass at the shop" : "Sign in at the shop to buy", null];
  return [signedIn ? "Get a pass" : "Sign in to buy", "login"];
}
