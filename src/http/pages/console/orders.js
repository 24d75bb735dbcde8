// Order search. Filters are in the URL, to support reloads, links and history.

/** @import { AdminSale, Order } from "../shared/types.js" */

import { createSpan, h, readForm } from "../shared/dom.js";
import { formatDate, formatMoney, humanize } from "../shared/format.js";
import { path, request } from "./api.js";
import {
  createAlert,
  createBadge,
  createButton,
  createField,
  createInputField,
  createSelect,
  createTable,
  paginate,
  showToast,
} from "./components.js";

const SEARCH_FIELDS = { buyer: "Buyer id", order: "Order id", payment: "Payment reference" };
const STATUSES = ["unpaid", "paid", "cancelled", "expired", "refunded", "failed"];

/**
 * @param {AdminSale} sale
 * @param {URLSearchParams} query
 */
export async function renderOrders(sale, query) {
  const route = path`/sales/${sale.id}/orders`;
  const filter = Object.fromEntries([...query].filter(([name]) => ["buyer", "payment", "status"].includes(name)));
  const by = filter.payment ? "payment" : "buyer";
  const errorAlert = createAlert();
  const statuses = { "": "Any", ...Object.fromEntries(STATUSES.map((status) => [status, humanize(status)])) };
  const form = h(
    "form",
    { class: "search", role: "search", submit: handleSubmit },
    createField("Find by", createSelect("by", SEARCH_FIELDS, by)),
    createInputField("Exactly", { name: "text", type: "search", value: filter[by], autocomplete: "off" }),
    createField("Status", createSelect("status", statuses, filter.status)),
    h("button", { class: "button primary" }, "Search"),
    createButton("Export CSV", () => exportCsv().then(() => errorAlert.setError(null), errorAlert.setError)),
  );

  /** @param {Event} event */
  function handleSubmit(event) {
    event.preventDefault();
    const { by, text, status } = readForm(form);
    if (by === "order" && text) location.hash = route + path`/${text.trim()}`;
    else location.hash = `${route}?${new URLSearchParams({ ...(text && { [by]: text }), ...(status && { status }) })}`;
  }

  // A link cannot send the Authorization header, so download through a blob.
  async function exportCsv() {
    showToast("Preparing the file…");
    const response = await request("GET", `${route}.csv?${new URLSearchParams(filter)}`, { noTimeout: true });
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `${sale.id}-orders.csv` }).click();
    URL.revokeObjectURL(href);
  }

  const emptyText = Object.keys(filter).length ? "No order matches." : "No orders yet.";
  const table = createTable("Orders", ["Order", "Buyer", "Status", "Items", "#Amount", "#Placed"], emptyText);
  const list = await paginate(route, { ...filter, order: "desc" }, table, (/** @type {Order} */ order) => [
    h("a", { href: `#${route}/${order.id}` }, h("code", {}, order.id)),
    createSpan("truncate", order.buyer),
    createBadge(order.status),
    createSpan("truncate", order.items.map(({ quantity, name }) => `${quantity} × ${name}`).join("; ")),
    formatMoney(order.amount, order.currency),
    formatDate(order.created_at, "medium"),
  ]);
  return [h("section", { class: "card stack" }, form, errorAlert.element, list)];
}
