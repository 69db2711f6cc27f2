/** A JSON Schema of `T`. The type lets the compiler hold each schema to the wire type that it describes. */
export interface Schema<T> {
  readonly json: Readonly<Record<string, unknown>>;
  /** Never set: it only ties `T` to the schema for the compiler. */
  readonly type?: (value: T) => T;
}

export type Properties<T> = { readonly [Name in keyof T]-?: Schema<T[Name]> };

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
export function dictionary<T>(values: Pick<Schema<unknown>, "json"> = { json: {} }): Schema<T> {
  return { json: { type: "object", additionalProperties: values.json } };
}

/** An object with just these properties, all of them required unless `required` lists some. */
export function object<T>(properties: Properties<T>, required = Object.keys(properties)): Schema<T> {
  const entries = Object.entries<Pick<Schema<unknown>, "json">>(properties).map(([name, { json }]) => [name, json]);
  return { json: { type: "object", properties: Object.fromEntries(entries), required, additionalProperties: false } };
}
