// Shows a JSON Schema as a list of fields, whose own fields open on request.

/** @import { Document, Schema } from "./openapi.js" */

import { h } from "../shared/dom.js";
import { formatCount as count } from "../shared/format.js";

/**
 * Text with paragraphs, lists and `code`: as much Markdown as the document's descriptions use.
 * @param {string | undefined} text
 */
export function prose(text = "") {
  const inline = (/** @type {string} */ line) =>
    line.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
  const block = (/** @type {string} */ lines) =>
    /^[-*] /.test(lines)
      ? h(
          "ul",
          {},
          lines
            .split(/^[-*] /m)
            .slice(1)
            .map((entry) => h("li", {}, inline(entry))),
        )
      : h("p", {}, inline(lines));
  return text
    .split(/\n\s*\n|\n(?=[-*] )/)
    .filter(Boolean)
    .map(block);
}

/**
 * Follows a `$ref`. What stands beside the reference wins.
 * @template {{ $ref?: string }} Part
 * @param {Document} api
 * @param {Part} part
 * @returns {Part}
 */
export function resolve(api, part) {
  const { $ref, ...own } = part;
  if (!$ref) return part;
  const target = $ref
    .split("/")
    .slice(1)
    .reduce((/** @type {any} */ within, name) => within?.[name], api);
  return resolve(api, { ...target, ...own });
}

/**
 * A schema with its reference followed, its `allOf` merged, and "or null" taken off.
 * @param {Document} api
 * @param {Schema} given
 * @returns {Schema}
 */
function flatten(api, given) {
  const { allOf = [], oneOf, anyOf, ...own } = resolve(api, given);
  const choices = (oneOf ?? anyOf ?? []).filter(({ type }) => type !== "null");
  const parts = [...allOf, ...(choices.length === 1 ? choices : [])].map((part) => flatten(api, part));
  return [...parts, own].reduce(
    (/** @type {Schema} */ whole, part) => ({
      ...whole,
      ...part,
      properties: { ...whole.properties, ...part.properties },
      required: [...(whole.required ?? []), ...(part.required ?? [])],
    }),
    { oneOf: choices.length > 1 ? choices : undefined },
  );
}

/**
 * @param {Document} api
 * @param {Schema} given
 * @returns {string}
 */
function typeName(api, given) {
  const { type, format, items, oneOf } = flatten(api, given);
  if (oneOf) return [...new Set(oneOf.map((choice) => typeName(api, choice)))].join(" or ");
  if (items) return `list of ${typeName(api, items)}`;
  const name = [type ?? "any"]
    .flat()
    .filter((each) => each !== "null")
    .join(" or ");
  return name === "string" && format ? format : name;
}

/** @param {Schema} schema */
function limits(schema) {
  const range = (/** @type {number | undefined} */ least, /** @type {number | undefined} */ most, unit = "") =>
    most === undefined ? least && `at least ${count(least)}${unit}` : `${count(least ?? 0)} to ${count(most)}${unit}`;
  return [
    range(schema.minimum, schema.maximum),
    range(schema.minLength, schema.maxLength, " characters"),
    range(schema.minItems, schema.maxItems, " entries"),
    schema.default !== undefined && `default ${JSON.stringify(schema.default)}`,
  ].filter(Boolean);
}

/**
 * One field or parameter.
 * @param {Document} api
 * @param {string} name
 * @param {Schema} given
 * @param {{ required?: boolean, where?: string, description?: string }} notes
 * @returns {HTMLElement}
 */
export function entry(api, name, given, { required, where, description }) {
  const schema = flatten(api, given);
  const inner = schema.items ? flatten(api, schema.items) : schema;
  const nested = Object.keys(inner.properties ?? {}).length > 0 || inner.oneOf?.some((choice) => choice.$ref);
  return h(
    "li",
    {},
    h(
      "div",
      { class: "row" },
      h("code", { class: "name" }, name),
      h("span", { class: "quiet" }, [where, typeName(api, given), ...limits(schema)].filter(Boolean).join(" · ")),
      required && h("span", { class: "required" }, "required"),
    ),
    prose(description ?? schema.description),
    inner.enum &&
      h(
        "div",
        { class: "row" },
        inner.enum.map((value) => h("code", {}, String(value))),
      ),
    nested && disclosure([`Fields of ${name}`], () => [fields(api, inner)]),
  );
}

/**
 * @param {Document} api
 * @param {Schema} given
 */
export function fields(api, given) {
  const { properties = {}, required = [], oneOf = [] } = flatten(api, given);
  return h(
    "ul",
    { class: "fields" },
    Object.entries(properties).map(([name, schema]) => entry(api, name, schema, { required: required.includes(name) })),
    oneOf.map((choice) => entry(api, choice.$ref?.split("/").at(-1) ?? "or", choice, {})),
  );
}

/**
 * Content that is built when first opened, which also lets a schema contain itself.
 * @param {(Node | string)[]} summary
 * @param {() => Node[]} content
 */
export function disclosure(summary, content) {
  const details = h("details", {}, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(...content()), { once: true });
  return details;
}

/**
 * @param {Document} api
 * @param {Schema} given
 */
export function exampleOf(api, given) {
  const { example, examples } = flatten(api, given);
  return example ?? examples?.[0];
}
