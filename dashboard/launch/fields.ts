import type { Json, RegisteredJob } from "../api/types.ts";

/** The part of JSON Schema that a form goes by. */
interface Schema {
  readonly type?: string | readonly string[];
  readonly format?: string;
  readonly description?: string;
  readonly default?: Json;
  readonly const?: Json;
  readonly enum?: readonly Json[];
  readonly anyOf?: readonly Schema[];
  readonly oneOf?: readonly Schema[];
  readonly items?: Schema;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly required?: readonly string[];
  readonly additionalProperties?: unknown;
}

/** How one value is entered. A `literal` is a number, or what JSON Schema has no word for, such as a bigint. */
export type Entry =
  | { readonly kind: "text" | "hidden" | "literal" | "day" | "time" | "date" | "json" }
  | { readonly kind: "choice"; readonly options: readonly Json[] };

export interface FormField {
  readonly name: string;
  readonly description: string | undefined;
  readonly isRequired: boolean;
  readonly isIdentifying: boolean;
  readonly fallback: Json | undefined;
  readonly isList: boolean;
  /** For a list, that of each item. */
  readonly entry: Entry;
}

export function fieldsOf({ schema, hidden, dates, nonIdentifying }: RegisteredJob): FormField[] {
  const { properties = {}, required = [] }: Schema = schema ?? {};
  return Object.entries(properties).map(([name, declared]) => {
    const property = withoutNull(declared);
    const isList = property.type === "array";
    const isHidden = hidden.includes(name);
    const each = isList ? withoutNull(property.items ?? {}) : property;
    return {
      name,
      description: property.description,
      isRequired: required.includes(name) && property.default === undefined,
      isIdentifying: !nonIdentifying.includes(name),
      fallback: isHidden ? undefined : property.default,
      isList,
      entry: isHidden ? { kind: "hidden" } : dates.includes(name) ? { kind: "date" } : entryOf(each),
    };
  });
}

/** Whether the job takes parameters that its schema does not name. */
export function isOpenEnded({ schema }: RegisteredJob): boolean {
  const { properties, additionalProperties }: Schema = schema ?? {};
  return properties === undefined || Boolean(additionalProperties);
}

/** A value that may be null is entered like one that may not. */
function withoutNull(schema: Schema): Schema {
  const [only, ...others] = (schema.anyOf ?? schema.oneOf ?? []).filter(({ type }) => type !== "null");
  const merged = others.length === 0 ? { ...only, ...schema } : schema;
  const [type, ...more] = [merged.type ?? []].flat().filter((each) => each !== "null");
  return { ...merged, type: more.length === 0 ? type : undefined };
}

function entryOf(schema: Schema): Entry {
  const { type, format } = schema;
  const constants = (schema.anyOf ?? schema.oneOf ?? [schema]).map((each) => each.const);
  const options = schema.enum ?? (constants.every((each) => each !== undefined) ? constants : undefined);
  if (options) return { kind: "choice", options };
  if (type === "boolean") return { kind: "choice", options: [true, false] };
  if (type === "object" || type === "array") return { kind: "json" };
  if (type !== "string") return { kind: "literal" };
  return { kind: format === "date" ? "day" : format === "date-time" ? "time" : "text" };
}

export function textOf(value: Json): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** What to send for the texts that were entered. Undefined leaves the parameter to its default. */
export function valueOf({ entry, isList }: FormField, texts: readonly string[]): Json | undefined {
  const values = texts.filter((text) => text !== "").map((text) => read(entry, text));
  if (!isList) return values[0];
  if (values.length === 0) return undefined;
  return entry.kind === "json" ? `[${values.map(textOf).join(",")}]` : values;
}

/** The server reads a text as the command line does, which keeps a long number exact and gives a date its type. */
function read(entry: Entry, text: string): Json {
  if (entry.kind === "choice") return entry.options.find((option) => textOf(option) === text) ?? text;
  return entry.kind === "text" || entry.kind === "hidden" ? text : text.trim();
}
