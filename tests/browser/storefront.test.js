// End-to-end tests of the storefront.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { describe } from "node:test";
import {
  callAdmin,
  getAuditedOrders,
  createOrder,
  waitUntil,
  fleet,
  getTimeFromNow,
  waitForHeading,
  checkAccessibility,
  createSale,
  payOrder,
  pressButton,
  browserTest,
  signToken,
} from "./harness.js";

/**
 * @param {Page} page
 * @param {string} sale
 * @param {string} fragment
 */
const openStorefront = (page, sale, fragment = `token=${signToken("u-1")}`) =>
  page.goto(`${fleet.url}/sales/${sale}#${fragment}`);

/**
 * Merges `changes` into the sale's definition.
 * @param {string} sale
 * @param {object} changes
 */
async function updateSale(sale, changes) {
  await callAdmin("PUT", `/sales/${sale}`, { ...(await callAdmin("GET", `/sales/${sale}`)), ...changes });
}

// The tests use separate sales and mostly wait for polls, so they run concurrently.
describe("the storefront", { concurrency: 3 }, () => {
  browserTest("accepts a trailing slash", async (page) => {
    await createSale("slash");
    await openStorefront(page, "slash/");
    await waitForHeading(page, "On sale now");
  });

  browserTest("keyboard-only purchase", async (page) => {
    await createSale("journey");
    await openStorefront(page, "journey", "");
    await waitForHeading(page, "On sale now");
    await checkAccessibility(page, "store-open");
    for (const key of ["Tab", "ArrowDown", "Tab", "Enter"]) await page.keyboard.press(key);

    await page.getByText("Signed in as u-1").waitFor();
    await waitForHeading(page, "On sale now");
    assert.equal(page.url(), `${fleet.url}/sales/journey`, "the token is removed from the URL");
    assert.ok(await page.getByRole("radio", { name: "Blue, 43" }).isChecked(), "the selection survives the login");
    // Delay the order until the second Enter, which would otherwise activate "Pay now".
    let pressed = false;
    await page.route("**/orders", (route) => waitUntil(() => pressed).then(() => route.continue()));
    for (const key of ["Tab", "Tab", "Tab", "Enter", "Enter"]) await page.keyboard.press(key, { delay: 50 });
    pressed = true;

    await waitForHeading(page, "Reserved for you");
    assert.match(await page.getByRole("timer").innerText(), /Time to pay\s+1[45]:\d\d/);
    await checkAccessibility(page, "store-unpaid");
    await page.keyboard.press("Enter");

    await waitForHeading(page, "Paid. Thank you!");
    await checkAccessibility(page, "store-paid");
    const orders = await getAuditedOrders("journey");
    assert.deepEqual(
      orders.map(({ status, amount }) => [status, amount]),
      [["paid", 13950]],
    );
    assert.deepEqual(await page.context().cookies(), []);
  });

  browserTest("queue position survives a reload", async (page) => {
    await createSale("room", { access: "room", starts_at: getTimeFromNow(3000) });
    await openStorefront(page, "room");
    await pressButton(page, "Join the line");
    await waitForHeading(page, "You’re in line");
    await checkAccessibility(page, "store-line");

    await updateSale("room", { starts_at: getTimeFromNow(0) });
    await waitUntil(async () => (await callAdmin("GET", "/sales/room/room")).drawn);
    await page.reload();
    await waitForHeading(page, "It’s your turn");
    await checkAccessibility(page, "store-turn");
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
    assert.equal((await getAuditedOrders("room")).length, 1);
    assert.equal(
      (await callAdmin("GET", "/sales/room/room")).lines.find((/** @type {any} */ line) => line.item === "red-42")
        .joined,
      1,
    );
  });

  browserTest("waiting list receives a released unit", async (page) => {
    await createSale("waiting", { access: "room", room: { admit_per_s: 20, pass_ttl_s: 600, claim_s: 600 } });
    const { pass } = await callAdmin("POST", "/sales/waiting/passes", { buyer: "guest" });
    await openStorefront(page, "waiting", `token=${signToken("guest")}&pass=${encodeURIComponent(pass)}`);
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
    const guestOrderId = await page.locator("#order").innerText();

    await openStorefront(page, "waiting");
    await pressButton(page, "Join the waiting list");
    await waitForHeading(page, "You’re on the waiting list");
    await page.getByText("Nobody", { exact: true }).waitFor();
    await checkAccessibility(page, "store-waiting-list");
    await callAdmin("POST", `/sales/waiting/orders/${guestOrderId}/cancel`);
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
    assert.deepEqual(
      (await getAuditedOrders("waiting")).map(({ buyer, status }) => `${buyer} ${status}`),
      ["guest cancelled", "u-1 unpaid"],
    );
  });

  browserTest("rejoins after a lapsed admission", async (page) => {
    await createSale("idle", { access: "room", room: { admit_per_s: 20, pass_ttl_s: 1, claim_s: 1 } });
    await openStorefront(page, "idle");
    await pressButton(page, "Join the line");
    await page.getByText("Your turn passed.").waitFor();
    await updateSale("idle", { room: { admit_per_s: 20, pass_ttl_s: 600, claim_s: 600 } });
    await checkAccessibility(page, "store-lapsed");
    await pressButton(page, "Join the line");
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
  });

  browserTest("lost responses create one order", async (page) => {
    await createSale("lost");
    /** @type {string[]} */
    const keys = [];
    let dropResponses = true;
    await page.route("**/orders", async (route) => {
      if (route.request().method() !== "POST") return route.continue();
      keys.push(route.request().headers()["idempotency-key"]);
      if (!dropResponses) return route.continue();
      await route.fetch();
      await route.abort("connectionreset").catch(() => "the reload already aborted the request");
    });
    await openStorefront(page, "lost");
    await pressButton(page, "Buy now");
    await page.getByText("Trying again").waitFor();
    await checkAccessibility(page, "store-retrying");
    await waitUntil(() => keys.length >= 2);

    await page.reload();
    const sentCount = keys.length;
    dropResponses = false;
    await waitForHeading(page, "Reserved for you");
    assert.ok(keys.length >= Math.max(sentCount, 3));
    assert.equal(new Set(keys).size, 1);
    assert.deepEqual(
      (await getAuditedOrders("lost")).map(({ id }) => id),
      [await page.locator("#order").innerText()],
    );
  });

  browserTest("retry honors Retry-After", async (page) => {
    await createSale("retry");
    /** @type {number[]} */
    const sentAt = [];
    await page.route("**/orders", (route) => {
      if (route.request().method() !== "POST" || sentAt.push(Date.now()) > 1) return route.continue();
      return route.fulfill({ status: 503, headers: { "Retry-After": "2" } });
    });
    await openStorefront(page, "retry");
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
    assert.ok(sentAt[1] - sentAt[0] >= 2000);
    assert.equal((await getAuditedOrders("retry")).length, 1);
  });

  browserTest("follows a queued order", async (page) => {
    await createSale("queued");
    let postCount = 0;
    const queuedSeen = waitForHeading(page, "Your order is queued").then(() =>
      checkAccessibility(page, "store-queued"),
    );
    await page.route("**/orders", async (route) => {
      if (route.request().method() !== "POST") return route.continue();
      if (++postCount > 1) await queuedSeen;
      await route.continue({ headers: { ...route.request().headers(), prefer: "respond-async" } });
    });
    await openStorefront(page, "queued");
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
    assert.equal((await getAuditedOrders("queued")).length, 1);
  });

  browserTest("follows item availability", async (page) => {
    await createSale("restock");
    await openStorefront(page, "restock");
    await waitForHeading(page, "On sale now");
    const otherOrderId = await createOrder("restock", "rival", "red-42");
    await waitForHeading(page, "All held, may come back");
    await checkAccessibility(page, "store-held");
    await payOrder("restock", otherOrderId);
    await waitForHeading(page, "Sold out");
    await checkAccessibility(page, "store-sold-out");

    await callAdmin("POST", "/sales/restock/items/red-42/adjustments", { delta: 1, reason: "found one" });
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
    assert.deepEqual(
      (await getAuditedOrders("restock")).map(({ status }) => status),
      ["paid", "unpaid"],
    );
  });

  browserTest("cancels an unpaid order", async (page) => {
    await createSale("cancel");
    await openStorefront(page, "cancel");
    await pressButton(page, "Buy now");
    await pressButton(page, "Cancel order");
    await checkAccessibility(page, "store-cancel");
    await pressButton(page.getByRole("dialog"), "Cancel order");
    await page.getByText("Your last order was cancelled.").waitFor();
    assert.deepEqual(
      (await getAuditedOrders("cancel")).map(({ status }) => status),
      ["cancelled"],
    );
  });

  browserTest("countdown uses the server clock", async (page) => {
    await createSale("clock", { starts_at: getTimeFromNow(1800) });
    await page.addInitScript(() => {
      const now = Date.now;
      Date.now = () => now() + 86_400_000;
    });
    await openStorefront(page, "clock");
    await waitForHeading(page, "Starting soon");
    assert.match(await page.getByRole("timer").innerText(), /Starts in\s+(2\d|30):\d\d/);
    await checkAccessibility(page, "store-scheduled");

    await updateSale("clock", { starts_at: getTimeFromNow(2) });
    await page.reload();
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
  });

  browserTest("shows an expired order", async (page) => {
    await createSale("lapse", { payment_window_s: 1 });
    await openStorefront(page, "lapse");
    await pressButton(page, "Buy now");
    await page.getByText("not paid in time").waitFor();
  });

  browserTest("shows a paused sale", async (page) => {
    await createSale("paused");
    await openStorefront(page, "paused");
    await waitForHeading(page, "On sale now");
    await callAdmin("POST", "/sales/paused/pause");
    await waitForHeading(page, "The sale is paused");
    await checkAccessibility(page, "store-paused");
  });

  browserTest("shows an ended sale", async (page) => {
    await createSale("ended");
    await openStorefront(page, "ended");
    await waitForHeading(page, "On sale now");
    await callAdmin("POST", "/sales/ended/pause");
    await updateSale("ended", { ends_at: getTimeFromNow(1) });
    await waitForHeading(page, "This sale has ended");
    await checkAccessibility(page, "store-ended");
  });

  browserTest("escapes markup", async (page) => {
    const name = "<img src=x onerror=alert(1)>";
    const items = [{ id: "tea", name, description: "<b>Sencha</b>", price: 1500, stock: 9 }];
    await createSale("markup", { name, items });
    await openStorefront(page, "markup", `token=${signToken("u-1", { name: "Zoë <i>" })}`);
    await waitForHeading(page, name);
    await page.getByText("Signed in as Zoë <i>").waitFor();
    assert.equal(await page.locator("img, b, i").count(), 0);
  });

  browserTest("submits quantity, address and pass", async (page) => {
    const items = [{ id: "tea", name: "Tea", price: 1500, stock: 9 }];
    await createSale("form", { currency: "JPY", limit_per_buyer: 3, require_address: true, access: "pass", items });
    const { pass } = await callAdmin("POST", "/sales/form/passes", { buyer: "u-1" });
    await openStorefront(page, "form", `token=${signToken("u-1")}&pass=${encodeURIComponent(pass)}`);
    await page.getByLabel("Quantity").fill("2");
    await page.getByText("¥3,000").waitFor();
    await pressButton(page, "Buy now");
    assert.equal(await page.locator(":focus").getAttribute("name"), "street_address", "an empty address is not sent");
    const address = { street_address: "1 Main St", locality: "Kyōto", country: "Japan" };
    for (const [field, text] of Object.entries(address)) await page.locator(`[name=${field}]`).fill(text);
    await checkAccessibility(page, "store-address");
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
    const [order] = await getAuditedOrders("form");
    assert.deepEqual([order.amount, order.address], [3000, address]);
  });

  browserTest("expired token leads to login", async (page) => {
    await createSale("stale");
    await openStorefront(page, "stale", `token=${signToken("u-1", { exp: 1 })}`);
    await page.getByText("Your sign-in has run out").waitFor();
    await pressButton(page, "Sign in to buy");
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
  });

  browserTest("signs out", async (page) => {
    await createSale("sign-out");
    await openStorefront(page, "sign-out");
    await pressButton(page, "Buy now");
    await waitForHeading(page, "Reserved for you");
    await pressButton(page, "Sign out");
    await page.getByRole("button", { name: "Sign in to buy" }).waitFor();
  });

  browserTest("shows an unknown sale", async (page) => {
    await openStorefront(page, "no-such-sale", "");
    await waitForHeading(page, "There is no sale here");
    await checkAccessibility(page, "store-unknown");
  });
});
