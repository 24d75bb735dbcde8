// UI components of the console.

/** @import { Child } from "../shared/dom.js" */
/** @import { Page } from "../shared/types.js" */

import { createDiv, getById, getErrorMessage, h, setChildren, setText } from "../shared/dom.js";
import { getTone, humanize } from "../shared/format.js";
import { getJson } from "./api.js";

/** @param {string} name A state, a status or an outcome. */
export const createBadge = (name) => h("span", { class: "badge", "data-tone": getTone(name) }, humanize(name));

/**
 * @param {string} label
 * @param {() => unknown} click
 * @param {string} [className]
 * @param {string} [ariaLabel] Distinguishes a button that repeats in every row.
 */
export function createButton(label, click, className = "", ariaLabel = undefined) {
  return h("button", { type: "button", class: `button ${className}`, "aria-label": ariaLabel, click }, label);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function createField(label, control, hint) {
  return h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));
}

/** @type {(label: string, attributes: Parameters<typeof h>[1], hint?: string) => HTMLLabelElement} */
export const createInputField = (label, attributes, hint) => createField(label, h("input", attributes), hint);

/**
 * @param {string} name
 * @param {Record<string, string>} options Labels by value.
 * @param {string | null} [selected]
 */
export function createSelect(name, options, selected) {
  const createOption = (/** @type {string[]} */ [value, label]) =>
    h("option", { value, selected: value === selected }, label);
  return h("select", { name }, Object.entries(options).map(createOption));
}

/**
 * Local time input. The hint names the time zone, which may differ from the sale's.
 * @param {string} label
 * @param {string} name
 * @param {string | number} time
 */
export function createTimeField(label, name, time) {
  const input = h("input", { type: "datetime-local", step: 1, name, value: toLocalTime(time), required: true });
  return createField(label, input, `In ${Intl.DateTimeFormat().resolvedOptions().timeZone} time`);
}

/** @param {string | number} time */
function toLocalTime(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/**
 * Converts a time input's `value` to RFC 3339. If unedited, returns `original`, which is exact even across DST.
 * @param {string} value
 * @param {string} [original]
 */
export function toTimestamp(value, original) {
  const instant = new Date(value).toISOString();
  return original && toLocalTime(original) === toLocalTime(instant) ? original : instant;
}

/**
 * @param {string} title
 * @param {Child[]} actions
 * @param {(Child | Child[])[]} body
 */
export function createCard(title, actions, ...body) {
  const heading = createDiv("heading", h("h2", {}, title), createDiv("row", actions));
  return h("section", { class: "card stack" }, heading, ...body);
}

/** @param {[name: string, value: Child][]} pairs Empty values are omitted. */
export function createDetails(pairs) {
  const rows = pairs.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  return h("dl", { class: "details" }, rows);
}

/** @param {unknown} [error] */
export function createAlert(error) {
  const element = h("p", { class: "notice", "data-tone": "bad", role: "alert" });
  const setError = (/** @type {unknown} */ cause) => setText(element, cause ? getErrorMessage(cause) : "");
  setError(error);
  return { element, setError };
}

let toastTimer = 0;

/** @param {string} text */
export function showToast(text) {
  setText(getById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => setText(getById("toast"), ""), 5000);
}

let refreshHandler = async () => {};

/** @param {() => Promise<void>} handler */
export function setRefreshHandler(handler) {
  refreshHandler = handler;
}

/** Refetches and renders the view. Actions await it, so that their dialog closes afterwards. */
export const refreshView = () => refreshHandler();

/**
 * `setRows` replaces only cells whose text changed, which preserves focus.
 * @param {string} name
 * @param {string[]} columns Prefix "#" marks a numeric column, "!" a button column.
 * @param {string} [emptyText]
 */
export function createTable(name, columns, emptyText = "") {
  const getCellClass = (/** @type {string} */ column) => (/^[#!]/.test(column) ? "number" : null);
  const createHeader = (/** @type {string} */ column) =>
    h(
      "th",
      { scope: "col", class: getCellClass(column) },
      h("span", { class: column[0] === "!" && "sr-only" }, column.replace(/^[#!]/, "")),
    );
  const createCell = (/** @type {string} */ column) =>
    h("td", { class: getCellClass(column), "data-label": column[0] !== "!" && column.replace("#", "") });
  const body = h("tbody");
  const wrapper = h(
    "div",
    { class: "scroll", role: "group", "aria-label": name, tabindex: 0, hidden: true },
    h("table", {}, h("thead", {}, h("tr", {}, columns.map(createHeader))), body),
  );
  const empty = h("p", { class: "empty quiet" }, "Loading…");

  /** @param {Child[][]} rows */
  function setRows(rows) {
    while (body.rows.length > rows.length) body.deleteRow(-1);
    rows.forEach((cells, index) => {
      const row = body.rows[index] ?? body.appendChild(h("tr", {}, columns.map(createCell)));
      const keyChanged = row.cells[0].textContent !== getText(cells[0]);
      for (const [column, cell] of cells.entries())
        if (keyChanged || row.cells[column].textContent !== getText(cell)) setChildren(row.cells[column], cell);
    });
    setText(empty, emptyText);
    empty.hidden = rows.length > 0;
    wrapper.hidden = rows.length === 0;
  }

  return { element: h("div", {}, wrapper, empty), setRows };
}

/** @param {Child} cell */
const getText = (cell) => (cell instanceof Node ? cell.textContent : cell || "");

/**
 * Fills `table` from a cursor-paginated endpoint.
 * @template Entry
 * @param {string} route
 * @param {Record<string, string>} query
 * @param {ReturnType<typeof createTable>} table
 * @param {(entry: Entry) => Child[]} renderRow
 */
export async function paginate(route, query, table, renderRow) {
  /** @type {Child[][]} */
  const rows = [];
  /** @type {string | null} */
  let nextCursor = null;
  const errorAlert = createAlert();
  const moreButton = createButton("Show more", () =>
    loadPage().then(() => errorAlert.setError(null), errorAlert.setError),
  );

  async function loadPage() {
    const cursor = nextCursor;
    const params = new URLSearchParams({ ...query, limit: "50", ...(cursor && { after: cursor }) });
    /** @type {Page<Entry>} */
    const page = await getJson(`${route}?${params}`);
    if (cursor !== nextCursor) return;
    nextCursor = page.next;
    rows.push(...page.data.map(renderRow));
    table.setRows(rows);
    moreButton.hidden = nextCursor === null;
  }

  await loadPage();
  return [table.element, errorAlert.element, moreButton];
}
