// The sale form. Converts prices and local times, preserves unknown fields, and leaves validation to the server.

/** @import { SaleBody } from "../shared/types.js" */

import { confirmAction } from "../shared/dialog.js";
import { createDiv, h, readForm } from "../shared/dom.js";
import { parsePrice, toDecimal } from "../shared/format.js";
import { loadEditableSale, path, request } from "./api.js";
import {
  createAlert,
  createButton,
  createCard,
  createField,
  createInputField,
  createSelect,
  createTimeField,
  showToast,
  toTimestamp,
} from "./components.js";
import { ACCESS_LABELS } from "./sales.js";

const ID_INPUT = {
  pattern: "(?!\\.\\.?$)[A-Za-z0-9._\\-]{1,64}",
  title: "1 to 64 letters, digits, dots, hyphens or underscores, but not “.” or “..”",
  required: true,
};
const INTEGER_INPUT = { type: "number", min: 1, required: true };

/** @type {(label: string, name: string, value: number, hint?: string) => HTMLLabelElement} */
const createIntegerField = (label, name, value, hint) =>
  createInputField(label, { name, ...INTEGER_INPUT, value }, hint);

export function renderNewSale() {
  const hourMs = 3_600_000;
  const start = Math.ceil(Date.now() / hourMs + 0.25) * hourMs;
  const [starts_at, ends_at] = [start, start + 24 * hourMs].map((time) => new Date(time).toISOString());
  const defaults = { name: "", currency: "EUR", payment_window_s: 900, limit_per_buyer: 1, items: [] };

  /**
   * @param {SaleBody} json
   * @param {string} id
   */
  async function createSale(json, id) {
    await request("PUT", path`/sales/${id}`, { json, headers: { "If-None-Match": "*" } }).catch((error) => {
      throw error.status === 412 ? new Error(`There is already a sale “${id}”. Choose another id.`) : error;
    });
    showToast("The sale is created.");
    location.hash = path`/sales/${id}`;
  }

  const submitButton = h("button", { class: "button primary" }, "Create sale");
  return [h("h1", {}, "New sale"), createForm({ ...defaults, starts_at, ends_at }, "", createSale, [submitButton])];
}

/** @param {string} id */
export async function renderSettings(id) {
  const { sale, save } = await loadEditableSale(id);

  /** @param {SaleBody} json */
  function confirmSave(json) {
    const text = "Buyers see the changes at once. Orders that exist keep their names and prices.";
    confirmAction({ title: `Save ${json.name}?`, text, confirmLabel: "Save sale" }, async () => {
      await save(json);
      showToast("The sale is saved.");
      location.hash = path`/sales/${id}`;
    });
  }

  function confirmDelete() {
    const text = "This cannot be undone. Only a rehearsal, or a sale that has no orders, can be deleted.";
    confirmAction({ title: `Delete ${sale.name}?`, text, confirmLabel: "Delete sale" }, async () => {
      await request("DELETE", path`/sales/${id}`, { noTimeout: true });
      showToast("The sale is deleted.");
      location.hash = "/";
    });
  }

  return [
    createForm(sale, id, confirmSave, [
      h("button", { class: "button primary" }, "Save changes"),
      createButton("Delete", confirmDelete, "danger"),
    ]),
  ];
}

/**
 * @param {SaleBody} sale
 * @param {string} id Empty for a new sale.
 * @param {(sale: SaleBody, id: string) => unknown} save
 * @param {Node[]} buttons
 */
function createForm(sale, id, save, buttons) {
  const errorAlert = createAlert();
  const rows = new Set((id ? sale.items : [undefined]).map((item) => createItemRow(item, sale.currency)));
  const list = createDiv("stack", ...[...rows].map(({ element }) => element));
  const access = createSelect("access", ACCESS_LABELS, sale.access);
  const roomFields = [
    createInputField("Admit per second", {
      name: "admit_per_s",
      ...INTEGER_INPUT,
      min: 0,
      value: sale.room?.admit_per_s ?? 20,
    }),
    createIntegerField(
      "Seconds to claim a turn",
      "claim_s",
      sale.room?.claim_s ?? 30,
      "Then a buyer who has left is passed over",
    ),
    createIntegerField("Seconds to order", "pass_ttl_s", sale.room?.pass_ttl_s ?? 120, "Once the turn is claimed"),
  ];
  const createCheckbox = (
    /** @type {"require_address" | "show_stock" | "rehearsal"} */ name,
    /** @type {string} */ label,
    disabled = false,
  ) => h("label", { class: "check" }, h("input", { type: "checkbox", name, checked: sale[name], disabled }), label);

  const form = h(
    "form",
    { class: "stack", submit: handleSubmit, change: toggleRoomFields },
    createCard(
      "Sale",
      [],
      createDiv(
        "fields",
        createInputField("Name", { name: "name", value: sale.name, required: true }),
        createInputField(
          "Id",
          { name: "id", value: id, readonly: Boolean(id), ...ID_INPUT },
          "Part of the storefront’s address",
        ),
        createInputField(
          "Currency",
          { name: "currency", value: sale.currency, pattern: "[A-Za-z]{3}", required: true },
          "An ISO 4217 code, such as EUR",
        ),
        createTimeField("Starts", "starts_at", sale.starts_at),
        createTimeField("Ends", "ends_at", sale.ends_at),
      ),
    ),
    createCard("Items", [createButton("Add item", addItem, "small")], list),
    createCard(
      "Buying",
      [],
      createDiv(
        "fields",
        createIntegerField("Units per buyer", "limit_per_buyer", sale.limit_per_buyer),
        createIntegerField(
          "Seconds to pay",
          "payment_window_s",
          sale.payment_window_s,
          "Then the units go back on sale",
        ),
        createField("Access", access),
        roomFields,
      ),
      createDiv(
        "fields",
        createInputField(
          "Login URL",
          { name: "login_url", type: "url", value: sale.login_url },
          "Where the storefront sends buyers to sign in",
        ),
        createInputField(
          "Checkout URL",
          { name: "checkout_url", type: "url", value: sale.checkout_url },
          "Where it sends them to pay",
        ),
      ),
      createCheckbox("require_address", "Orders need a delivery address"),
      createCheckbox("show_stock", "Publish each item’s opening stock in the public API"),
      createCheckbox("rehearsal", "A rehearsal: it sends no webhooks, and this cannot be changed later", Boolean(id)),
    ),
    errorAlert.element,
    createDiv("heading", buttons),
  );

  function toggleRoomFields() {
    for (const label of roomFields) {
      label.hidden = access.value !== "room";
      label.control?.toggleAttribute("disabled", access.value !== "room");
    }
  }

  function addItem() {
    const row = createItemRow(undefined, sale.currency);
    rows.add(row);
    list.append(row.element);
    row.element.querySelector("input")?.focus();
  }

  /** @param {Event} event */
  async function handleSubmit(event) {
    event.preventDefault();
    const values = readForm(form);
    const currency = values.currency.toUpperCase();
    const room = {
      admit_per_s: Number(values.admit_per_s),
      claim_s: Number(values.claim_s),
      pass_ttl_s: Number(values.pass_ttl_s),
    };
    try {
      const body = {
        ...sale,
        name: values.name,
        currency,
        starts_at: toTimestamp(values.starts_at, sale.starts_at),
        ends_at: toTimestamp(values.ends_at, sale.ends_at),
        payment_window_s: Number(values.payment_window_s),
        limit_per_buyer: Number(values.limit_per_buyer),
        access: values.access,
        room: values.access === "room" ? room : sale.room,
        require_address: "require_address" in values,
        show_stock: "show_stock" in values,
        rehearsal: id ? sale.rehearsal : "rehearsal" in values,
        login_url: values.login_url || undefined,
        checkout_url: values.checkout_url || undefined,
        items: [...rows].filter(({ element }) => element.isConnected).map((row) => row.readItem(currency)),
      };
      errorAlert.setError(null);
      await save(body, values.id);
    } catch (error) {
      errorAlert.setError(error);
      errorAlert.element.scrollIntoView({ block: "nearest" });
    }
  }

  toggleRoomFields();
  return form;
}

/**
 * @param {SaleBody["items"][number] | undefined} item
 * @param {string} currency
 */
function createItemRow(item, currency) {
  const inputs = {
    name: h("input", { value: item?.name, required: true }),
    id: h("input", { value: item?.id, readonly: Boolean(item), ...ID_INPUT }),
    price: h("input", { value: item && toDecimal(item.price, currency), inputmode: "decimal", required: true }),
    stock: h("input", { value: item?.stock, ...INTEGER_INPUT, min: 0 }),
    limit: h("input", { value: item?.limit_per_buyer, ...INTEGER_INPUT, required: false, placeholder: "The sale’s" }),
    description: h("input", { value: item?.description }),
    image: h("input", { value: item?.image_url, type: "url" }),
  };
  /** @type {HTMLFieldSetElement} */
  const element = h(
    "fieldset",
    { class: "item", "aria-label": item?.name ?? "New item" },
    createField("Item name", inputs.name),
    createField("Item id", inputs.id),
    createField("Price", inputs.price),
    createField("Opening stock", inputs.stock),
    createField("Limit per buyer", inputs.limit),
    createField("Description", inputs.description),
    createField("Image URL", inputs.image),
    createButton("Remove", () => element.remove(), "danger"),
  );

  /** @param {string} formCurrency */
  function readItem(formCurrency) {
    const price = parsePrice(inputs.price.value, formCurrency);
    if (price === null) {
      const example = toDecimal(12900, formCurrency);
      throw new Error(
        `${inputs.name.value}: “${inputs.price.value}” is not a price in ${formCurrency}. Write it like ${example}.`,
      );
    }
    return {
      ...item,
      id: inputs.id.value,
      name: inputs.name.value,
      price,
      stock: Number(inputs.stock.value),
      limit_per_buyer: Number(inputs.limit.value) || undefined,
      // An input strips line breaks, so keep the original if it is unedited.
      description:
        (inputs.description.value === item?.description?.replace(/[\r\n]/g, "")
          ? item.description
          : inputs.description.value) || undefined,
      image_url: inputs.image.value || undefined,
    };
  }

  return { element, readItem };
}
