// Formats and parses prices, counts and times.

// ISO 4217 exponents other than 2. Intl's defaults differ, and would show IDR or IQD 100 or 1,000 times too high.
const DECIMALS = new Map(
  Object.entries({
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
  }).flatMap(([decimals, codes]) => codes.split(" ").map((code) => [code, Number(decimals)])),
);

/** @param {string} currency */
const getDecimals = (currency) => DECIMALS.get(currency.toUpperCase()) ?? 2;

/**
 * Exact conversion: 12900 EUR is "129.00".
 * @param {number} minorUnits
 * @param {string} currency
 */
export function toDecimal(minorUnits, currency) {
  const decimals = getDecimals(currency);
  const digits = String(minorUnits).padStart(decimals + 1, "0");
  return decimals ? `${digits.slice(0, -decimals)}.${digits.slice(-decimals)}` : digits;
}

/**
 * Returns minor units, or null if invalid. A comma is a decimal separator unless exactly three digits follow, where it
 * could be a thousands separator.
 * @param {string} text
 * @param {string} currency
 */
export function parsePrice(text, currency) {
  const decimals = getDecimals(currency);
  const [, whole, fraction = ""] = /^(\d+)(?:(?:\.|,(?!\d{3}$))(\d+))?$/.exec(text.trim()) ?? [];
  if (!whole || fraction.length > decimals) return null;
  const minorUnits = Number(whole + fraction.padEnd(decimals, "0"));
  return Number.isSafeInteger(minorUnits) ? minorUnits : null;
}

/**
 * @param {number} minorUnits
 * @param {string} currency
 */
export function formatMoney(minorUnits, currency) {
  const format = new Intl.NumberFormat(undefined, {
    style: "currency",
    currency,
    minimumFractionDigits: getDecimals(currency),
  });
  return format.format(/** @type {`${number}`} */ (toDecimal(minorUnits, currency)));
}

export const formatCount = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 }).format;

/**
 * @param {number} count
 * @param {string} singular
 */
export function pluralize(count, singular, plural = `${singular}s`) {
  return `${formatCount(count)} ${count === 1 ? singular : plural}`;
}

/**
 * @param {string} timestamp
 * @param {"short" | "medium"} timeStyle
 */
export function formatDate(timestamp, timeStyle = "short") {
  return new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle });
}

/**
 * Returns "04:09", "3:04:09" or "2d 3:04:09".
 * @param {number} ms
 */
export function formatCountdown(ms) {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  const [days, hours] = [Math.floor(seconds / 86400), Math.floor(seconds / 3600) % 24];
  const mmss = [Math.floor(seconds / 60) % 60, seconds % 60].map((part) => String(part).padStart(2, "0")).join(":");
  return days ? `${days}d ${hours}:${mmss}` : hours ? `${hours}:${mmss}` : mmss;
}

/**
 * Rounds to a single unit.
 * @param {number} ms
 */
export function formatDuration(ms) {
  if (ms < 1000) return `${formatCount(ms)} ms`;
  if (ms < 120_000) return pluralize(Math.round(ms / 1000), "second");
  if (ms < 7_200_000) return pluralize(Math.round(ms / 60_000), "minute");
  return pluralize(Math.round(ms / 3_600_000), "hour");
}

/**
 * Converts "refund_due" to "Refund due".
 * @param {string} name
 */
export function humanize(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replace(/[._]/g, " ");
}

/** @type {Record<string, string>} */
const TONES = {
  open: "good",
  available: "good",
  paid: "good",
  applied: "good",
  scheduled: "info",
  queued: "info",
  paused: "warn",
  rehearsal: "warn",
  held: "warn",
  unpaid: "warn",
  failed: "bad",
  refund_due: "bad",
};

/**
 * Badge color for a sale state, availability, order status or payment outcome.
 * @param {string} name
 */
export const getTone = (name) => TONES[name] ?? "none";
