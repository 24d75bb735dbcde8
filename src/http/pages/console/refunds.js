// Unapplied payments that the shop must refund.

/** @import { AdminSale, Payment } from "../shared/types.js" */

import { confirmAction } from "../shared/dialog.js";
import { h } from "../shared/dom.js";
import { formatMoney } from "../shared/format.js";
import { path, request } from "./api.js";
import { createButton, createCard, createTable, paginate, refreshView, showToast } from "./components.js";

/** @type {Record<string, string>} */
const REASONS = {
  late: "Paid late: units or limit gone, buyer blocked, or cancellation final",
  already_paid: "The order was already paid",
  wrong_amount: "The amount was not the order’s",
  wrong_currency: "The currency was not the order’s",
};

/** @param {AdminSale} sale */
export async function renderRefunds(sale) {
  /** @param {Payment} payment */
  function confirmRefunded({ reference, amount, currency }) {
    const text = `This moves no money. Confirm that the shop has returned ${formatMoney(amount, currency)} for ${reference}.`;
    confirmAction({ title: "Mark as refunded?", text, confirmLabel: "Mark refunded" }, async () => {
      await request("POST", path`/sales/${sale.id}/payments/${reference}/refunded`);
      showToast("The payment is marked as refunded.");
      await refreshView();
    });
  }

  const columns = ["Payment", "Order", "Why", "#Charged", "!Actions"];
  const table = createTable("Refunds due", columns, "The shop owes no refunds.");
  const route = path`/sales/${sale.id}/payments`;
  const list = await paginate(route, { outcome: "refund_due" }, table, (/** @type {Payment} */ payment) => [
    h("code", { class: "truncate" }, payment.reference),
    h("a", { href: path`#/sales/${sale.id}/orders/${payment.order}` }, h("code", {}, payment.order)),
    REASONS[payment.reason ?? ""] ?? payment.reason,
    formatMoney(payment.amount, payment.currency),
    createButton("Mark refunded", () => confirmRefunded(payment), "small", `Mark refunded: ${payment.reference}`),
  ]);
  return [createCard("Payments to return", [], list)];
}
