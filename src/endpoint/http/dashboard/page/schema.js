// A tool's input schema, as a list that a person can write a call from.

import { make } from "./dom.js";
import { hasMembers } from "./json.js";

/**
 * @typedef {Record<string, unknown>} Schema
 * @typedef {{root: Schema, open: unknown[], budget: {rows: number}}} Walk
 *   `open` has the references that are being followed, so that a recursive one is not followed again.
 */

/** The list is cut after this many rows, since references can make a small schema stand for a vast one. */
const MOST_ROWS = 1000;
/** The keywords that are shown with their values beside an argument. */
const LIMITS = [
  "format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength",
  "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "deprecated", "examples",
];

/** @param {unknown} schema */
export function describeArguments(schema) {
  const root = asSchema(schema);
  const [resolved, walk] = resolve(root, { root, open: ["#"], budget: { rows: MOST_ROWS } });
  const rows = parts(resolved, walk);
  if (walk.budget.rows < 0) rows.push(make("dt.quiet", "The rest is in the JSON Schema."));
  return make("dl", ...(rows.length ? rows : [make("dt.quiet", "No arguments.")]));
}

/** @type {(value: unknown) => Schema} */
const asSchema = (value) => (hasMembers(value) ? value : {});

/** @type {(value: unknown) => unknown[]} */
const asList = (value) => (Array.isArray(value) ? value : value === undefined ? [] : [value]);

/**
 * Merges into a schema what its `$ref` and `allOf` stand for.
 * @param {unknown} given
 * @param {Walk} walk
 * @returns {[Schema, Walk]}
 */
function resolve(given, walk) {
  let { $ref, allOf, ...schema } = asSchema(given);
  const bases = [...asList(allOf)];
  if (typeof $ref === "string" && (walk.open.includes($ref) || !$ref.startsWith("#/"))) {
    schema.type ??= `as ${$ref}`;
  } else if (typeof $ref === "string" && walk.budget.rows-- > 0) {
    const steps = $ref.split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    bases.push(steps.reduce((/** @type {unknown} */ at, step) => asSchema(at)[step], walk.root));
    walk = { ...walk, open: [...walk.open, $ref] };
  }
  for (const each of bases) {
    const [base, deeper] = resolve(each, walk);
    const properties = { ...asSchema(base.properties), ...asSchema(schema.properties) };
    schema = { ...base, ...schema, properties, required: [...asList(base.required), ...asList(schema.required)] };
    walk = deeper;
  }
  return [schema, walk];
}

/**
 * Makes the rows for what a schema consists of: its members, its items and its alternatives.
 * @param {Schema} schema
 * @param {Walk} walk
 * @returns {HTMLElement[]}
 */
function parts(schema, walk) {
  const required = asList(schema.required);
  const members = { ...Object.fromEntries(required.map((name) => [name, {}])), ...asSchema(schema.properties) };
  const places = Array.isArray(schema.items) ? schema.items : asList(schema.prefixItems);
  /** @type {(label: string, part: unknown) => HTMLElement[]} */
  const unnamed = (label, part) => (Object.keys(asSchema(part)).length ? row(make("i", `${label} `), part, false, walk) : []);
  return [
    ...Object.entries(members).flatMap(([name, member]) => row(make("code", name), member, required.includes(name), walk)),
    ...Object.entries(asSchema(schema.patternProperties)).flatMap(([pattern, member]) => unnamed(`keys like ${pattern}`, member)),
    ...unnamed("any other key", schema.additionalProperties),
    ...unnamed("each key", schema.propertyNames),
    ...places.flatMap((item, at) => unnamed(`item ${at + 1}`, item)),
    ...(Array.isArray(schema.items) ? [] : unnamed("each item", schema.items)),
    ...alternatives(schema).filter((it) => !isBare(it)).flatMap((it, at) => unnamed(at ? "or" : "either", it)),
  ];
}

/** @type {(schema: Schema) => Schema[]} */
const alternatives = (schema) => [...asList(schema.anyOf), ...asList(schema.oneOf)].map(asSchema);

/** An alternative that is only a type is named beside the argument, and needs no row. */
const isBare = (/** @type {Schema} */ schema) => Object.keys(schema).join() === "type";

/**
 * @param {HTMLElement} label
 * @param {unknown} given
 * @param {boolean} isRequired
 * @param {Walk} outer
 */
function row(label, given, isRequired, outer) {
  if (outer.budget.rows-- <= 0) return [];
  const [schema, walk] = resolve(given, outer);
  const types = [schema, ...alternatives(schema).map((it) => resolve(it, walk)[0])].flatMap((it) => asList(it.type));
  const choices = "const" in schema ? [schema.const] : asList(schema.enum);
  const facts = [
    [...new Set(types)].join(" or "),
    isRequired && "required",
    choices.map((choice) => JSON.stringify(choice)).join(" | "),
    ...["default", ...LIMITS].filter((key) => key in schema).map((key) => `${key} ${JSON.stringify(schema[key])}`),
  ];
  const description = typeof schema.description === "string" ? [make("p.quiet", schema.description)] : [];
  const inner = parts(schema, walk);
  const term = make("dt", label, make("span.facts", facts.filter(Boolean).join(" · ")));
  return [term, make("dd", ...description, ...(inner.length ? [make("dl", ...inner)] : []))];
}
