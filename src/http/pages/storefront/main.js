// Storefront entry point. Controls are updated in place, which preserves focus and input.

/** @import { Order } from "../shared/types.js" */
/** @import { Panel, ViewContext } from "./panel.js" */

import { confirmAction } from "../shared/dialog.js";
import { createDiv, getById, h, readForm, setChildren, setText } from "../shared/dom.js";
import { formatMoney, getTone, humanize } from "../shared/format.js";
import { Purchase } from "./buy.js";
import { renderItems } from "./items.js";
import { formatTerms, getAlertText, getFallbackPanel, getPanel, getRemainingLimit, requiresQueue } from "./panel.js";
import { clearSession, loadSession, redirectToShop, saleId } from "./session.js";

const form = /** @type {HTMLFormElement} */ (getById("form"));
const quantityInput = /** @type {HTMLInputElement} */ (getById("quantity"));
const session = loadSession();
// This file is at assets/{fingerprint}/storefront/, whether or not the page's path has a trailing slash.
const base = new URL("../../..", import.meta.url);
const purchase = new Purchase({ ...session, sale: saleId, base, onChange: render });

/** @type {(() => void) | undefined} The primary button's current action. */
let onSubmit;

function render() {
  const { state } = purchase;
  const { sale } = state;
  const saleState = purchase.saleState();
  setText(getById("notice"), getAlertText(state));
  setText(getById("state"), saleState ? humanize(saleState) : "");
  setText(getById("name"), sale?.name ?? "Sale");
  setText(getById("terms"), sale ? formatTerms(sale) : "");
  getById("state").dataset.tone = getTone(saleState ?? "");
  getById("rehearsal").hidden = !sale?.rehearsal;
  getById("choice").hidden = !sale;
  getById("summary").hidden = !sale;
  if (!sale || !saleState) {
    form.dataset.layout = "panel-only";
    return renderPanel(getFallbackPanel(state));
  }

  const order = state.orders.find(({ status }) => status === "unpaid");
  const item = renderItems(sale, state.place?.item ?? order?.items[0].item);
  const context = { ...state, sale, saleState, item, session, now: purchase.now() };
  const panel = getPanel(context);
  renderPanel(panel);
  renderFields(context, panel);
  renderSummary(context, panel.order);
  form.dataset.layout = panel.locked && state.step !== "loading" ? "locked" : "selecting";
  getById("choice").toggleAttribute("disabled", Boolean(panel.locked));
  document.title = panel.locked ? `${panel.title} · ${sale.name}` : sale.name;
  onSubmit = getSubmitHandler(context, panel);
}

/** @param {Panel} panel */
function renderPanel({ title, text = "", stat, busy, success, button }) {
  setText(getById("title"), title);
  setText(getById("text"), text);
  setText(getById("figure-label"), stat?.[0] ?? "");
  setText(getById("figure-value"), stat?.[1] ?? "");
  setText(getById("act"), button?.[0] ?? "");
  getById("title").classList.toggle("success", Boolean(success));
  getById("figure").hidden = !stat;
  getById("progress").hidden = !busy;
  if (!button && document.activeElement === getById("act")) getById("panel").focus({ preventScroll: true });
  getById("act").hidden = !button;
  getById("act").setAttribute("aria-disabled", String(!button?.[1]));
  getById("cancel").hidden = purchase.state.step !== "unpaid";
}

/**
 * Quantity and address also show while waiting, so that they can be filled in before the start.
 * @param {ViewContext} context
 * @param {Panel} panel
 */
function renderFields(context, panel) {
  const { step, sale, saleState, item } = context;
  const isBuyNext = step === "ready" ? !requiresQueue(context) : step === "waiting" || step === "admitted";
  const isOnSale = saleState !== "ended" && item.availability !== "sold_out";
  const showFields = isBuyNext && isOnSale && Boolean(session.token) && !panel.order;
  const maxQuantity = Math.max(1, getRemainingLimit(context));
  quantityInput.max = String(maxQuantity);
  if (maxQuantity === 1) quantityInput.value = "1";
  quantityInput.disabled = getById("quantity-field").hidden = !showFields || maxQuantity === 1;
  getById("address").hidden = !showFields || !sale.require_address || session.hasAddress;
  getById("address").toggleAttribute("disabled", Boolean(getById("address").hidden));
  form.toggleAttribute("data-tall", !getById("address").hidden);
}

/**
 * @param {ViewContext} context
 * @param {Order} [order]
 */
function renderSummary({ sale, item }, order) {
  const items = order?.items ?? [{ ...item, quantity: Math.max(1, Math.trunc(quantityInput.valueAsNumber) || 1) }];
  const rows = items.map((entry) => [
    entry.quantity > 1 ? `${entry.quantity} × ${entry.name}` : entry.name,
    formatMoney(Math.min(entry.price * entry.quantity, Number.MAX_SAFE_INTEGER), order?.currency ?? sale.currency),
  ]);
  if (order && items.length > 1) rows.push(["Total", formatMoney(order.amount, order.currency)]);
  const list = rows.map(([name, price]) => h("div", {}, h("dt", {}, name), h("dd", {}, price)));
  if (order) list.push(createDiv("reference", h("dt", {}, "Order"), h("dd", { id: "order" }, order.id)));
  if (list.map((row) => row.textContent).join("") !== getById("summary").textContent)
    setChildren(getById("summary"), list);
}

/**
 * @param {ViewContext} context
 * @param {Panel} panel
 */
function getSubmitHandler({ sale, item }, { button, order }) {
  switch (button?.[1]) {
    case "login":
      return () => redirectToShop(sale.login_url ?? "");
    case "pay":
      return () => redirectToShop(sale.checkout_url ?? "", { order: order?.id ?? "" });
    case "join":
      return () => purchase.join(item.id);
    case "buy":
      return () => form.reportValidity() && purchase.buy(buildCart(item.id));
  }
}

/** @param {string} item */
function buildCart(item) {
  const address = Object.entries(readForm(form)).filter(([name, text]) => text && !["item", "quantity"].includes(name));
  return {
    items: [{ item, quantity: quantityInput.disabled ? 1 : quantityInput.valueAsNumber }],
    address: address.length ? Object.fromEntries(address) : undefined,
  };
}

// Only buying validates the form; signing in and joining do not.
form.noValidate = true;
form.addEventListener("input", render);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  onSubmit?.();
  getById("panel").scrollIntoView({ block: "nearest" });
});

getById("cancel").addEventListener("click", () => {
  const text = "It goes back on sale at once, and someone else may buy it.";
  const options = { title: "Cancel your order?", text, confirmLabel: "Cancel order", cancelLabel: "Keep it" };
  confirmAction(options, () => purchase.cancel());
});

getById("sign-out").addEventListener("click", () => {
  purchase.stop({ forget: true });
  clearSession();
  location.reload();
});

// A fragment-only navigation does not reload the page.
addEventListener("hashchange", () => location.hash.includes("token=") && location.reload());

getById("account").hidden = !session.token;
setText(getById("buyer"), `Signed in as ${session.name}`);
render();

// Ticks on server second boundaries, so that the countdown is steady and the button is enabled on time.
(function tick() {
  setTimeout(() => (render(), tick()), 1005 - (purchase.now() % 1000));
})();
