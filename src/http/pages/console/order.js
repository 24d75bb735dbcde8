// Order details, payments, history and actions.

/** @import { AdminOrder, AdminSale } from "../shared/types.js" */

import { confirmAction } from "../shared/dialog.js";
import { createDiv, createSpan, h } from "../shared/dom.js";
import { formatCount, formatDate, formatMoney, humanize } from "../shared/format.js";
import { ApiError, getJson, path, request } from "./api.js";
import { confirmBlock } from "./blocklist.js";
import {
  createAlert,
  createBadge,
  createButton,
  createCard,
  createDetails,
  createField,
  createSelect,
  createTable,
  createTimeField,
  refreshView,
  showToast,
  toTimestamp,
} from "./components.js";

/**
 * @param {AdminSale} sale
 * @param {string} id
 */
export async function renderOrder(sale, id) {
  /** @type {AdminOrder} */
  let order;
  try {
    order = await getJson(path`/sales/${sale.id}/orders/${id}`);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 404) throw error;
    return [createAlert(`This sale has no order “${id}”.`).element];
  }

  const items = createTable("Items", ["Item", "#Quantity", "#Price"]);
  items.setRows(
    order.items.map(({ name, quantity, price }) => [name, formatCount(quantity), formatMoney(price, order.currency)]),
  );
  const payments = createTable("Payments", ["Reference", "Outcome", "#Charged"], "No payment notice has arrived.");
  payments.setRows(
    order.payments.map(({ reference, outcome, reason, amount, currency }) => [
      h("code", {}, reference),
      createDiv("row", createBadge(outcome), reason && humanize(reason)),
      formatMoney(amount, currency),
    ]),
  );
  const history = order.history.map(({ type, timestamp }) =>
    h("li", {}, h("strong", {}, humanize(type)), createSpan("quiet", formatDate(timestamp, "medium"))),
  );
  const details = createDetails([
    ["Id", h("code", {}, order.id)],
    ["Status", createBadge(order.status)],
    ["Amount", formatMoney(order.amount, order.currency)],
    ["Pay by", order.status === "unpaid" && order.expires_at && formatDate(order.expires_at, "medium")],
    ["Buyer", h("a", { href: path`#/sales/${sale.id}/orders?buyer=${order.buyer}` }, order.buyer)],
    ["Name", order.name],
    ["Email", order.email],
    ["Address", order.address && renderObject(order.address)],
    ["Metadata", order.metadata && renderObject(order.metadata)],
  ]);
  return [
    createDiv(
      "two-columns",
      createCard("Order", createActions(sale, order), details, items.element),
      createDiv(
        "stack",
        createCard("History", [], h("ol", { class: "history" }, history)),
        createCard("Payments", [], payments.element),
      ),
    ),
  ];
}

/** @param {object} object */
function renderObject(object) {
  const renderEntry = (/** @type {[string, unknown]} */ [name, value]) =>
    h("div", {}, createSpan("quiet", `${name}: `), typeof value === "string" ? value : JSON.stringify(value));
  return h("div", {}, Object.entries(object).map(renderEntry));
}

/**
 * @param {AdminSale} sale
 * @param {AdminOrder} order
 */
function createActions(sale, order) {
  /**
   * @param {string} action
   * @param {string} message
   * @param {object} [json]
   */
  async function runAction(action, message, json) {
    await request("POST", path`/sales/${sale.id}/orders/${order.id}/${action}`, { json });
    showToast(message);
    await refreshView();
  }

  function confirmExtend() {
    const fields = [createTimeField("Pay by", "until", Date.parse(order.expires_at ?? "") + 1_800_000)];
    const options = {
      title: "Extend this order?",
      text: "It keeps its units until the new time.",
      confirmLabel: "Extend order",
      fields,
    };
    confirmAction(options, ({ until }) =>
      runAction("extend", "The order is extended.", { expires_at: toTimestamp(until) }),
    );
  }

  function confirmCancel() {
    const text = "Its units go back on sale at once.";
    const options = { title: "Cancel this order?", text, confirmLabel: "Cancel order" };
    confirmAction(options, () => runAction("cancel", "The order is cancelled."));
  }

  function confirmRefund() {
    const select = createSelect("restock", { "": "Choose…", yes: "Go back on sale", no: "Stay off sale" });
    select.required = true;
    const text = "This moves no money. Record it after the shop has returned the payment.";
    const options = {
      title: "Record a refund?",
      text,
      confirmLabel: "Record refund",
      fields: [createField("The units", select)],
    };
    confirmAction(options, ({ restock }) =>
      runAction("refund", "The refund is recorded.", { restock: restock === "yes" }),
    );
  }

  return [
    order.status === "unpaid" && createButton("Extend", confirmExtend, "small"),
    order.status === "unpaid" && createButton("Cancel", confirmCancel, "small danger"),
    order.status === "paid" && createButton("Refund", confirmRefund, "small danger"),
    createButton("Block buyer", () => confirmBlock("buyers", order.buyer), "small danger"),
  ];
}
