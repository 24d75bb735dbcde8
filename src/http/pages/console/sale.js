// Sale page layout: header, sale-wide actions and tabs.

/** @import { AdminSale } from "../shared/types.js" */

import { confirmAction } from "../shared/dialog.js";
import { createDiv, h, setChildren, setText } from "../shared/dom.js";
import { formatDate } from "../shared/format.js";
import { getJson, path, poll, request } from "./api.js";
import { createAlert, createBadge, createButton, createTimeField, showToast, toTimestamp } from "./components.js";
import { renderSettings } from "./editor.js";
import { renderOrder } from "./order.js";
import { renderOrders } from "./orders.js";
import { renderOverview } from "./overview.js";
import { renderRefunds } from "./refunds.js";
import { ACCESS_LABELS } from "./sales.js";

const TABS = { "": "Overview", orders: "Orders", refunds: "Refunds due", settings: "Settings" };

/**
 * @param {string[]} route Sale id, tab and order id.
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export async function renderSale([id, tab = "", order], query, signal) {
  /** @type {AdminSale} */
  const sale = await getJson(path`/sales/${id}`);
  const createTab = (/** @type {string[]} */ [name, label]) =>
    h("a", { href: path`#/sales/${id}/${name}`, "aria-current": name === tab && "page" }, label);

  let body;
  if (tab === "orders") body = order ? await renderOrder(sale, order) : await renderOrders(sale, query);
  else if (tab === "refunds") body = await renderRefunds(sale);
  else if (tab === "settings") body = await renderSettings(id);
  else body = renderOverview(sale, signal);
  return [
    ...renderHeader(sale, signal),
    h("nav", { class: "tabs underlined", "aria-label": "Sale" }, Object.entries(TABS).map(createTab)),
    ...body,
  ];
}

/**
 * @param {AdminSale} sale
 * @param {AbortSignal} signal
 */
function renderHeader(sale, signal) {
  const route = path`/sales/${sale.id}`;
  const state = h("span", { id: "state" });
  const errorAlert = createAlert();
  const toggle = createButton("", () => (sale.paused ? confirmResume() : confirmPause()));

  function render() {
    setChildren(state, createBadge(sale.state));
    setText(toggle, sale.paused ? "Resume" : "Pause");
    toggle.hidden = sale.state === "ended";
  }

  async function reloadSale() {
    const latest = await getJson(route);
    // Ignore out-of-order responses.
    if (latest.version >= sale.version) sale = latest;
    render();
  }

  /**
   * @param {string} action
   * @param {string} message
   */
  async function runAction(action, message) {
    await request("POST", `${route}/${action}`);
    showToast(message);
    await reloadSale();
  }

  function confirmPause() {
    const text =
      "New orders are refused on every replica, and the room stops admitting. Payments go on, and unpaid orders still expire.";
    const options = { title: `Pause ${sale.name}?`, text, confirmLabel: "Pause sale" };
    confirmAction(options, () => runAction("pause", "The sale is paused."));
  }

  function confirmResume() {
    const text = "Buyers can order again at once.";
    const options = { title: `Resume ${sale.name}?`, text, confirmLabel: "Resume sale" };
    confirmAction(options, () => runAction("resume", "The sale is resumed."));
  }

  function confirmExtendAll() {
    const text =
      "For when the payment provider is down. Every unpaid order keeps its units at least until this time. A deadline cannot be moved back.";
    const fields = [createTimeField("Pay by", "until", Date.now() + sale.payment_window_s * 1000 + 1_800_000)];
    const options = { title: "Extend all unpaid orders?", text, confirmLabel: "Extend all", fields };
    confirmAction(options, async ({ until }) => {
      await request("POST", `${route}/extend`, { json: { expires_at: toTimestamp(until) }, noTimeout: true });
      showToast(`Unpaid orders now last until ${formatDate(until)} or later.`);
    });
  }

  render();
  poll(signal, 3000, reloadSale, errorAlert.setError);
  const summary = ` · ${ACCESS_LABELS[sale.access ?? "open"]} · ${formatDate(sale.starts_at)} to ${formatDate(sale.ends_at)}`;
  return [
    createDiv(
      "heading",
      createDiv(
        "title",
        createDiv("row", h("h1", {}, sale.name), state, sale.rehearsal && createBadge("rehearsal")),
        h("p", { class: "quiet" }, h("code", {}, `/sales/${sale.id}`), summary),
      ),
      createDiv("row", createButton("Extend all", confirmExtendAll), toggle),
    ),
    errorAlert.element,
  ];
}
