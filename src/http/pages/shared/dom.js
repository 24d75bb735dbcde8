// DOM helpers. They never parse HTML, so user input cannot inject markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Creates an element. False and nullish attributes are omitted; functions become event listeners.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} attributes
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  setChildren(element, ...children);
  return element;
}

/** @type {(className: string, ...children: (Child | Child[])[]) => HTMLDivElement} */
export const createDiv = (className, ...children) => h("div", { class: className }, ...children);

/** @type {(...args: Parameters<typeof createDiv>) => HTMLSpanElement} */
export const createSpan = (className, ...children) => h("span", { class: className }, ...children);

/**
 * @param {Element} element
 * @param {(Child | Child[])[]} children
 */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child !== false && child != null));
}

/**
 * Skips unchanged text, which would re-announce a live region and clear the selection.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {string} id */
export function getById(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`The page has no #${id}.`);
  return element;
}

/**
 * @param {HTMLFormElement} form
 * @returns {Record<string, string>}
 */
export function readForm(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}
