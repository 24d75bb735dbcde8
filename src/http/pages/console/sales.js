// The list of sales.

/** @import { AdminSale } from "../shared/types.js" */

import { createDiv, h } from "../shared/dom.js";
import { formatCount, formatDate } from "../shared/format.js";
import { path } from "./api.js";
import { createBadge, createTable, paginate } from "./components.js";

/** @type {Record<string, string>} */
export const ACCESS_LABELS = { open: "Open to all", pass: "By pass", room: "Waiting room" };

export async function renderSales() {
  const columns = ["Sale", "State", "Starts", "Ends", "Access", "#Items"];
  const table = createTable("Sales", columns, "No sales yet. Create one here, or with “doorbuster sale apply”.");
  const list = await paginate("/sales", {}, table, (/** @type {AdminSale} */ sale) => [
    createDiv(
      "cell-title",
      h("a", { href: path`#/sales/${sale.id}` }, sale.name),
      h("code", { class: "quiet" }, sale.id),
    ),
    createDiv("row", createBadge(sale.state), sale.rehearsal && createBadge("rehearsal")),
    formatDate(sale.starts_at),
    formatDate(sale.ends_at),
    ACCESS_LABELS[sale.access ?? "open"],
    formatCount(sale.items.length),
  ]);
  return [
    createDiv("heading", h("h1", {}, "Sales"), h("a", { class: "button primary", href: "#/new" }, "New sale")),
    h("section", { class: "card stack" }, list),
  ];
}
