// The overview's waiting room, audit and webhook cards.

/** @import { AdminSale, Audit, Page, Receiver, Room } from "../shared/types.js" */

import { confirmAction } from "../shared/dialog.js";
import { createDiv, createSpan, h, setChildren, setText } from "../shared/dom.js";
import { formatCount, formatDate, formatDuration, humanize } from "../shared/format.js";
import { getJson, loadEditableSale, path, poll, request } from "./api.js";
import { createAlert, createButton, createCard, createInputField, createTable, showToast } from "./components.js";

/**
 * @param {AdminSale} sale
 * @param {AbortSignal} signal
 */
export function renderRoom(sale, signal) {
  const errorAlert = createAlert();
  const rateLabel = createSpan("quiet");
  const columns = ["Line", "#Waiting", "#Called", "#Holding a pass", "#Ordered", "#Lapsed"];
  const queues = createTable("Lines", columns, "Nobody has joined yet.");
  const names = new Map(sale.items.map(({ id, name }) => [id, name]));
  let admitRate = sale.room?.admit_per_s;

  async function load() {
    /** @type {Room} */
    const report = await getJson(path`/sales/${sale.id}/room`);
    admitRate = report.admit_per_s;
    setText(rateLabel, `Admitting up to ${admitRate} a second`);
    queues.setRows(
      report.lines.map(({ item, waiting, called, passes, used, lapsed }) => [
        names.get(item) ?? item,
        ...[waiting, called, passes, used, lapsed].map(formatCount),
      ]),
    );
  }

  function editAdmitRate() {
    const fields = [
      createInputField("Buyers a second", { name: "rate", type: "number", min: 0, value: admitRate, required: true }),
    ];
    const text = "Keep it below what the shop’s checkout and payment provider can take.";
    confirmAction({ title: "Change the room’s pace?", text, confirmLabel: "Set pace", fields }, async (values) => {
      const { sale: latest, save } = await loadEditableSale(sale.id);
      await save({ ...latest, room: { ...latest.room, admit_per_s: Number(values.rate) } });
      showToast(`The room now admits up to ${values.rate} a second.`);
    });
  }

  poll(signal, 2000, load, errorAlert.setError);
  const actions = [rateLabel, createButton("Change pace", editAdmitRate, "small")];
  return createCard("Waiting room", actions, errorAlert.element, queues.element);
}

/**
 * The audit scans all orders, so it runs only on demand.
 * @param {AdminSale} sale
 */
export function renderAudit(sale) {
  const result = h(
    "div",
    { class: "stack", role: "status" },
    h("p", { class: "empty quiet" }, "Recounts every order and compares MySQL with Redis. It is safe during a sale."),
  );
  const runButton = createButton("Run audit", runAudit, "small");

  async function runAudit() {
    if (runButton.ariaDisabled) return;
    runButton.ariaDisabled = "true";
    setChildren(result, h("p", { class: "empty quiet" }, "Counting…"));
    try {
      /** @type {Audit} */
      const { ok, checks } = await (await request("GET", path`/sales/${sale.id}/audit`, { noTimeout: true })).json();
      const summary = `${ok ? "Every check holds" : "The audit found a fault"}, at ${new Date().toLocaleTimeString()}.`;
      setChildren(
        result,
        h("p", { class: "notice", "data-tone": ok ? "good" : "bad" }, summary),
        h("ul", { class: "checks" }, checks.map(renderCheck)),
      );
    } catch (error) {
      setChildren(result, createAlert(error).element);
    }
    runButton.ariaDisabled = null;
  }

  return createCard("Audit", [runButton], result);
}

/** @param {Audit["checks"][number]} check */
function renderCheck({ name, ok, detail }) {
  return h(
    "li",
    {},
    h("span", { class: "badge", "data-tone": ok ? "good" : "bad" }, ok ? "Holds" : "Fails"),
    createDiv("cell-title", h("strong", {}, humanize(name)), createSpan("quiet", detail)),
  );
}

/**
 * @param {AdminSale} sale
 * @param {AbortSignal} signal
 */
export function renderWebhooks(sale, signal) {
  const route = path`/sales/${sale.id}/webhooks`;
  const errorAlert = createAlert();
  const columns = ["Receiver", "#Lag", "#Pending", "#Retrying", "#Given up", "!Actions"];
  const emptyText = sale.rehearsal
    ? "A rehearsal sends no webhooks."
    : "No receiver is set up. Add [[webhooks]] to the settings file.";
  const receivers = createTable("Receivers", columns, emptyText);

  async function load() {
    /** @type {Page<Receiver>} */
    const { data } = await getJson(route);
    receivers.setRows(
      data.map(({ receiver, last_error, lag_ms, pending, retrying, abandoned, disabled, retry_at }) => [
        createDiv(
          "cell-title",
          h("strong", {}, receiver),
          disabled && h("span", { class: "badge", "data-tone": "bad" }, "Disabled"),
          disabled && createSpan("quiet", "It responded 410. Replay resumes delivery."),
          retry_at && createSpan("quiet", `Paused by Retry-After until ${formatDate(retry_at)}`),
          last_error && createSpan("quiet", last_error),
        ),
        formatDuration(lag_ms),
        ...[pending, retrying, abandoned].map(formatCount),
        createButton("Replay", () => confirmReplay(receiver), "small", `Replay to ${receiver}`),
      ]),
    );
  }

  /** @param {string} receiver */
  function confirmReplay(receiver) {
    const fields = [
      createInputField(
        "After sequence number",
        { name: "after", type: "number", min: 0, required: true },
        "0 sends every event.",
      ),
    ];
    const text = "The receiver gets these events again, with the same ids.";
    const options = { title: `Replay to ${receiver}?`, text, confirmLabel: "Replay events", fields };
    confirmAction(options, async ({ after }) => {
      await request("POST", `${route}/replay`, { json: { receiver, after: Number(after) } });
      showToast("The events are being sent again.");
    });
  }

  poll(signal, 5000, load, errorAlert.setError);
  return createCard("Webhooks", [], errorAlert.element, receivers.element);
}
