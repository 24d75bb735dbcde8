// Live sale dashboard. Polls only endpoints whose cost is independent of the order count.

/** @import { AdminSale, Stock, StockCounts } from "../shared/types.js" */

import { confirmAction } from "../shared/dialog.js";
import { createDiv, createSpan, h, setText } from "../shared/dom.js";
import { formatCount, formatDuration, formatMoney, pluralize } from "../shared/format.js";
import { getJson, path, poll, request } from "./api.js";
import { createChart, trackRates } from "./chart.js";
import { createAlert, createButton, createCard, createInputField, createTable, showToast } from "./components.js";
import { renderAudit, renderRoom, renderWebhooks } from "./health.js";

const STOCK_COUNTS = /** @type {const} */ (["total", "available", "queued", "unpaid", "paid"]);

/** @type {[label: string, color: string, outcomes: string[]][]} The last group is the default. */
const OUTCOMES = [
  ["Ordered", "green", ["created", "queued"]],
  ["Replayed", "blue", ["replayed"]],
  ["Sold out", "gray", ["sold_out", "not_enough_stock"]],
  ["Limited", "violet", ["rate_limited", "blocked"]],
  ["Unavailable", "red", ["unavailable"]],
  ["Other refusals", "amber", []],
];

/**
 * @param {AdminSale} sale
 * @param {AbortSignal} signal
 */
export function renderOverview(sale, signal) {
  const errorAlert = createAlert();
  const tiles = {
    available: createTile("Available"),
    unpaid: createTile("Unpaid"),
    paid: createTile("Paid"),
    backlog: createTile("Backlog"),
  };
  const stockChart = createChart(
    "Stock, in units",
    [
      ["Paid", "green"],
      ["Unpaid", "amber"],
      ["Queued", "blue"],
      ["Available", "gray"],
    ],
    "stacked",
  );
  const orderChart = createChart(
    "Units a second",
    [
      ["Ordered", "accent"],
      ["Paid", "green"],
    ],
    "lines",
  );
  const outcomeChart = createChart("Answers a second, all sales", OUTCOMES, "stacked");
  const [addOrders, addOutcomes] = [trackRates(orderChart.addSample), trackRates(outcomeChart.addSample)];
  const columns = ["Item", "#Price", "Stock", "#Total", "#Available", "#Queued", "#Unpaid", "#Paid", "!Actions"];
  const items = createTable("Items", columns);
  const nodeLabel = createSpan("quiet");
  const outcomesAlert = createAlert();
  outcomeChart.element.append(outcomesAlert.element);
  const definitions = new Map(sale.items.map((item) => [item.id, item]));

  async function loadStock() {
    /** @type {Stock} */
    const stock = await getJson(path`/sales/${sale.id}/stock`);
    const sum = (/** @type {keyof StockCounts} */ name) => stock.items.reduce((units, item) => units + item[name], 0);
    const [total, available, queued, unpaid, paid] = STOCK_COUNTS.map(sum);
    const backlogSize = stock.backlog?.orders ?? 0;
    tiles.available.update(available, `of ${pluralize(total, "unit")}`);
    tiles.unpaid.update(unpaid, "held until paid or expired");
    tiles.paid.update(paid, `${total ? Math.floor((100 * paid) / total) : 0}% of the stock`);
    if (!stock.backlog)
      tiles.backlog.update(null, sale.settled ? "the sale is settled" : "Redis cannot say at the moment");
    else if (!backlogSize) tiles.backlog.update(0, "no order waits for MySQL");
    else tiles.backlog.update(backlogSize, `oldest waits ${formatDuration(stock.backlog.age_ms)}`);
    stockChart.addSample([paid, unpaid, queued, available]);
    addOrders([queued + unpaid + paid, paid]);
    setText(nodeLabel, stock.node ? `On Redis node ${stock.node}` : "");
    items.setRows(stock.items.map(renderRow));
  }

  /** @param {Stock["items"][number]} units */
  function renderRow(units) {
    const { name = units.id, price } = definitions.get(units.id) ?? {};
    return [
      createDiv("cell-title", h("strong", {}, name), h("code", { class: "quiet" }, units.id)),
      price !== undefined && formatMoney(price, sale.currency),
      createMeter(units),
      ...STOCK_COUNTS.map((key) => formatCount(units[key])),
      createButton("Restock", () => confirmRestock(sale, units.id, name), "small", `Restock ${name}`),
    ];
  }

  async function loadOutcomes() {
    /** @type {{ outcomes: Record<string, number> }} */
    const { outcomes } = await getJson("/outcomes");
    const totals = OUTCOMES.map(() => 0);
    for (const [outcome, count] of Object.entries(outcomes)) {
      const group = OUTCOMES.findIndex(([, , members]) => members.includes(outcome));
      totals[group < 0 ? totals.length - 1 : group] += count;
    }
    addOutcomes(totals);
  }

  poll(signal, 1000, loadStock, (error) =>
    errorAlert.setError(error instanceof Error && `These figures are not being updated. ${error.message}`),
  );
  poll(signal, 1000, loadOutcomes, outcomesAlert.setError);
  return [
    errorAlert.element,
    createDiv("tiles", ...Object.values(tiles).map(({ element }) => element)),
    createDiv("charts", stockChart.element, orderChart.element, outcomeChart.element),
    createCard("Items", [nodeLabel], items.element),
    sale.access === "room" && renderRoom(sale, signal),
    createDiv("two-columns", renderAudit(sale), renderWebhooks(sale, signal)),
  ];
}

/** @param {string} label */
function createTile(label) {
  const [valueLabel, caption] = [h("strong", {}, "–"), createSpan("quiet", "\u00a0")];
  const attributes = { class: "card tile", role: "group", "aria-label": label };
  return {
    element: h("div", attributes, h("span", {}, label), valueLabel, caption),
    update(/** @type {number | null} */ value, /** @type {string} */ text) {
      setText(valueLabel, value === null ? "–" : formatCount(value));
      setText(caption, text);
    },
  };
}

/** @param {StockCounts} units */
function createMeter({ total, queued, unpaid, paid }) {
  const segments = Object.entries({ green: paid, amber: unpaid, blue: queued }).map(([color, units]) => {
    const segment = h("span", { "data-color": color });
    segment.style.width = `${total ? (100 * units) / total : 0}%`;
    return segment;
  });
  return createDiv("meter", segments, createSpan("sr-only", `${paid} paid and ${unpaid + queued} held of ${total}`));
}

/**
 * @param {AdminSale} sale
 * @param {string} item
 * @param {string} name
 */
function confirmRestock(sale, item, name) {
  // One idempotency key per dialog, so that resubmitting cannot add stock twice.
  const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const fields = [
    createInputField(
      "Units to add",
      { name: "delta", type: "number", required: true },
      "A negative number takes units off sale.",
    ),
    createInputField("Reason", { name: "reason", required: true, maxlength: 200 }),
  ];
  const options = {
    title: `Restock ${name}?`,
    text: "Added units go on sale at once.",
    confirmLabel: "Change stock",
    fields,
  };
  confirmAction(options, async ({ delta, reason }) => {
    const units = Number(delta);
    const json = { delta: units, reason };
    await request("POST", path`/sales/${sale.id}/items/${item}/adjustments`, { json, headers });
    showToast(`${name}: ${pluralize(Math.abs(units), "unit")} ${units < 0 ? "taken off" : "added"}.`);
  });
}
