// Console entry point: sign-in and hash routing.

/** @import { Child } from "../shared/dom.js" */

import { getById, h, readForm, setChildren } from "../shared/dom.js";
import { ApiError, getJson, hasKey, setKey } from "./api.js";
import { renderBlocklist } from "./blocklist.js";
import { createAlert, createButton, createField, refreshView, setRefreshHandler } from "./components.js";
import { renderNewSale } from "./editor.js";
import { renderSale } from "./sale.js";
import { renderSales } from "./sales.js";

/** Aborted on navigation to stop the view's polling. */
let viewController = new AbortController();

let renderedHash = "";

async function renderRoute() {
  viewController.abort();
  viewController = new AbortController();
  const { signal } = viewController;
  const url = new URL(`/${location.hash.replace(/^#\/*/, "")}`, location.origin);
  const [, section, ...rest] = url.pathname.split("/");
  getById("sign-out").hidden = !hasKey();
  getById("to-sales").ariaCurrent = hasKey() && section !== "blocklist" ? "page" : null;
  getById("to-blocklist").ariaCurrent = hasKey() && section === "blocklist" ? "page" : null;

  /** @type {Child[]} */
  let view;
  try {
    if (!hasKey()) view = renderSignIn();
    else if (section === "blocklist") view = await renderBlocklist();
    else if (section === "new") view = renderNewSale();
    else if (section === "sales" && rest[0])
      view = await renderSale(rest.map(decodeURIComponent), url.searchParams, signal);
    else view = await renderSales();
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return signOut();
    view = [
      h("h1", {}, "This page cannot be shown"),
      createAlert(error).element,
      h("div", {}, createButton("Try again", refreshView)),
    ];
  }
  if (signal.aborted) return;
  const main = getById("view");
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  setChildren(main, view);
  if (renderedHash !== location.hash) scrollTo(0, 0);
  renderedHash = location.hash;
  document.title = `${main.querySelector("h1")?.textContent} · Doorbuster`;
  (main.querySelector("input[autofocus]") ? main.querySelector("input") : main)?.focus({ preventScroll: true });
}

function renderSignIn() {
  const errorAlert = createAlert();
  const keyInput = h("input", {
    name: "key",
    type: "password",
    autocomplete: "current-password",
    required: true,
    autofocus: true,
  });
  const form = h(
    "form",
    { class: "card stack sign-in", submit: handleSubmit },
    h("h1", {}, "Sign in"),
    createField("Key", keyInput, "The admin, shop or read key. It is kept until you close this tab."),
    errorAlert.element,
    h("button", { class: "button primary" }, "Sign in"),
  );

  /** @param {Event} event */
  async function handleSubmit(event) {
    event.preventDefault();
    setKey(readForm(form).key.trim());
    try {
      await getJson("/sales?limit=1");
      refreshView();
    } catch (error) {
      setKey(null);
      errorAlert.setError(
        error instanceof ApiError && error.status === 401 ? "That key is not one of this service’s." : error,
      );
    }
  }

  return [form];
}

function signOut() {
  setKey(null);
  refreshView();
}

getById("sign-out").addEventListener("click", signOut);
addEventListener("hashchange", renderRoute);
setRefreshHandler(renderRoute);
renderRoute();
