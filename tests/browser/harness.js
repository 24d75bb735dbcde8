// Shared fixtures: Chromium, a mock shop, and API clients for the replicas that tests/service/browser.rs starts.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @type {Record<"chromium" | "url" | "otherUrl" | "adminUrl" | "shopUrl" | "adminKey" | "readKey" | "buyerSecret", string>} */
export const fleet = JSON.parse(
  process.env.FLEET ?? assert.fail("Run these through `cargo test browser -- --ignored`."),
);

const TIMEOUT_MS = 60_000;
const DESKTOP = { width: 1280, height: 800 };
const PHONE = { width: 360, height: 720 };
const DISPLAY_MODES = /** @type {const} */ ([
  [PHONE, "light"],
  [DESKTOP, "dark"],
  [PHONE, "dark"],
  [DESKTOP, "light"],
]);

const browser = await chromium.launch({ executablePath: fleet.chromium, args: ["--disable-gpu", "--disable-quic"] });

/** Signs in any buyer, pays any order, and serves an empty page on other paths, including webhooks. */
const mockShop = createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url ?? "", fleet.shopUrl);
  const { sale, order, return_to, buyer } = Object.fromEntries(searchParams);
  if (pathname === "/login")
    return response.writeHead(303, { Location: `${return_to}#token=${signToken(buyer)}` }).end();
  if (pathname !== "/checkout")
    return response.writeHead(200, { "Content-Type": "text/html" }).end("<title>Shop</title>");
  await payOrder(sale, order);
  response.writeHead(303, { Location: return_to }).end();
});
await once(mockShop.listen(Number(new URL(fleet.shopUrl).port), "127.0.0.1"), "listening");

after(async () => {
  await browser.close();
  mockShop.close();
  mockShop.closeAllConnections();
});

/**
 * Defines a test with its own browser context. A script error or CSP violation fails it.
 * @param {string} name
 * @param {(page: Page) => Promise<void>} body
 */
export function browserTest(name, body) {
  test(name, async () => {
    const context = await browser.newContext({ viewport: DESKTOP, locale: "en-US", timezoneId: "Asia/Tokyo" });
    context.setDefaultTimeout(TIMEOUT_MS);
    const page = await context.newPage();
    /** @type {string[]} */
    const errors = [];
    page.on("pageerror", (error) => errors.push(String(error.stack)));
    page.on(
      "console",
      (message) => /Content Security Policy|Trusted/.test(message.text()) && errors.push(message.text()),
    );
    try {
      await body(page);
      assert.deepEqual(errors, []);
    } catch (error) {
      console.error(errors, await page.locator("body").innerText());
      throw error;
    } finally {
      await context.close();
    }
  });
}

/**
 * Asserts no axe violations and no horizontal overflow, on mobile (dark) and desktop (light). If SCREENSHOTS names a
 * directory, checks all four display modes and saves screenshots there.
 * @param {Page} page
 * @param {string} name
 */
export async function checkAccessibility(page, name) {
  await page.evaluate(`globalThis.axe ? 0 : void (() => { ${axe.source} })()`);
  const directory = process.env.SCREENSHOTS;
  for (const [viewport, colorScheme] of DISPLAY_MODES.slice(directory ? 0 : 2)) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    if (directory) {
      await page.evaluate("scrollTo(0, 0)");
      await page.screenshot({ path: `${directory}/${name}-${viewport.width}-${colorScheme}.png`, fullPage: true });
    }
    /** @type {import("axe-core").Result[]} */
    const violations = await page.evaluate(
      "axe.run({ preload: false, resultTypes: ['violations'] }).then((results) => results.violations)",
    );
    const messages = violations.flatMap(({ help, nodes }) => nodes.map(({ html }) => `${help}: ${html}`));
    assert.deepEqual(messages, [], `${name}, ${colorScheme}`);
    assert.ok(
      (await page.evaluate(() => document.documentElement.scrollWidth)) <= viewport.width,
      `${name} overflows ${viewport.width} px`,
    );
  }
}

/**
 * @param {string} buyer
 * @param {object} [claims]
 */
export function signToken(buyer, claims) {
  const segments = [
    { alg: "HS256", typ: "JWT" },
    { sub: buyer, exp: Math.floor(Date.now() / 1000) + 3600, ...claims },
  ];
  const signingInput = segments.map((segment) => Buffer.from(JSON.stringify(segment)).toString("base64url")).join(".");
  return `${signingInput}.${createHmac("sha256", fleet.buyerSecret).update(signingInput).digest("base64url")}`;
}

/**
 * Calls the admin API and asserts a 2xx status.
 * @param {string} method
 * @param {string} path
 * @param {object} [json]
 * @returns {Promise<any>}
 */
export async function callAdmin(method, path, json) {
  const headers = {
    Authorization: `Bearer ${fleet.adminKey}`,
    "Content-Type": "application/json",
    "Idempotency-Key": randomUUID(),
  };
  const response = await retryOn503(() =>
    fetch(`${fleet.adminUrl}/admin/v1${path}`, { method, headers, body: JSON.stringify(json) }),
  );
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${text}`);
  return text && JSON.parse(text);
}

/** @param {number} seconds */
export const getTimeFromNow = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();

/**
 * Creates an open sale of two items, and waits until both replicas serve it.
 * @param {string} id
 * @param {object} [overrides]
 */
export async function createSale(id, overrides) {
  await callAdmin("PUT", `/sales/${id}`, {
    name: "Spring drop",
    currency: "EUR",
    starts_at: getTimeFromNow(-60),
    ends_at: getTimeFromNow(86_400),
    payment_window_s: 900,
    limit_per_buyer: 1,
    login_url: `${fleet.shopUrl}/login?buyer=u-1`,
    checkout_url: `${fleet.shopUrl}/checkout`,
    items: [
      { id: "red-42", name: "Red, 42", price: 12900, stock: 1 },
      { id: "blue-43", name: "Blue, 43", price: 13950, stock: 50 },
    ],
    ...overrides,
  });
  for (const url of [fleet.url, fleet.otherUrl]) await waitUntil(async () => (await fetch(`${url}/v1/sales/${id}`)).ok);
}

/**
 * Orders one unit through the replica that the browser does not use, and returns the order id.
 * @param {string} sale
 * @param {string} buyer
 * @param {string} item
 * @param {object} [extra]
 * @returns {Promise<string>}
 */
export function createOrder(sale, buyer, item, extra) {
  const headers = {
    Authorization: `Bearer ${signToken(buyer)}`,
    "Content-Type": "application/json",
    "Idempotency-Key": "key",
  };
  const body = JSON.stringify({ items: [{ item }], ...extra });
  return waitUntil(async () => {
    const response = await fetch(`${fleet.otherUrl}/v1/sales/${sale}/orders`, { method: "POST", headers, body });
    return [200, 201].includes(response.status) && (await response.json()).id;
  });
}

/**
 * @param {string} sale
 * @param {string} order
 */
export async function payOrder(sale, order, reference = `pay-${order}`) {
  const { amount, currency } = await callAdmin("GET", `/sales/${sale}/orders/${order}`);
  await callAdmin("POST", `/sales/${sale}/orders/${order}/payments`, { reference, amount, currency });
}

/**
 * Waits for the audit to pass, then returns the sale's orders, oldest first.
 * @param {string} sale
 * @returns {Promise<import("../../src/http/pages/shared/types.js").Order[]>}
 */
export async function getAuditedOrders(sale) {
  await waitUntil(async () => (await callAdmin("GET", `/sales/${sale}/audit`)).ok);
  return (await callAdmin("GET", `/sales/${sale}/orders`)).data;
}

/**
 * @template Value
 * @param {() => Promise<Value | false> | Value | false} condition
 */
export async function waitUntil(condition) {
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await sleep(50)) {
    const value = await condition();
    if (value) return value;
  }
  return assert.fail(`Timed out after ${TIMEOUT_MS} ms waiting for ${condition}`);
}

/**
 * Retries `request` on 503, which an overloaded test machine can cause.
 * @template {{ status: number }} Result
 * @param {() => Promise<Result>} request
 */
export const retryOn503 = (request) =>
  waitUntil(() => request().then((response) => response.status !== 503 && response));

/**
 * @param {Page} page
 * @param {string} name
 */
export const waitForHeading = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();

/**
 * Waits until the button is enabled, then activates it by keyboard.
 * @param {Page | import("playwright-core").Locator} scope
 * @param {string} name
 */
export const pressButton = (scope, name) =>
  scope.getByRole("button", { name, exact: true, disabled: false }).press("Enter");
