// Unit tests of price and countdown formatting and parsing.

import assert from "node:assert/strict";
import { test } from "node:test";
import { formatCountdown, formatMoney, toDecimal, parsePrice } from "../../src/http/pages/shared/format.js";

test("formats ISO 4217 decimals", () => {
  const getDigits = (/** @type {string} */ currency) => formatMoney(123456, currency).match(/\d+/g)?.join(" ");
  assert.deepEqual(["EUR", "JPY", "KWD", "IDR", "IQD"].map(getDigits), [
    "1 234 56",
    "123 456",
    "123 456",
    "1 234 56",
    "123 456",
  ]);
  assert.deepEqual(["HUF", "MGA", "ISK"].map(getDigits), ["1 234 56", "1 234 56", "123 456"]);
  assert.deepEqual(
    ["EUR", "JPY", "KWD", "CLF"].map((currency) => toDecimal(5, currency)),
    ["0.05", "5", "0.005", "0.0005"],
  );
});

test("parses exact prices", () => {
  assert.deepEqual(
    ["19.99", "12,9", " 129 ", "0.07"].map((text) => parsePrice(text, "eur")),
    [1999, 1290, 12900, 7],
  );
  assert.equal(parsePrice("1.250", "KWD"), 1250);
});

test("rejects invalid prices", () => {
  for (const text of ["", "-1", "1.999", "1,299", "1e3", "1,299.00", "90071992547409.92"])
    assert.equal(parsePrice(text, "EUR"), null, text);
  assert.equal(parsePrice("1,250", "KWD"), null);
  assert.equal(parsePrice("12.5", "JPY"), null);
});

test("formats a countdown", () => {
  assert.deepEqual([-5, 1, 59_001, 3_600_000, 90_061_000].map(formatCountdown), [
    "00:00",
    "00:01",
    "01:00",
    "1:00:00",
    "1d 1:01:01",
  ]);
});
