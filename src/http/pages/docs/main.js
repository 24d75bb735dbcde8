// The API reference: /openapi.json, by tag and route.

/** @import { Body, Document, Operation } from "./openapi.js" */

import { getById as byId, setChildren as fill, h, getErrorMessage as messageOf } from "../shared/dom.js";
import { humanize as words } from "../shared/format.js";
import { disclosure, entry, exampleOf, fields, prose, resolve } from "./schema.js";

/** @type {Record<string, string>} The methods, with their colours. */
const METHODS = { get: "info", post: "good", put: "warn", patch: "warn", delete: "bad" };

/** @typedef {Operation & { method: string, path: string, id: string }} Route */

/** @param {Document} api */
function draw(api) {
  const routes = Object.entries(api.paths).flatMap(([path, operations]) =>
    Object.entries(operations)
      .filter(([method]) => method in METHODS)
      .map(([method, operation]) => ({
        ...operation,
        method,
        path,
        id: `${method}${path}`.replace(/\W+/g, "-").replace(/-$/, ""),
      })),
  );
  const tagOf = (/** @type {Route} */ { tags }) => tags?.[0] ?? "Other";
  const groups = [...new Set([...(api.tags ?? []).map(({ name }) => name), ...routes.map(tagOf)])]
    .map((name) => ({ name, routes: routes.filter((route) => tagOf(route) === name) }))
    .filter((group) => group.routes.length > 0);
  const schemes = Object.entries(api.components?.securitySchemes ?? {});
  const link = (/** @type {Route} */ { id, summary, path }) =>
    h("a", { href: `#${id}`, "data-route": id }, summary ?? path);

  fill(
    byId("contents"),
    groups.map(({ name, routes }) => h("div", { class: "group" }, h("strong", {}, words(name)), routes.map(link))),
  );
  fill(
    byId("reference"),
    h("div", { class: "row" }, h("h1", {}, api.info.title), h("span", { class: "badge" }, api.info.version)),
    prose(api.info.description),
    schemes.length > 0 &&
      h(
        "section",
        { class: "card stack" },
        h("h2", {}, "Credentials"),
        h(
          "ul",
          { class: "fields" },
          schemes.map(([name, { description }]) => h("li", {}, h("code", { class: "name" }, name), prose(description))),
        ),
      ),
    groups.map(({ name, routes }) =>
      h(
        "section",
        { class: "group stack" },
        h("h2", {}, words(name)),
        prose(api.tags?.find((tag) => tag.name === name)?.description),
        routes.map((route) => article(api, route)),
      ),
    ),
  );
  byId("filter").addEventListener("input", ({ target }) =>
    filter(routes, /** @type {HTMLInputElement} */ (target).value),
  );
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

/**
 * @param {Route[]} routes
 * @param {string} text
 */
function filter(routes, text) {
  for (const { id, method, path, summary, description } of routes) {
    const known = `${method} ${path} ${summary} ${description}`.toLowerCase();
    const hidden = !text
      .toLowerCase()
      .split(" ")
      .every((word) => known.includes(word));
    for (const element of document.querySelectorAll(`[data-route="${id}"]`)) element.toggleAttribute("hidden", hidden);
  }
}

/**
 * @param {Document} api
 * @param {Route} route
 */
function article(api, route) {
  const { id, method, path, summary, description, parameters = [], requestBody, responses = {} } = route;
  const credentials = (route.security ?? api.security ?? []).flatMap(Object.keys);
  const parameterList = parameters
    .map((parameter) => resolve(api, parameter))
    .map(({ name, schema = {}, in: where, required, description }) =>
      entry(api, name, schema, { where, required, description }),
    );
  return h(
    "article",
    { class: "card stack", id, "data-route": id },
    h("h3", {}, summary ?? path),
    h(
      "div",
      { class: "route" },
      h("span", { class: "badge", "data-tone": METHODS[method] }, method.toUpperCase()),
      h("code", {}, path),
      h("span", { class: "quiet" }, credentials.length ? `Needs ${credentials.join(" or ")}` : "No credentials"),
    ),
    prose(description),
    parameters.length > 0 && [h("h4", {}, "Parameters"), h("ul", { class: "fields" }, parameterList)],
    requestBody && [h("h4", {}, "Body"), ...content(api, resolve(api, requestBody))],
    h("h4", {}, "Answers"),
    h(
      "div",
      { class: "answers" },
      Object.entries(responses).map(([status, body]) => answer(api, status, resolve(api, body))),
    ),
  );
}

/**
 * @param {Document} api
 * @param {string} status
 * @param {Body} body
 */
function answer(api, status, body) {
  const tone = status < "400" ? "good" : status < "500" ? "warn" : "bad";
  const summary = [
    h("span", { class: "badge", "data-tone": tone }, status),
    h(
      "span",
      {},
      prose(body.description).flatMap((part) => [...part.childNodes, " "]),
    ),
  ];
  const headers = Object.entries(body.headers ?? {}).map(([name, { description }]) =>
    entry(api, name, { type: "string" }, { where: "header", description }),
  );
  return disclosure(summary, () => [
    h("ul", { class: "fields" }, headers),
    ...(body.content ? content(api, body) : [h("p", { class: "quiet" }, "No body.")]),
  ]);
}

/**
 * @param {Document} api
 * @param {Body} body
 */
function content(api, body) {
  return Object.entries(body.content ?? {}).flatMap(([type, { schema = {}, example = exampleOf(api, schema) }]) => [
    ...(type === "application/json" ? [] : [h("p", { class: "quiet" }, type)]),
    fields(api, schema),
    ...(example === undefined
      ? []
      : [h("pre", {}, typeof example === "string" ? example : JSON.stringify(example, null, 2))]),
  ]);
}

try {
  const response = await fetch("openapi.json");
  if (!response.ok) throw new Error(`The service answered ${response.status}.`);
  draw(await response.json());
} catch (error) {
  fill(
    byId("reference"),
    h("p", { class: "notice", "data-tone": "bad", role: "alert" }, `openapi.json cannot be shown. ${messageOf(error)}`),
  );
}
