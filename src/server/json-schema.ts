export type JsonSchema = Readonly<Record<string, unknown>>;

/** A JSON Schema of `T`. */
export interface Schema<T> {
  readonly json: JsonSchema;
  /** Never set: it only ties `T` to the schema for the compiler. */
  readonly type?: (value: T) => T;
}

export type TypeOf<S> = S extends Schema<infer T> ? T : never;

type Properties = Readonly<Record<string, { readonly json: JsonSchema }>>;

/** Another object's schema can spread its `properties`. */
export interface ObjectSchema<P> extends Schema<{ readonly [Name in keyof P]: TypeOf<P[Name]> }> {
  readonly properties: P;
}

export const string: Schema<string> = { json: { type: "string" } };
export const time: Schema<string> = { json: { type: "string", format: "date-time" } };
export const integer: Schema<number> = { json: { type: "integer" } };
export const number: Schema<number> = { json: { type: "number" } };
export const boolean: Schema<boolean> = { json: { type: "boolean" } };

export function oneOf<const T extends string>(values: readonly T[]): Schema<T> {
  return { json: { type: "string", enum: values } };
}

export function nullable<T>({ json }: Schema<T>): Schema<T | null> {
  return { json: { anyOf: [json, { type: "null" }] } };
}

export function list<T>({ json }: Schema<T>): Schema<readonly T[]> {
  return { json: { type: "array", items: json } };
}

/** An object with any names. */
export function dictionary<T>(values: { json: JsonSchema } = { json: {} }): Schema<T> {
  return { json: { type: "object", additionalProperties: values.json } };
}

/** An object with just these properties, all of them required unless `required` lists some. */
export function object<P extends Properties>(properties: P, required = Object.keys(properties)): ObjectSchema<P> {
  const entries = Object.entries(properties).map(([name, { json }]) => [name, json]);
  const json = { type: "object", properties: Object.fromEntries(entries), required, additionalProperties: false };
  return { json, properties };
}

/** The schemas that have names, for the description's `components`. */
export const COMPONENTS: Record<string, JsonSchema> = {};

export function named<P extends Properties>(name: string, properties: P, required?: string[]): ObjectSchema<P> {
  COMPONENTS[name] = object(properties, required).json;
  return { json: { $ref: `#/components/schemas/${name}` }, properties };
}
