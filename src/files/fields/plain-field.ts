import { field, type Field } from "./field.ts";

/** The field without its spelling, for formats that store a number or a date as such. */
export function plainField({ type, options, isOptional }: Field<unknown>): Field<unknown> {
  const plain: Field<unknown> = type === "decimal" ? field.decimal({ scale: options.scale }) : field[type]();
  return isOptional ? plain.optional() : plain;
}
