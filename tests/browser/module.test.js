// Cross-origin (CORS) tests of /buy.js, loaded from the shop's origin.

/** @import { Page } from "playwright-core" */

import assert from "node:assert/strict";
import {
  callAdmin,
  retryOn503,
  getAuditedOrders,
  createOrder,
  waitUntil,
  fleet,
  getTimeFromNow,
  createSale,
  browserTest,
  signToken,
} from "./harness.js";

/**
 * Orders one unit and returns the outcome. A response blocked by CORS looks like a network error, which the module
 * retries until this function times out.
 * @param {Page} page
 * @param {string} sale
 * @param {string} buyerToken
 * @returns {Promise<{ outcome: string, clockErrorMs: number }>}
 */
async function buyWithModule(page, sale, buyerToken) {
  await page.goto(fleet.shopUrl);
  return page.evaluate(
    async ([moduleUrl, sale, token]) => {
      const realNow = Date.now;
      Date.now = () => realNow() + 86_400_000;
      /** @type {typeof import("../../src/http/pages/storefront/buy.js")} */
      const { Purchase } = await import(moduleUrl);
      return new Promise((resolve, reject) => {
        setTimeout(reject, 60_000, new Error("no order or rejection within 60 s"));
        const purchase = new Purchase({
          sale,
          token,
          onChange({ step, refusal }) {
            const outcome = refusal?.code ?? (step === "unpaid" && step);
            if (outcome) resolve({ outcome, clockErrorMs: Math.abs(purchase.now() - realNow()) });
            else if (step === "ready") purchase.buy({ items: [{ item: "red-42" }] });
          },
        });
      });
    },
    [`${fleet.url}/buy.js`, sale, buyerToken],
  );
}

browserTest("buys with a skewed device clock", async (page) => {
  await createSale("embedded");
  const { outcome, clockErrorMs } = await buyWithModule(page, "embedded", signToken("u-1"));
  assert.equal(outcome, "unpaid");
  assert.ok(clockErrorMs < 3_600_000);
  assert.deepEqual(
    (await getAuditedOrders("embedded")).map(({ buyer }) => buyer),
    ["u-1"],
  );
});

browserTest("rejections are readable cross-origin", async (page) => {
  await createSale("rejections");
  await createOrder("rejections", "rival", "red-42");
  const getOutcome = async (sale = "rejections", buyer = signToken("u-1")) =>
    (await buyWithModule(page, sale, buyer)).outcome;
  assert.equal(await getOutcome(), "sold_out");
  assert.equal(await getOutcome("no-such-sale"), "sale_not_found");
  assert.equal(await getOutcome("rejections", "not.a.token"), "unauthenticated");
  await callAdmin("PUT", "/blocklist/buyers/bot", {});
  await waitUntil(async () => (await getOutcome("rejections", signToken("bot"))) === "blocked");
});

browserTest("CORS allows the pass and Retry-After headers", async (page) => {
  await createSale("headers", { access: "room", starts_at: getTimeFromNow(3000) });
  await page.goto(fleet.shopUrl);
  const post = (/** @type {string} */ route, /** @type {string} */ body) =>
    page.evaluate(
      async ([url, token, body]) => {
        const headers = { Authorization: `Bearer ${token}`, "Idempotency-Key": "key", "Purchase-Pass": "pass" };
        const response = await fetch(url, { method: "POST", headers, body });
        return { waitS: Number(response.headers.get("Retry-After")), ...(await response.json()) };
      },
      [`${fleet.url}/v1/sales/headers/${route}`, signToken("u-1"), body],
    );
  const position = await retryOn503(() => post("room", JSON.stringify({ item: "red-42" })));
  assert.ok(position.state === "waiting" && position.waitS > 0);
  assert.equal((await post("orders", "{")).status, 400);
});

browserTest("CORS blocks an unlisted origin", async (page) => {
  await createSale("private");
  /** @param {string} origin */
  async function fetchFromOrigin(origin) {
    await page.goto(origin);
    const init = { headers: { Authorization: `Bearer ${signToken("u-1")}` } };
    const fetchStatus = (/** @type {[string, RequestInit]} */ [url, init]) =>
      fetch(url, init).then(
        ({ status }) => status,
        () => "blocked",
      );
    return page.evaluate(
      fetchStatus,
      /** @type {[string, RequestInit]} */ ([`${fleet.url}/v1/sales/private/orders`, init]),
    );
  }
  assert.equal(await fetchFromOrigin(fleet.shopUrl), 200);
  assert.equal(await fetchFromOrigin(fleet.shopUrl.replace("127.0.0.1", "localhost")), "blocked");
});
