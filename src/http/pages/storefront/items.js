// The item radio group, re-rendered only when the sale changes.

/** @import { PublicSale } from "../shared/types.js" */

import { createSpan, getById, h, setChildren } from "../shared/dom.js";
import { formatMoney, getTone } from "../shared/format.js";
import { loadValue, saveValue } from "./session.js";

const AVAILABILITY_LABELS = { available: "Available", held: "All held", sold_out: "Sold out" };

/** @type {PublicSale | null} */
let renderedSale = null;

/** Persists when the item sells out, and across reloads and redirects. */
let selectedId = loadValue("item");

/**
 * Returns the selected item.
 * @param {PublicSale} sale
 * @param {string | undefined} lockedId The item of the queue position or order; overrides the selection.
 */
export function renderItems(sale, lockedId) {
  const list = getById("items");
  const item =
    sale.items.find(({ id }) => id === (lockedId ?? selectedId)) ??
    sale.items.find(({ availability }) => availability === "available") ??
    sale.items.find(({ availability }) => availability === "held") ??
    sale.items[0];
  if (selectedId !== item.id) selectItem(item.id);
  const hadFocus = list.contains(document.activeElement);
  if (renderedSale !== sale) setChildren(list, ...sale.items.map((entry, index) => createCard(sale, entry, index)));
  for (const radio of list.querySelectorAll("input")) {
    radio.checked = radio.value === selectedId;
    if (radio.checked && hadFocus && renderedSale !== sale) radio.focus({ preventScroll: true });
  }
  renderedSale = sale;
  return item;
}

/** @param {string} item */
function selectItem(item) {
  selectedId = item;
  saveValue("item", item);
}

/**
 * @param {PublicSale} sale
 * @param {PublicSale["items"][number]} item
 * @param {number} index
 */
function createCard(sale, item, index) {
  const { availability } = item;
  const isOnSale = sale.state === "open" || sale.state === "paused";
  return h(
    "label",
    { class: "item card", "data-availability": availability },
    item.image_url
      ? h("img", { class: "thumbnail", src: item.image_url, alt: "", loading: "lazy" })
      : createPlaceholder(item.name, index),
    createSpan(
      "item-body",
      h("strong", {}, item.name),
      item.description && createSpan("quiet", item.description),
      createSpan(
        "row",
        createSpan("price", formatMoney(item.price, sale.currency)),
        isOnSale &&
          h("span", { class: "badge", "data-tone": getTone(availability) }, AVAILABILITY_LABELS[availability]),
      ),
    ),
    h("input", { type: "radio", name: "item", value: item.id, input: () => selectItem(item.id) }),
  );
}

/**
 * Image placeholder: initials on a hue distinct from adjacent items.
 * @param {string} name
 * @param {number} index
 */
function createPlaceholder(name, index) {
  const words = name.match(/\p{N}{1,3}|\p{L}+/gu) ?? [];
  const initials = words
    .filter((_, index) => index === 0 || index === words.length - 1)
    .map((word) => (/\p{N}/u.test(word) ? word : [...word][0].toUpperCase()));
  const element = h("span", { class: "thumbnail placeholder", "aria-hidden": "true" }, initials.join(""));
  element.style.setProperty("--hue", String((205 + index * 137) % 360));
  return element;
}
