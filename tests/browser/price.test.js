// Price changes while a page is open, blank address claims, and the `show_stock` option.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import {
  callAdmin,
  getAuditedOrders,
  waitUntil,
  fleet,
  waitForHeading,
  createSale,
  pressButton,
  browserTest,
  signToken,
} from "./harness.js";

/**
 * Raises the price of `red-42` to 90 euros. The page's polls return the old document until it has sent a purchase.
 * @param {Page} page
 * @param {string} sale
 */
async function raisePriceBetweenPolls(page, sale) {
  const url = `${fleet.url}/v1/sales/${sale}`;
  const json = await (await fetch(url)).json();
  let hasPurchased = false;
  page.on("request", (request) => (hasPurchased ||= request.method() === "POST"));
  const headers = { "Access-Control-Allow-Origin": "*" };
  await page.route(url, (route) => (hasPurchased ? route.continue() : route.fulfill({ json, headers })));
  const items = [{ id: "red-42", name: "Red, 42", price: 9000, stock: 5 }];
  await callAdmin("PUT", `/sales/${sale}`, { ...(await callAdmin("GET", `/sales/${sale}`)), items });
}

const CHEAP_SALE = { limit_per_buyer: 2, items: [{ id: "red-42", name: "Red, 42", price: 900, stock: 5 }] };

browserTest("storefront shows a changed price", async (page) => {
  await createSale("repriced", CHEAP_SALE);
  await page.goto(`${fleet.url}/sales/repriced#token=${signToken("u-1")}`);
  await page.getByLabel("Quantity").fill("2");
  await raisePriceBetweenPolls(page, "repriced");

  await pressButton(page, "Buy now");

  await page.getByText("The price has changed").waitFor();
  assert.match(await page.locator("#summary").innerText(), /€180\.00/);
  assert.deepEqual(await getAuditedOrders("repriced"), []);
  await pressButton(page, "Buy now");
  await waitForHeading(page, "Reserved for you");
  assert.equal((await getAuditedOrders("repriced"))[0].amount, 18_000);
});

browserTest("module reports price_changed", async (page) => {
  await createSale("repriced-module", CHEAP_SALE);
  await page.goto(fleet.shopUrl);
  await raisePriceBetweenPolls(page, "repriced-module");

  const outcome = await page.evaluate(
    async ([moduleUrl, token]) => {
      /** @type {typeof import("../../src/http/pages/storefront/buy.js")} */
      const { Purchase } = await import(moduleUrl);
      return new Promise((resolve, reject) => {
        setTimeout(reject, 60_000, new Error("no order or rejection within 60 s"));
        const purchase = new Purchase({
          sale: "repriced-module",
          token,
          onChange({ step, sale, refusal }) {
            if (refusal || step === "unpaid") resolve([refusal?.code, sale?.items[0].price]);
            else if (step === "ready") purchase.buy({ items: [{ item: "red-42" }] });
          },
        });
      });
    },
    [`${fleet.url}/buy.js`, signToken("u-1")],
  );

  assert.deepEqual(outcome, ["price_changed", 9000]);
  assert.deepEqual(await getAuditedOrders("repriced-module"), []);
});

browserTest("blank address claim shows the address form", async (page) => {
  await createSale("blank-address", { require_address: true });
  await page.goto(`${fleet.url}/sales/blank-address#token=${signToken("u-1", { address: { locality: " " } })}`);
  await waitForHeading(page, "On sale now");
  assert.ok(await page.locator("#address").isVisible());
});

browserTest("editor persists show_stock", async (page) => {
  await createSale("stock-option");
  await page.goto(`${fleet.adminUrl}/#/sales/stock-option/settings`);
  await page.getByLabel("Key").fill(fleet.adminKey);
  await page.keyboard.press("Enter");
  const checkbox = page.getByLabel("Publish each item’s opening stock");

  await checkbox.check();
  await pressButton(page, "Save changes");
  await pressButton(page.getByRole("dialog"), "Save sale");

  await waitUntil(async () => (await callAdmin("GET", "/sales/stock-option")).show_stock);
  await checkbox.waitFor({ state: "detached" });
  await page.goto(`${fleet.adminUrl}/#/sales/stock-option/settings`);
  assert.ok(await checkbox.isChecked());
});
