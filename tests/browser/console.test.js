// End-to-end tests of the console and the API reference.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import {
  callAdmin,
  getAuditedOrders,
  createOrder,
  waitUntil,
  fleet,
  waitForHeading,
  checkAccessibility,
  createSale,
  payOrder,
  pressButton,
  browserTest,
} from "./harness.js";

/**
 * @param {Page} page
 * @param {string} route
 */
async function signIn(page, route, key = fleet.adminKey) {
  await page.goto(`${fleet.adminUrl}/#${route}`);
  await page.getByLabel("Key").fill(key);
  await page.keyboard.press("Enter");
}

/**
 * Fills fields by label prefix; the last match wins.
 * @param {Page | import("playwright-core").Locator} scope
 * @param {Record<string, string>} fields
 */
async function fillFields(scope, fields) {
  for (const [label, text] of Object.entries(fields))
    await scope
      .getByLabel(new RegExp(`^${label}`))
      .last()
      .fill(text);
}

/**
 * Opens the action's dialog, fills `fields`, confirms, and waits for it to close.
 * @param {Page} page
 * @param {string} action
 * @param {string} confirmLabel
 * @param {Record<string, string>} fields
 */
async function confirmAction(page, action, confirmLabel, fields = {}) {
  await pressButton(page, action);
  const dialog = page.getByRole("dialog");
  await fillFields(dialog, fields);
  await pressButton(dialog, confirmLabel);
  await dialog.waitFor({ state: "detached" });
}

/**
 * @param {Page} page
 * @param {string} label
 * @param {number} expected
 */
const waitForTile = (page, label, expected) =>
  page.getByRole("group", { name: label, exact: true }).getByText(String(expected), { exact: true }).waitFor();

/**
 * @param {Page} page
 * @param {string} name
 */
const followLink = (page, name) => page.getByRole("link", { name, exact: true }).press("Enter");

const BUYER = "<script>alert(1)</script>/?#";

/**
 * Creates `sale` with one order that is paid twice, so that a refund is due. Returns the order id.
 * @param {string} sale
 */
async function createPaidOrder(sale) {
  await createSale(sale);
  const orderId = await createOrder(sale, BUYER, "red-42", { address: { locality: "<b>Köln</b>" } });
  for (const index of [1, 2]) await payOrder(sale, orderId, `${sale}/${index}`);
  return orderId;
}

browserTest("rejects a wrong key", async (page) => {
  await signIn(page, "/", "a-wrong-key");
  await page.getByText("That key is not one of this service’s.").waitFor();
  await checkAccessibility(page, "console-sign-in");
});

// Must run before any test that creates a sale: it expects an empty list.
browserTest("creates a sale", async (page) => {
  await signIn(page, "/");
  await page.getByText("No sales yet").waitFor();
  await followLink(page, "New sale");

  await fillFields(page, { Name: "Night market", Id: "night", Currency: "eur", Starts: "2020-03-01T10:00" });
  await fillFields(page, { "Item name": "Lantern", "Item id": "lantern", Price: "19.999", "Opening stock": "30" });
  await pressButton(page, "Add item");
  await fillFields(page, { "Item name": "Kite", "Item id": "kite", Price: "7,5", "Opening stock": "5" });
  await pressButton(page, "Create sale");
  await page.getByText("“19.999” is not a price in EUR").waitFor();
  await checkAccessibility(page, "console-editor");
  await page.getByLabel("Price").first().fill("19.99");
  await pressButton(page, "Create sale");
  await waitForTile(page, "Available", 35);
  const sale = await callAdmin("GET", "/sales/night");
  assert.deepEqual(
    sale.items.map((/** @type {{ price: number }} */ { price }) => price),
    [1999, 750],
  );
  assert.equal(Date.parse(sale.starts_at), Date.parse("2020-03-01T10:00+09:00"));
});

browserTest("overview shows live counts", async (page) => {
  await createSale("live");
  await signIn(page, "/sales/live");
  await waitForTile(page, "Available", 51);

  // The orders go to the other replica, so the chart must get their count through Redis.
  const ordered = page.locator(".chart", { hasText: "all sales" }).getByRole("listitem").filter({ hasText: "Ordered" });
  await ordered.getByText("0", { exact: true }).waitFor();
  // The rate is nonzero only briefly, so observe it in the page.
  await ordered.evaluate((entry) => {
    const markSeen = () => /^Ordered [1-9]/.test(entry.textContent ?? "") && entry.setAttribute("data-seen", "");
    new MutationObserver(markSeen).observe(entry, { childList: true, characterData: true, subtree: true });
  });
  const orders = await Promise.all(
    Array.from({ length: 20 }, (_, index) => createOrder("live", `u-${index}`, "blue-43")),
  );
  await ordered.and(page.locator("[data-seen]")).waitFor();
  for (const order of orders.slice(0, 8)) await payOrder("live", order);
  await waitForTile(page, "Unpaid", 12);
  await waitForTile(page, "Paid", 8);
  await checkAccessibility(page, "console-overview");
});

browserTest("pause requires confirmation", async (page) => {
  await createSale("pause");
  await signIn(page, "/sales/pause");

  await pressButton(page, "Pause");
  await checkAccessibility(page, "console-question");
  await page.keyboard.press("Escape");
  assert.equal((await callAdmin("GET", "/sales/pause")).state, "open", "dismissing the dialog must not pause");
  await confirmAction(page, "Pause", "Pause sale");
  assert.equal((await callAdmin("GET", "/sales/pause")).state, "paused");
  await confirmAction(page, "Resume", "Resume sale");
  assert.equal((await callAdmin("GET", "/sales/pause")).state, "open");
});

browserTest("restocks an item", async (page) => {
  await createSale("restock");
  await signIn(page, "/sales/restock");
  await confirmAction(page, "Restock Red, 42", "Change stock", { "Units to add": "10", Reason: "second box" });
  await waitForTile(page, "Available", 61);
});

browserTest("extends all unpaid orders", async (page) => {
  await createSale("extend");
  const orderId = await createOrder("extend", "u-1", "red-42");
  await signIn(page, "/sales/extend");
  await confirmAction(page, "Extend all", "Extend all");
  const deadline = (await callAdmin("GET", `/sales/extend/orders/${orderId}`)).expires_at;
  assert.ok(Date.parse(deadline) > Date.now() + 1_800_000);
});

browserTest("replays webhooks", async (page) => {
  await createSale("replay");
  await createOrder("replay", "u-1", "red-42");
  await signIn(page, "/sales/replay");
  await confirmAction(page, "Replay to shop", "Replay events", { "After sequence": "0" });
});

browserTest("runs the audit", async (page) => {
  await createSale("audit");
  await createOrder("audit", "u-1", "red-42");
  await getAuditedOrders("audit");
  await signIn(page, "/sales/audit");
  await pressButton(page, "Run audit");
  await page.getByText("Every check holds").waitFor();
  await checkAccessibility(page, "console-audit");
});

browserTest("lists sales", async (page) => {
  await createSale("listed");
  await signIn(page, "/sales/listed");
  await page.getByRole("button", { name: "Run audit" }).waitFor();
  await followLink(page, "Sales");
  await waitForHeading(page, "Sales");
  await checkAccessibility(page, "console-sales");
});

browserTest("paginates orders", async (page) => {
  const paid = await createPaidOrder("desk");
  await Promise.all(Array.from({ length: 50 }, (_, index) => createOrder("desk", `u-${index}`, "blue-43")));

  await signIn(page, "/sales/desk/orders");
  await page.getByRole("button", { name: "Show more" }).waitFor();
  assert.equal(await page.getByRole("link", { name: paid }).count(), 0, "the oldest order is on the second page");
  await pressButton(page, "Show more");
  await page.getByRole("link", { name: paid }).waitFor();
});

browserTest("exports the search results", async (page) => {
  const paid = await createPaidOrder("export");
  const other = await createOrder("export", "u-1", "blue-43");
  await signIn(page, "/sales/export/orders");
  await page.getByRole("link", { name: other }).waitFor();
  await fillFields(page, { Exactly: BUYER });
  await pressButton(page, "Search");
  await waitUntil(async () => (await page.locator("tbody tr").count()) === 1);
  await checkAccessibility(page, "console-orders");
  const download = page.waitForEvent("download");
  await pressButton(page, "Export CSV");
  const csv = await readFile(await (await download).path(), "utf8");
  assert.ok(csv.includes(paid) && !csv.includes(other));
});

browserTest("refunds an order", async (page) => {
  const paid = await createPaidOrder("refund");
  await signIn(page, "/sales/refund/orders");
  await followLink(page, paid);
  for (const text of ["Order created", "Order paid", "<b>Köln</b>", "Already paid"])
    await page.getByText(text).waitFor();
  await checkAccessibility(page, "console-order");
  await pressButton(page, "Refund");
  await page.getByLabel("The units").selectOption("Stay off sale");
  await pressButton(page, "Record refund");
  await page.getByText("Order refunded").waitFor();
  assert.equal((await getAuditedOrders("refund"))[0].status, "refunded");
});

browserTest("marks a payment refunded", async (page) => {
  await createPaidOrder("due");
  await signIn(page, "/sales/due");

  await followLink(page, "Refunds due");
  await page.getByText("The order was already paid").waitFor();
  await checkAccessibility(page, "console-refunds");
  await confirmAction(page, "Mark refunded: due/2", "Mark refunded");
  await page.getByText("The shop owes no refunds.").waitFor();
});

browserTest("extends an order found by id", async (page) => {
  await createSale("search");
  const orderId = await createOrder("search", "u-1", "red-42");
  await signIn(page, "/sales/search");
  await followLink(page, "Orders");
  await page.getByLabel("Find by").selectOption("Order id");
  await fillFields(page, { Exactly: orderId });
  await pressButton(page, "Search");
  await confirmAction(page, "Extend", "Extend order");
  await page.getByText("Order extended").waitFor();
});

browserTest("cancels an order", async (page) => {
  await createSale("cancel");
  const orderId = await createOrder("cancel", "u-1", "red-42");
  await signIn(page, `/sales/cancel/orders/${orderId}`);
  await confirmAction(page, "Cancel", "Cancel order");
  await page.getByText("Order cancelled").waitFor();
});

browserTest("edits the blocklist", async (page) => {
  const orderId = await createPaidOrder("block");
  await signIn(page, `/sales/block/orders/${orderId}`);
  await confirmAction(page, "Block buyer", "Block", { Reason: "resells" });
  await followLink(page, "Blocklist");
  await confirmAction(page, "Block address", "Block", { Address: "203.0.113.0/24" });
  await page.getByRole("button", { name: "Unblock 203.0.113.0/24" }).waitFor();
  await checkAccessibility(page, "console-blocklist");
  await confirmAction(page, `Unblock ${BUYER}`, "Unblock");
  await page.getByText("No buyer is blocked.").waitFor();
});

browserTest("sets the admission rate", async (page) => {
  await createSale("rate", { access: "room" });
  await signIn(page, "/sales/rate");
  await confirmAction(page, "Change pace", "Set pace", { "Buyers a second": "7" });
  await page.getByText("Admitting up to 7 a second").waitFor();
  await checkAccessibility(page, "console-room");
});

browserTest("editor detects a concurrent edit", async (page) => {
  await createSale("edited", { access: "room", room: { admit_per_s: 7, pass_ttl_s: 120, claim_s: 30 } });
  await signIn(page, "/sales/edited");

  await followLink(page, "Settings");
  await fillFields(page, { Name: "Mine" });
  await callAdmin("PUT", "/sales/edited", { ...(await callAdmin("GET", "/sales/edited")), limit_per_buyer: 2 });
  const before = await callAdmin("GET", "/sales/edited");
  await pressButton(page, "Save changes");
  await pressButton(page, "Save sale");
  await page.getByRole("dialog").getByRole("alert").getByText(/./).waitFor();
  assert.deepEqual(await callAdmin("GET", "/sales/edited"), before);

  await page.reload();
  await fillFields(page, { Name: "Mine", "Seconds to claim": "45" });
  await confirmAction(page, "Save changes", "Save sale");
  await waitForHeading(page, "Mine");
  const after = await callAdmin("GET", "/sales/edited");
  assert.deepEqual(
    after,
    { ...before, name: "Mine", room: { ...before.room, claim_s: 45 }, version: after.version },
    "other fields are unchanged",
  );
});

browserTest("deletes a sale", async (page) => {
  await createSale("deleted", { name: "Obsolete" });
  await signIn(page, "/sales/deleted");

  await followLink(page, "Settings");
  await confirmAction(page, "Delete", "Delete sale");
  await waitForHeading(page, "Sales");
  assert.equal(await page.getByRole("link", { name: "Obsolete" }).count(), 0);
});

browserTest("read key cannot pause", async (page) => {
  await createSale("watched");
  await signIn(page, "/sales/watched", fleet.readKey);
  await waitForTile(page, "Available", 51);
  await pressButton(page, "Pause");
  await pressButton(page, "Pause sale");
  await page.getByRole("dialog").getByRole("alert").getByText(/key/).waitFor();
  await page.keyboard.press("Escape");
  assert.equal((await callAdmin("GET", "/sales/watched")).state, "open");
});

browserTest("warns of stale data when offline", async (page) => {
  await createSale("offline");
  await signIn(page, "/sales/offline", fleet.readKey);
  await waitForTile(page, "Available", 51);

  const warning = page.getByText("These figures are not being updated.");
  await page.context().setOffline(true);
  await warning.waitFor();
  await checkAccessibility(page, "console-offline");
  await page.context().setOffline(false);
  await warning.waitFor({ state: "hidden" });
});

browserTest("API reference lists every route", async (page) => {
  const { paths } = await (await fetch(`${fleet.adminUrl}/openapi.json`)).json();
  const routes = Object.values(paths).flatMap((methods) => Object.keys(methods));
  await page.goto(`${fleet.adminUrl}/docs`);
  await page.getByRole("article").first().waitFor();
  assert.equal(await page.getByRole("article").count(), routes.length);

  await page.getByLabel("Filter routes").fill("post /v1/sales/{sale}/orders");
  const purchase = page.locator("#post-v1-sales-sale-orders");
  await purchase.getByText("Idempotency-Key", { exact: true }).first().waitFor();
  await purchase.getByText("Fields of items").click();
  await purchase.getByText("quantity", { exact: true }).waitFor();
  await purchase.getByText("201", { exact: true }).click();
  await purchase.getByText("expires_at", { exact: true }).waitFor();
  assert.ok((await page.getByRole("article").count()) < routes.length);
  assert.ok(await page.getByRole("heading", { name: "Credentials" }).isHidden(), "the matches come first");
  await checkAccessibility(page, "docs");
});
