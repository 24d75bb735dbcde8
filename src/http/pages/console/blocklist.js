// The global blocklist of IP addresses and buyers.

/** @import { BlocklistEntry } from "../shared/types.js" */

import { confirmAction } from "../shared/dialog.js";
import { createSpan, h } from "../shared/dom.js";
import { formatDate } from "../shared/format.js";
import { path, request } from "./api.js";
import {
  createButton,
  createCard,
  createInputField,
  createTable,
  paginate,
  refreshView,
  showToast,
} from "./components.js";

const KINDS = {
  addresses: {
    title: "Addresses",
    noun: "address",
    label: "Address or range",
    hint: "Such as 203.0.113.7 or 203.0.113.0/24.",
  },
  buyers: { title: "Buyers", noun: "buyer", label: "Buyer id", hint: "As in the shop’s tokens." },
};

export async function renderBlocklist() {
  return [h("h1", {}, "Blocklist"), ...(await Promise.all([renderList("addresses"), renderList("buyers")]))];
}

/**
 * @param {keyof KINDS} kind
 * @param {string} [initialValue]
 */
export function confirmBlock(kind, initialValue) {
  const { noun, label, hint } = KINDS[kind];
  const fields = [
    createInputField(label, { name: "value", value: initialValue, required: true }, hint),
    createInputField("Reason (optional)", { name: "reason", maxlength: 200 }),
  ];
  const text = "Their requests are refused in every sale. Orders that they already have stay.";
  confirmAction({ title: `Block this ${noun}?`, text, confirmLabel: "Block", fields }, async ({ value, reason }) => {
    await request("PUT", path`/blocklist/${kind}/${value}`, { json: reason ? { reason } : {} });
    showToast(`${value} is blocked.`);
    await refreshView();
  });
}

/** @param {keyof KINDS} kind */
async function renderList(kind) {
  const { title, noun, label } = KINDS[kind];

  /** @param {string} value */
  function confirmUnblock(value) {
    const text = "They can buy again at once.";
    confirmAction({ title: `Unblock ${value}?`, text, confirmLabel: "Unblock" }, async () => {
      await request("DELETE", path`/blocklist/${kind}/${value}`);
      showToast(`${value} is no longer blocked.`);
      await refreshView();
    });
  }

  const table = createTable(title, [label, "Reason", "Since", "!Actions"], `No ${noun} is blocked.`);
  const route = path`/blocklist/${kind}`;
  const rows = await paginate(route, {}, table, (/** @type {BlocklistEntry} */ { value, reason, created_at }) => [
    h("code", { class: "truncate" }, value),
    createSpan("truncate", reason ?? "–"),
    formatDate(created_at),
    createButton("Unblock", () => confirmUnblock(value), "small", `Unblock ${value}`),
  ]);
  return createCard(title, [createButton(`Block ${noun}`, () => confirmBlock(kind), "small")], rows);
}
